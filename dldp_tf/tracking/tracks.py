"""One person being followed: where they are heading, what they look like, and their best crops."""

import base64
import dataclasses
import io
from typing import Any, Self

import numpy as np
from PIL import Image

from dldp_tf.runtime.embeddings import unit_length

# The Kalman filter's noise, as standard deviations in body heights and seconds, so that it suits any size and rate.
BOX_NOISE = 0.05
_FIRST_SPEED = 1.3  # wide enough for a runner
_ACCELERATION = 0.35

_APPEARANCE_MEMORY = 0.85  # the weight of a track's appearance against one clear new crop
_MOST_CROPS = 8
_CROP_HEIGHT = 256
_BETTER = 1.05  # a smaller gain in quality is not worth encoding another crop


@dataclasses.dataclass(frozen=True)
class Crop:
    """One picture of a tracked person: its frame's number and time, its box there, and its JPEG bytes.

    >>> boxes = dldp_tf.load_detector(dldp_tf.DetectorSettings(detector="camera.txt"))
    >>> track = next(dldp_tf.find_tracks("camera.mp4", boxes))
    >>> len(dldp_tf.load().embed(track.crops[0].jpeg))
    1
    """

    frame: int
    time: float
    box: tuple[float, ...]
    quality: float  # higher when large, whole, unhidden and surely a person
    jpeg: bytes


@dataclasses.dataclass(eq=False)
class Track:
    centre: np.ndarray  # (x, y), as predicted for the present look
    size: np.ndarray  # (width, height)
    feature: np.ndarray
    velocity: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(2))
    # Of position and velocity; the same along both axes.
    covariance: np.ndarray = dataclasses.field(default_factory=lambda: np.diag([BOX_NOISE**2, _FIRST_SPEED**2]))
    number: int = 0  # 0 until it is confirmed
    sightings: list[list[float]] = dataclasses.field(default_factory=list)  # frame, time, box, score
    crops: list[Crop] = dataclasses.field(default_factory=list)
    crop_period: float = 0.25
    apart: int = 0  # sightings outside every other person's box
    stirred: int = 0  # sightings, clear of others, in which its pixels had changed
    joins: int | None = None  # its number in the previous segment, whose last sighting it holds as frame 0

    @property
    def last_seen(self) -> float:
        return self.sightings[-1][1]

    @property
    def first_seen(self) -> float:
        return self.sightings[0][1]

    @property
    def has_walked(self) -> bool:
        """Whether it has ever been half its height from where it began. Of a long track, a sample is enough."""
        boxes = np.array(self.sightings[:: len(self.sightings) // 32 + 1] + self.sightings[-1:])[:, 2:6]
        return bool(np.ptp(centres(boxes), axis=0).max() > boxes[:, 3].max() / 2)

    @property
    def box(self) -> np.ndarray:
        return np.concatenate([self.centre - self.size / 2, self.size])

    @property
    def spread(self) -> float:
        """The variance of the next box's centre, in body heights squared."""
        return self.covariance[0, 0] + BOX_NOISE**2

    def predict(self, seconds: float) -> None:
        motion = np.array([[1, seconds], [0, 1]])
        drift = _ACCELERATION**2 * np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]])
        self.centre = self.centre + self.velocity * seconds
        self.covariance = motion @ self.covariance @ motion.T + drift

    def correct(self, box: np.ndarray) -> None:
        gain = self.covariance[0] / self.spread
        surprise = centres(box) - self.centre
        self.centre = self.centre + gain[0] * surprise
        self.velocity = self.velocity + gain[1] * surprise
        self.covariance = self.covariance - np.outer(gain, self.covariance[0])
        self.size = (self.size + box[2:]) / 2

    def absorb(self, other: Self) -> None:
        """Takes over another track of the same person. Where they share a frame, the later one has the say."""
        if other.last_seen > self.last_seen:
            self.centre, self.size = other.centre, other.size
            self.velocity, self.covariance = other.velocity, other.covariance
        pair = sorted((self, other), key=lambda track: track.first_seen)
        self.feature = unit_length(np.sum([min(len(track.sightings), 5) * track.feature for track in pair], axis=0))
        by_frame = {row[0]: row for track in pair for row in track.sightings}
        self.sightings = sorted(by_frame.values())
        self.number, self.joins = pair[0].number or pair[1].number, pair[0].joins
        self.stirred += other.stirred
        self.crops = [crop for crop in self.crops + other.crops if tuple(by_frame[crop.frame][2:6]) == crop.box]
        self._thin_crops()

    def remember(self, feature: np.ndarray, clear_share: float) -> None:
        """A crop that shows part of someone else must not change who this is."""
        self.feature = unit_length(self.feature + (1 / _APPEARANCE_MEMORY - 1) * clear_share**4 * feature)

    def offer_crop(self, pixels: np.ndarray, quality: float) -> None:
        """Keeps the best crop of each period. Periods double as the track grows, so the crops span all of it."""
        frame, time, *box, _ = self.sightings[-1]
        if self.crops and self._period(self.crops[-1].time) == self._period(time):
            if quality <= _BETTER * self.crops[-1].quality:
                return
            self.crops.pop()
        self.crops.append(Crop(int(frame), time, tuple(box), quality, encode_crop(pixels)))
        self._thin_crops()

    def _thin_crops(self) -> None:
        while True:
            best = {self._period(crop.time): crop for crop in sorted(self.crops, key=lambda crop: crop.quality)}
            self.crops = [best[period] for period in sorted(best)]
            if len(self.crops) <= _MOST_CROPS:
                return
            self.crop_period *= 2

    def _period(self, time: float) -> int:
        return int((time - self.first_seen) / self.crop_period)

    def to_json(self) -> dict[str, Any]:
        arrays = {name: value.tolist() for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        crops = [{**vars(crop), "jpeg": base64.b64encode(crop.jpeg).decode()} for crop in self.crops]
        return {**vars(self), **arrays, "crops": crops}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        arrays = {name: np.array(state[name]) for name in ("centre", "size", "feature", "velocity", "covariance")}
        crops = [
            Crop(**{**crop, "box": tuple(crop["box"]), "jpeg": base64.b64decode(crop["jpeg"])})
            for crop in state["crops"]
        ]
        return cls(**{**state, **arrays, "crops": crops})


def centres(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., :2] + boxes[..., 2:] / 2


def encode_crop(pixels: np.ndarray) -> bytes:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_CROP_HEIGHT, _CROP_HEIGHT))
    image.save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()
