"""An index as what `adapt` learns from: each appearance is a tracklet, so nothing is detected again."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from dldp_tf.adaptation.recordings import MOST_TRACKLETS
from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.pictures import read_picture
from dldp_tf.errors import InputError
from dldp_tf.index.people import membership
from dldp_tf.index.store import Store
from dldp_tf.runtime.card import BUNDLED_MODELS, CARD_FILE, ModelCard

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class _StoredCrop:
    name: str
    encoded: bytes

    def pixels(self) -> np.ndarray:
        return read_picture(self.encoded)

    def __str__(self) -> str:
        return self.name


def index_dataset(folder: Path) -> Dataset:
    """The stored crops. Of a large index, those of some people: appearances drawn singly would hold no matches."""
    with Store(folder).snapshot() as database:
        members, filmed = membership(folder, database), database.columns().camera >= 0
        if not filmed.any():
            raise InputError(f"{folder} holds no appearance with a camera; name cameras with dldp index --camera.")
        if not filmed.all():
            _log.warning("Left out, as they have no camera: %s appearances.", f"{np.count_nonzero(~filmed):,}")
        ids, people = members.appearances[filmed], members.people[filmed]
        turn = np.random.default_rng(0).permutation(people.max() + 1)[people]
        appearances = database.appearances(np.sort(ids[np.argsort(turn, kind="stable")[:MOST_TRACKLETS]]))
    samples = [
        Sample(_StoredCrop(f"{seen.key}/{number}", crop), None, seen.source.camera, tracklet=seen.key, frame=number)
        for seen in appearances
        for number, crop in enumerate(seen.crops)
    ]
    return Dataset("recordings", folder, tuple(samples))


def whole_model_of(folder: Path) -> Path:
    """The bundled model that made an index. The index's own copy lacks the weights that adapting starts from."""
    model_id = Store(folder).model_id
    for card in BUNDLED_MODELS.glob(f"*/{CARD_FILE}"):
        if ModelCard.read(card.parent).model_id == model_id:
            return card.parent
    raise InputError(f'{folder} was made with model "{model_id}", which is not bundled; name its folder with --model.')
