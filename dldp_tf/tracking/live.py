"""The tracker for a loop of your own."""

import numpy as np

from dldp_tf.data.boxes import Detections
from dldp_tf.data.pictures import read_picture
from dldp_tf.errors import InputError
from dldp_tf.runtime.model import Model
from dldp_tf.tracking.appearances import FinishedTrack, finished
from dldp_tf.tracking.looks import Look, people_in
from dldp_tf.tracking.tracker import Tracker
from dldp_tf.tracking.tracks import Track
from dldp_tf.video.frame_folders import PictureFrame
from dldp_tf.video.motion import MotionGate
from dldp_tf.video.settings import VideoSettings


class LiveTracker:
    """Follows people through frames and boxes that you supply, such as those of a camera's stream.

    Args:
        model: Tells people apart.
        min_score: A box with this score is a person. A lower one can only continue a track.
        lost_seconds: How long a person may be hidden and still continue their track.

    >>> import dldp_tf
    >>> detector = dldp_tf.load_detector(dldp_tf.DetectorSettings(detector="camera.txt"))
    >>> tracker = LiveTracker(dldp_tf.load())
    >>> for frame in dldp_tf.open_video("camera.mp4").frames(period=0.2):
    ...     found = detector.detect(frame.pixels, frame.number)
    ...     numbers = tracker.update(frame.pixels, found, frame.time)
    >>> len(tracker.finish())
    3
    """

    def __init__(self, model: Model, *, min_score: float = 0, lost_seconds: float = VideoSettings.lost_seconds) -> None:
        self._model, self._gate = model, MotionGate(min_motion=0)
        self._tracker = Tracker((0, 0), min_score, VideoSettings(lost_seconds=lost_seconds).lost_seconds, 0)
        self._frames = 0
        self._ended: list[Track] = []

    def update(self, pixels: np.ndarray, detections: Detections, time: float, *, bgr: bool = False) -> np.ndarray:
        """Takes the next frame, and returns the number of each box's track, or 0 where it is too early to say.

        A track that later proves to continue another one ends under that one's number.

        Args:
            pixels: uint8 [height, width, 3].
            detections: The boxes in it, in any order.
            time: Seconds on any clock; later with each call.
            bgr: The channels are in OpenCV's order.
        """
        if self._tracker.time is not None and not time > self._tracker.time:
            raise InputError(f"time is {time}; expected seconds after the previous frame's, {self._tracker.time}.")
        self._frames += 1
        rgb = read_picture(pixels)
        frame = PictureFrame(self._frames, float(time), rgb[..., ::-1] if bgr else rgb)
        # Carries each box's row through the clipping, in place of its score.
        order = np.argsort(-detections.scores, kind="stable")
        visible = Detections(detections.boxes[order], order).inside(*frame.size)
        found = Detections(visible.boxes, detections.scores[visible.scores])
        motion = self._gate.compare(frame)
        people = people_in(frame, found, self._tracker.min_score, self._model)
        self._tracker.follow_camera(motion.shift)
        look = Look(frame.number, frame.time, frame.size, True, motion.shift, motion.changed, people)
        self._ended += self._tracker.update(look)
        numbers = np.zeros(len(detections), int)
        for track, row in self._tracker.matches.items():
            numbers[visible.scores[row]] = track.number
        return numbers

    def take_finished(self) -> list[FinishedTrack]:
        """The tracks that have ended since the last call. Their `frames` count the calls of `update`, from 1."""
        ended, self._ended = self._ended, []
        return [finished(track, self._model) for track in ended]

    def finish(self) -> list[FinishedTrack]:
        """Ends every track, and then does as `take_finished`."""
        self._ended += self._tracker.finish()
        return self.take_finished()
