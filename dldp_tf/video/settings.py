"""How video is analysed. Apart from the code that does it, so that a command's flags cost no imports."""

from dataclasses import dataclass

from dldp_tf.errors import InputError
from dldp_tf.settings import Settings, setting

VIDEO_EXTENSIONS = {
    ".264", ".265", ".3g2", ".3gp", ".3gpp", ".asf", ".avc", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".h264",
    ".h265", ".hevc", ".ivf", ".m1v", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4",
    ".mpe", ".mpeg", ".mpg", ".mpv", ".mts", ".mxf", ".nut", ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob", ".webm",
    ".wmv", ".wtv", ".y4m",
}  # fmt: skip


@dataclass(frozen=True)
class VideoSettings(Settings):
    """How a video is read, and how closely it is watched. Each field is also a flag.

    >>> VideoSettings(rotate=90, lost_seconds=10).rotate
    90
    """

    frame_rate: float | None = setting(
        None, minimum=0.001, maximum=10_000, help="Frames a second, where a folder or file states none or a wrong one."
    )
    rotate: int = setting(
        0, help="Turns video clockwise by 90, 180 or 270 degrees, for a camera that is mounted sideways or upside down."
    )
    looks_per_second: float | None = setting(
        None,
        minimum=0.001,
        help="How often to run the detector, per second of footage. Raise it for runners or crowds. "
        "Default: by detector.",
    )
    min_motion: float = setting(
        0.0005,
        minimum=0,
        maximum=1,
        help="The share of the picture, or of 1920x1080 pixels of a larger one, that must change before the detector "
        "runs again.",
    )
    lost_seconds: float = setting(
        4.0, minimum=0, maximum=600, help="How long a person may be hidden and still continue their track."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rotate not in range(-270, 360, 90):
            raise InputError(f"rotate is {self.rotate}; expected 0, 90, 180 or 270 degrees, clockwise.")
