"""Made-up people seen by made-up cameras, for the demo and for tests. Equal seeds give equal pictures."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from dldp_tf.data.dataset import Sample
from dldp_tf.data.rendered.figures import FACINGS, Figure
from dldp_tf.data.tables import write_table

CROP_SIZE = (64, 128)


def cast(people: int, seed: int) -> list[Figure]:
    """The people of a seed. Crops, scenes and video with one seed show the same people."""
    return [Figure.random(np.random.default_rng([seed, 0, person])) for person in range(people)]


def draw_street(rng: np.random.Generator, size: tuple[int, int], horizon: float) -> Image.Image:
    """A wall with doors and windows above paved ground; `horizon` is the wall's share of the height."""
    width, height = size

    def muted() -> np.ndarray:
        return rng.uniform(80, 190) + rng.uniform(-16, 16, 3)

    def fill(colour: np.ndarray) -> tuple[int, ...]:
        return tuple(colour.clip(0, 255).astype(int).tolist())

    ground, wall_foot = muted(), horizon * height
    street = Image.new("RGB", size, fill(muted()))
    draw = ImageDraw.Draw(street)
    for _ in range(8 * width // height):
        x, y = rng.uniform(0, width), rng.uniform(0, wall_foot)
        draw.rectangle(
            [x, y, x + rng.uniform(0.05, 0.25) * height, y + rng.uniform(0.1, 0.6) * wall_foot], fill(muted())
        )
    slab = height / 9
    for y in np.arange(wall_foot, height, slab):
        for x in np.arange(-rng.uniform(0, 2 * slab), width, 2 * slab):
            draw.rectangle([x, y, x + 2 * slab, y + slab], fill(ground + rng.normal(0, 6)), fill(ground * 0.88))
    return street


@dataclass(frozen=True, eq=False)
class Camera:
    """A place, its light, and a way of framing people."""

    street: Image.Image
    tone_curves: list[int]  # colour cast, exposure and contrast, as a table for `Image.point`
    blur: float
    fill: float  # the share of a crop's height that a person takes up
    usual_facing: int

    @classmethod
    def numbered(cls, number: int, seed: int) -> Self:
        rng = np.random.default_rng([seed, 1, number])
        gains = rng.uniform(0.8, 1.1) * rng.uniform(0.89, 1.11, (3, 1))
        curves = 255 * gains * np.linspace(0, 1, 256) ** rng.uniform(0.75, 1.3) + rng.uniform(0, 20)
        return cls(
            draw_street(rng, (640, 160), horizon=rng.uniform(0.25, 0.6)),
            curves.clip(0, 255).astype(int).ravel().tolist(),
            blur=rng.uniform(0.2, 1.1),
            fill=rng.uniform(0.8, 0.96),
            usual_facing=int(rng.integers(len(FACINGS))),
        )

    def film(self, figure: Figure, pictures: int, rng: np.random.Generator) -> list[Image.Image]:
        """Crops of one walk past the camera."""
        width, height = CROP_SIZE
        facing = self.usual_facing + rng.choice([0, 1, -1], p=[0.6, 0.2, 0.2])
        gait, place, light = rng.uniform(0, math.tau), rng.integers(self.street.width), rng.uniform(0.88, 1.12)
        crops = []
        for step in range(pictures):
            facing += rng.choice([0, 1, -1], p=[0.8, 0.1, 0.1])
            body = figure.draw(FACINGS[facing % len(FACINGS)], gait + 1.1 * step)
            scale = height * self.fill * rng.uniform(0.94, 1.05) / body.height
            body = body.resize((round(body.width * scale * 1.15), round(body.height * scale)), Image.Resampling.BOX)
            left = int(place + 23 * step) % (self.street.width - width)
            top = int(rng.integers(self.street.height - height))
            crop = self.street.crop((left, top, left + width, top + height))
            x, y = (np.subtract(CROP_SIZE, body.size) / 2 + rng.normal(0, 2.5, 2)).astype(int).tolist()
            crop.paste(body, (x, y), body)
            pixels = np.asarray(crop.point(self.tone_curves).filter(ImageFilter.GaussianBlur(self.blur)))
            grain = 3 * rng.standard_normal((height, width, 1), np.float32)
            crops.append(Image.fromarray((pixels * np.float32(light) + grain).clip(0, 255).astype(np.uint8)))
        return crops


def render_dataset(
    folder: Path, *, people: int, cameras: int, pictures_per_camera: int, seed: int, test_share: float = 0.0
) -> Path:
    """Writes `folder/PERSON/*.jpg` and returns their table, in which everyone passes each camera once.

    The last `test_share` of the people are for testing: their first picture from each camera is a query.
    Other seeds give other people and other cameras.
    """
    views = [Camera.numbered(number, seed) for number in range(cameras)]
    first_test_person = people - round(people * test_share)
    samples = []
    for person, figure in enumerate(cast(people, seed)):
        name = f"{person + 1:04}"
        (folder / name).mkdir(parents=True, exist_ok=True)
        for camera, view in enumerate(views, 1):
            rng = np.random.default_rng([seed, 2, person, camera])
            # Tracklets are numbered differently in each camera, so that the number does not give the person away.
            tracklet = np.random.default_rng([seed, 3, camera]).permutation(people)[person] + 1
            for step, crop in enumerate(view.film(figure, pictures_per_camera, rng)):
                path = folder / name / f"{name}_c{camera}_{step + 1:03}.jpg"
                crop.save(path, quality=90)
                split = "train" if person < first_test_person else "gallery" if step else "query"
                frame = int(tracklet) * pictures_per_camera + step
                samples.append(Sample(path, name, f"c{camera}", split, str(tracklet), frame))
    table = folder / "people.csv"
    write_table(table, samples)
    return table
