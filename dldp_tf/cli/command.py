"""Runs a binary: its `main` takes settings classes, whose fields become absl flags."""

import dataclasses
import inspect
import itertools
import logging
import sys
import traceback
import types
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from dldp_tf.errors import InputError, missing_module
from dldp_tf.storage import packaged

Main = Callable[..., int | None]

BAD_INPUT = 2
CRASHED = 70  # EX_SOFTWARE. Python's own status for a crash is 1, which here means "done, with skips".
INTERRUPTED = 130


@dataclasses.dataclass(frozen=True)
class GivenFlags:
    """The flags that the user wrote, even at their default. A `main` that names this class is handed them."""

    names: frozenset[str]

    def among(self, *flags: str | type) -> list[str]:
        """Those given, of flags named singly or by their settings class."""
        names = [name for flag in flags for name in ([flag] if isinstance(flag, str) else _field_names(flag))]
        return [name for name in names if name in self.names]

    def refuse(self, *flags: str | type, because: str) -> None:
        """A flag is obeyed or refused, never ignored."""
        if found := self.among(*flags):
            raise InputError(f"--{found[0]} does not apply: {because}. Leave it out.")


def run(main: Main, arguments: Sequence[str] | None = None) -> int:
    """Parses the flags, calls `main` and returns the exit status. A binary's `PRESET` flags come before the user's."""
    return exit_status(lambda: _call(main, sys.argv[1:] if arguments is None else arguments))


def exit_status(work: Callable[[], int]) -> int:
    try:
        return work()
    except BrokenPipeError:
        return 0
    except (InputError, flags.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except ModuleNotFoundError as error:  # The small install leaves out what only training and evaluating need.
        print(f"error: {missing_module(str(error.name))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept; run the same command to go on.", file=sys.stderr)
        return INTERRUPTED
    except Exception:
        traceback.print_exc()
        print("error: dldp crashed. That is a fault in dldp; please report it with the lines above.", file=sys.stderr)
        return CRASHED


def _call(main: Main, arguments: Sequence[str]) -> int:
    binary = sys.modules[main.__module__]
    arguments = [*getattr(binary, "PRESET", ()), *arguments]
    classes = [hint for name, hint in typing.get_type_hints(main).items() if name != "return"]
    values = flags.FlagValues()
    flag_classes = [part for hint in classes if hint is not GivenFlags for part in _parts(hint) or [hint]]
    for settings_class in flag_classes:
        _define_flags(settings_class, values)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dldp_tf").setLevel(logging.INFO)
    if {"--help", "-h"} & set(arguments):
        print(inspect.getdoc(binary), _flag_help(flag_classes), sep="\n\n")
        return 0
    arguments = values.read_flags_from_files([*map(_find_flagfile, arguments)])
    _refuse_missing_values(arguments, values)
    _, *leftover = values(["dldp", *arguments])
    if leftover:
        raise InputError(f'unexpected argument "{leftover[0]}"; flags are written --name=value.')
    # A binary's `REMEMBERED` flags keep an earlier value when left out, so only it knows what they make pointless.
    unknown = {name for name in getattr(binary, "REMEMBERED", ()) if values[name].value is None}
    try:
        return main(*(_from_flags(settings_class, values, unknown) for settings_class in classes)) or 0
    except InputError as error:
        flag, refused, cause = str(error).partition(" does not apply")
        if refused and (typed := flag.replace("--", "--no", 1)) in arguments:
            raise InputError(f"{typed}{refused}{cause}") from error
        raise


def _refuse_missing_values(arguments: Sequence[str], values: flags.FlagValues) -> None:
    """absl would take the next flag for the value."""
    for word, following in itertools.pairwise(arguments):
        name = word.lstrip("-")
        if word != name and name in values and not values[name].boolean and following.startswith("--"):
            raise InputError(f"--{name} has no value, as {following} is another flag; write --{name}=value.")


def _find_flagfile(argument: str) -> str:
    """Lets `--flagfile=paper.cfg` or `flags/paper.cfg` name a packaged recipe, wherever the command runs."""
    name = argument.removeprefix("--flagfile=")
    recipe = packaged("flags") / name.removeprefix("flags/")
    return f"--flagfile={recipe}" if name != argument and not Path(name).exists() and recipe.is_file() else argument


def _field_names(settings_class: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(settings_class)]


def _typed_fields(settings_class: Any) -> list[tuple[dataclasses.Field, Any]]:
    """Each field with its type, less `| None`."""
    hints = typing.get_type_hints(settings_class)
    fields = [(field, hints[field.name]) for field in dataclasses.fields(settings_class)]
    return [(field, hint.__args__[0] if isinstance(hint, types.UnionType) else hint) for field, hint in fields]


def _parts(settings_class: Any) -> list[Any]:
    """The classes that a recipe is made of; plain settings have none."""
    return [hint for _, hint in _typed_fields(settings_class) if dataclasses.is_dataclass(hint)]


def _define_flags(settings_class: Any, values: flags.FlagValues) -> None:
    definers: dict[Any, Any] = {bool: flags.DEFINE_bool, int: flags.DEFINE_integer, float: flags.DEFINE_float}
    for field, hint in _typed_fields(settings_class):
        define = definers.get(hint, flags.DEFINE_string)
        if typing.get_origin(hint) is tuple:
            define = flags.DEFINE_multi_string if field.metadata["repeated"] else flags.DEFINE_list
        if field.name not in values:
            define(field.name, None, field.metadata["help"], flag_values=values)


def _from_flags(settings_class: Any, values: flags.FlagValues, unknown: set[str]) -> Any:
    if settings_class is GivenFlags:
        return GivenFlags(frozenset(name for name in values if values[name].value is not None))
    if parts := _parts(settings_class):
        return settings_class(*(_from_flags(part, values, unknown) for part in parts))
    given = {}
    for field, hint in _typed_fields(settings_class):
        value = values[field.name].value
        if value is None:
            if field.default is dataclasses.MISSING:
                raise InputError(f"--{field.name} is required: {field.metadata['help']}")
        elif typing.get_origin(hint) is tuple:
            given[field.name] = tuple(_convert(field.name, item, hint.__args__[0]) for item in value)
        else:
            given[field.name] = _convert(field.name, value, hint)
    settings = settings_class(**given)
    if unknown.isdisjoint(_field_names(settings_class)):
        names, because = settings.idle_flags()
        GivenFlags(frozenset(given)).refuse(*names, because=because)
    return settings


def _convert(name: str, value: Any, kind: Any) -> Any:
    if kind is Path:
        if not value:  # Path("") would mean the current folder.
            raise InputError(f"--{name} is empty; expected a path.")
        return Path(value).expanduser()
    try:
        return kind(value)
    except ValueError:
        raise InputError(f'--{name} has "{value}"; expected a value of type {kind.__name__}.') from None


def _flag_help(classes: Sequence[Any]) -> str:
    """Required flags first, then a class's own flags before those that it inherits."""
    fields = [
        field
        for settings_class in classes
        for field in sorted(
            dataclasses.fields(settings_class),
            key=lambda field: (
                field.default is not dataclasses.MISSING and field.name not in inspect.get_annotations(settings_class)
            ),
        )
    ]
    fields.sort(key=lambda field: field.default is not dataclasses.MISSING)
    entries = {}
    for field in fields:
        default = field.default
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        notes = [field.metadata["help"]]
        if field.metadata["choices"]:
            notes.append(f"One of {', '.join(field.metadata['choices'])}.")
        if default is dataclasses.MISSING:
            notes.append("Required.")
        elif shown not in (None, ""):
            notes.append(f"Default: {shown}.")
        entries[field.name] = " ".join(notes)
    entries["flagfile"] = "A file with more flags, one a line."
    return "\n".join(f"  --{name}\n{flags.text_wrap(text, 100, indent=' ' * 6)}" for name, text in entries.items())
