"""JSON Schemas of the configuration, for editors."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from npuci.config.base import Section

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schema_of(model: type[Section]) -> dict[str, Any]:
    """The JSON Schema of a file whose top level is this section."""
    return _DIALECT | model.model_json_schema(schema_generator=_WithDescriptions)


class _WithDescriptions(GenerateJsonSchema):
    """Describes each key by its field's docstring. Pydantic's own option reads those as every command starts."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        for name, description in descriptions(schema["cls"]).items():
            generated["properties"][name]["description"] = description
        return generated


def descriptions(model: type) -> dict[str, str]:
    """Return the docstring of each key of a section that has one, inherited keys too."""
    sections = (section for section in reversed(model.__mro__) if issubclass(section, Section))
    return {name: docstring for section in sections for name, docstring in _field_docstrings(section)}


def _field_docstrings(section: type[Section]) -> Iterator[tuple[str, str]]:
    (definition,) = ast.parse(inspect.getsource(section)).body
    assert isinstance(definition, ast.ClassDef)
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                yield name, inspect.cleandoc(text)
