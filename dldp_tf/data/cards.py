"""Data set cards: TOML files that say how a set lies on disk and how it is tested."""

import re
import tomllib
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from dldp_tf.errors import InputError
from dldp_tf.storage import check_version, packaged

FORMAT_VERSION = 1
SPLITS = ("train", "query", "gallery")

Part = TypeVar("Part")


@dataclass(frozen=True)
class FileRule:
    """Labels the pictures under `folder` whose relative path matches `pattern`.

    A label is the pattern's group of that name, unless a template over the groups is given for it.
    """

    pattern: str
    folder: str = "."
    split: str | None = None
    person: str | None = None
    camera: str | None = None
    tracklet: str | None = None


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
    test_share: float | int = 0.5
    queries: str = "first_camera"  # or "one_per_camera", "one_per_person"
    single_shot: bool = False  # one gallery picture a person
    distractor_camera: str | None = None  # only this camera's distractors join the gallery
    tracklets: bool = False  # tracklets are ranked, not pictures
    scenes: str | None = None  # a person-search benchmark: see evaluation/search_settings.py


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
    expected: Mapping[str, int] = field(default_factory=dict)
    protocol: Protocol = Protocol()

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
    try:
        fields = _fields(path)
        layouts = [
            _checked(Layout(**{**layout, "files": [_rule(rule) for rule in layout.get("files", ())]}))
            for layout in fields.pop("layouts")
        ]
        if not layouts:
            raise KeyError("layouts")
        protocol = _checked(Protocol(**fields.pop("protocol", {})))
        if protocol.trials < 1 or not 0 < protocol.test_share <= 1:
            raise TypeError("expected at least one trial, and a test_share above 0 and at most 1")
        return _checked(Card(path.stem, layouts, protocol=protocol, **fields))
    except KeyError as error:
        raise InputError(f"{path} is not a data set card: it has no {error}. See docs/datasets.md.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, TypeError, AttributeError, re.error) as error:
        raise InputError(f"{path} is not a data set card: {error}. See docs/datasets.md.") from error


def _rule(fields: dict[str, Any]) -> FileRule:
    rule = _checked(FileRule(**fields))
    re.compile(rule.pattern)
    if rule.split not in (*SPLITS, None):
        raise TypeError(f'split is "{rule.split}"; expected train, query or gallery')
    return rule


def _checked(part: Part) -> Part:
    """Raises TypeError unless each field has its declared type."""
    for name, hint in typing.get_type_hints(type(part)).items():
        value, kind = getattr(part, name), typing.get_origin(hint)
        if kind is Sequence:
            fits = isinstance(value, list | tuple) and all(isinstance(item, hint.__args__) for item in value)
            expected = f"a list of {hint.__args__[0].__name__}"
        elif kind is Mapping:
            fits, expected = all(isinstance(item, int) for item in value.values()), "whole numbers"
        else:
            fits, expected = isinstance(value, hint), getattr(hint, "__args__", [hint])[0].__name__
        if not fits:
            raise TypeError(f"{name} is {value!r}; expected {expected}")
    return part


def _fields(path: Path) -> dict[str, Any]:
    """A card's top-level keys, over those of the packaged card that it names as its `base`."""
    fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    check_version(path, fields.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
    base = fields.pop("base", None)
    return (_fields(packaged("datasets") / f"{base}.toml") if base else {"people_of": path.stem}) | fields
