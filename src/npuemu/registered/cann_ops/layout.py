"""Where an op's sources are. The repos' CMake needs CANN, so its calls are read and not run."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from npuemu import cmake
from npuemu.driver.arguments import SWITCHES
from npuemu.driver.opbase import opbase_folders
from npuemu.registered.definitions import Definition
from npuemu.registered.errors import GapError, OpError
from npuemu.registered.tools import SOC_ARCHITECTURES

_USUAL_ARCH_FOLDERS = {2201: "arch22", 3510: "arch35"}
_DEEPEST_KERNEL_FOLDER = 3
_KERNEL_LIST = "scripts/kernel/binary_config/ascendc_config.json"
_OFF = ("false", "off", "0")


@dataclass(frozen=True)
class OpFolder:
    repo: Path
    path: Path
    soc: str

    @property
    def architecture(self) -> int:
        if self.soc not in SOC_ARCHITECTURES:
            raise GapError(f"the chip '{self.soc}'")
        return SOC_ARCHITECTURES[self.soc]

    @property
    def arch_folder(self) -> str:
        return dict(cmake.arch_folders(self._cmake)).get(self.soc) or _USUAL_ARCH_FOLDERS[self.architecture]

    def definition_sources(self) -> list[Path]:
        return sorted(self.path.glob("op_host/*_def.cpp"))

    def tiling_sources(self) -> list[Path]:
        patterns = ("*_tiling*.cpp", f"{self.arch_folder}/*_tiling*.cpp", "op_tiling/**/*.cpp")
        return sorted(file for pattern in patterns for file in (self.path / "op_host").glob(pattern))

    def dependencies(self) -> list["OpFolder"]:
        """The folders that CMake builds with this one, however indirectly."""
        found = {self.path: self}
        waiting = [self]
        while waiting:
            for name in cmake.dependencies(waiting.pop()._cmake):
                for path in self.repo.glob(name if "/" in name else f"*/{name}"):
                    if path not in found and path.is_dir():
                        found[path] = OpFolder(self.repo, path, self.soc)
                        waiting.append(found[path])
        return list(found.values())[1:]

    def shared_sources(self) -> list[Path]:
        """Host code that the op may call: its dependencies', its category's and the repo's."""
        common = OpFolder(self.repo, self.path.parent / "common", self.soc)
        tiling = [file for folder in (*self.dependencies(), common) for file in folder.tiling_sources()]
        return [*tiling, *sorted(self.repo.glob("common/src/op_host/*.cpp")), *self.repo.glob("common/src/*.cpp")]

    def host_options(self, third_party: Path) -> list[str]:
        folders = [
            *opbase_folders(third_party), third_party / "json/include", self.repo, self.repo / "common/inc",
            self.repo / "common/inc/op_host", self.path / "op_host", self.path.parent,
            *(other.path / "op_host" for other in self.dependencies()),
        ]  # fmt: skip
        return [f"-I{folder}" for folder in folders]

    def kernel_source(self, op: Definition) -> Path:
        named = [file for call in self._kernel_calls() for file in call.after("KERNEL_SRC")]
        return self.path / "op_kernel" / (named[0] if named else op.kernel_file)

    def kernel_options(self, op: Definition, third_party: Path, scratch: Path) -> list[str]:
        """CMake copies all kernels side by side, where they include `../<op>/` and `../inc/`. Links stand for that."""
        flat = scratch / "kernels"
        starts = [flat.joinpath(*["_"] * depth) for depth in range(1, _DEEPEST_KERNEL_FOLDER + 1)]
        starts[-1].mkdir(parents=True)
        links = {folder.parent.name: folder for folder in self.repo.glob("*/*/op_kernel")}
        links |= {self.path.name: self.path / "op_kernel", "inc": self.repo / "common/inc/op_kernel"}
        for name, folder in links.items():
            (flat / name).symlink_to(folder.absolute())
        folders = [self.path / "op_kernel", *starts, flat, *opbase_folders(third_party)]
        return [*(f"-I{folder}" for folder in folders), *self._declared_options(op)]

    def _declared_options(self, op: Definition) -> list[str]:
        """The macros and the synchronisation mode, from the op's CMake or else from the repo's list of kernels."""
        if calls := self._kernel_calls():
            options = [word for call in calls for word in call.after("OPTIONS")]
            automatic_sync = not any(word.lower() in _OFF for call in calls for word in call.after("AUTO_SYNC"))
        else:
            entry = self._listed_kernel(op)
            options = " ".join(entry.get("compile_options", {}).get(self.soc, [])).split()
            given = entry.get("auto_sync", True)
            automatic_sync = given.get(self.soc, True) if isinstance(given, dict) else given
        kept = [word for word in options if word.startswith(("-D", *SWITCHES))]
        return kept if automatic_sync else ["--cce-auto-sync=off", *kept]

    def _listed_kernel(self, op: Definition) -> dict[str, Any]:
        file = self.repo / _KERNEL_LIST
        try:
            entries = json.loads(file.read_bytes()) if file.is_file() else []
        except ValueError as error:
            raise OpError(f"{file}: error: this is not JSON: {error}") from None
        fitting = (e for e in entries if e.get("name") == op.type and self.soc in e.get("compute_units", [self.soc]))
        return next(fitting, {})

    def _kernel_calls(self) -> list[cmake.Call]:
        calls = (call for call in cmake.calls(self._cmake) if call.name == "add_kernel_sources")
        return [call for call in calls if self.soc in (call.after("COMPUTE_UNITS") or [self.soc])]

    @cached_property
    def _cmake(self) -> str:
        files = (self.path / folder / "CMakeLists.txt" for folder in ("", "op_host", "op_kernel"))
        return "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in files if file.is_file())
