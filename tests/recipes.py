"""Reads training flags as a command does."""

from dldp_tf.cli.command import run
from dldp_tf.training.settings import Recipe


def parse_recipe(*arguments):
    parsed = []

    def main(recipe: Recipe) -> None:
        parsed.append(recipe)

    assert run(main, arguments) == 0
    return parsed[0]
