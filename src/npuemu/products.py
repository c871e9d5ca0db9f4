"""The parts of the toolchain, each keyed by only the files that go into it.

Four are compiled: the runtime library, the framework of registered ops, torch_npu's backend and the precompiled torch
header. The fifth is a folder laid out as CANN is, which holds copies of the headers and links to the others.
"""

import importlib.metadata
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from npuemu import UNSUPPORTED
from npuemu.host import Compiler, SetupError, Torch
from npuemu.registered import toolchain as registered
from npuemu.store import Product, digest

PACKAGE = Path(__file__).parent
INCLUDE = PACKAGE / "cann/include"
CUBE = PACKAGE / "cube"
PYTORCH = PACKAGE / "pytorch"
STANDARD = "-std=gnu++17"

CANN_LIBRARIES = (
    "acl_rt ascend_dump ascend_hal ascendalog ascendc_runtime ascendcl c_sec error_manager mmpa platform profapi "
    "runtime tiling_api unified_dlog"
)
"""Libraries that builds name on the link line. Each is the one runtime library under another name."""

_MATH = (
    "acos acosh asin asinh atan atanh axpy ceil clamp cos cosh digamma erf erfc exp floor fma fmod frac hypot "
    "is_finite is_inf is_nan lgamma log philox power rint round sign sin sinh tan tanh trunc where xor"
)
_ACTIVATIONS = "geglu gelu reglu sigmoid silu softmax swiglu swish"
_ADVANCED = "".join(
    f"adv_api/{group}/{name}.h "
    for group, names in (("math", _MATH), ("activation", _ACTIVATIONS))
    for name in names.split()
)
FORWARDING_HEADERS = {
    "acl/acl.h": "acl/acl_base.h acl/acl_rt.h",
    "kernel_operator.h": (
        f"{_ADVANCED}adv_api/pad/broadcast.h adv_api/reduce/reduce.h adv_api/sort/sort.h basic_api/kernel_basic_intf.h "
        "basic_api/kernel_operator_block_sync_intf.h basic_api/kernel_operator_list_tensor_intf.h "
        "basic_api/kernel_vec_intf.h cpu_debug_launch.h kernel_basic_intf.h kernel_common.h "
        "kernel_operator_data_copy_intf.h kernel_operator_intf.h kernel_operator_list_tensor_intf.h kernel_tensor.h "
        "kernel_tpipe.h kernel_type.h kernel_utils.h kernel_vec_intf.h micro_api/kernel_micro_intf.h "
        "utils/debug/asc_assert.h utils/debug/asc_printf.h utils/init_global_memory.h utils/std/algorithm.h"
    ),
    "ascendc/simt/functions.h": (
        "simt_api/asc_bf16.h simt_api/asc_fp16.h simt_api/asc_simt.h simt_api/common_functions.h "
        "simt_api/cpp/kernel_simt_intf.h simt_api/cpp/kernel_simt_math_intf.h simt_api/device_atomic_functions.h "
        "simt_api/device_functions.h simt_api/device_sync_functions.h simt_api/math_functions.h"
    ),
    "tiling/tiling_api.h": "tiling/math/power_tiling.h",
    "lib/matmul_intf.h": (
        "adv_api/matmul/matmul.h adv_api/matmul_intf.h kernel_cube_intf.h lib/matmul/matmul.h "
        "lib/matrix/matmul/matmul.h"
    ),
    "tiling/matrix/matmul_tiling.h": (
        "adv_api/matmul/bmm_tiling.h adv_api/matmul/matmul_tiling.h lib/matmul/bmm_tiling.h "
        "lib/matmul/matmul_tiling.h lib/matrix/matmul/matmul_tiling.h tiling/matrix/bmm_tiling.h"
    ),
    "platform/platform_ascendc.h": "tiling/platform/platform_ascendc.h utils/tiling/platform/platform_ascendc.h",
}
"""Headers of ours, each with the other headers of CANN's that it stands for."""

LACKING_MODULES = ("op_test_frame", "te", "topi")
"""CANN's Python packages that TBE ops and their tests import. Each is there only to say that it is not supported."""

UMBRELLA_HEADERS = ("all.h", "extension.h", "script.h", "torch.h")


def runtime(cache: Path, compiler: Compiler) -> Product:
    def build(folder: Path) -> None:
        together = folder / "cube.cpp"  # so that their headers are read only once
        parts = sorted((CUBE / "runtime").glob("*.cpp"))
        together.write_text("".join(f'#include "{part}"\n' for part in parts), encoding="utf-8")
        sources = [*sorted((PACKAGE / "runtime").glob("*.cpp")), together]
        includes = [f"-I{path}" for path in (INCLUDE, CUBE / "include", PACKAGE / "runtime")]
        _compile(compiler, "-shared", "-Wl,-soname,libnpuemu.so", *includes, *sources, "-o", folder / "libnpuemu.so")

    cube = [CUBE / "runtime", CUBE / "include/npuemu", CUBE / "include/cube/tiling_data.h"]
    key = digest([PACKAGE / "runtime", INCLUDE / "npuemu", INCLUDE / "acl", *cube], compiler)
    return Product(cache / f"runtime-{key}", build)


def framework(cache: Path, compiler: Compiler) -> Product:
    """The host libraries of registered ops. It is one translation unit and not optimised, so that it builds quickly."""

    def build(folder: Path) -> None:
        sources = [f"-include{source}" for source in sorted(registered.SOURCES.glob("*.cpp"))]
        includes = [f"-I{path}" for path in (INCLUDE, CUBE / "include", registered.FAMILY / "include")]
        flags = ("-O0", "-shared", f"-Wl,-soname,{registered.LIBRARY}", *includes)
        _compile(compiler, *flags, *sources, "-xc++", os.devnull, "-o", folder / registered.LIBRARY)

    key = digest([registered.SOURCES, *registered.HOST_HEADERS, INCLUDE / "npuemu/memory.h"], compiler)
    return Product(cache / f"framework-{key}", build)


def backend(cache: Path, compiler: Compiler, torch: Torch) -> Product:
    """torch_npu's library. It names none of the libraries that it needs: torch_npu loads those first."""

    def build(folder: Path) -> None:
        flags = ("-shared", "-Wl,-soname,libtorch_npu.so", "-w", f"-I{INCLUDE}", *torch.include_flags)
        _compile(compiler, *flags, PYTORCH / "backend.cpp", "-o", folder / "libtorch_npu.so")

    key = digest([PYTORCH / "backend.cpp", INCLUDE / "npuemu/memory.h"], compiler, torch.version)
    return Product(cache / f"backend-{key}", build)


def precompiled_header(cache: Path, compiler: Compiler, torch: Torch) -> Product:
    """The part of torch that ops use, precompiled, and stand-ins for the headers that would pull in the rest."""

    def build(folder: Path) -> None:
        header = shutil.copy(PYTORCH / "lean.h", folder)
        (folder / "torch").mkdir()
        for name in UMBRELLA_HEADERS:
            (folder / "torch" / name).write_text('#include "../lean.h"\n', encoding="utf-8")
        _compile(compiler, "-w", *torch.include_flags, "-x", "c++-header", header, "-o", f"{header}.gch")

    return Product(cache / f"header-{digest([PYTORCH / 'lean.h'], compiler, torch, UMBRELLA_HEADERS)}", build)


def home(cache: Path, compiler: Compiler, parts: dict[str, Product]) -> Product:
    """The folder that ASCEND_HOME_PATH names."""
    python = Path(sys.executable).resolve()  # outlives the virtual environment; the driver needs no packages
    root = cache / f"cann-{digest([PACKAGE], compiler, python, [part.path for part in parts.values()])}"

    def build(folder: Path) -> None:
        shutil.copytree(PACKAGE / "cann", folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        shutil.copytree(CUBE / "include", folder / "include", dirs_exist_ok=True, copy_function=shutil.copyfile)
        _link(folder / "lib64/libnpuemu.so", parts["runtime"].path / "libnpuemu.so")
        for name in CANN_LIBRARIES.split():
            _link(folder / f"lib64/lib{name}.so", Path("libnpuemu.so"))
        _link(folder / "lib64" / registered.LIBRARY, parts["framework"].path / registered.LIBRARY)
        for name in registered.LIBRARY_ALIASES.split():  # a linker script, since the framework needs the runtime
            (folder / f"lib64/lib{name}.so").write_text(f"INPUT({registered.LIBRARY} libnpuemu.so)\n", encoding="utf-8")
        _add_driver(folder, root, python, compiler, parts.get("header"))
        registered.install(folder, root, python)
        _add_cann_aliases(folder)
        _add_tbe(folder / "python")
        if "backend" in parts:
            _copy_python(PYTORCH / "torch_npu", folder / "python/torch_npu")
            _declare_torch_npu(folder / "python")
            _link(folder / "python/torch_npu/lib/libtorch_npu.so", parts["backend"].path / "libtorch_npu.so")
        (folder / "set_env.sh").write_text(_set_env_script(root), encoding="utf-8")

    return Product(root, build)


def variables(root: Path) -> dict[str, Path]:
    """Environment variables that the toolchain sets."""
    return {"ASCEND_HOME_PATH": root, "ASCEND_TOOLKIT_HOME": root, "ASC_DIR": root / "cmake"}


def search_paths(root: Path) -> dict[str, Path]:
    """Search paths, each with the folder that the toolchain puts first on it."""
    return {"PATH": root / "bin", "LD_LIBRARY_PATH": root / "lib64", "PYTHONPATH": root / "python"}


def _set_env_script(root: Path) -> str:
    lines = ["# Source this file to build and run Ascend C with the emulator."]
    lines += [f"export {name}={shlex.quote(str(path))}" for name, path in variables(root).items()]
    for name, path in search_paths(root).items():
        lines.append(f'export {name}={shlex.quote(str(path))}"${{{name}:+:${name}}}"')
    return "\n".join(lines) + "\n"


def _add_driver(folder: Path, root: Path, python: Path, compiler: Compiler, header: Product | None) -> None:
    _copy_python(PACKAGE / "driver", folder / "libexec/npuemu/driver")
    shutil.copyfile(PACKAGE / "__init__.py", folder / "libexec/npuemu/__init__.py")
    settings = {
        "root": str(root),
        "compiler": compiler.path,
        "flags": compiler.flags,
        "lean_torch": str(header.path) if header else None,
    }
    (folder / "libexec/settings.json").write_text(json.dumps(settings), encoding="utf-8")
    entry = "import sys\nfrom npuemu.driver.main import main\nsys.exit(main(sys.path[0], sys.argv[1:]))\n"
    (folder / "libexec/__main__.py").write_text(entry, encoding="utf-8")
    script = folder / "bin/bisheng"
    script.parent.mkdir()
    command = shlex.join([str(python), "-E", "-S", str(root / "libexec")])
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
    script.chmod(0o755)


def _declare_torch_npu(python: Path) -> None:
    """Makes it an installed package, with the entry point by which `import torch` alone gives `torch.npu`."""
    version = f"{importlib.metadata.version('torch').partition('+')[0]}+npuemu"
    info = python / f"torch_npu-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: torch_npu\nVersion: {version}\n", encoding="utf-8")
    (info / "entry_points.txt").write_text("[torch.backends]\ntorch_npu = torch_npu.autoload:load\n", encoding="utf-8")


def _add_tbe(python: Path) -> None:
    _copy_python(PACKAGE / "tbe", python / "tbe")
    for name in LACKING_MODULES:
        (python / f"{name}.py").write_text(f'raise ImportError("{name} is {UNSUPPORTED}")\n', encoding="utf-8")


def _add_cann_aliases(folder: Path) -> None:
    """Other places where sources and build files look for the same things in a CANN installation."""
    for header, aliases in (FORWARDING_HEADERS | registered.FORWARDING_HEADERS).items():
        for alias in aliases.split():
            path = folder / "include" / alias
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"#include <{header}>\n", encoding="utf-8")
    system = folder / f"{platform.machine()}-linux"
    _link(system / "include", Path("../include"))
    _link(system / "lib64", Path("../lib64"))
    _link(system / "ccec_compiler/bin", Path("../../bin"))
    _link(system / "tikcpp/ascendc_kernel_cmake", Path("../../cmake"))
    for name in {"aarch64-linux", "x86_64-linux", "compiler", "tools"} - {system.name}:
        _link(folder / name, Path(system.name))
    _link(folder / "tikcpp", Path(system.name, "tikcpp"))


def _copy_python(source: Path, target: Path) -> None:
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile)


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)


def _compile(compiler: Compiler, *arguments: str | Path) -> None:
    command = [compiler.path, STANDARD, *compiler.flags, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise SetupError(
            f"g++ {compiler.version} could not build the emulator. It needs 2 GB of memory, 1 GB of disk and, for "
            f"torch ops, the torch of npuci's 'emulator' extra.\n$ {shlex.join(command)}\n{result.stderr[-4000:]}"
        )
