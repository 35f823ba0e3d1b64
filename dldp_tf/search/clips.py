"""A match's stretch of video as an MP4 that any browser plays, with the person outlined."""

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av.video.reformatter import Colorspace
from PIL import Image

from dldp_tf.detection.detector import Detector
from dldp_tf.errors import InputError
from dldp_tf.ingest.reading import Reader, open_source
from dldp_tf.ingest.records import Appearance, InputFile
from dldp_tf.search.blurring import Survey, blurred_frame, others_in, survey
from dldp_tf.search.frames import check_source, outlined

MARGIN_SECONDS = 1.0
_TICK = Fraction(1, 90_000)
_LONGEST_STEP = 0.4  # in body heights, from where a person was expected to their next box
_LOST_SECONDS = 1.0


class Clip(NamedTuple):
    first_time: float  # in the source
    last_time: float
    still: Image.Image  # the match's best frame, as the clip shows it


def detector_of(source: InputFile, reader: Reader) -> Detector:
    """The one that found the source's people or, if that has gone, the reader's own."""
    try:
        return reader.detector_for(source)
    except (InputError, OSError):
        return reader.detector_for(InputFile(source.path, source.kind))


def write_clip(
    file: Path | BinaryIO,
    seen: Appearance,
    reader: Reader,
    *,
    blur: bool,
    span: tuple[float, float] | None = None,
    longest_side: int = 3840,
) -> Clip:
    """Encodes `span`, in seconds of the source; by default the whole track, with a margin. It has no sound."""
    check_source(seen.source)
    if seen.first_time is None or seen.last_time is None:
        raise InputError(f"{seen.source.path} is a picture, so there is nothing to play.")
    video = open_source(seen.source)
    first, last = span or (max(seen.first_time - MARGIN_SECONDS, 0), seen.last_time + MARGIN_SECONDS)
    trail, around, others = seen.trail, None, []
    if blur or trail is None:
        best = seen.time or 0
        surveyed = min(first, best), max(last, best)
        try:
            around = survey(video.frames_between(*surveyed), detector_of(seen.source, reader))
        except (InputError, OSError):
            if blur:
                raise
            around = Survey([], [], np.empty(0))  # It still plays, with the box on its best frame alone.
        trail = _followed(seen, around) if trail is None else trail
        if blur:
            others = others_in(video.frames_between(*surveyed), around, [box_at(trail, t) for t in around.times])
    times: list[float] = []
    stills: list[Image.Image] = []

    def pictures() -> Iterator[tuple[float, Image.Image]]:
        for frame in video.frames_between(first, last):
            image, box = Image.fromarray(frame.pixels), box_at(trail, frame.time)
            if blur and around:
                image = blurred_frame(image, frame.time, box, around, others)
            image = outlined(image, box, longest_side)
            if not stills or frame.time <= (seen.time or 0) + 1e-3:
                stills[:] = [image]
            times.append(frame.time)
            yield frame.time - times[0], image
        if not times:
            raise InputError(f"{seen.source.path} has no readable frame from {first:.1f} to {last:.1f} s.")

    _encode(file, pictures(), video.rate)
    return Clip(times[0], times[-1], stills[0])


def box_at(trail: np.ndarray, time: float) -> np.ndarray | None:
    """Between the sightings in a trail [N, 5], and None outside them."""
    slack = 1e-3 + 1e-7 * time  # trails are float32
    if not trail[0, 0] - slack <= time <= trail[-1, 0] + slack:
        return None
    return np.array([np.interp(time, trail[:, 0], side) for side in trail[:, 1:].T])


def _followed(seen: Appearance, around: Survey) -> np.ndarray:
    """A trail for a track that was stored without one: outwards from its best box, while a box is near enough."""
    best = [seen.time or 0, *(seen.box or ())]
    first, last = (seen.first_time or 0) - 1e-3, (seen.last_time or 0) + 1e-3
    looks = [(time, people) for time, people in zip(around.times, around.people, strict=True) if first <= time <= last]
    rows = [best]
    for outwards in ([x for x in looks if x[0] > best[0]], [x for x in reversed(looks) if x[0] < best[0]]):
        latest, velocity = np.array(best), np.zeros(4)
        for time, people in outwards:
            elapsed = time - latest[0]
            if abs(elapsed) > _LOST_SECONDS:
                break
            steps = np.linalg.norm(people.boxes - (latest[1:] + velocity * elapsed), axis=1) / latest[4]
            if len(people) and steps.min() <= _LONGEST_STEP:
                box = people.boxes[steps.argmin()]
                velocity[:2] = (velocity[:2] + (box[:2] - latest[1:3]) / elapsed) / 2
                latest = np.array([time, *box])
                rows.append(latest.tolist())
    return np.array(sorted(rows))


def _encode(file: Path | BinaryIO, pictures: Iterable[tuple[float, Image.Image]], rate: float) -> None:
    """Each frame keeps its own time, so footage with gaps plays as it was recorded."""
    pictures = iter(pictures)
    opening = next(pictures)
    with av.open(f"file:{file}" if isinstance(file, Path) else file, "w", "mp4") as container:
        options = {"preset": "veryfast", "crf": "20", "bf": "0", "colorspace": "bt709"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        coder = stream.codec_context
        coder.width, coder.height = (side + side % 2 for side in opening[1].size)  # as H.264's 4:2:0 needs
        coder.pix_fmt, stream.time_base, coder.time_base = "yuv420p", _TICK, _TICK
        tick = -1
        for time, image in itertools.chain([opening], pictures):
            frame = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")
            frame = frame.reformat(coder.width, coder.height, "yuv420p", dst_colorspace=Colorspace.ITU709)
            frame.pts = tick = max(round(time / _TICK), tick + 1)
            frame.time_base = _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
