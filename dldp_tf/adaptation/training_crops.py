"""Pictures with pseudo-labels, in the form that the training code takes."""

from collections.abc import Sequence

import numpy as np

from dldp_tf.data.pictures import Picture, read_picture
from dldp_tf.progress import progress
from dldp_tf.tracking.tracks import encode_crop
from dldp_tf.training.pool import Crops


def training_crops(pictures: Sequence[Picture], people: np.ndarray, cameras: np.ndarray) -> Crops:
    """Decodes with the product's own reader, so that training sees what inference will."""
    encoded = [encode_crop(read_picture(picture)) for picture in progress(pictures, label="loading", unit="pictures")]
    return Crops(np.array(encoded, object), people, cameras, np.zeros_like(people))
