"""Keeps a step's secrets out of all that it prints."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote

from npuci.execute.logs import COLOUR, Log

MASK = "***"
_SHORTEST_PART = 6  # characters; masking every "{" of a secret in JSON would make the log useless


def masker(secrets: Iterable[str]) -> Callable[[str], str]:
    """Make a function that hides the secrets in a text: whole, line by line, and in the usual encodings."""
    forms = sorted({form for secret in secrets for form in _forms(secret) if form}, key=len, reverse=True)
    expression = re.compile("|".join(map(re.escape, forms)) or "(?!)")
    return lambda text: expression.sub(MASK, COLOUR.sub("", text))


class MaskedLog(Log):
    """A log that takes in only whole lines, so that no secret slips through in two pieces."""

    def __init__(self, forward: Callable[[str], None], mask: Callable[[str], str]) -> None:
        super().__init__(forward)
        self._mask = mask
        self._unfinished = bytearray()

    def write(self, data: bytes) -> None:
        self._unfinished += data
        if (end := data.rfind(b"\n")) >= 0:
            self._take(len(self._unfinished) - len(data) + end + 1)

    def text(self) -> str:
        self._take(len(self._unfinished))
        return super().text()

    def _take(self, length: int) -> None:
        super().write(self._mask(self._unfinished[:length].decode(errors="replace")).encode())
        del self._unfinished[:length]


def _forms(secret: str) -> Iterator[str]:
    yield from (secret, secret.strip(), quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1])
    parts = [line.strip() for line in secret.splitlines()]
    # In base64, as in a Basic header after a user's name, it may start at any of three offsets.
    for offset, unsure in enumerate((0, 2, 3)):
        data = b"\0" * offset + secret.encode(errors="replace")
        parts.append(base64.b64encode(data).decode()[unsure : len(data) * 4 // 3])
    yield from (part for part in parts if len(part) >= _SHORTEST_PART)
