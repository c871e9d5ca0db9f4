"""Finds the documents that go into a wheel's metadata. Its build fails without them, though they are often ignored."""

from __future__ import annotations

import posixpath
import re

from npuci.kinds.base import Sources
from npuci.repo.comments import text_of
from npuci.repo.patterns import join

_SETTINGS = ("pyproject.toml", "setup.cfg")
_NAMES_FILES = re.compile(r"(?m)^[ \t]*(?:readme|license(?:[-_]files?)?|long_description)[ \t]*=\s*(\[[^\]]*|.*)")


def wheel_documents(sources: Sources) -> tuple[str, ...]:
    """List the files that the settings of the repo's Python packages name as their description or licence."""
    tree = sources.tree
    files = [file for name in _SETTINGS for file in tree.by_name.get(name, ()) if not tree.submodule_of(file)]
    named = sources.scan(files, scan_metadata).items()
    patterns = (posixpath.normpath(join(posixpath.dirname(file), word)) for file, words in named for word in words)
    paths = {path for each in patterns if "*" in each or tree.is_file(each) for path in tree.glob(each)}
    return tuple(sorted(filter(sources.ignored, paths)))


def scan_metadata(source: bytes) -> list[str]:
    """List the words that may be the paths of a package's description and licences."""
    return re.findall(r"[\w./*-]+", " ".join(_NAMES_FILES.findall(text_of(source))))
