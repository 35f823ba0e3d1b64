"""Embeds whole tracklets, with the VGFL arrays that `adapt` leaves beside a model."""

from collections.abc import Sequence

import numpy as np

from dldp_tf.classic.tracklets import Tracklets, runs_of
from dldp_tf.data.pictures import Picture
from dldp_tf.errors import InputError
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.model import Model
from dldp_tf.vgfl.learner import Vgfl


def vgfl_file(model: Model) -> str:
    """Named after the weights, so that a folder whose model is replaced never pairs it with stale arrays."""
    return f"vgfl-{model.model_id}.npz"


class TrackletModel:
    """Gives one row for each tracklet, which `dldp_tf.similarity` compares with other tracklets."""

    def __init__(self, model: Model) -> None:
        self._model = model
        path = model.folder / vgfl_file(model)
        self.vgfl = Vgfl.load(path) if path.exists() else None

    def embed(self, tracklets: Sequence[Sequence[Picture]]) -> Embeddings:
        """Each tracklet is its crops in time order. Without VGFL's arrays, they are pooled as an index does."""
        lengths = np.array([len(tracklet) for tracklet in tracklets], np.int64)
        if not len(lengths) or not lengths.all():
            raise InputError("expected at least one tracklet, and at least one crop in each.")
        parts = []
        for run in runs_of(lengths):
            frames = self._model.embed([picture for tracklet in tracklets[run] for picture in tracklet])
            parts.append(self._pool(frames, lengths[run]))
        return Embeddings.concatenate(parts)

    def _pool(self, frames: Embeddings, lengths: np.ndarray) -> Embeddings:
        if not self.vgfl:
            return frames.pooled(lengths)
        fused = unit_length(self.vgfl.fuse(Tracklets(frames.side_by_side(), lengths, np.zeros_like(lengths))))
        return Embeddings(fused[:, None], np.ones((len(lengths), 1), np.float32), f"{frames.model_id}+vgfl")
