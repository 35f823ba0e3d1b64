"""Frame features for the papers' methods: a model's embeddings, LOMO, BoW or MGN."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dldp_tf.classic import bow, lomo
from dldp_tf.classic.pca import principal_axes
from dldp_tf.classic.tracklets import Tracklets, numbered, runs_of
from dldp_tf.data.dataset import Sample
from dldp_tf.data.pictures import read_picture
from dldp_tf.errors import InputError
from dldp_tf.evaluation.methods.settings import FeatureSettings
from dldp_tf.progress import progress
from dldp_tf.quiet import start_tensorflow
from dldp_tf.runtime.model import Model
from dldp_tf.site.pseudo_labels import pseudo_identities
from dldp_tf.vgfl.dgm import learn_matching

Sightings = Sequence[Sequence[Sample]]  # tracklets, each in frame order
Extractor = Callable[[list], np.ndarray]  # pictures to features [N, D]

_CACHE_BYTES = 2**30
_FITTING_FRAMES = 2500


class Remembering:
    """An extractor that keeps what fits in a gigabyte, since the splits of a set share their pictures."""

    def __init__(self, extract: Extractor) -> None:
        self._extract = extract
        self._known: dict[object, np.ndarray] = {}

    def __call__(self, pictures: list) -> np.ndarray:
        missing = [picture for picture in pictures if picture not in self._known]
        fresh = dict(zip(missing, self._extract(missing) if missing else (), strict=True))
        features = np.array([fresh[picture] if picture in fresh else self._known[picture] for picture in pictures])
        if len(self._known) * features[0].nbytes < _CACHE_BYTES:
            self._known |= fresh
        return features


@dataclasses.dataclass(frozen=True)
class Features:
    extract: Extractor

    def blocks(self, sightings: Sightings) -> Iterator[Tracklets]:
        """The tracklets, a run at a time: a large set's LOMO does not fit in memory."""
        lengths = np.array([len(sighting) for sighting in sightings])
        cameras = numbered([sighting[0].camera for sighting in sightings])
        with progress(label="describing", unit="pictures", total=int(lengths.sum())) as bar:
            for run in runs_of(lengths):
                yield Tracklets(self.extract(pictures_of(sightings[run])), lengths[run], cameras[run])
                bar.update(lengths[run].sum())

    def __call__(self, sightings: Sightings) -> Tracklets:
        return Tracklets.concatenate(list(self.blocks(sightings)))

    def reduced(self, train: Sightings, components: int) -> "Features":
        """These features, centred and on the main axes of some training frames."""
        rows = self.extract(_some_pictures(train, max(_FITTING_FRAMES, components + 1)))
        mean, axes = rows.mean(axis=0), principal_axes(rows, components)
        if not axes.size:
            raise InputError("all training pictures look the same, so nothing can be learned from them.")
        return Features(lambda pictures: (self.extract(pictures) - mean) @ axes)


class FeatureSource:
    """Gives each split its features, and shares between splits those that learn nothing."""

    def __init__(self, settings: FeatureSettings, model: Model | None) -> None:
        self._settings = settings
        if settings.needs_model:
            assert model is not None
            self._fixed = Remembering(lambda pictures: model.embed(pictures).side_by_side())
        else:
            self._fixed = Remembering(
                lambda pictures: np.array([lomo.lomo(read_picture(p, lomo.SIZE)) for p in pictures])
            )

    def fit(self, train: Sightings) -> Features:
        settings = self._settings
        if settings.features == "bow":
            words = bow.BagOfWords.fit([read_picture(p, bow.SIZE) for p in _some_pictures(train, _FITTING_FRAMES // 5)])
            return Features(
                Remembering(lambda pictures: np.array([words(read_picture(p, bow.SIZE)) for p in pictures]))
            )
        if settings.features == "mgn":
            start_tensorflow()
            from dldp_tf.adaptation.mgn_training import train_mgn

            tracklets = Features(self._fixed).reduced(train, settings.components)(train)
            people = pseudo_identities(learn_matching(tracklets, settings).matches, tracklets.cameras)
            labels = people[tracklets.owners], tracklets.cameras[tracklets.owners]
            return Features(Remembering(train_mgn(pictures_of(train), *labels, settings, settings.mgn_workdir)))
        return Features(self._fixed)


def pictures_of(sightings: Sightings) -> list:
    return [sample.picture for sighting in sightings for sample in sighting]


def _some_pictures(train: Sightings, count: int) -> list:
    pictures = pictures_of(train)
    if not pictures:
        raise InputError("these features or this method learn from a training split, and the data set has none.")
    return [pictures[row] for row in np.sort(np.random.default_rng(0).permutation(len(pictures))[:count])]
