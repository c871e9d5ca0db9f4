"""Parses a JUnit file into XML elements, within limits on its size. Every reader of JUnit starts here."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from npuci.errors import ReportError
from npuci.results.inputs import open_result

MAX_ELEMENTS = 2_000_000
MAX_DEPTH = 100
MAX_TEXT = 16_000  # characters; longer texts lose their middle
CHUNK = 2 << 20

SUITE_TAGS = ("testsuites", "testsuite")
FORBIDDEN_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
CHARACTER_REFERENCE = re.compile(r"&#(?:x(?P<hex>[0-9a-fA-F]{1,4})|(?P<decimal>[0-9]{1,5}));")
BAD_CHARACTER_ERRORS = {
    expat.errors.codes[expat.errors.XML_ERROR_INVALID_TOKEN],
    expat.errors.codes[expat.errors.XML_ERROR_BAD_CHAR_REF],
}


class NotJUnitError(ReportError):
    """The file is XML of another kind."""

    def __init__(self, path: Path, root: str) -> None:
        super().__init__(f"{path}: not JUnit XML, since its root is <{root[:40]}>. Check the path.")
        self.root = root


def parse_report(path: Path) -> Element:
    """The root of a JUnit file. Characters that XML forbids, which tests print and writers pass on, are spelt out."""
    with open_result(path) as stream:
        try:
            try:
                return _parse(path, _chunks(stream))
            except expat.ExpatError as error:
                if error.code not in BAD_CHARACTER_ERRORS:
                    raise
            stream.seek(0)
            return _parse(path, _repaired_chunks(stream))
        except expat.ExpatError as error:
            raise _damaged(path, f"truncated or not well-formed XML ({error})") from None
        except (ValueError, LookupError):
            raise ReportError(f"{path}: its encoding is not supported. Write the file as UTF-8.") from None


def spell_out_forbidden(text: str) -> str:
    """Replaces each character that XML forbids as pytest does: ESC becomes `#x1B`."""
    return FORBIDDEN_CHARACTER.sub(lambda found: f"#x{ord(found[0]):02X}", text)


def clip(text: str, limit: int) -> str:
    """Cuts the middle out of a long text, since a traceback names the test first and the fault last."""
    if len(text) <= limit:
        return text
    head, tail = limit // 2, limit // 2 - 16
    return f"{text[:head]}\n[... cut ...]\n{text[-tail:]}"


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    yield stream.read(CHUNK).removeprefix(codecs.BOM_UTF8).lstrip()
    while chunk := stream.read(CHUNK):
        yield chunk


def _repaired_chunks(stream: BinaryIO) -> Iterator[str]:
    with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="backslashreplace") as text:
        chunk = text.read(CHUNK).lstrip()
        while chunk:
            chunk += text.readline()  # so that no reference is split between two chunks
            yield CHARACTER_REFERENCE.sub(_repair_reference, spell_out_forbidden(chunk))
            chunk = text.read(CHUNK)


def _repair_reference(reference: re.Match[str]) -> str:
    character = chr(int(reference["hex"], 16) if reference["hex"] else int(reference["decimal"]))
    return spell_out_forbidden(character) if FORBIDDEN_CHARACTER.match(character) else reference[0]


def _parse(path: Path, chunks: Iterable[bytes | str]) -> Element:
    def refuse_entities(*_: object) -> None:
        raise _damaged(path, "declares XML entities, which JUnit has no use for")

    builder = _LimitedBuilder(path)
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entities
    for chunk in chunks:
        parser.Parse(chunk)
    parser.Parse(b"", True)
    return builder.tree.close()


def _damaged(path: Path, why: str) -> ReportError:
    return ReportError(f"{path}: {why}. Run the tests again to write a whole JUnit report.")


class _LimitedBuilder:
    """Builds the tree of elements. It clips long texts as they arrive, and refuses a file at the first limit passed."""

    def __init__(self, path: Path) -> None:
        self.tree = TreeBuilder()
        self._path = path
        self._elements = 0
        self._depth = 0
        self._text = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._depth == 0 and tag not in SUITE_TAGS:
            raise NotJUnitError(self._path, tag)
        self._elements += 1
        self._depth += 1
        if self._depth > MAX_DEPTH or self._elements > MAX_ELEMENTS:
            raise ReportError(
                f"{self._path}: past the limit of {MAX_ELEMENTS:,} elements or {MAX_DEPTH} levels. Split the report."
            )
        self._flush_text()
        self.tree.start(tag, attributes)

    def data(self, text: str) -> None:
        self._text = clip(self._text + text, MAX_TEXT)

    def end(self, tag: str) -> None:
        self._depth -= 1
        self._flush_text()
        self.tree.end(tag)

    def _flush_text(self) -> None:
        if self._text.strip():
            self.tree.data(self._text)
        self._text = ""
