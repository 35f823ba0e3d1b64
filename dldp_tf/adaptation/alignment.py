"""A linear map, in closed form, that takes a site's nuisance out of frame features. It is no part of the paper."""

import numpy as np
import scipy.linalg

from dldp_tf.classic.tracklets import Tracklets, group_means


def camera_alignment(tracklets: Tracklets) -> np.ndarray:
    offsets = tracklets.frames - tracklets.pool()[tracklets.owners]
    values, vectors = np.linalg.eigh(offsets.T @ offsets)
    whitening = (vectors / np.sqrt(values / values.mean() + 1)) @ vectors.T
    means = group_means(tracklets.pool(), tracklets.cameras) @ whitening
    span = scipy.linalg.orth((means - means.mean(axis=0)).T, 1e-4)
    return whitening - whitening @ span @ span.T
