"""Draws one made-up person."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageChops, ImageDraw

Colour = tuple[int, ...]
Point = tuple[float, float]

FACINGS = ("front", "right", "back", "left")

# Few colours, so that people share some and colour alone does not tell them apart.
_CLOTHES = (
    (30, 30, 36), (232, 230, 224), (128, 130, 136), (36, 52, 104), (70, 130, 196), (186, 40, 44),
    (226, 190, 60), (52, 126, 76), (222, 124, 44), (122, 70, 150), (226, 144, 168), (150, 122, 86),
)  # fmt: skip
_LEGWEAR = ((28, 28, 34), (40, 56, 98), (86, 116, 158), (110, 112, 118), (176, 158, 120), (84, 62, 46), *_CLOTHES[:8])
_SKIN = ((244, 208, 180), (224, 176, 138), (188, 136, 96), (140, 96, 64), (96, 64, 44))
_HAIR = ((24, 20, 18), (24, 20, 18), (78, 52, 32), (190, 156, 90), (168, 168, 168), (140, 66, 34))
_UNIT = 240  # pixels from crown to sole; callers shrink the drawing, which smooths its edges
_CANVAS = (160, 256)
_ROUNDNESS = Image.fromarray(
    np.tile(255 - 70 * np.abs(np.linspace(-2.4, 3.2, _CANVAS[0])).clip(0, 1.3), (_CANVAS[1], 1)).astype(np.uint8)
).convert("RGBA")


@dataclass(frozen=True)
class Figure:
    """What stays the same about a person from camera to camera."""

    skin: Colour
    hair: Colour
    top: Colour
    trim: Colour
    legwear: Colour
    shoes: Colour
    bag_colour: Colour
    headwear: str
    pattern: str
    cut: str
    bag: str
    long_sleeves: bool
    build: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        def pick(palette: tuple[Colour, ...]) -> Colour:
            return tuple((palette[rng.integers(len(palette))] + rng.integers(-14, 15, 3)).clip(0, 255).tolist())

        return cls(
            skin=pick(_SKIN),
            hair=pick(_HAIR),
            top=pick(_CLOTHES),
            trim=pick(_CLOTHES),
            legwear=pick(_LEGWEAR),
            shoes=pick(_CLOTHES[:6]),
            bag_colour=pick(_CLOTHES),
            headwear=str(rng.choice(["short hair", "long hair", "cap"], p=[0.5, 0.35, 0.15])),
            pattern=str(rng.choice(["plain", "stripes", "jacket", "print", "band", "yoke"])),
            cut=str(rng.choice(["trousers", "shorts", "skirt"], p=[0.6, 0.22, 0.18])),
            bag=str(rng.choice(["none", "backpack", "satchel"], p=[0.5, 0.3, 0.2])),
            long_sleeves=bool(rng.integers(2)),
            build=rng.uniform(0.88, 1.2),
        )

    def draw(self, facing: str, gait: float) -> Image.Image:
        """An RGBA picture cut to the body. `gait` is the phase of the walk, in radians."""
        pen = _Pen()
        side_on = facing in ("left", "right")
        half = self.build * (0.07 if side_on else 0.1)
        swing = math.sin(gait) * (0.14 if side_on else 0.015)
        if side_on:
            self._arm(pen, 0, swing, 0.75)
            if self.bag == "backpack":
                pen.block(-half - 0.085, 0.2, -half + 0.02, 0.45, self.bag_colour, 0.035)
        for side in (-1, 1):
            lift = 0 if side_on else 0.035 * max(0, side * math.sin(gait))
            self._leg(pen, side * half * (0.1 if side_on else 0.5), side * swing, lift, side_on, 0.91 + 0.09 * side)
        if self.cut == "skirt":
            pen.shape([(-half, 0.48), (half, 0.48), (half + 0.035, 0.71), (-half - 0.035, 0.71)], self.legwear)
        pen.limb([(0, 0.1), (0, 0.17)], 0.05, _shade(self.skin, 0.88))
        self._torso(pen, half, facing)
        for side in (0,) if side_on else (-1, 1):
            self._arm(pen, side * (half + 0.012), -swing if side_on else side * 0.025 + swing, 0.93)
        self._head(pen, facing)
        image = ImageChops.multiply(pen.image, _ROUNDNESS)
        image = image.crop(image.getbbox())
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if facing == "left" else image

    def _leg(self, pen: "_Pen", x: float, swing: float, lift: float, side_on: bool, light: float) -> None:
        hip, knee, ankle = (x, 0.52), (x + swing * 0.6 + 0.015 * side_on, 0.73 - lift), (x + swing, 0.95 - lift)
        cloth = _shade(self.legwear, light)
        pen.limb([hip, knee, ankle], 0.052 * self.build, _shade(self.skin, light))
        if self.cut == "trousers":
            pen.limb([knee, ankle], 0.068 * self.build, cloth)
        if self.cut != "skirt":
            pen.limb([hip, (knee[0], knee[1] - 0.05 * (self.cut == "shorts"))], 0.09 * self.build, cloth)
        pen.block(ankle[0] - 0.036, ankle[1], ankle[0] + (0.08 if side_on else 0.036), 1 - lift, self.shoes, 0.02)

    def _arm(self, pen: "_Pen", x: float, swing: float, light: float) -> None:
        shoulder, elbow, hand = (x, 0.2), (x + swing * 0.5 + x * 0.12, 0.34), (x + swing, 0.48)
        pen.limb([elbow, (hand[0], hand[1] + 0.035)], 0.04, _shade(self.skin, light))
        sleeve = [shoulder, elbow, hand] if self.long_sleeves else [shoulder, elbow]
        pen.limb(sleeve, 0.055, _shade(self.trim if self.pattern == "yoke" else self.top, light))

    def _torso(self, pen: "_Pen", half: float, facing: str) -> None:
        pen.block(-half, 0.16, half, 0.53, self.top, 0.035)
        stripes = [(y, y + 0.025) for y in np.arange(0.2, 0.5, 0.055)]
        for top, bottom in {"stripes": stripes, "band": [(0.29, 0.38)], "yoke": [(0.17, 0.26)]}.get(self.pattern, []):
            pen.block(-half, top, half, bottom, self.trim, 0)
        if facing == "front" and self.pattern == "jacket":
            pen.block(-0.03, 0.16, 0.03, 0.53, self.trim, 0)
        if facing in ("front", "back") and self.pattern == "print":
            pen.block(-0.05, 0.25, 0.05, 0.36, self.trim, 0.04)
        if self.bag == "backpack" and facing == "back":
            pen.block(-0.075, 0.21, 0.075, 0.45, self.bag_colour, 0.04)
        elif self.bag == "backpack" and facing == "front":
            for x in (-half * 0.65, half * 0.65):
                pen.limb([(x, 0.17), (x * 1.2, 0.36)], 0.02, self.bag_colour)
        elif self.bag == "satchel":
            x = -half if facing == "back" else half
            pen.limb([(-x * 0.6, 0.17), (x, 0.48)], 0.015, self.bag_colour)
            pen.block(x - 0.06, 0.46, x + 0.06, 0.58, self.bag_colour, 0.015)

    def _head(self, pen: "_Pen", facing: str) -> None:
        side_on = facing in ("left", "right")
        if self.headwear == "long hair":
            pen.block(-0.062, 0.02, 0 if side_on else 0.062, 0.25 if facing == "back" else 0.19, self.hair, 0.03)
        pen.block(-0.054, 0, 0.054, 0.125, self.hair, 0.052)
        if facing != "back":
            pen.block(-0.015 if side_on else -0.043, 0.035, 0.058 if side_on else 0.043, 0.14, self.skin, 0.036)
            for x in (0.036,) if side_on else (-0.019, 0.019):
                pen.block(x - 0.005, 0.068, x + 0.005, 0.076, _shade(self.skin, 0.3), 0)
        if self.headwear == "cap":
            pen.block(-0.056, 0, 0.085 if side_on else 0.056, 0.048, self.trim, 0.022)


def _shade(colour: Colour, light: float) -> Colour:
    return tuple(int(value * light) for value in colour)


class _Pen:
    """Draws in body units: x from the spine, y from the crown, 1 to the soles."""

    def __init__(self) -> None:
        self.image = Image.new("RGBA", _CANVAS)
        self._draw = ImageDraw.Draw(self.image)

    def block(self, left: float, top: float, right: float, bottom: float, colour: Colour, radius: float) -> None:
        self._draw.rounded_rectangle(self._pixels([(left, top), (right, bottom)]), int(radius * _UNIT), colour)

    def shape(self, corners: list[Point], colour: Colour) -> None:
        self._draw.polygon(self._pixels(corners), colour)

    def limb(self, joints: list[Point], width: float, colour: Colour) -> None:
        points = self._pixels(joints)
        self._draw.line(points, colour, round(width * _UNIT))
        for point in points:
            self._draw.circle(point, width * _UNIT / 2 - 1, colour)

    @staticmethod
    def _pixels(points: list[Point]) -> list[Point]:
        return [(round(_CANVAS[0] / 2 + x * _UNIT), round(8 + y * _UNIT)) for x, y in points]
