"""Writes a model as ONNX, with the input and output of an exported OSNet, so that it can take such a file's place."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf2onnx
from PIL import Image

from dldp_tf.models.network import Network
from dldp_tf.quiet import silenced
from dldp_tf.runtime.card import ModelCard
from dldp_tf.storage import atomic

_HEIGHT, _WIDTH = 256, 128
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's
_OPSET = 17


def write_onnx(folder: Path, path: Path) -> None:
    """Input `images` [N, 3, 256, 128]: RGB, normalised. Output `embeddings` [N, D]: the experts' mean, unit length."""
    card, model = ModelCard.read(folder), Network.load(folder).assemble()
    across, down = _resampling(_WIDTH, card.width), _resampling(_HEIGHT, card.height)
    signature = [tf.TensorSpec((None, 3, _HEIGHT, _WIDTH), name="images")]

    @tf.function(input_signature=signature, autograph=False)
    def embed(images: tf.Tensor) -> dict[str, tf.Tensor]:
        narrowed = tf.reshape(tf.reshape(images, (-1, _WIDTH)) @ across, (-1, _HEIGHT, card.width))
        columns = tf.reshape(tf.transpose(narrowed, (0, 2, 1)), (-1, _HEIGHT)) @ down
        resized = tf.transpose(tf.reshape(columns, (-1, 3, card.width, card.height)), (0, 3, 2, 1))
        experts = model(255 * (resized * _DEVIATION + _MEAN), training=False)["embeddings"]
        return {"embeddings": tf.math.l2_normalize(tf.reduce_sum(experts, axis=1), axis=1)}

    with silenced():
        proto, _ = tf2onnx.convert.from_function(embed, signature, opset=_OPSET)
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    proto.producer_name, proto.producer_version = "dldp-tf", ""
    for key, text in {"model_id": card.model_id, "terms": card.terms}.items():
        proto.metadata_props.add(key=key, value=text)
    with atomic(path) as draft:
        draft.write_bytes(proto.SerializeToString())


def _resampling(before: int, after: int) -> np.ndarray:
    """Pillow's resizing along one axis, as a matrix [before, after]. Runtimes differ in how `Resize` antialiases."""
    identity = Image.fromarray(np.eye(before, dtype=np.float32))
    return np.asarray(identity.resize((after, before), Image.Resampling.BILINEAR))
