"""The DPM detections that come with PRW."""

from pathlib import Path

import numpy as np

from dldp_tf.data.boxes import Detections, from_corners
from dldp_tf.errors import InputError


def read_dpm(path: Path) -> dict[str, Detections]:
    """One cell of (left, top, right, bottom, score) rows for each frame in PRW's list of that split."""
    list_name = "frame_train.mat" if "train" in path.stem else "frame_test.mat"
    # Beside the boxes, or where the PRW authors' own code keeps the data set.
    lists = [folder / list_name for folder in (path.parent, path.absolute().parent.parent / "PRW")]
    frame_list = next((candidate for candidate in lists if candidate.is_file()), None)
    if frame_list is None:
        raise InputError(f"{path} does not name its frames; put it in PRW's folder, beside {list_name}.")
    names, cells = _only_variable(frame_list), _only_variable(path)
    if len(names) != len(cells) or any(cell.size and (cell.ndim != 2 or cell.shape[1] < 5) for cell in cells):
        raise InputError(
            f"{path}: expected a table of boxes and scores for each of {frame_list}'s {len(names)} frames."
        )
    tables = [cell[:, :5].astype(float) if cell.size else np.empty((0, 5)) for cell in cells]
    # MATLAB counts from 1, but so do PRW's annotations, which are used as they are.
    return {
        f"{name.item()}.jpg": Detections(from_corners(table[:, :4]), table[:, 4])
        for name, table in zip(names, tables, strict=True)
    }


def _only_variable(path: Path) -> np.ndarray:
    from scipy.io import loadmat, matlab

    try:
        (cells,) = (value for name, value in loadmat(path).items() if not name.startswith("__"))
    except (ValueError, NotImplementedError, matlab.MatReadError) as error:
        raise InputError(f"{path} is not a MATLAB 5 file with one cell array ({error}).") from error
    return cells.ravel()
