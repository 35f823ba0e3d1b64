"""`dldp adapt`: from a model and unlabelled recordings to a model folder for those cameras."""

import dataclasses
import hashlib
import logging
from pathlib import Path
from typing import Any

import keras
import numpy as np

from dldp_tf.adaptation.deep import fine_tune
from dldp_tf.adaptation.heads import pooled_features, refit_to_site
from dldp_tf.adaptation.recordings import Recordings
from dldp_tf.adaptation.settings import AdaptSettings
from dldp_tf.adaptation.suitability import check_recordings, check_site
from dldp_tf.adaptation.tracklet_model import vgfl_file
from dldp_tf.adaptation.training_crops import training_crops
from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.overlaps import source_record
from dldp_tf.errors import InputError
from dldp_tf.export.folder import write_model_folder
from dldp_tf.models.network import WEIGHTS_FILE, Network
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.model import Model
from dldp_tf.site.quick import SiteFit
from dldp_tf.site.threshold import calibrate
from dldp_tf.training.pool import Crops
from dldp_tf.training.run import Stage, flags_of
from dldp_tf.training.settings import BaselineSettings
from dldp_tf.vgfl.learner import Vgfl
from dldp_tf.vgfl.settings import VgflSettings

_LOG = logging.getLogger(__name__)


def adapt(model: Model, dataset: Dataset, workdir: Path, settings: AdaptSettings | None = None) -> str:
    """Writes `workdir/model`, or goes on with a stopped run, and returns a line about it."""
    settings = _completed(settings or AdaptSettings(), model)
    stage, output = Stage(workdir / "adaptation"), workdir / "model"
    if not (model.folder / WEIGHTS_FILE).exists():
        raise InputError(f"{model.folder} has no {WEIGHTS_FILE}; adapt needs the whole model folder.")
    if output.exists() and not stage.folder.exists():
        raise InputError(f"{output} exists, and adapt did not write it; give a new --workdir.")
    recordings = Recordings.of(dataset)
    expert = check_recordings(recordings, model)
    owners = np.repeat(np.arange(len(recordings.lengths)), recordings.lengths)
    crops = training_crops(recordings.pictures, owners, recordings.cameras[owners])
    with stage.working(flags_of(settings), {"model": model.model_id, "crops": _digest(crops)}):
        if not (stage.finished and output.exists()):
            network = Network.load(model.folder).as_baseline(expert)  # One site is one domain.
            features = pooled_features(network, crops, stage, "features")
            if settings.mode == "deep":
                network, features = fine_tune(network, features, crops, recordings, stage, settings)
            site = refit_to_site(network, features, recordings)
            check_site(site, "quick")
            description = {
                "recipe": model.card.recipe | {"adapted_from": model.model_id, "adaptation": flags_of(settings)},
                "sources": [*model.card.sources, source_record(dataset)],
                "terms": model.card.terms,
                "weak_spots": ["It is fitted to one site's cameras. Elsewhere, use the model that it came from."],
            }
            _write(network, site, unit_length(site.head(features)), recordings, description, output)
            stage.finish({"site": site.describe()})
    return f"{output}: adapted to {len(recordings.camera_names)} camera(s); {stage.results['site']}"


def _completed(settings: AdaptSettings, model: Model) -> AdaptSettings:
    """What suited a backbone in its first training suits it now."""
    first = flags_of(BaselineSettings()) | model.card.recipe.get("baseline", {})
    inherited = {"rate": first["baseline_rate"], "frozen_stages": first["frozen_stages"]}
    return dataclasses.replace(settings, **{name: v for name, v in inherited.items() if vars(settings)[name] is None})


def _digest(crops: Crops) -> str:
    return hashlib.sha256(b"".join([*crops.encoded, crops.person.tobytes(), crops.camera.tobytes()])).hexdigest()[:16]


def _write(
    network: keras.Model,
    site: SiteFit,
    vectors: np.ndarray,
    recordings: Recordings,
    description: dict[str, Any],
    output: Path,
) -> None:
    tracklets = recordings.with_frames(vectors)

    def finish(adapted: Model) -> dict[str, Any]:
        Vgfl.fit(tracklets, site.matches, VgflSettings()).save(adapted.folder / vgfl_file(adapted))
        # Without cameras, all of the recordings count as one site.
        samples = [Sample(Path(), str(person)) for person in site.people[tracklets.owners]]
        return {"threshold": calibrate(Embeddings(vectors[:, None], np.ones((len(vectors), 1))), samples)}

    _LOG.info("Writing the model.")
    write_model_folder(Network.from_baseline(network), output, description, finish=finish)
