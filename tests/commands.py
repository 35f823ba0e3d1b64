"""Builds command lines."""

import sys


def as_arguments(flags):
    """A list repeats its flag."""
    listed = {name: value if isinstance(value, list) else [value] for name, value in flags.items()}
    return [f"--{name}={value}" for name, values in listed.items() for value in values]


def command_line(stage, flags):
    return [sys.executable, "-m", f"dldp_tf.cli.{stage}", *as_arguments(flags)]
