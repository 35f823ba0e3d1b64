"""Flags that several binaries share."""

from dataclasses import dataclass

from dldp_tf.settings import Settings, setting


@dataclass(frozen=True)
class ModelOption(Settings):
    model: str | None = setting(
        None, help="A model folder, or a bundled model: default or accurate. Left out, an index uses its own."
    )
