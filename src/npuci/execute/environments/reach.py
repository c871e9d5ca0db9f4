"""Works out which files of the host a step can reach, without watching it. Where in doubt, a file counts.

A step reaches the installed software, and each path that its command, variables or files name. A file that is named,
by its path or as a program on PATH, is searched in turn. Paths are given as globs.
"""

from __future__ import annotations

import glob
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from npuci.execute.cache.stamps import is_too_broad

# The system's headers, libraries and settings. The package manager's own list speaks for all else that it installs.
SYSTEM = (
    *("/usr/include", "/usr/local/include", "/usr/local/lib*", "/usr/lib*/*.so*", "/usr/lib/*-linux-gnu"),
    "/usr/lib/gcc",
    *("/etc", "/var/lib/dpkg/status", "/lib/apk/db/installed", "/var/lib/pacman/local"),
    *("/var/lib/rpm/Packages*", "/var/lib/rpm/rpmdb.sqlite"),
)
_OF_THE_SYSTEM = re.compile(r"/usr/(?!local/)|/(s?bin|proc|sys|run|dev(?!/shm/))/")  # such files are never read
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "etc")
_LONGEST_TEXT = 1 << 20  # bytes of a file that are searched
_LONGEST_PROGRAM = 8 << 20
_PATH_IN_CODE = re.compile(rb"/(?<=[\0:]/)[\w.-]+/[\w./+:-]*(?<!\.rs)(?=\0)")  # Rust names all its own sources
_SEPARATORS = bytes.maketrans(b"\"'`=:;,|&<>()[]\\!", b" " * 17)
_ONLY_WRITTEN = re.compile(  # a mention that cannot read: after `>`, `touch` or `tee`, or in Python's ways to write
    rb""">(?<=[\s\d&>]>)\s*["']?[/$][^\s;|&)]*|t(?:ouch|ee(?: -a)?) +["']?[/$][^\s;|&)]*"""
    rb"""|open\([^,()\n]*, *["'][wax]b?["']|Path\([^()\n]*\)\.(?:touch|write_|open\(["'][wax]b?["'])"""
)
_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})(?=/)")
_ABSOLUTE = re.compile(r"(?:-\w*|//)?(/\w[\w.-]*)(/.*)?")  # also as -I/opt/include, or after file:
_BELOW_A_VARIABLE = re.compile(r"(?:\$?\{\w+\}|\$\w+)/(\w.*)")
_COMPUTED = re.compile(r"\$?\{[^}]*\}?|\$\w*|%\w|[*?]+")


class HostReach:
    """Collects the paths that a step's texts name."""

    def __init__(self, variables: Mapping[str, str], own: Path, in_key: Iterable[Path]) -> None:
        """Start with the folders of PATH. The workspace `own` is left out, as is what the key speaks for."""
        self.patterns: set[str] = set()
        self._home = variables.get("HOME", "")
        self._unsearched = {name: value for name, value in variables.items() if name != "HOME"}
        self._written: set[str] = set()  # the variables that a text writes to,
        self._read: set[str] = set()  # and those that one mentions otherwise
        self._own = f"{own}/"
        self._left_out = tuple(f"{folder}/" for folder in (own, *in_key))
        self._programs: dict[bytes, str] = {}
        for folder in filter(os.path.isabs, reversed(variables["PATH"].split(os.pathsep))):
            self.patterns.add(glob.escape(folder))
            with suppress(OSError):
                self._programs |= dict.fromkeys(os.listdir(os.fsencode(folder)), folder)  # noqa: PTH208
        self.search_files(Path("/etc/ld.so.conf.d"))

    def is_outside(self, path: str) -> bool:
        """Tell whether the path lies neither in the workspace nor in what the key speaks for."""
        return not f"{path}/".startswith(self._left_out)

    def search_files(self, top: Path) -> None:
        for folder, _, names in os.walk(top):
            for name in names:
                self.search(_text_of(Path(folder, name)))

    def search_command(self, command: str) -> None:
        """Search a command, and then the variables, apart from those that only say where to write."""
        self.search(os.fsencode(command))
        while names := self._unsearched.keys() - (self._written - self._read):
            self.search(os.fsencode(self._unsearched.pop(names.pop())))

    def search(self, text: bytes, folder: Path | None = None) -> None:
        """Add all that the text names. A script may also name files relative to its own `folder`."""
        # The workspace's own path goes first, since a space in it would leave the start of a path outside.
        rest = _ONLY_WRITTEN.sub(b"", text.replace(os.fsencode(self._own[:-1]), b"."))
        for name in self._unsearched:
            if os.fsencode(name) in text:
                (self._read if os.fsencode(name) in rest else self._written).add(name)
        words = set(rest.translate(_SEPARATORS).split())
        paths = [os.fsdecode(word) for word in words if b"/" in word or word == b".."]
        named = [pattern for path in paths if (pattern := self._pattern_of(path))]
        climbing = [path for path in paths if path.startswith("..")]
        self._add([*named, *(f"{base}/{path}" for base in named for path in climbing if Path(base, path).exists())])
        if tops := [base for base in named if is_too_broad(base)]:  # as in `top=/opt; cat $top/cann/version`
            rests = [found[1] for path in paths if (found := _BELOW_A_VARIABLE.fullmatch(path))]
            self._add(filter(None, (self._pattern_of(f"{top}/{rest}") for top in tops for rest in rests)))
        self._add(glob.escape(f"{self._programs[w]}/{os.fsdecode(w)}") for w in words & self._programs.keys())
        if folder:
            tails = {_COMPUTED.split(path)[-1].strip("/") for path in paths} - {"", "."}
            self._add(glob.escape(f"{folder}/{tail}") for tail in tails if os.path.lexists(f"{folder}/{tail}"))

    def _pattern_of(self, word: str) -> str:
        """Return the glob for a word that is an absolute path, or ""."""
        if home := _HOME.match(word):
            word = self._home + word[home.end() :]
        found = _ABSOLUTE.fullmatch(word)
        if not found or not (found[2] or os.path.lexists(found[1])):
            return ""
        path = _COMPUTED.sub("*", found[1] + (found[2] or ""))
        if path.endswith(("/", "/*")) or os.path.lexists(path):
            return re.sub(r"(/\**)+$", "", path)
        return f"{path}*"  # it may appear, or go on after a space

    def _add(self, patterns: Iterable[str]) -> None:
        for named in patterns:
            pattern = os.path.realpath(named) if named.startswith(self._own) else named  # a link there may lead out
            if pattern not in self.patterns and self.is_outside(pattern):
                self.patterns.add(pattern)
                for path in map(Path, glob.glob(pattern)):  # noqa: PTH207 - a Path takes no absolute pattern
                    if os.path.isfile(path) and not _OF_THE_SYSTEM.match(real := os.path.realpath(path)):  # noqa: PTH113
                        self.patterns.update(_installed_with(path, Path(real)))
                        if path.suffix == ".sh" or not real.startswith("/etc/"):  # the rest lists the whole host
                            self.search(_text_of(path), Path(real).parent)


def _installed_with(named: Path, real: Path) -> Iterator[str]:
    """Yield the folders beside the `bin` that a program is in, where it keeps its own files."""
    program = named if (named.parent.parent / "pyvenv.cfg").exists() else real
    if program.parent.name == "bin":
        yield from (glob.escape(str(program.parent.parent / name)) for name in _BESIDE_BIN)


def _text_of(path: Path) -> bytes:
    """Return the start of a text, or the paths in compiled code, such as where its libraries are. Wheels are opened."""
    with suppress(OSError, zipfile.BadZipFile, zlib.error, RuntimeError):
        if path.is_file() and path.suffix == ".whl":
            with zipfile.ZipFile(path) as wheel:
                return b"\n".join(_text_in(wheel.open(member)) for member in wheel.infolist())
        if path.is_file():
            return _text_in(path.open("rb"))
    return b""


def _text_in(stream: IO[bytes]) -> bytes:
    with stream:
        start = stream.read(4096)
        if start.startswith(b"\x7fELF"):
            return b"\n".join(_PATH_IN_CODE.findall(start + stream.read(_LONGEST_PROGRAM)))
        return b"" if b"\0" in start else start + stream.read(_LONGEST_TEXT)
