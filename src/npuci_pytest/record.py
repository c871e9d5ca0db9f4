"""Writes figures as JUnit properties: `npu.<kind>.<field>`, then `:<name>` for a named measurement."""

from __future__ import annotations

from collections.abc import Mapping

import pytest


class Recorder:
    """Attaches one kind of figure to one test."""

    def __init__(self, item: pytest.Item, kind: str) -> None:
        self._item = item
        self._prefix = f"npu.{kind}."
        self._names: set[str] = set()
        # A retried test keeps its item, and with it the figures of the attempt that failed.
        item.user_properties[:] = [pair for pair in item.user_properties if not str(pair[0]).startswith(self._prefix)]

    def __call__(self, name: str, fields: Mapping[str, object]) -> None:
        unique, count = name, 1
        while unique in self._names:
            count += 1
            unique = f"{name}#{count}"
        self._names.add(unique)
        suffix = f":{unique}" if unique else ""
        self._item.user_properties.extend(
            (f"{self._prefix}{field}{suffix}", str(value)) for field, value in fields.items() if value is not None
        )
