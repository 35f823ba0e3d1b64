"""Data set cards: TOML files that say how a set lies on disk and how it is tested."""

import functools
import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from dldp_tf.errors import InputError
from dldp_tf.storage import check_version, packaged

FORMAT_VERSION = 1
SPLITS = ("train", "query", "gallery")


@dataclass(frozen=True)
class FileRule:
    """Labels the pictures under `folder` whose relative path matches `pattern`.

    A label is the pattern's group of that name, unless a template over the groups is given for it.
    """

    pattern: str
    folder: str = "."
    split: Literal["train", "query", "gallery"] | None = None
    person: str | None = None
    camera: str | None = None
    tracklet: str | None = None

    def __post_init__(self) -> None:
        re.compile(self.pattern)


@dataclass(frozen=True)
class Layout:
    """One form in which a set is passed around."""

    folders: Sequence[str] = ()  # what its top folder may be called
    holds: str = "."  # a path in the top folder that tells this layout from others
    reader: str = "names"
    files: Sequence[FileRule] = ()
    junk: Sequence[str] = ()  # labels that take up no rank
    distractors: Sequence[str] = ()  # labels that match nobody
    last_person: int | None = None  # higher numbers are distractors
    expected: Mapping[str, int] = field(default_factory=dict)  # replaces the card's counts


@dataclass(frozen=True)
class Protocol:
    """How a set is tested."""

    people: str = "given"  # who is tested: "given" by the files, "random", or a published list (see trials.py)
    trials: int = 1
    test_share: float = 0.5
    queries: str = "first_camera"  # or "one_per_camera", "one_per_person"
    single_shot: bool = False  # one gallery picture a person
    distractor_camera: str | None = None  # only this camera's distractors join the gallery
    tracklets: bool = False  # tracklets are ranked, not pictures
    queries_in_gallery: bool = True  # MARS: its query tracklets are candidates too
    scenes: str | None = None  # a person-search benchmark: see evaluation/search_settings.py

    def __post_init__(self) -> None:
        if self.trials < 1 or not 0 < self.test_share <= 1:
            raise ValueError("expected at least one trial, and a test_share above 0 and at most 1")


@dataclass(frozen=True)
class Card:
    name: str
    layouts: Sequence[Layout]
    title: str = ""
    download: str = ""
    terms: str = ""
    people_of: str = ""  # cards with the same value give one person the same label
    overlaps: Sequence[str] = ()  # `people_of` of other sets that show these people under other labels
    boxes: Sequence[str] = ()  # CUHK03's kinds of box
    training_lists: Sequence[str] = ("train",)  # MSMT17's lists that make up the training split
    expected: Mapping[str, int] = field(default_factory=dict)
    protocol: Protocol = Protocol()

    def __post_init__(self) -> None:
        if not self.layouts:
            raise ValueError("expected at least one of [[layouts]]")

    def places(self, data_root: Path) -> Iterator[tuple[Layout, Path]]:
        """Each layout with the top folders under `data_root` that seem to hold it."""
        for layout in self.layouts:
            names = [*layout.folders, self.people_of, self.name]
            tops = [data_root / outer / name for name in names for outer in (".", self.people_of, self.name)]
            if not layout.folders or data_root.name in names:
                tops.append(data_root)
            yield from ((layout, top) for top in dict.fromkeys(tops) if (top / layout.holds).exists())

    def not_found(self, data_root: Path) -> str:
        layout = self.layouts[0]
        expected = Path(data_root, *layout.folders[:1], layout.holds)
        where = f" Get it: {self.download}" if self.download else ""
        return f"{self.name} is not under {data_root}: found no pictures for it in {expected}.{where}"


def card_names() -> list[str]:
    return sorted(path.stem for path in packaged("datasets").glob("*.toml"))


def named_card(name: str) -> Card:
    return read_card(packaged("datasets") / f"{name}.toml")


def read_card(path: Path) -> Card:
    import pydantic  # Slow to import, and most commands read no card.

    try:
        # As JSON, because strict checking then takes tables for dataclasses, and still no text for a number.
        text = json.dumps(_fields(path) | {"name": path.stem})
        return _checker().validate_json(text, strict=True, extra="forbid")
    except pydantic.ValidationError as error:
        found = error.errors()[0]
        reason = f"{'.'.join(map(str, found['loc']))}: {found['msg']}".lstrip(": ")
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, TypeError, re.error) as error:
        reason = str(error)
    raise InputError(f"{path} is not a data set card: {reason}. See docs/datasets.md.")


@functools.cache
def _checker() -> Any:
    import pydantic

    return pydantic.TypeAdapter(Card)


def _fields(path: Path) -> dict[str, Any]:
    """A card's top-level keys, over those of the packaged card that it names as its `base`."""
    fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    check_version(path, fields.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
    base = fields.pop("base", None)
    return (_fields(packaged("datasets") / f"{base}.toml") if base else {"people_of": path.stem}) | fields
