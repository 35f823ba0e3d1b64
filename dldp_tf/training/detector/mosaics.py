"""Makes many training pictures from few scenes: pieces at any scale, pasted crowds, and a poor camera's faults."""

import functools
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageFilter

from dldp_tf.data.boxes import corners, from_corners, intersection
from dldp_tf.training.detector.scenes import Scene

_HEIGHTS = (30, 280)  # of people, in pixels
_LEAST_HEIGHT = 16
_LEAST_PIECE = 24
_LEAST_SHOWN = np.array([0.5, 0.33])  # of the width and the height; a person who shows less is a doubt
_BODY_IN_CROP = np.array([0.1, 0.02, 0.8, 0.96])
_LUMA = np.array([0.299, 0.587, 0.114])
_BILINEAR = Image.Resampling.BILINEAR


class Mosaics:
    """Draws square scenes. `scenes` and `people` hold one list for each source."""

    def __init__(
        self, scenes: Sequence[Sequence[Scene]], shares: Sequence[float], people: Sequence[Sequence[Scene]], size: int
    ) -> None:
        self._scenes, self._people, self._size = scenes, people, size
        self._shares = np.divide(shares, sum(shares))
        # Masked people look the most natural, so their source is drawn as often as a few sources of crops.
        weights = [4 if source[0].pixels.shape[-1] == 4 else 1 for source in people]
        self._people_shares = np.divide(weights, max(1, sum(weights)))
        self._noise = np.random.default_rng(0).standard_normal((2 * size, size, 3), np.float32)

    def draw(self, random: np.random.Generator) -> Scene:
        canvas = _Canvas(self._size)
        self._fill(canvas, 0, 0, self._size, self._size, random)
        if self._people and random.random() < 0.55:
            self._paste_crowd(canvas, random)
        for box in canvas.boxes[random.random(len(canvas.boxes)) < 0.12]:
            self._hide_part(canvas, box, random)
        return Scene(self._degraded(canvas.image, random), canvas.boxes, canvas.doubts)

    def _any_scene(self, random: np.random.Generator) -> Scene:
        source = self._scenes[random.choice(len(self._scenes), p=self._shares)]
        return source[int(random.integers(len(source)))]

    def _fill(self, canvas: "_Canvas", x: int, y: int, width: int, height: int, random: np.random.Generator) -> None:
        """Puts a piece of a scene in the top left of a rectangle, and fills the rest likewise."""
        if min(width, height) < _LEAST_PIECE:
            return
        scene = self._any_scene(random)
        whole = np.array(scene.pixels.shape[1::-1])
        scale, centre = _log_uniform(random, 0.4, 1.5), random.random(2) * whole
        if len(scene.boxes) and random.random() < 0.8:
            box = scene.boxes[random.integers(len(scene.boxes))]
            wanted = min(_log_uniform(random, *_HEIGHTS) * (2 if random.random() < 0.08 else 1), 1.3 * height)
            scale, centre = np.clip(wanted / max(box[3], 1), 0.18, 2), box[:2] + box[2:] / 2
        scales = scale * _log_uniform(random, 0.82, 1.18) ** np.array([1, 0])
        room = [width if width < 200 or random.random() < 0.5 else int(random.integers(96, width - 80)), height]
        size = np.clip(whole * scales, 1, room).astype(int)
        window = np.minimum(size / scales, whole)
        start = np.clip(centre - window * random.uniform(0.15, 0.85, 2), 0, whole - window)
        canvas.add_piece(_piece(scene, start, window, size, random), x, y)
        self._fill(canvas, x, y + size[1], size[0], height - size[1], random)
        self._fill(canvas, x + size[0], y, width - size[0], height, random)

    def _paste_crowd(self, canvas: "_Canvas", random: np.random.Generator) -> None:
        usual = _log_uniform(random, 34, 180)
        feet = random.random((random.integers(1, 2 + int(2.5 * self._size / usual)), 2)) * self._size
        for row in range(1, len(feet)):
            if random.random() < 0.45:  # walks with the one before
                feet[row] = feet[row - 1] + usual * random.uniform([0.17, -0.3], [0.45, 0.3]) * random.choice([-1, 1])
        for x, y in feet[np.argsort(feet[:, 1])]:
            source = self._people[random.choice(len(self._people), p=self._people_shares)]
            person = Image.fromarray(source[int(random.integers(len(source)))].pixels)
            height = usual * random.uniform(0.85, 1.15)
            shape = person.width / person.height if person.mode == "RGBA" else min(person.width / person.height, 0.43)
            size = (max(2, round(height * shape * random.uniform(0.85, 1.15))), round(height))
            person = _recoloured(person.resize(size, _BILINEAR), random)
            body = np.array([0, 0, 1, 1]) if person.mode == "RGBA" else _BODY_IN_CROP
            canvas.add_person(person, round(x - size[0] / 2), round(y - 0.7 * height), body * np.tile(size, 2))
            if random.random() < 0.5:  # the same outline round no person, so that an outline is no clue
                decoy = self._background(size, random)
                decoy.putalpha(_opacity(person))
                canvas.add_decoy(decoy, *random.integers(0, self._size, 2).tolist())

    def _hide_part(self, canvas: "_Canvas", box: np.ndarray, random: np.random.Generator) -> None:
        """A wall before the legs, a post, or a sign. The box stays whole, which keeps a track steady."""
        low, high = (
            [((-0.5, 0.55, 1.6, 0.5), (-0.1, 0.8, 2, 0.7)), ((0, -0.2, 0.15, 1.3), (0.8, 0, 0.4, 1.5))][
                random.integers(2)
            ]
            if random.random() < 0.7
            else ((-0.4, 0.2, 0.6, 0.15), (0.5, 0.6, 1.2, 0.35))
        )
        x, y, width, height = (random.uniform(low, high) * np.tile(box[2:], 2)).astype(int).tolist()
        patch = self._background((max(1, width), max(1, height)), random)
        canvas.add_cover(patch, int(box[0]) + x, int(box[1]) + y)

    def _background(self, size: tuple[int, int], random: np.random.Generator) -> Image.Image:
        """A patch that shows nobody."""
        for _ in range(5):
            scene = self._any_scene(random)
            whole = np.array(scene.pixels.shape[1::-1])
            window = np.minimum(size, whole)
            x, y = random.integers(whole - window + 1)
            if not intersection(np.array([[x, y, *window]]), np.concatenate([scene.boxes, scene.doubts])).any():
                return Image.fromarray(scene.pixels[y : y + window[1], x : x + window[0]]).resize(size)
        return Image.new("RGB", size, tuple(random.integers(256, size=3).tolist()))

    def _degraded(self, image: Image.Image, random: np.random.Generator) -> np.ndarray:
        if random.random() < 0.2:
            image = image.filter(ImageFilter.BoxBlur(tuple(random.uniform(0.1, 1, 2))))
        if random.random() < 0.15:
            noise = self._noise[random.integers(self._size) :][: self._size] * np.float32(random.uniform(2, 10))
            image = Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
        if random.random() < 0.3:
            image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(20, 80)))
            image = Image.open(file)
        return np.asarray(image)


class _Canvas:
    """A picture in the making, and its boxes."""

    def __init__(self, size: int) -> None:
        self.image = Image.new("RGB", (size, size), (114, 114, 114))
        self.boxes, self.doubts = np.empty((0, 4)), np.empty((0, 4))

    def add_piece(self, piece: tuple[Image.Image, np.ndarray, np.ndarray], x: int, y: int) -> None:
        image, boxes, doubts = piece
        self.image.paste(image, (int(x), int(y)))
        frame, shift = np.array([x, y, *image.size]), [x, y, 0, 0]
        self._add_boxes(boxes + shift, frame)
        self.doubts = np.concatenate([self.doubts, _within(doubts + shift, frame)])

    def add_person(self, person: Image.Image, x: int, y: int, body: np.ndarray) -> None:
        box = body[None] + [x, y, 0, 0]
        if not (self._covered(box) > 0.6).any():
            self.image.paste(person, (x, y), _opacity(person))
            self._add_boxes(box, np.array([0, 0, *self.image.size]))

    def add_decoy(self, decoy: Image.Image, x: int, y: int) -> None:
        if not (self._covered(np.array([[x, y, *decoy.size]])) > 0.2).any():
            self.image.paste(decoy, (x, y), decoy)

    def add_cover(self, patch: Image.Image, x: int, y: int) -> None:
        if not (self._covered(np.array([[x, y, *patch.size]])) > 0.55).any():
            self.image.paste(patch, (x, y))

    def _covered(self, box: np.ndarray) -> np.ndarray:
        """The share of each person that a box [1, 4] would hide."""
        return intersection(self.boxes, box)[:, 0] / self.boxes[:, 2:].prod(axis=1)

    def _add_boxes(self, boxes: np.ndarray, frame: np.ndarray) -> None:
        cut = _within(boxes, frame)
        shown = cut[:, 2:].prod(axis=1) / np.maximum(boxes[:, 2:].prod(axis=1), 1)
        # Of someone very near, a small share is still plainly a person.
        clear = (cut[:, 2:] >= _LEAST_SHOWN * boxes[:, 2:]).all(axis=1) | (cut[:, 2:].min(axis=1) > 100)
        clear &= (cut[:, 2:] >= [4, _LEAST_HEIGHT]).all(axis=1)
        self.boxes = np.concatenate([self.boxes, cut[clear]])
        self.doubts = np.concatenate([self.doubts, cut[~clear & (shown > 0.15)]])


def _piece(
    scene: Scene, start: np.ndarray, window: np.ndarray, size: np.ndarray, random: np.random.Generator
) -> tuple[Image.Image, np.ndarray, np.ndarray]:
    """A window of a scene at another size, perhaps mirrored, with the boxes and the doubts moved along."""
    (left, top), (right, bottom) = start.astype(int), np.ceil(start + window).astype(int)
    part = Image.fromarray(scene.pixels[top:bottom, left:right])
    image = _recoloured(part.resize(tuple(size.tolist()), _BILINEAR), random)
    scale = np.tile(size / part.size, 2)
    boxes, doubts = ((own - [left, top, 0, 0]) * scale for own in (scene.boxes, scene.doubts))
    if random.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        for own in (boxes, doubts):
            own[:, 0] = size[0] - own[:, 0] - own[:, 2]
    return image, boxes, doubts


def _recoloured(image: Image.Image, random: np.random.Generator) -> Image.Image:
    saturation = 0 if random.random() < 0.1 else random.uniform(0.6, 1.4)
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    if random.random() < 0.15:
        mix = mix[random.permutation(3)]
    contrast = random.uniform(0.75, 1.35)
    gain = _log_uniform(random, 0.68, 1.35) * random.uniform(0.93, 1.07, (3, 1))
    matrix = gain * np.column_stack([contrast * mix, np.full(3, 114 * (1 - contrast))])
    recoloured = image.convert("RGB").convert("RGB", tuple(matrix.ravel()))
    if image.mode == "RGBA":
        recoloured.putalpha(image.getchannel("A"))
    return recoloured


def _opacity(person: Image.Image) -> Image.Image:
    return person.getchannel("A") if person.mode == "RGBA" else _soft_outline().resize(person.size, _BILINEAR)


@functools.cache
def _soft_outline() -> Image.Image:
    """Where the body usually is in a crop: narrow at the head, and fading to the sides."""
    down, across = np.linspace(0, 1, 64)[:, None], np.abs(np.linspace(-1, 1, 32))
    reach = np.interp(down, [0, 0.1, 0.22, 1], [0.6, 0.7, 1.02, 1.02])
    opacity = ((reach - across) / 0.25).clip(0, 1) * (np.minimum(down, 1 - down) / 0.03 + 0.3).clip(0, 1)
    return Image.fromarray((255 * opacity).astype(np.uint8))


def _within(boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
    left, top, right, bottom = corners(frame)
    return from_corners(corners(boxes).clip([left, top] * 2, [right, bottom] * 2))


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** random.random()
