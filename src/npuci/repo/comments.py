"""Blanks the comments in source text. Every character keeps its offset, so a match still gives the right line."""

from __future__ import annotations

import re

_C = re.compile(
    r"""//[^\n\\]*(?:\\.[^\n\\]*)*|/\*.*?(?:\*/|\Z)|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'(?:[^'\\\n]|\\.)'"""
    r"|\#[ \t]*if[ \t]+0\b.*?(?=\#[ \t]*(?:if|el|endif)|\Z)",
    re.DOTALL,
)
_CMAKE = re.compile(r'\#\[\[.*?(?:\]\]|\Z)|\#[^\n]*|"[^"\\]*(?:\\.[^"\\]*)*"', re.DOTALL)


def text_of(source: bytes) -> str:
    return source.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def c_code(text: str) -> str:
    """Blank the comments of C or C++. What `#if 0` turns off counts as one."""
    return _C.sub(_blank, text)


def cmake_code(text: str) -> str:
    return _CMAKE.sub(_blank, text)


def _blank(match: re.Match[str]) -> str:
    if match[0][0] in "\"'":
        return match[0]
    return "\n".join(" " * len(line) for line in match[0].split("\n"))
