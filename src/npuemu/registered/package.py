"""What CMake's npu_op_ functions run: code generation, the kernels' build, and packing the installer.

They keep their state in one folder of the build tree. `records` there lists the calls, one on each line.
"""

import io
import json
import platform
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from npuemu.driver.arguments import SWITCHES
from npuemu.registered import aclnn, definitions
from npuemu.registered.definitions import Combination, Definition, Registry
from npuemu.registered.errors import GapError, OpError
from npuemu.registered.kernels import Kernel
from npuemu.registered.tools import FRAMEWORK, SOC_ARCHITECTURES, Tools, in_parallel

_TILING = "op_impl/ai_core/tbe/op_tiling"
_KEPT_OPTIONS = ("-D", "-U", "-I", "-include", "-isystem", *SWITCHES)
_INSTALLER = Path(__file__).with_name("installer.sh")


def generate(tools: Tools, state: Path, output: Path, sources: Sequence[Path], options: Sequence[str]) -> None:
    """Compiles the host code to learn its ops, and writes their aclnn functions."""
    library = tools.scratch / "libhost.so"
    objects = tools.compile_host(sources, options, tools.scratch)
    tools.bisheng("-shared", *objects, "-Wl,--no-as-needed", FRAMEWORK, "-o", library)
    registry = definitions.describe(definitions.load(library))
    if not registry.ops:
        raise OpError("npuemu: error: no source given to npu_op_code_gen has an OP_ADD")
    output.mkdir(parents=True, exist_ok=True)
    for op_type in registry.ops:
        aclnn.write(registry.definition(op_type), output)
    for name in ("op_proto.h", "op_proto.cc"):
        (output / name).write_text("// Graph prototypes, which the emulator does not use.\n", encoding="utf-8")
    (state / "ops.json").write_text(json.dumps(asdict(registry)), encoding="utf-8")


def build_kernels(tools: Tools, state: Path) -> None:
    """As CANN does, compiles each op for each of its SoCs, combinations of data types, and tiling keys."""
    wanted = [soc.lower() for record in _records(state, "socs") for soc in record]
    if not SOC_ARCHITECTURES.keys() & wanted:
        raise GapError(f"a package for {', '.join(wanted)}")
    registry = _registry(state)
    shutil.rmtree(state / "kernel", ignore_errors=True)
    (state / "built").mkdir(exist_ok=True)
    for op_type in registry.ops:
        socs = [soc for soc in wanted if soc in SOC_ARCHITECTURES and soc in registry.socs(op_type)]
        for architecture, soc in {SOC_ARCHITECTURES[soc]: soc for soc in reversed(socs)}.items():
            op = registry.definition(op_type, soc)
            kernel = Kernel(tools, registry, op, _source(state, op, soc), architecture, _options(state, op, soc))
            _build_variants(kernel, state / "built", state / f"kernel/dav-{architecture}/{op_type}")


def pack(state: Path) -> None:
    """Writes custom_opp_<system>_<cpu>.run: a shell script, followed by the vendor's folder as a tar archive."""
    vendor, destination = next(_records(state, "package"))
    tiling = f"{_TILING}/lib/linux/{platform.machine()}/libcust_opmaster_rt2.0.so"
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as files:
        for kind, name in (("ACLNN", "op_api/lib/libcust_opapi.so"), ("TILING", tiling)):
            for library in (state / kind).glob("*.so"):
                files.add(library, name)
        link = tarfile.TarInfo(f"{_TILING}/liboptiling.so")
        link.type, link.linkname = tarfile.SYMTYPE, tiling.removeprefix(f"{_TILING}/")
        files.addfile(link)
        for (folder,) in _records(state, "generated"):
            for header in Path(folder).glob("aclnn_*.h"):
                files.add(header, f"op_api/include/{header.name}")
        for folder, *paths in _records(state, "files"):
            for path in paths:
                files.add(path, f"{folder}/{Path(path).name}")
        if (state / "kernel").exists():
            files.add(state / "kernel", "op_impl/ai_core/tbe/kernel")
    installer = Path(destination, f"custom_opp_{_system()}_{platform.machine()}.run")
    installer.parent.mkdir(parents=True, exist_ok=True)
    installer.write_bytes(_INSTALLER.read_bytes().replace(b"@VENDOR@", vendor.encode()) + archive.getvalue())
    installer.chmod(0o755)


def _build_variants(kernel: Kernel, built: Path, folder: Path) -> None:
    """Fills `folder` with the libraries, and with the index that framework/package.cpp reads."""
    folder.mkdir(parents=True)

    def line(combination: Combination, key: int | None) -> str:
        name = "-"
        if _is_emulated(combination):
            name = Path(shutil.copy(kernel.build(combination, key or 0, built), folder)).name
        operands = " ".join(f"{data_type.number} {format_}" for data_type, format_ in combination)
        return f"{name} {'*' if key is None else key} {operands}\n"

    lines = []
    for combination in dict.fromkeys(kernel.op.combinations()):  # in turn, since they often share their libraries
        keys: Sequence[int | None] = kernel.tiling_keys(combination) if _is_emulated(combination) else []
        lines += in_parallel(lambda key, fixed=combination: line(fixed, key), keys or [None])  # type: ignore[misc]
    (folder / "index").write_text("".join(lines), encoding="utf-8")


def _is_emulated(combination: Combination) -> bool:
    return all(data_type.emulated for data_type, _ in combination)


def _source(state: Path, op: Definition, soc: str) -> Path:
    """The npu_op_kernel_sources call that names the op wins over one for all ops."""
    base = next((Path(folder) for (folder,) in _records(state, "kernel_base")), None)
    if base is None:
        raise OpError("npuemu: error: the project never calls npu_op_kernel_library")
    fitting = [
        (op_type == op.type, base / folder / (file or op.kernel_file))
        for op_type, folder, file, *socs in _records(state, "kernel_source")
        if op_type in ("", op.type) and (soc in map(str.lower, socs) or not socs)
    ]
    return max(fitting, key=lambda found: found[0])[1] if fitting else base / op.kernel_file


def _options(state: Path, op: Definition, soc: str) -> list[str]:
    """Of the options for bisheng, the emulator takes macros, include folders and the synchronisation mode."""
    chosen = []
    for op_type, socs, *options in _records(state, "kernel_options"):
        if op_type in ("ALL", op.type) and (soc in socs.lower().split(",") or not socs):
            chosen += [option for option in options if option.startswith(_KEPT_OPTIONS)]
    return chosen


def _records(state: Path, kind: str) -> Iterator[list[str]]:
    for line in (state / "records").read_text(encoding="utf-8").splitlines():
        name, *fields = line.split("\t")
        if name == kind:
            yield fields


def _registry(state: Path) -> Registry:
    try:
        return Registry(**json.loads((state / "ops.json").read_bytes()))
    except FileNotFoundError:
        raise OpError("npuemu: error: the project never calls npu_op_code_gen") from None


def _system() -> str:
    try:
        return platform.freedesktop_os_release()["ID"]
    except OSError:
        return "linux"
