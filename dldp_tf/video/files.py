"""A video file, read through PyAV."""

import contextlib
import dataclasses
import functools
import heapq
import itertools
import logging
import warnings
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags

from dldp_tf.errors import InputError
from dldp_tf.video.display import DecodedFrame, Display
from dldp_tf.video.frames import Frame, Video
from dldp_tf.video.settings import VideoSettings
from dldp_tf.video.skipping import can_skip, needed_packets

MAX_FRAME_PIXELS = 8192 * 4352  # the most that any level of H.264 or H.265 allows

_ASSUMED_RATE = 25.0  # FFmpeg's guess too
_FASTEST_RATE = 500  # a bare stream that claims more has stored its time base
_MOST_STRETCH = 4  # a sample aspect ratio past this is a broken header
_INDEXED_FORMATS = ("mov", "matroska")  # their clocks never restart, so a frame can be found by its time
_MEASURED_FORMATS = (*_INDEXED_FORMATS, "avi", "flv", "asf", "mxf")  # their headers state their length
_NOT_FOOTAGE = ("tty", "hls", "dash", "concat")  # text and playlists, which FFmpeg would also play
_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}

log = logging.getLogger(__name__)


class VideoFile(Video):
    def __init__(self, path: Path, settings: VideoSettings) -> None:
        self.path = path
        self._ignore_clock = settings.frame_rate is not None
        with self._open() as (container, stream):
            self._format, self._tick = container.format.name, float(stream.time_base or 1)
            self._bare = Flags.no_timestamps in Flags(container.format.flags) or "_pipe" in self._format
            stated_rate = _bare_rate(stream) if self._bare else float(stream.average_rate or stream.guessed_rate or 0)
            self.rate = settings.frame_rate or stated_rate or _ASSUMED_RATE
            if not (settings.frame_rate or stated_rate):
                log.info(f"{path} states no frame rate; taking {self.rate:g} a second. Set it with --frame_rate.")
            self._indexed = self._format.startswith(_INDEXED_FORMATS) and not self._ignore_clock
            self._skippable = self._indexed and can_skip(stream.codec_context)
            # A bare stream may change its rate on the way.
            self._by_durations = self._bare and stated_rate > 0 and not self._ignore_clock
            whole = (container.duration or 0) / av.time_base
            seconds = 0 if self._bare else stream.duration * self._tick if stream.duration else whole
            self.frame_count = stream.frames or round(seconds * stated_rate) or None
            # For an AVI that lacks its end, FFmpeg shortens the duration to match.
            self._stated_seconds = stream.frames * self._tick if self._format == "avi" else whole
            self._stated_size = (stream.codec_context.width, stream.codec_context.height)
            self._stated_aspect = stream.sample_aspect_ratio
            first = next(filter(None, self._decode(container, stream)), None)
            if first is None:
                raise InputError(
                    f"{path} has no frame that can be decoded; it is damaged, "
                    f"or its frames are past the limit of {MAX_FRAME_PIXELS:,} pixels."
                )
            self._origin = self._stamp(first) or 0.0
            self._first_display = Display.of(first, self._aspect(first, stream), settings.rotate)
            (self.width, self.height), self.stretch = self._first_display.size(first), self._first_display.stretch

    def frames(self, start: int = 1, start_time: float | None = None, *, period: float = 0) -> Iterator[Frame]:
        given = held = None
        for frame in self._frames_from(start, start_time, period):
            resized = held is not None and frame.size != held.size
            if resized and held is not None and held is not given:
                yield held
            if resized or self._is_due(frame.time, given.time if given else None, period):
                yield frame
                given = frame
            held = frame
        if held is not None and held is not given:
            yield held

    def _frames_near(self, time: float) -> Iterator[Frame]:
        earlier = time - 1 / self.rate
        while self._indexed and earlier > 0:
            sought = self._timed(1, earlier, 0)
            first = next(sought, None)
            if first and first.time <= time:
                skipped = round(first.time * self.rate)
                for frame in itertools.chain([first], sought):
                    frame.number += skipped
                    yield frame
                return
            earlier -= 4 * (time - earlier)  # The frame on show has been there for long.
        yield from self.frames()

    def _frames_from(self, start: int, start_time: float | None, period: float) -> Iterator[Frame]:
        if start > 1 and start_time and self._indexed:
            sought = self._timed(start, start_time, period)
            first = next(sought, None)
            if first and abs(first.time - start_time) < 1e-4:
                yield first
                yield from sought
                return
        # Without its time, nothing tells the decoder which frame is the first to keep.
        yield from (frame for frame in self._timed(1, 0.0, period if start == 1 else 0) if frame.number >= start)

    def _timed(self, number: int, start_time: float, period: float) -> Iterator[Frame]:
        """Numbers and times the decoded frames, from the one at `start_time` on."""
        self.damaged, self.cut_short = 0, None
        step, origin, time = 1 / self.rate, self._origin, None
        skipping = bool(period) and self._skippable
        sent: list[float] = []  # a heap of stamps, by which the frames that never come out are counted
        latest_wanted = start_time

        def is_wanted(packet: av.Packet) -> bool:
            nonlocal latest_wanted
            if packet.pts is None or packet.is_discard:
                return True
            heapq.heappush(sent, packet.pts * self._tick)
            moment = packet.pts * self._tick - origin
            overdue = moment > latest_wanted + period + 8 * step  # Uneven frames may miss every multiple.
            if overdue or moment <= start_time + step / 2 or self._is_due(moment, moment - step - self._tick, period):
                latest_wanted = max(latest_wanted, moment)
                return True
            return False

        with self._open() as (container, stream):
            if start_time:
                container.seek(int((origin + start_time) / self._tick), stream=stream)
            for decoded in self._decode(container, stream, is_wanted if skipping else None):
                stamp = self._stamp(decoded) if decoded else None
                if time is None and start_time and (stamp is None or stamp - origin < start_time - 1e-4):
                    continue
                while sent and stamp is not None and sent[0] <= stamp:
                    number += heapq.heappop(sent) < stamp and time is not None
                if decoded:
                    if self._by_durations and decoded.duration and not decoded.interlaced_frame:
                        step = 1 / float(Fraction(1 / (decoded.duration * self._tick)).limit_denominator(1001))
                    if self._ignore_clock or (stamp is None and time is None):
                        time = (number - 1) * step
                    elif time is None:
                        time = (stamp or 0) - origin
                    else:
                        if stamp is not None and stamp - origin < time - 1:  # joined recordings restart the clock
                            origin = stamp - time - step
                        time = stamp - origin if stamp is not None and stamp - origin > time else time + step
                    display = dataclasses.replace(self._first_display, aspect=self._aspect(decoded, stream))
                    yield DecodedFrame(number, time, decoded, display)
                number += bool(decoded) or not skipping
        self.frame_count = self.frame_count or number - 1
        if self.damaged:
            log.warning(f"{self.path}: {self.damaged} damaged packets were skipped or patched up.")
        if self.cut_short:
            log.warning(f"{self.path} {self.cut_short}; was it cut short?")

    def _decode(
        self, container: InputContainer, stream: av.VideoStream, is_wanted: Callable[[av.Packet], bool] | None = None
    ) -> Iterator[av.VideoFrame | None]:
        """Frames in display order, with None in place of one that was lost. Unwanted ones may be missing."""
        decoder, packets = stream.codec_context, self._packets(container, stream)
        for packet, wanted in (
            needed_packets(packets, decoder, is_wanted) if is_wanted else ((p, True) for p in packets)
        ):
            decoder.skip_frame = "DEFAULT" if wanted else "NONREF"
            try:
                decoded = decoder.decode(packet)
            except av.FFmpegError:
                self.damaged += 1
                yield None
                continue
            self.damaged += packet.is_corrupt or any(frame.is_corrupt for frame in decoded)
            yield from decoded

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
        """The stream's packets, and then the empty one that drains a decoder."""
        reached = 0.0
        try:
            for packet in container.demux():  # The stated length is that of the longest stream, often the sound.
                if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                    reached = max(reached, float((ticks + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index == stream.index:
                    yield packet
        except av.FFmpegError as error:
            self.cut_short = f"cannot be read past {reached:.1f} s ({error.strerror})"
            yield av.Packet()
            return
        if self._format.startswith(_MEASURED_FORMATS) and reached < self._stated_seconds - max(0.5, 2 / self.rate):
            self.cut_short = f"ends at {reached:.1f} s of {self._stated_seconds:.1f}"

    def _stamp(self, decoded: av.VideoFrame) -> float | None:
        # AVI stores only decoding times. Display times guessed from them are out of order.
        ticks = None if self._bare else decoded.dts if self._format == "avi" else decoded.pts
        return None if ticks is None else ticks * self._tick

    def _aspect(self, decoded: av.VideoFrame, stream: av.VideoStream) -> float:
        """The container's word counts for the size that it states, and the codec's for any other."""
        stated = (decoded.width, decoded.height) == self._stated_size
        aspect = float((self._stated_aspect if stated else stream.codec_context.sample_aspect_ratio) or 1)
        return aspect if 1 / _MOST_STRETCH <= aspect <= _MOST_STRETCH else 1

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            container = _open_container(self.path)
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} cannot be opened as video ({error.strerror}); is it complete, and in a common format?"
            ) from error
        with container:
            stream = container.streams.best("video")
            if (
                not isinstance(stream, av.VideoStream)
                or not stream.codec_context
                or container.format.name in _NOT_FOOTAGE
            ):
                raise InputError(f"{self.path} holds no video; expected a video file or a folder of frames.")
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.options = dict(_DECODER_OPTIONS)
            yield container, stream


def _bare_rate(stream: av.VideoStream) -> float:
    """What the codec's own headers state, or 0. A stream without a container has no other clock."""
    rate = float(stream.codec_context.framerate or 0)
    return rate if rate <= _FASTEST_RATE else 0


# `pattern_type` is for the one format that reads a name as a pattern, and PyAV 19 remarks on it for all others.
warnings.filterwarnings("ignore", "The demuxer did not use these options")


def _open_container(path: Path) -> InputContainer:
    # A file's name or content must not send FFmpeg to the network.
    confined = {"protocol_whitelist": "file", "pattern_type": "none"}
    opener: Callable[..., InputContainer] = functools.partial(
        av.open, f"file:{path.absolute()}", options=_DECODER_OPTIONS, container_options=confined
    )
    try:
        return opener()
    except UnicodeDecodeError:  # A title that is not UTF-8. PyAV 19 accepts it, and no longer has this argument.
        return opener(metadata_errors="replace")
