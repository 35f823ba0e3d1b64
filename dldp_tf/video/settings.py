"""How video is analysed. Apart from the code that does it, so that a command's flags cost no imports."""

from dataclasses import dataclass

from dldp_tf.settings import Settings, setting

VIDEO_EXTENSIONS = {
    ".3gp", ".asf", ".avi", ".dav", ".flv", ".h264", ".h265", ".264", ".265", ".hevc", ".m2ts", ".m4v", ".mjpeg",
    ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m",
}  # fmt: skip


@dataclass(frozen=True)
class VideoSettings(Settings):
    frame_rate: float | None = setting(
        None, minimum=0.001, maximum=10_000, help="Frames a second, where a folder or file states none or a wrong one."
    )
    looks_per_second: float = setting(
        2.5, minimum=0.001, help="How often to run the detector, per second of footage. Raise it for runners or crowds."
    )
    min_motion: float = setting(
        0.0005, minimum=0, maximum=1, help="The share of the picture that must change before the detector runs again."
    )
    lost_seconds: float = setting(
        3.0, minimum=0, maximum=600, help="How long a person may be hidden and still continue their track."
    )
