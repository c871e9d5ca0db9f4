"""Imports pytest, and torch if the tests need it, before their files are laid, and then waits for those.

A `.pth` file of the step's own Python environment calls `begin`, so the command, its variables and its folder are the
real ones. This file is copied there: import only the standard library, as Python 3.9 has it.

The tests get this torch only when they ask for it. What was loaded early is used only if an import at that moment would
give the same. Otherwise the process ends without leaving `ACCEPTED`, and npuci starts the step afresh.
"""

from __future__ import annotations

import copy
import fcntl
import gc
import importlib
import os
import sys
import time
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from pathlib import Path
from types import ModuleType
from typing import Any

# These are in the workspace's own folder.
HOLD = "preload.lock"  # npuci has it locked until the step begins
ACCEPTED = "preload.accepted"
_OF_THE_RUN = ("PYTEST_", "NPUCI_")  # variables that pytest and npuci's plugin set as they start
# By pytest or by npuci's plugin, before either reads a file of the tests.
_ALWAYS_IMPORTED = ("pytest", "unittest", "xml.etree.ElementTree", "ctypes", "statistics")
_CLOCK_LAG = 0.02  # seconds by which a file's times may be behind


class Preloaded:
    """Loads the modules, takes torch out of `sys.modules`, and answers its first import as a finder and a loader."""

    def __init__(self, root: Path, with_torch: bool) -> None:
        self._root = root
        self._hidden: dict[str, ModuleType] = {}
        self._sought: set[str] = set()  # the names of the modules that were looked for, also in vain
        self._began = time.time() - _CLOCK_LAG
        self._installed = [folder for folder in sys.path if self._is_of_host(folder)]
        sys.meta_path.insert(0, self)
        for name in _ALWAYS_IMPORTED:
            importlib.import_module(name)
        with warnings.catch_warnings(record=True) as self._warnings:
            warnings.simplefilter("always")
            if with_torch:
                importlib.import_module("torch")
        files = (vars(module).get("__file__") for module in list(sys.modules.values()) if _is_real(module))
        self._files = [file for file in (*files, *_mapped_files()) if file and self._is_of_host(file)]
        self._hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("torch")}
        self._visible = {name: module for name, module in sys.modules.items() if "." not in name}
        self._variables = _variables()
        self._libraries = self._own_libraries()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if not self._hidden:
            self._sought.add(name.partition(".")[0])
        if spec := copy.copy(getattr(self._hidden.get(name), "__spec__", None)):
            spec.loader = self
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, stand_in: ModuleType) -> None:
        """Put all of torch back. Python then gives the importer what `sys.modules` holds, and drops the stand-in."""
        del sys.modules[stand_in.__name__]
        self.accept(sys.path)

    def accept(self, search_path: list[str]) -> None:
        """Let the step go on with what was loaded, or end the process if that is not what it would load now."""
        if self._finds_other_modules(search_path) or self._has_other_surroundings():
            os._exit(1)
        sys.meta_path.remove(self)
        sys.modules.update(self._hidden)
        (self._root / ACCEPTED).touch()
        for warning in self._warnings:  # the tests' settings may make an error of one
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)

    def _finds_other_modules(self, search_path: list[str]) -> bool:
        """Tell whether a name that was looked for could now lead elsewhere: to a mock, the repo or a new version."""
        new = [folder for folder in search_path if folder not in self._installed]
        names = self._sought.union(self._visible) - {"__main__", *sys.builtin_module_names}
        names = {name for name in names if not name.startswith("_npuci_")}  # the step's own environment has those
        return (
            any(map(self._has_changed, (*self._installed, *self._files)))  # a folder does with each new package
            or [folder for folder in search_path if folder in self._installed] != self._installed
            or any(self._is_replaced(name) for name in names)
            or any(PathFinder.find_spec(name, new) for name in names)
            or any(point.group.startswith("torch") for found in distributions(path=new) for point in found.entry_points)
        )

    def _is_of_host(self, path: str) -> bool:
        return not path.startswith(f"{self._root}/") and os.path.lexists(path)

    def _has_changed(self, path: str) -> bool:
        try:
            return os.stat(path).st_ctime >= self._began  # noqa: PTH116 - a Path costs more than the call
        except OSError:
            return True

    def _is_replaced(self, name: str) -> bool:
        if name in self._visible:
            return sys.modules.get(name) is not self._visible[name]
        return name in sys.modules and (name in self._hidden or not _is_real(sys.modules[name]))

    def _has_other_surroundings(self) -> bool:
        """Tell whether the tests have set a variable, or loaded a library of theirs, which may need torch's."""
        return _variables() != self._variables or self._own_libraries() != self._libraries

    def _own_libraries(self) -> set[str]:
        return {file for file in _mapped_files() if file.startswith(f"{self._root}/")}


def begin(root: str, with_torch: bool) -> None:
    """Load the modules, and return when the step begins."""
    try:
        Path(__file__).with_suffix(".pth").unlink()  # any later Python of the step starts as usual
        preloaded = Preloaded(Path(root), with_torch)
        gc.freeze()  # pytest collects garbage several times as it ends, and none is among these objects
        with Path(root, HOLD).open() as hold:
            fcntl.flock(hold, fcntl.LOCK_SH)
        importlib.invalidate_caches()
        if not with_torch:
            preloaded.accept([str(Path.cwd()), *sys.path])  # `python -m` is about to put its folder first
    except BaseException:  # Python would print it and go on, in a workspace that is not ready
        os._exit(1)


def give_up_if_unused() -> None:
    """End the process before its first test, if collecting them did not import torch. With xdist it does not."""
    if any(isinstance(finder, Preloaded) for finder in sys.meta_path):
        os._exit(1)


def _is_real(module: Any) -> bool:
    """Tell a module that Python has imported from one that a program made up."""
    return issubclass(type(module), ModuleType) and vars(module).get("__spec__") is not None


def _mapped_files() -> set[str]:
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    return {os.fsdecode(line[line.index(b"/") :]) for line in lines if b"/" in line}


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_OF_THE_RUN)}
