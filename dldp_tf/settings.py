"""Fields of frozen settings classes. The command line turns each into a flag of the same name."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from dldp_tf.errors import InputError


def setting(
    default: Any = dataclasses.MISSING,
    *,
    help: str,
    choices: Sequence[str] | None = None,
    minimum: float | None = None,
    maximum: float | None = None,
    repeated: bool = False,
) -> Any:
    """A documented field; without a default it is required.

    A tuple field's flag takes a comma-separated list or, if `repeated`, is given once per value (for paths).
    """
    metadata = {"help": help, "choices": choices, "minimum": minimum, "maximum": maximum, "repeated": repeated}
    return dataclasses.field(default=default, kw_only=True, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Checks the choices and bounds that its fields declare."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None:
                continue
            choices, low, high = (field.metadata.get(key) for key in ("choices", "minimum", "maximum"))
            for item in value if isinstance(value, tuple) else (value,):
                if choices and item not in choices:
                    raise InputError(f'{field.name} is "{item}"; expected one of {", ".join(choices)}.')
                # Negated, so that NaN fails too.
                if low is not None and not item >= low:
                    raise InputError(f"{field.name} is {item}; expected at least {low}.")
                if high is not None and not item <= high:
                    raise InputError(f"{field.name} is {item}; expected at most {high}.")

    def idle_flags(self) -> tuple[Sequence[str], str]:
        """The fields that another field's value makes pointless, and why. A command refuses their flags."""
        return (), ""
