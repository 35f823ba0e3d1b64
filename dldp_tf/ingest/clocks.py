"""Clock times, as users write them and as recorders put them in file names."""

import functools
import re
from datetime import datetime
from pathlib import Path

from dldp_tf.errors import InputError

_DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "I": 2, "M": 2, "S": 2}
_OTHER_FIELDS = {"f": r"\d{1,6}", "s": r"\d{9,10}", "z": r"Z|[+-]\d\d:?\d\d", "Z": "UTC|GMT"}
_OTHER_FIELDS |= dict.fromkeys("aAbBp", r"[^\W\d_]+")
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S"}


def parse_clock(name: str, value: str) -> float:
    """Seconds since 1970 UTC. A time without an offset is in this machine's time zone."""
    try:
        return datetime.fromisoformat(value).timestamp()
    except (ValueError, OverflowError):
        raise InputError(f'{name} is "{value}"; expected a date and time such as 2026-05-17T08:30:00.') from None


def clock_in_name(path: Path, pattern: str) -> float | None:
    """The time that a `strftime` pattern finds in a file's name, or None if the name does not fit.

    `*` stands for any text, and `/` reaches into the folders. Of a start and an end time, the first counts.

    >>> clock_in_name(Path("gate-20260517-083000+0000-083500.mkv"), "*-%Y%m%d-%H%M%S%z-%H%M%S")
    1779006600.0
    """
    name = "/".join(path.absolute().parts[-pattern.count("/") - 1 :])
    expression = _expression(pattern)
    found = expression.fullmatch(name) or expression.fullmatch(name.removesuffix(path.suffix))
    if not found:
        return None
    fields = found.groupdict()
    if "s" in fields:
        return float(fields["s"])
    if fields.pop("Z", None):
        fields["z"] = "Z"
    try:
        return datetime.strptime("|".join(fields.values()), "|".join(f"%{code}" for code in fields)).timestamp()
    except (ValueError, OverflowError):
        return None


@functools.lru_cache
def _expression(pattern: str) -> re.Pattern[str]:
    """`strptime` alone would read 0830 under %H%M%S as 08:03:00, and refuses a field that comes twice."""
    tokens = re.findall(r"%.?|.", re.sub("%.", lambda code: _SHORTHANDS.get(code[0], code[0]), pattern), re.DOTALL)
    numeric = [False, *(token[1:] in _DIGITS or token in ("%f", "*") or token.isdigit() for token in tokens), False]
    parts, seen = [], set()
    for position, token in enumerate(tokens):
        code = token[1:]
        if token == "%%" or not token.startswith("%"):
            parts.append({"*": "[^/]*?", "%%": "%"}.get(token, re.escape(token)))
            continue
        if code in _DIGITS:
            padded = code in "Yy" or numeric[position] or numeric[position + 2]
            field = rf"\d{{{_DIGITS[code] if padded else 1},{_DIGITS[code]}}}"
        elif not (field := _OTHER_FIELDS.get(code, "")):
            known = " ".join(f"%{code}" for code in [*_DIGITS, *_OTHER_FIELDS])
            raise InputError(f'start is "{pattern}", in which {token} means nothing; a pattern can hold {known}.')
        parts.append(f"(?:{field})" if code in seen else f"(?P<{code}>{field})")
        seen.add(code)
    if not ("s" in seen or (seen & set("Yy") and ("j" in seen or ("d" in seen and seen & set("mbB"))))):
        raise InputError(f'start is "{pattern}"; a pattern needs the date too, such as %Y%m%d-%H%M%S.')
    return re.compile("".join(parts), re.IGNORECASE)
