"""Pictures with pseudo-labels, in the form that the training code takes."""

from collections.abc import Sequence

import numpy as np

from dldp_tf.data.pictures import Picture
from dldp_tf.training.pool import Crops
from dldp_tf.training.records import Pictures, Size


def training_crops(pictures: Sequence[Picture], people: np.ndarray, cameras: np.ndarray, size: Size) -> Crops:
    """Resized as for inference and stored without loss, so that training sees the same pixels."""
    return Crops(Pictures.of(pictures, size), people, cameras, np.zeros_like(people))
