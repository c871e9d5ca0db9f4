"""Reads a csv file of cases as a spreadsheet or an editor may have saved it."""

import codecs
import csv
import io
import unicodedata
from collections.abc import Iterator
from pathlib import Path

_LONGEST_CELL = 1 << 24
_SEPARATORS = ",;\t\N{FULLWIDTH COMMA}"
_CURLY_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def reader_of(file: Path) -> "csv.DictReader[str]":
    """Opens the file in its own encoding, and with the separator that its first line uses."""
    content = file.read_bytes()
    try:
        text = content.decode(
            "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except UnicodeDecodeError:
        text = content.decode("gb18030", errors="replace")
    text = text.lstrip()
    csv.field_size_limit(_LONGEST_CELL)
    return csv.DictReader(io.StringIO(text, newline=""), delimiter=max(_SEPARATORS, key=text.partition("\n")[0].count))


def rows_of(file: Path) -> Iterator[dict[str, str]]:
    """Gives each row's cells by column, with plain punctuation in place of full-width and curly."""
    for row in reader_of(file):
        yield {name.strip(): _plain(cell or "") for name, cell in row.items() if name}


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).translate(_CURLY_QUOTES).strip()
