"""A YAML file that knows the line of each key, so that every error can point at one."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from npuci.config.retired import replacement_of, without
from npuci.errors import UsageError, suggest
from npuci.files import read_user_text

MAX_BYTES = 256 << 10
MAX_VALUES = 50_000  # after aliases are expanded
MAX_DEPTH = 16
# What a web page or a Chinese input method leaves in place of a key's colon or of the spaces around it.
_LOOKALIKE = re.compile(r"^[ \w.-]*(?:: *)?([\u00a0\u3000\uff1a])", re.MULTILINE)

KeyPath = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    """A YAML file that has been read, with the line of each key for error messages."""

    name: str
    data: object
    lines: dict[KeyPath, int]

    @classmethod
    def read(cls, path: Path, name: str) -> Document:
        return cls.parse(read_user_text(path, MAX_BYTES, name=name), name)

    @classmethod
    def parse(cls, text: str, name: str) -> Document:
        try:
            reader = _Reader(text, name)
            node = reader.get_single_node()
            return cls(name, {} if node is None else reader.value(node, ()), reader.lines)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            if found := _LOOKALIKE.search("\n".join(text.splitlines()[:line])):
                line, character = found.string.count("\n", 0, found.end()) + 1, unicodedata.name(found[1]).lower()
                raise UsageError(f"{name}:{line}: not valid YAML: the {character} is not ASCII. Retype it.") from None
            raise UsageError(
                f"{name}:{line}: not valid YAML: {error.problem}. Indent with spaces, and put quotes around a value "
                "that starts with '*' or '{', or that holds ': ' or, inside brackets, a placeholder."
            ) from None
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise UsageError(f"{name}: not valid YAML: {str(error).splitlines()[0]}. Save it as plain text.") from None

    def where(self, *path: str | int) -> str:
        """`file:line` of the key, or of the nearest key above it that the file has."""
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.name}:{self.lines.get(path, 1)}"

    def validate(self, model: type[Model]) -> Model:
        """Return the file's content as this model. A key that npuci no longer has is left out, with a warning."""
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            for path in (e["loc"] for e in error.errors() if e["type"] == "extra_forbidden"):
                if replacement := replacement_of(path):
                    warning = f"{self.where(*path)}: '{path[-1]}' no longer has an effect. {replacement}. Delete it."
                    logging.getLogger("npuci").warning(warning)
                    return replace(self, data=without(self.data, path)).validate(model)
            schema = model.model_json_schema()
            lines = [f"{self.where(*e['loc'])}: {_explain(e, schema)}" for e in _root_causes(error.errors())]
            raise UsageError("\n".join(lines[:20])) from None


class _Reader(yaml.SafeLoader):
    def __init__(self, text: str, name: str) -> None:
        super().__init__(text)
        self.name = name
        self.lines: dict[KeyPath, int] = {}
        self.values = 0

    def value(self, node: yaml.Node, path: KeyPath) -> object:
        self.values += 1
        if self.values > MAX_VALUES or len(path) > MAX_DEPTH:
            raise UsageError(
                f"{self.name}:{node.start_mark.line + 1}: more than {MAX_VALUES} values or {MAX_DEPTH} levels. "
                "Look for an alias that repeats itself."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            self.lines.update({(*path, i): item.start_mark.line + 1 for i, item in enumerate(node.value)})
            return [self.value(item, (*path, i)) for i, item in enumerate(node.value)]
        if node.tag.endswith(":float") and re.fullmatch(r"\d+\.\d+0", node.value):
            return node.value  # version 3.10 is not 3.1. Fields that are numbers parse the text themselves.
        # `run: true` and `lint: off` are words. Boolean fields parse such words themselves.
        return node.value if node.tag.endswith((":bool", ":timestamp")) else self.construct_object(node)

    def _mapping(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, object]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        first_seen: dict[str, int] = {}
        for key_node, item in node.value:
            key, line = str(key_node.value), key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                raise UsageError(f"{self.name}:{line}: a key must be a word. Put quotes around text with braces.")
            if key in first_seen:
                raise UsageError(
                    f"{self.name}:{line}: the key '{key}' is repeated; it is also on line {first_seen[key]}. Keep one."
                )
            first_seen[key] = line
            if key == "<<":
                for source in reversed(item.value) if isinstance(item, yaml.SequenceNode) else [item]:
                    value = self.value(source, (*path, key))
                    merged.update(value if isinstance(value, dict) else {key: value})
            else:
                self.lines[(*path, key)] = line
                own[key] = self.value(item, (*path, key))
        return {key: value for key, value in (merged | own).items() if value is not None}


def _root_causes(errors: list[ErrorDetails]) -> Iterator[ErrorDetails]:
    """Leave out what follows from another error, such as the key that a misspelling leaves missing."""
    misspelt = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
    parents = {error["loc"][:n] for error in errors for n in range(len(error["loc"]))}
    for error in errors:
        if error["loc"] not in parents and not (error["type"] == "missing" and error["loc"][:-1] in misspelt):
            yield error


def _explain(error: ErrorDetails, schema: dict[str, Any]) -> str:
    path = error["loc"]
    key = ".".join(str(part) for part in path if part != "[key]") or "the file"
    given = repr(error["input"])[:80]
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key '{path[-1]}'. {suggest(str(path[-1]), _schema_at(schema, path[:-1])['properties'])}"
        case "missing":
            return f"the key '{key}' is missing. Add it."
        case "literal_error":
            field = _schema_at(schema, path)
            choices = [str(choice) for choice in field.get("enum", [field.get("const")])]
            remedy = "Remove the quotes." if error["input"] in choices else suggest(str(error["input"]), choices)
            return f"{key} cannot be {given}. {remedy}"
        case "string_pattern_mismatch":
            return f"{key} cannot be {given}. Use only letters, digits and . _ + -"
        case "model_type" | "dict_type":
            return f"{key} must be a mapping of keys ('key: value', with a space after the colon), not {given}."
        case "tuple_type":
            return f"{key} must be a list, not {given}. Start each entry with '- '."
        case "value_error":
            return f"{key}: {error['msg'].removeprefix('Value error, ')}."
        case _:
            return f"{key} cannot be {given}. {error['msg']}."


def _schema_at(schema: dict[str, Any], path: KeyPath) -> dict[str, Any]:
    def follow(node: dict[str, Any]) -> dict[str, Any]:
        node = node.get("anyOf", [node])[0]
        return dict(schema["$defs"][node["$ref"].rpartition("/")[2]]) if "$ref" in node else node

    node = follow(schema)
    for part in path:
        any_key = next(iter(node.get("patternProperties", {}).values()), None) or node.get("additionalProperties")
        node = follow(node.get("properties", {}).get(part) or node.get("items") or any_key or {})
    return node
