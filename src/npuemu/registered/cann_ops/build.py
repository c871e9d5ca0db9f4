"""Builds an op's host library: its definition, its tiling, and as much shared code as those turn out to need."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from npuemu import UNSUPPORTED
from npuemu.driver.opbase import opbase_folders
from npuemu.registered.cann_ops.layout import OpFolder
from npuemu.registered.errors import GapError, OpError
from npuemu.registered.tools import FRAMEWORK, Tools

_UNDEFINED = re.compile(r"undefined reference to `(?:vtable for |typeinfo for )?([\w:~]+)")
_OPBASE_INCLUDE = re.compile(r"(?:op_common|op_host|atvoss|log|util)/\S+: No such file")


def build(tools: Tools, op: OpFolder, third_party: Path, library: Path) -> None:
    if not op.definition_sources():
        raise GapError(f"an op with no definition of its own (op_host/*_def.cpp in {op.path})")
    try:
        _build(tools, op, third_party, library)
    except OpError as error:
        if _OPBASE_INCLUDE.search(str(error)) and not (third_party / "opbase").is_dir():
            raise GapError(
                "building this op without opbase",
                f"Clone https://gitcode.com/cann/opbase into {third_party}, or name the folder that holds it with the "
                "pool's 'third_party' or NPUCI_THIRD_PARTY.",
            ) from None
        raise


def _build(tools: Tools, op: OpFolder, third_party: Path, library: Path) -> None:
    spare = {file: _text(file) for file in op.shared_sources()}
    types = {name for file in op.definition_sources() for name in re.findall(r"\bOP_ADD\(\s*(\w+)", _text(file))}
    registers = re.compile(rf"\b(?:IMPL_OP|REGISTER_)\w*\(\s*\"?(?:{'|'.join(types)})\b")
    sources = [
        *op.definition_sources(),
        *op.tiling_sources(),
        *(f for f, text in spare.items() if registers.search(text)),
    ]
    options = op.host_options(third_party)
    library.parent.mkdir(parents=True, exist_ok=True)
    link = _link_options(tools, third_party, library)
    objects: list[Path] = []
    while sources:
        objects += tools.compile_host(sources, options, tools.scratch)
        spare = {file: text for file, text in spare.items() if file not in sources}
        missing = _link(tools, [*objects, *link])
        sources = [file for file, text in spare.items() if any(_defines(text, name) for name in missing)]
    if missing:  # as in the repos' own builds, they matter only if they are called
        tools.bisheng(*objects, *link)


def build_inference(tools: Tools, op: OpFolder, third_party: Path, library: Path) -> None:
    """Build the op's InferShape as a library of its own, since the op's tests do without it."""
    if not (sources := sorted(op.path.glob("op_host/*_infershape.cpp"))):
        raise GapError(f"an op with no op_host/*_infershape.cpp in {op.path}")
    objects = tools.compile_host(sources, op.host_options(third_party), tools.scratch)
    tools.bisheng(*objects, *_link_options(tools, third_party, library))


def _link_options(tools: Tools, third_party: Path, library: Path) -> list[str | Path]:
    return [*_opbase_archive(tools, third_party), "-Wl,--no-as-needed", FRAMEWORK, "-shared", "-o", library]


def _link(tools: Tools, arguments: Sequence[str | Path]) -> set[str]:
    """The names that nothing defines."""
    try:
        tools.bisheng(*arguments, "-Wl,-z,defs")
    except OpError as error:
        if missing := set(_UNDEFINED.findall(str(error))):
            return missing
        raise
    return set()


def _defines(source: str, qualified_name: str) -> bool:
    """A guess that errs towards yes: a definition of a member names its class, and any other starts a line."""
    *scopes, name = qualified_name.split("::")
    member = rf"\b{scopes[-1]}::{re.escape(name)}\b|" if scopes else ""
    return bool(re.search(rf"{member}^(?:\w[^\n(=]*[ *&])?{re.escape(name)}\s*(?:[(=]|::)", source, re.MULTILINE))


def _opbase_archive(tools: Tools, third_party: Path) -> list[Path]:
    sources = sorted(third_party.glob("opbase/src/op_common/**/*.cpp"))
    if not sources:
        return []
    includes = opbase_folders(third_party)
    tools.host_flags()  # before the cache is locked

    def build_archive(folder: Path) -> None:
        try:
            objects = tools.compile_host(sources, [f"-I{include}" for include in includes], tools.scratch)
        except OpError as error:
            raise OpError(f"npuemu: error: this version of opbase is {UNSUPPORTED}\n{error}") from None
        subprocess.run(["ar", "rcs", folder / "libopbase.a", *objects], check=True)

    inputs = [third_party / "opbase" / part for part in ("src/op_common", "include/op_common", "pkg_inc/op_common")]
    return [tools.shared("opbase", inputs, build_archive) / "libopbase.a"]


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")
