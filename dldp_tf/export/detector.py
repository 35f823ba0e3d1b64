"""Converts DETR to LiteRT. `detection.detr` runs this once, as a process: WEIGHTS PRECISION FOLDER."""

import sys
from pathlib import Path

from dldp_tf.detection.detr import BACKBONE_FILE, HUB_NAME, TRANSFORMER_FILE
from dldp_tf.errors import InputError
from dldp_tf.quiet import start_tensorflow
from dldp_tf.storage import atomic


def convert_detr(name: str, precision: str, folder: Path) -> None:
    from dldp_tf.models.hub import pretrained_weights

    weights = pretrained_weights(name)  # First, so that a failed download does not wait for TensorFlow.
    if "model.query_position_embeddings.weight" not in weights:
        raise InputError(f"{name} does not hold DETR's weights; expected those of {HUB_NAME}.")
    start_tensorflow()
    from dldp_tf.export.litert import convert_to_litert
    from dldp_tf.models.detr import detr_backbone, detr_transformer

    backbone, transformer = detr_backbone(weights), detr_transformer(weights)
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / BACKBONE_FILE).write_bytes(convert_to_litert(backbone, int8=precision == "int8"))
        # In int8 the transformer misplaces small people, and it is a small part of the work.
        (draft / TRANSFORMER_FILE).write_bytes(convert_to_litert(transformer, int8=False))


if __name__ == "__main__":
    try:
        convert_detr(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
    except (InputError, OSError) as error:
        sys.exit(str(error))
