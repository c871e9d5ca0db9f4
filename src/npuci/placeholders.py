"""`{name}` in commands and paths. `{{name}}` is the literal text, and the shell's `${name}` is left alone."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache

Values = Mapping[str, Sequence[str]]  # a placeholder stands for any number of words

OF_TARGET = ("arch", "soc", "npu_arch", "target")
OF_JOB = ("op", *OF_TARGET, "path", "tests", "args")
OF_TESTS = ("tests", "scripts", "pytest_args", "pytest_runs")  # those that hand a command the job's tests
OF_STEP = ("junit", "profile", "scratch")  # paths that are known only where the step runs

_PLACEHOLDER = re.compile(r"\{(\{[a-z_]+\})\}|(?<!\$)\{([a-z_]+)\}")
_SHELL_TOKEN = re.compile(r"""\\.|['"]|(?<!\S)#[^\n]*""", re.DOTALL)


def names_in(template: str) -> list[str]:
    return [name for _, name in _PLACEHOLDER.findall(template) if name]


def fill(template: str, values: Values) -> str:
    """Fill in a template as plain text. Placeholders without a value stay."""
    text, parts = _parts(template)
    for name, as_written, after in parts:
        text += (" ".join(values[name]) if name in values else as_written) + after
    return text


@lru_cache(maxsize=256)  # a builder's templates are filled in for each op
def _parts(template: str) -> tuple[str, list[tuple[str, str, str]]]:
    """Return the text before any placeholder, then each one's name, its text without a value, and what follows it."""
    first, *rest = _PLACEHOLDER.split(template)
    found = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return first, [(name or "", escaped or f"{{{name}}}", after) for escaped, name, after in found]


def fill_command(template: str, values: Values) -> str:
    """Fill in a command for `sh`. Each word stays text, whatever it holds and whichever quotes it stands in."""
    return _PLACEHOLDER.sub(lambda match: match[1] or _quoted(match, values[match[2]]), template)


def literal(text: str) -> str:
    """Write text as a template, so that nothing in it is taken for a placeholder."""
    return re.sub(r"(?<!\$)\{[a-z_]+\}", r"{\g<0>}", text)


def fill_known(template: str, values: Values) -> str:
    """Fill in these placeholders of a command, and leave a template that still has the others."""
    return _PLACEHOLDER.sub(lambda m: literal(_quoted(m, values[m[2]])) if m[2] in values else m[0], template)


def _quoted(placeholder: re.Match[str], words: Sequence[str]) -> str:
    if all(shlex.quote(word) == word for word in words):
        return " ".join(words)
    quote = _open_quote(placeholder.string[: placeholder.start()])
    return f"{quote}{shlex.quote(' '.join(words))}{quote}" if quote else shlex.join(words)


def _open_quote(text: str) -> str:
    quote, position = "", 0
    while match := _SHELL_TOKEN.search(text, position):
        token, position = match[0], match.end()
        if token in ("'", '"') and quote in ("", token):
            quote = "" if quote else token
        elif (quote == "'" and token[0] == "\\") or (quote and token[0] == "#"):
            position = match.start() + 1
    return quote
