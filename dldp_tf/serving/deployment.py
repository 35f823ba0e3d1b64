"""The model and index in use, which change together while requests go on."""

import logging
import threading
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.index.own_model import kept_model, model_for, require_model
from dldp_tf.runtime.card import CARD_FILE, LITERT_FILE, SAVED_MODEL_FOLDER, ModelCard
from dldp_tf.runtime.model import Model
from dldp_tf.search.index import Index
from dldp_tf.serving.metrics import Metrics

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Served:
    """A request takes one of these at its start and keeps it to its end."""

    model: Model
    version: int
    index: Index | None


class Deployment:
    """With an index, the index decides which model is served, so the two can never be out of step."""

    def __init__(self, model: str | None, index: Path | None, metrics: Metrics) -> None:
        self._model_folder = model_for(index, model)
        self._index_folder = index
        self._metrics = metrics
        self._lock = threading.Lock()
        self._problem = ""
        self._stamps = _stamps(self._model_folder)
        self.current = self._load(self._model_folder, version=1)
        if self.current.index is not None:
            require_model(self.current.index.folder, self.current.index.model_id, self.current.model.model_id)

    def refresh(self) -> None:
        """Takes up what changed on disk. What cannot be loaded is logged once, and the old model goes on."""
        with self._lock:
            try:
                folder = self._wanted_folder()
                if (stamps := _stamps(folder)) != self._stamps:
                    self.current, self._stamps = self._load(folder, self.current.version), stamps
                    _log.info("Serving model %s from %s.", self.current.model.model_id, folder)
                self._problem = ""
            except (InputError, OSError) as error:
                if str(error) != self._problem:
                    _log.warning("Keeping the loaded model: %s", error)
                self._problem = str(error)

    def _wanted_folder(self) -> Path:
        if (index := self.current.index) is None:
            return self._model_folder
        index.release_replaced_files()
        wanted = index.model_id
        named = (self._model_folder / CARD_FILE).exists() and ModelCard.read(self._model_folder).model_id == wanted
        return self._model_folder if named else kept_model(index.folder, wanted)

    def _load(self, folder: Path, version: int) -> Served:
        model = Model(folder)
        exported = [int(path.name) for path in folder.glob(f"{SAVED_MODEL_FOLDER}/*") if path.name.isdecimal()]
        self._metrics.model_loads.inc()
        index = Index(self._index_folder, model) if self._index_folder else None
        return Served(model, max(exported, default=version), index)


def _stamps(folder: Path) -> list[tuple[int, int, int]]:
    files = [(folder / name).stat() for name in (CARD_FILE, LITERT_FILE)]
    return [(file.st_ino, file.st_size, file.st_mtime_ns) for file in files]
