"""Turns npuci's typed values into JSON and back: for the cache, the hub and the history.

Fields go by name, so one that a later release adds reads as its default. pydantic writes and parses the text,
several times as fast as `json`. It refuses the lone surrogates that stand for a file name's bytes, and `json` does not.
"""

from __future__ import annotations

import json
from functools import cache
from typing import Annotated, Any, NewType, TypeVar

from pydantic import BeforeValidator, ConfigDict, PlainSerializer, TypeAdapter
from pydantic.main import IncEx

T = TypeVar("T")
# It is written as a list of pairs, since in a key pydantic silently replaces such a surrogate.
ByPath = Annotated[
    dict[str, T],
    BeforeValidator(lambda pairs: dict(build(list[tuple[str, Any]], pairs))),
    PlainSerializer(lambda values: list(values.items())),
]


def dump(value: object, *, compact: bool = False, exclude: IncEx | None = None) -> bytes:
    """The value as JSON. `compact` leaves out the fields that hold their default, and `exclude` those that it names."""
    kind: type = type(value)
    try:
        return _adapter(kind).dump_json(value, exclude_defaults=compact, exclude=exclude)
    except ValueError:
        return json.dumps(plain(value, compact=compact, exclude=exclude), separators=(",", ":")).encode()


def plain(value: object, *, compact: bool = False, exclude: IncEx | None = None) -> Any:
    """Turn the value into what parsing its JSON would give. The options are those of `dump`."""
    kind: type = type(value)
    return _adapter(kind).dump_python(value, mode="json", exclude_defaults=compact, exclude=exclude)


def load(kind: type[T], data: bytes | str) -> T:
    """The value that `dump` wrote. Raises ValueError if `data` is not such a value."""
    try:
        value: T = _adapter(kind).validate_json(data)  # type: ignore[assignment,arg-type]
    except ValueError:
        return build(kind, json.loads(data))
    return value


def build(kind: type[T], fields: object) -> T:
    """As `load`, from JSON that is already parsed."""
    value: T = _adapter(kind).validate_python(fields)  # type: ignore[assignment,arg-type]
    return value


@cache
def _adapter(kind: type) -> TypeAdapter[object]:
    # Only an alias of a dataclass takes settings. Without this one, an infinite float would be written as null.
    return TypeAdapter(NewType("Value", kind), config=ConfigDict(ser_json_inf_nan="constants"))  # type: ignore[arg-type]
