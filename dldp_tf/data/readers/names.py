"""Sets whose labels are in their file names."""

import re
from collections.abc import Iterator
from pathlib import Path

from dldp_tf.data.cards import Card, FileRule, Layout
from dldp_tf.data.dataset import Sample
from dldp_tf.data.folders import picture_names
from dldp_tf.errors import InputError


def read(top: Path, layout: Layout, card: Card) -> Iterator[Sample]:
    for rule in layout.files:
        folder = top / rule.folder
        if not folder.is_dir():
            continue
        pattern = re.compile(rule.pattern, re.IGNORECASE)
        for name in picture_names(folder):
            if match := pattern.fullmatch(name):
                try:
                    yield labelled(folder / name, match.groupdict(), rule, layout)
                except (KeyError, IndexError, ValueError) as error:
                    raise InputError(f"card {card.name} cannot label {folder / name}: {error!r}.") from error


def labelled(path: Path, groups: dict[str, str], rule: FileRule, layout: Layout) -> Sample:
    person = rule.person.format_map(groups) if rule.person else groups.get("person")
    camera = rule.camera.format_map(groups) if rule.camera else groups.get("camera")
    tracklet = rule.tracklet.format_map(groups) if rule.tracklet else groups.get("tracklet")
    frame = int(groups["frame"]) if groups.get("frame") else None
    junk = person in layout.junk
    if junk or person in layout.distractors or (person and layout.last_person and int(person) > layout.last_person):
        person = None
    return Sample(path, person, camera, rule.split, tracklet, frame, junk)
