"""Declines to adapt where that cannot be expected to help."""

import numpy as np
from sklearn.metrics import roc_auc_score

from dldp_tf.adaptation.recordings import Recordings
from dldp_tf.errors import InputError
from dldp_tf.runtime.embeddings import similarity
from dldp_tf.runtime.model import Model

_FEWEST_TRACKLETS = 20
_FEWEST_PEOPLE = {"quick": 5, "deep": 50}
_ONE_PERSON_EACH = 0.85  # how often two pictures of one "camera" are more alike than two of different ones
_SAMPLED_TRACKLETS = 200


def check_recordings(recordings: Recordings, model: Model) -> int:
    """Judges by a sample, before the long work. Returns the expert that the selector picks most for it."""
    if len(recordings.lengths) < _FEWEST_TRACKLETS:
        raise InputError(
            f"there are only {len(recordings.lengths)} tracklets, and adapt needs {_FEWEST_TRACKLETS}. "
            "Record for longer, or use the model as it is."
        )
    if len(recordings.camera_names) < 2:
        raise InputError(
            "all tracklets come from one camera, and adapting to one can make a model worse. "
            "Add another camera's, or use the model as it is."
        )
    chosen = np.random.default_rng(0).permutation(len(recordings.lengths))[:_SAMPLED_TRACKLETS]
    middles = (np.cumsum(recordings.lengths) - recordings.lengths // 2 - 1)[chosen]
    sample = model.embed([recordings.pictures[row] for row in middles])
    pairs = np.triu_indices(len(chosen), 1)
    together = (recordings.cameras[chosen, None] == recordings.cameras[chosen])[pairs]
    # Two or three very unlike cameras could also tell their pictures apart this well.
    comparable = len(recordings.camera_names) >= _FEWEST_PEOPLE["quick"] and 0 < together.mean() < 1
    if comparable and roc_auc_score(together, similarity(sample, sample)[pairs]) > _ONE_PERSON_EACH:
        raise InputError(
            f'what was taken for a camera, such as "{recordings.camera_names[0]}", seems to show one person. '
            "Give a folder for each camera, not for each person, or a table with a camera column."
        )
    return int(np.bincount(sample.domain).argmax())


def check_people(count: int, mode: str) -> None:
    if count < _FEWEST_PEOPLE[mode]:
        instead = "the quick mode" if mode == "deep" else "the model as it is"
        raise InputError(
            f"the tracklets seem to show only {count} people, and the {mode} mode needs "
            f"{_FEWEST_PEOPLE[mode]}. Record for longer, or use {instead}."
        )
