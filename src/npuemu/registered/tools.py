"""Runs the toolchain's compiler, and keeps what all ops share in its cache."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from npuemu import store
from npuemu.registered.errors import OpError

# Tiling runs once for each call, so it is not optimised. The line tables let a fault name its line.
HOST_FLAGS = ("-std=gnu++17", "-O0", "-g1", "-fPIC", "-fpermissive", "-w")
FRAMEWORK = "-lnpuemu_ops"
SOC_ARCHITECTURES = {"ascend910b": 2201, "ascend910_93": 2201, "ascend910_95": 3510, "ascend950": 3510}

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Tools:
    root: Path
    scratch: Path
    """Lasts as long as this process."""

    def bisheng(self, *arguments: str | Path) -> str:
        """Returns the compiler's output, and raises its messages if it fails."""
        command = [self.root / "bin/bisheng", *arguments]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="surrogateescape", check=False)
        if done.returncode != 0:
            raise OpError(done.stderr.rstrip())
        return done.stdout

    def shared(self, name: str, sources: Iterable[Path], build: Callable[[Path], None]) -> Path:
        """A folder that is built once for these sources. If the cache is read-only, it is once for this process."""
        cache = self.root.parent if os.access(self.root.parent, os.W_OK) else self.scratch
        product = store.Product(cache / f"{name}-{store.digest(sources, HOST_FLAGS, self._host_headers())}", build)
        product.mark_used()
        if not product.is_whole():
            with store.locked(cache, on_wait=lambda: None):
                if not product.is_whole():
                    product.make()
        return product.path

    def host_flags(self) -> list[str]:
        """For an op's host code: with the framework's headers, precompiled."""

        def build(folder: Path) -> None:
            header = shutil.copy(self.root / "include/npuemu/registered_host.h", folder)
            self.bisheng(*HOST_FLAGS, "-c", "-x", "c++-header", header, "-o", f"{header}.gch")

        return [*HOST_FLAGS, "-include", str(self.shared("host", [], build) / "registered_host.h")]

    def kernel_flags(self, architecture: int, switched_off: Iterable[str]) -> list[str]:
        """For an op's kernel: with the whole API, precompiled."""
        flags = [f"--npu-arch=dav-{architecture}", *(f"{switch}=off" for switch in sorted(switched_off))]

        def build(folder: Path) -> None:
            (folder / "api.h").write_text("#include <npuemu/kernel_api.h>\n", encoding="utf-8")
            self.bisheng(*flags, f"--precompiled={folder}/api.h")

        folder = self.shared(f"api-{store.digest([], flags, self.root.name)}", [], build)
        return [*flags, f"--precompiled={folder}/api.h"]

    def compile_host(self, sources: Sequence[Path], options: Sequence[str], folder: Path) -> list[Path]:
        flags = [*options, *self.host_flags()]

        def compile_one(source: Path) -> Path:
            output = folder / f"{source.stem}-{store.digest([], source)[:8]}.o"
            self.bisheng(*flags, "-c", source, "-o", output)
            return output

        return in_parallel(compile_one, sources)

    def _host_headers(self) -> str:
        """Stands for the headers that host code sees, so that a change to the kernel API rebuilds nothing here."""
        return (self.root / "libexec/host-headers").read_text(encoding="utf-8")


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)
