"""Converts DETR to LiteRT. `detection.detr` runs this once, as a process: WEIGHTS PRECISION FOLDER [PERSON_CLASS]."""

import sys
from functools import partial
from pathlib import Path

from dldp_tf.detection.detector import PERSON_NAMES
from dldp_tf.detection.detr import BACKBONE_FILE, HUB_NAME, TRANSFORMER_FILE
from dldp_tf.errors import InputError
from dldp_tf.models.hub import Pretrained, find_pretrained
from dldp_tf.quiet import start_tensorflow
from dldp_tf.storage import atomic

# What the Keras models take for granted, and the weights do not show.
_ARCHITECTURE = {
    "model_type": "detr",
    "dilation": False,
    "position_embedding_type": "sine",
    "activation_function": "relu",
    "encoder_attention_heads": 8,
    "decoder_attention_heads": 8,
}
_COCO_CLASSES, _COCO_PERSON = 91, 1


def convert_detr(name: str, precision: str, folder: Path, person_class: int | None = None) -> None:
    pretrained = find_pretrained(name)  # First, so that a failed download does not wait for TensorFlow.
    for key, value in _ARCHITECTURE.items():
        if (found := pretrained.config.get(key, value)) != value:
            raise InputError(f"{name}'s config has {key} = {found}; expected {value}, as in {HUB_NAME}.")
    weights = pretrained.weights()
    if not {"model.query_position_embeddings.weight", "class_labels_classifier.bias"} <= set(weights):
        raise InputError(f"{name} does not hold DETR's weights; expected those of {HUB_NAME}.")
    # The last output stands for "no object".
    person_class = class_of_people(pretrained, len(weights["class_labels_classifier.bias"]) - 1, person_class)
    start_tensorflow()
    from dldp_tf.export.litert import convert_to_litert
    from dldp_tf.models.detr import backbone_weights, detr_backbone, detr_transformer
    from dldp_tf.models.layers import normalize_pixels
    from dldp_tf.models.resnet import is_resnet

    if not is_resnet(backbone_weights(weights)):
        raise InputError(f"{name}'s backbone is not a plain ResNet, as that of {HUB_NAME} is.")
    backbone = detr_backbone(weights, partial(normalize_pixels, mean=pretrained.mean, deviation=pretrained.deviation))
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / BACKBONE_FILE).write_bytes(convert_to_litert(backbone, int8=precision == "int8"))
        # In int8 the transformer misplaces small people, and it is a small part of the work.
        (draft / TRANSFORMER_FILE).write_bytes(convert_to_litert(detr_transformer(weights, person_class), int8=False))


def class_of_people(pretrained: Pretrained, classes: int, given: int | None) -> int:
    if given is not None:
        if given >= classes:
            raise InputError(f"person_class is {given}, but {pretrained.name} has {classes}, counted from 0.")
        return given
    labels = pretrained.config.get("id2label", {})
    if named := [int(number) for number, label in labels.items() if label.lower() in PERSON_NAMES]:
        return min(named)
    if classes == 1:
        return 0
    if classes == _COCO_CLASSES and not labels:
        return _COCO_PERSON
    raise InputError(
        f'{pretrained.name} has {classes} classes, and no config.json that calls one "person"; give --person_class.'
    )


if __name__ == "__main__":
    try:
        convert_detr(sys.argv[1], sys.argv[2], Path(sys.argv[3]), *map(int, sys.argv[4:]))
    except (InputError, OSError) as error:
        sys.exit(str(error))
