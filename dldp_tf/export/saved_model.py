"""Writes the SavedModel: stock operations only, from encoded pictures to embeddings."""

from pathlib import Path

import keras
import tensorflow as tf

from dldp_tf.export.litert import holder_of
from dldp_tf.export.warmup import write_warmup
from dldp_tf.storage import atomic


def write_saved_model(model: keras.Model, model_id: str, folder: Path) -> None:
    """`folder` appears whole or not at all, so TensorFlow Serving can poll its parent."""
    size = model.input_shape[1:3]

    def resize(images: tf.Tensor) -> tf.Tensor:
        # Antialiased and rounded, as Pillow does it for LiteRT.
        return tf.round(tf.image.resize(images, size, antialias=True))

    def predict(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = model(pixels, training=False)
        domain = tf.argmax(outputs["domain_probabilities"], axis=1)
        return {**outputs, "domain": domain, "model_id": tf.fill(tf.shape(domain), model_id)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "image_bytes")], autograph=False)
    def from_bytes(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        resized = tf.TensorSpec((*size, 3))
        return predict(tf.map_fn(lambda encoded: resize(_decode(encoded)), image_bytes, fn_output_signature=resized))

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, 3], tf.uint8, "images")], autograph=False)
    def from_pixels(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return predict(resize(images))

    with atomic(folder) as draft:
        tf.saved_model.save(holder_of(model), str(draft), {"serving_default": from_bytes, "pixels": from_pixels})
        write_warmup(draft, size)


def _decode(encoded: tf.Tensor) -> tf.Tensor:
    return tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),  # the default differs from Pillow's
        lambda: tf.io.decode_image(encoded, 3, expand_animations=False),
    )
