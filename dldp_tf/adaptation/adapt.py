"""`dldp adapt`: from a model and unlabelled recordings to a model folder for those cameras."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import keras
import numpy as np

from dldp_tf.adaptation.deep import fine_tune
from dldp_tf.adaptation.heads import head_map, pooled_features, refit_to_site
from dldp_tf.adaptation.recordings import Recordings
from dldp_tf.adaptation.settings import AdaptSettings
from dldp_tf.adaptation.suitability import check_people, check_recordings
from dldp_tf.adaptation.tracklet_model import vgfl_file
from dldp_tf.adaptation.training_crops import training_crops
from dldp_tf.adaptation.verdict import Verdict, hold_out, judge
from dldp_tf.classic.tracklets import Tracklets
from dldp_tf.data.dataset import Dataset, Sample
from dldp_tf.data.overlaps import source_record
from dldp_tf.errors import InputError
from dldp_tf.export.folder import write_model_folder
from dldp_tf.models.network import WEIGHTS_FILE, Network
from dldp_tf.runtime.embeddings import Embeddings, unit_length
from dldp_tf.runtime.model import Model
from dldp_tf.site.quick import SiteFit, fit_site
from dldp_tf.site.threshold import calibrate
from dldp_tf.storage import private_folder
from dldp_tf.training.run import Stage, flags_of
from dldp_tf.training.settings import BaselineSettings
from dldp_tf.vgfl.learner import Vgfl
from dldp_tf.vgfl.settings import VgflSettings

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class _Adapted:
    network: keras.Model
    site: SiteFit  # of all tracklets, by the quick mode: it only stands in for labels
    held_out: np.ndarray  # [T]: the tracklets that the network has not learned from
    embedded: Tracklets  # the network's unit vectors
    verdict: Verdict


def adapt(model: Model, dataset: Dataset, workdir: Path, settings: AdaptSettings | None = None) -> str:
    """Writes `workdir/model`, or goes on with a stopped run, and returns a line about it.

    Args:
        model: a whole model folder, loaded.
        dataset: crops with cameras, best in tracklets. Its identities are not used across cameras.
        workdir: the run folder.
        settings: the mode, and how the deep one trains.

    Raises `InputError`, and writes no model, if the result is worse on the tracklets that were held out.

    >>> adapt(dldp_tf.load(), load_dataset("tracks.csv", None), Path("runs/site"))  # doctest: +SKIP
    'runs/site/model: adapted to 3 camera(s); ...'
    """
    settings = _completed(settings or AdaptSettings(), model)
    stage, output = Stage(workdir / "adaptation"), workdir / "model"
    if not (model.folder / WEIGHTS_FILE).exists():
        raise InputError(f"{model.folder} has no {WEIGHTS_FILE}; adapt needs the whole model folder.")
    if output.exists() and not stage.folder.exists():
        raise InputError(f"{output} exists, and adapt did not write it; give a new --workdir.")
    recordings = Recordings.of(dataset)
    expert = check_recordings(recordings, model)
    digest = recordings.digest()
    flags = flags_of(settings) if settings.mode == "deep" else {"mode": settings.mode}
    private_folder(workdir)
    with stage.working(flags, {"model": model.model_id, "crops": digest}):
        if not (stage.finished and output.exists()):
            fit = _fit(model, expert, recordings, stage, settings)
            verdict = fit.verdict
            verdict.require_no_loss()
            estimates = {"estimated_map_before": round(verdict.before, 1), "estimated_map": round(verdict.after, 1)}
            description = {
                "recipe": model.card.recipe | {"adapted_from": model.model_id, "adaptation": flags | estimates},
                "sources": [*model.card.sources, source_record(dataset)],
                "terms": model.card.terms,
                "weak_spots": ["It is fitted to one site's cameras. Elsewhere, use the model that it came from."],
            }
            _write(fit, description, output)
            stage.finish({"site": f"{fit.site.describe()}; {verdict.describe()}"})
    return f"{output}: adapted to {len(recordings.camera_names)} camera(s); {stage.results['site']}"


def _fit(model: Model, expert: int, recordings: Recordings, stage: Stage, settings: AdaptSettings) -> _Adapted:
    network = Network.load(model.folder).as_baseline(expert)  # One site is one domain.
    features = recordings.with_frames(pooled_features(network, recordings.pictures, stage, "features"))
    head = head_map(network)
    before, site = features.with_frames(unit_length(head(features.frames))), fit_site(features, head)
    check_people(site.people_count, settings.mode)
    held_out = hold_out(site.people, features.cameras)
    learned = np.flatnonzero(~held_out)
    if settings.mode == "deep":
        owners, size = recordings.owners, (model.card.height, model.card.width)
        crops = training_crops(recordings.pictures, owners, recordings.cameras[owners], size)
        network, features = fine_tune(network, features, crops, learned, stage, settings)
    head = refit_to_site(network, features[learned]).head
    after = features.with_frames(unit_length(head(features.frames)))
    return _Adapted(network, site, held_out, after, judge(before, after, site.people, held_out))


def _completed(settings: AdaptSettings, model: Model) -> AdaptSettings:
    """What suited a backbone in its first training suits it now."""
    first = flags_of(BaselineSettings()) | model.card.recipe.get("baseline", {})
    inherited = {"rate": first["baseline_rate"], "frozen_stages": first["frozen_stages"]}
    return dataclasses.replace(settings, **{name: v for name, v in inherited.items() if vars(settings)[name] is None})


def _write(fit: _Adapted, description: dict[str, Any], output: Path) -> None:
    embedded = fit.embedded

    def finish(adapted: Model) -> dict[str, Any]:
        Vgfl.fit(embedded, fit.site.matches, VgflSettings()).save(adapted.folder / vgfl_file(adapted))
        # People whom the model has learned lie further apart than strangers will.
        rows = fit.held_out[embedded.owners]
        # Without cameras, all of the recordings count as one site.
        samples = [Sample(Path(), str(person)) for person in fit.site.people[embedded.owners][rows]]
        return {"threshold": calibrate(Embeddings(embedded.frames[rows, None], np.ones((len(samples), 1))), samples)}

    _LOG.info("Writing the model.")
    write_model_folder(Network.from_baseline(fit.network), output, description, finish=finish)
