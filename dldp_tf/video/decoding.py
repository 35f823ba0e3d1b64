"""Opens a video of any kind."""

import os
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.video.files import VideoFile
from dldp_tf.video.frame_folders import FrameFolder
from dldp_tf.video.frames import Frame, Video
from dldp_tf.video.settings import VideoSettings

__all__ = ["Frame", "Video", "open_video"]


def open_video(path: str | os.PathLike[str], settings: VideoSettings | None = None) -> Video:
    """Opens a video, to be read as a stream of frames as a player shows them.

    Args:
        path: A video file, or a folder with the frames of one video.
        settings: Its `frame_rate` overrules the rate and timestamps that the video states, and `rotate` turns it.

    Raises:
        InputError: It is missing, no video, or has no frame that can be decoded.

    >>> video = open_video("camera.mp4")
    >>> for frame in video.frames(period=2):
    ...     print(frame.number, frame.time, frame.pixels.shape)
    1 0.0 (270, 480, 3)
    21 2.0 (270, 480, 3)
    41 4.0 (270, 480, 3)
    60 5.9 (270, 480, 3)
    """
    path, settings = Path(path), settings or VideoSettings()
    if path.is_dir():
        return FrameFolder(path, settings)
    if not path.is_file():  # Opening a pipe would wait for ever.
        fault = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {fault}; expected a video file or a folder of frames.")
    return VideoFile(path, settings)
