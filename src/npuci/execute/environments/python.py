"""Gives each step on the host a Python environment of its own, on top of the host's.

The step imports all that the host's `python` does, and what it installs goes away with its workspace.
"""

from __future__ import annotations

import ast
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from npuci.execute.environments import opened
from npuci.execute.environments.search_path import SearchPath

_ASK = """
import os, site, sys, sysconfig
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(ascii(dict(
    executable=sys.executable, base=os.path.realpath(sys.executable), version="%d.%d.%d" % sys.version_info[:3],
    path=sys.path[1:], sites=[folder for folder in sys.path if folder in user + site.getsitepackages()],
    has_user_site=bool(user), scripts=sysconfig.get_path("scripts"),
)))
"""
_OPENED = "opened"  # in the environment's folder
_MOST_OPENED = 16 << 20  # bytes of that list


@dataclass(frozen=True)
class HostPython:
    """Describes the `python` that is first on the steps' PATH."""

    search_path: SearchPath
    found: str  # as PATH has it, which may be a shim of pyenv's
    executable: str
    base: str  # the interpreter that a virtual environment was made from
    version: str
    path: list[str]  # the folders that it imports from
    sites: list[str]  # those among them that hold installed packages
    has_user_site: bool
    scripts: str

    @staticmethod
    def find(search_path: SearchPath, variables: Mapping[str, str]) -> HostPython | None:
        """Ask it about itself. Returns None if there is none that answers."""
        if found := search_path.which("python"):
            with suppress(OSError, ValueError, SyntaxError, IndexError):
                said = subprocess.run([found, "-c", _ASK], env=variables, cwd="/", capture_output=True).stdout
                return HostPython(search_path, found, **ast.literal_eval(said.splitlines()[-1].decode()))
        return None

    def extend(self, folder: Path) -> None:
        """Make the folder a virtual environment that also has this one's packages and commands, unless it is one."""
        if folder.exists():
            return
        name = f"python{self.version.rpartition('.')[0]}"
        packages, programs = folder / "lib" / name / "site-packages", folder / "bin"
        packages.mkdir(parents=True)
        programs.mkdir()
        (folder / "lib64").symlink_to("lib")
        (folder / "pyvenv.cfg").write_text(
            f"home = {Path(self.base).parent}\nversion = {self.version}\n"
            f"include-system-site-packages = {str(self.has_user_site).lower()}\n"  # which lets `pip --user` work
        )
        shutil.copyfile(opened.__file__, packages / "_npuci_opened.py")
        known = tuple(f"{known}/" for known in (folder.parent, *self.path))
        start = f"import _npuci_opened; _npuci_opened.note_in({str(folder / _OPENED)!a}, {known!a})\n"
        sites = "".join(f"import site; site.addsitedir({site!a})\n" for site in self.sites)
        (packages / "_host.pth").write_text(start + sites)
        for alias in ("python", "python3", name):
            if self.search_path.which(alias) in (None, str(Path(self.found).with_name(alias))):
                (programs / alias).symlink_to(self.base)
        for script in self._commands:
            command = programs / script.name
            command.write_bytes(os.fsencode(f'#!/bin/sh\nexec {_quote(programs / "python")} {_quote(script)} "$@"\n'))
            command.chmod(0o755)

    @cached_property
    def _commands(self) -> list[Path]:
        """Return the programs on PATH that name this interpreter, such as pip and pytest."""
        search_path = self.search_path
        if self.found != self.executable:
            search_path = search_path.with_folder(self.scripts, before=str(Path(self.found).parent))  # where shims lead
        interpreter = os.fsencode(Path(self.executable).with_name("python"))
        return [Path(program.path) for program in search_path.programs.values() if interpreter in program.shebang]


def opened_from(folder: Path) -> set[str]:
    """Return the paths that the Python of an extended environment has read. Those of listed folders end in a slash."""
    with suppress(OSError):
        if (notes := folder / _OPENED).is_file():
            with notes.open("rb") as stream:
                return set(filter(os.path.isabs, os.fsdecode(stream.read(_MOST_OPENED)).split("\0")))
    return set()


def _quote(path: Path) -> str:
    return shlex.quote(str(path))
