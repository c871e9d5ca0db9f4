"""What all configuration sections share."""

from __future__ import annotations

import re
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from npuci.files import is_plain_relative

MAX_NAME = 64


class Section(BaseModel):
    """A mapping of known keys. Each field's docstring is its description in the JSON Schema and in the manual."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


def _inside_repo(pattern: str) -> str:
    pattern = pattern.removeprefix("./").rstrip("/") or "."
    if pattern != "." and not is_plain_relative(pattern):
        raise ValueError(f"'{pattern}' must be a path below the repo's root, without '..'")
    return pattern


def _no_secret(name: object) -> object:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(name)):  # the message must not quote what may be the secret itself
        raise ValueError("it must be the name of an environment variable, such as OPS_TOKEN, and not the secret itself")
    return name


def as_list(value: object) -> object:
    """Lets one word or number stand for a list of one."""
    return [value] if isinstance(value, str | int | float) else value


Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=MAX_NAME)]
Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(_inside_repo)]
Patterns = Annotated[tuple[Pattern, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Words = Annotated[tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Count = Annotated[int, Field(ge=1, le=64)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=MAX_NAME)]
Variables = Annotated[tuple[Variable, ...], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
SecretName = Annotated[Variable, BeforeValidator(_no_secret)]  # in capitals, as few tokens are
SecretNames = Annotated[tuple[SecretName, ...], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]

Trigger = Literal["pull_request", "push", "nightly", "tag", "manual"]
TRIGGERS: tuple[Trigger, ...] = get_args(Trigger)
Triggers = Annotated[tuple[Trigger, ...], BeforeValidator(as_list, json_schema_input_type=list[Trigger] | Trigger)]
