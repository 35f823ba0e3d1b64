"""Erases one person's crops and vectors from an index for good, and leaves everyone else and the footage.

    dldp forget --index=site --person=7

It lists the appearances and asks first, because a grouping can be wrong. To see them as pictures, run
dldp people --person=7 --report=7.html. Reading the same footage again does not bring them back.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.cli.command import run
from dldp_tf.errors import InputError
from dldp_tf.search.people_index import PeopleIndex, refuse_former_id
from dldp_tf.search.people_tables import appearance_table
from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class Options(Settings):
    index: Path = setting(help="The index's folder.")
    person: int = setting(help="The id that dldp people or a search gives.")
    keep: tuple[str, ...] = setting(
        (), help="Keys of appearances to leave, as they show someone else; comma-separated."
    )
    yes: bool = setting(False, help="Erase without asking.")


def main(options: Options) -> None:
    index = PeopleIndex(options.index)
    person = index.person(options.person)
    refuse_former_id(options.person, person.id)
    keys = [seen.key or "" for seen in person.appearances]
    print(appearance_table(person), end="\n\n", flush=True)
    if strays := set(options.keep) - set(keys):
        raise InputError(f'keep has "{min(strays)}", which is not among the keys above; nothing was erased.')
    kept = set(options.keep) if options.yes else _ask(keys, set(options.keep))
    erased = index.forget(person.id, keep=kept, expected=keys)
    print(f"Erased {erased:,} appearance(s) of person {person.id}" + (f", and left {len(kept):,}." if kept else "."))


def _ask(keys: list[str], kept: set[str]) -> set[str]:
    """The keys to leave, once the user has agreed to erase the rest."""
    numbered = {str(number): key for number, key in enumerate(keys, 1)}
    while True:
        left = f", and leave # {', '.join(n for n, key in numbered.items() if key in kept)}" if kept else ""
        print(f"Erase {len(keys) - len(kept):,} appearance(s) for good{left}?")
        print("Answer yes, no, or the # of those to leave: ", end="", flush=True)
        words = re.findall(r"[^\s,#]+", sys.stdin.readline().lower())
        if words in (["y"], ["yes"]):
            return kept
        if not words or not set(words) <= numbered.keys():
            print()
            raise InputError("nothing was erased. Answer yes, or add --yes; --keep=KEY leaves an appearance.")
        kept = kept | {numbered[word] for word in words}


if __name__ == "__main__":
    sys.exit(run(main))
