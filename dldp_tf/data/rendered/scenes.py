"""Made-up people crossing a street: frames, scenes and video, with their true boxes."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from dldp_tf.data.rendered.people import cast, draw_street
from dldp_tf.storage import write_text

Box = tuple[int, int, int, int]  # x, y, width, height


@dataclass(frozen=True)
class Rendering:
    """Rendered footage. People are numbered from 1, as in `render_dataset` with the same seed."""

    path: Path  # the video, or the folder of scenes
    boxes_file: Path  # MOT text for a video, COCO JSON for scenes; serves as `--detector`
    boxes: list[dict[int, Box]]  # for each frame or scene, each visible person's box


def street_frames(
    *, people: int, frames: int, seed: int, size: tuple[int, int] = (480, 270), camera: int = 0, pan: int = 0
) -> Iterator[tuple[Image.Image, dict[int, Box]]]:
    """People enter one after another, from either side, and each takes half of the frames to cross.

    With `pan`, the camera swings that many pixels to each side, twice.
    """
    width, height = size
    rng = np.random.default_rng([seed, 4, camera])
    street = draw_street(rng, (width + 2 * pan, height), horizon=0.4)
    figures, entries = cast(people, seed), np.linspace(0, frames / 2, people)
    depths = np.linspace(0.58, 0.96, people)[rng.permutation(people)]
    for frame in range(frames):
        shift = round(pan * math.sin(2 * math.tau * frame / frames))
        scene, boxes = street.crop((pan + shift, 0, pan + shift + width, height)), {}
        for person in np.argsort(depths).tolist():
            done = (frame - entries[person]) / (frames / 2)
            if not 0 <= done <= 1:
                continue
            body = figures[person].draw("left" if person % 2 else "right", 40 * done + person)
            scale = 0.48 * height * depths[person] / body.height
            body = body.resize((round(body.width * scale), round(body.height * scale)), Image.Resampling.BOX)
            x = round(width * (0.06 + 0.88 * (1 - done if person % 2 else done)) - body.width / 2) - shift
            y = round(height * depths[person]) - body.height
            scene.paste(body, (x, y), body)
            left, right = max(x, 0), min(x + body.width, width)
            if right - left > body.width / 2:
                boxes[person + 1] = (left, y, right - left, body.height)
        yield scene, boxes


def render_video(
    path: Path,
    *,
    people: int = 3,
    frames: int = 60,
    rate: int = 10,
    seed: int = 0,
    size: tuple[int, int] = (480, 270),
    camera: int = 0,
    pan: int = 0,
) -> Rendering:
    """Writes `street_frames` as H.264, and their boxes as MOT text beside it."""
    street = street_frames(people=people, frames=frames, seed=seed, size=size, camera=camera, pan=pan)
    return write_video(path, street, rate, size)


def write_video(
    path: Path, street: Iterator[tuple[Image.Image, dict[int, Box]]], rate: int, size: tuple[int, int]
) -> Rendering:
    path.parent.mkdir(parents=True, exist_ok=True)
    truth = []
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", Fraction(rate), {"preset": "veryfast", "crf": "20", "g": "20"})
        stream.codec_context.width, stream.codec_context.height = size
        for scene, boxes in street:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(scene), "rgb24")))
            truth.append(boxes)
        container.mux(stream.encode())
    lines = [
        f"{frame},{person},{x + 1},{y + 1},{width},{height},1,-1,-1,-1\n"
        for frame, boxes in enumerate(truth, 1)
        for person, (x, y, width, height) in boxes.items()
    ]
    write_text(path.with_suffix(".txt"), "".join(lines))
    return Rendering(path, path.with_suffix(".txt"), truth)


def render_scenes(
    folder: Path,
    *,
    people: int = 3,
    scenes: int = 8,
    seed: int = 0,
    size: tuple[int, int] = (480, 270),
    camera: int = 0,
) -> Rendering:
    """Writes `street_frames` as `folder/cC_NNNN.jpg`, and their boxes as COCO JSON beside the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    truth, images, annotations = [], [], []
    frames = street_frames(people=people, frames=scenes, seed=seed, size=size, camera=camera)
    for number, (scene, boxes) in enumerate(frames, 1):
        name = f"c{camera}_{number:04}.jpg"
        scene.save(folder / name, quality=90)
        truth.append(boxes)
        images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        annotations += [{"image_id": number, "category_id": 1, "bbox": box, "person_id": n} for n, box in boxes.items()]
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    write_text(folder.with_suffix(".json"), json.dumps(coco))
    return Rendering(folder, folder.with_suffix(".json"), truth)
