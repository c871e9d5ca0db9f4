"""Compiles an op's kernel for one combination of data types and one tiling key, as a library that the framework loads.

The source is first preprocessed with the tiling macros left in place, to learn its keys and its tiling struct.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from npuemu.driver import arguments, probes
from npuemu.driver.text import own_parts
from npuemu.registered import keys
from npuemu.registered.definitions import KERNEL_SHAPES_FLAG, Combination, Definition, Registry
from npuemu.registered.errors import GapError, OpError
from npuemu.registered.tools import Tools

_PRELUDE = '#include "npuemu/registered_kernel.h"\n'
_RENAMED = "npuemuKernel"  # since kernels have names such as `floor` and `index`
_KEY_TEST = r"\(*\s*TILING_KEY_IS\s*\(\s*[A-Z\d][\w]*\s*\)\s*\)*"
_KEY_BRANCH = re.compile(rf"\bif(?=\s*\(\s*{_KEY_TEST}(?:\s*\|\|\s*{_KEY_TEST})*\s*\)\s*[{{\w/])")
# Each variant has its own copy of the op's classes, under the same names.
_FLAGS = ("-shared", "-fpermissive", "-fvisibility=hidden", "-fno-gnu-unique")


@dataclass(frozen=True)
class Kernel:
    tools: Tools
    registry: Registry
    op: Definition
    source: Path
    architecture: int
    options: Sequence[str]
    _scans: dict[tuple[Combination, int], str] = field(default_factory=dict)

    def tiling_keys(self, combination: Combination) -> list[int]:
        """Empty if the kernel serves every key alike."""
        return keys.declared(self._scan(combination, 0))

    def build(self, combination: Combination, key: int, folder: Path) -> Path:
        """The library, in `folder`. It is named for its contents, so variants that do not differ are built once."""
        code = self._scan(combination, key)
        text = self._translation_unit(code, key)
        identity = repr((code, text, key, self.architecture, self.options, self.tools.root))
        library = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:20]}.so"
        if not library.exists():
            with self._command(text, combination, key) as command:
                built = f"{command[-1]}.so"
                self.tools.bisheng(*command, *_FLAGS, "-o", built)
                library.write_bytes(Path(built).read_bytes())
        return library

    def holds(self, combination: Combination, key: int, lines: Mapping[str, Sequence[int]]) -> bool:
        """Whether the variant instantiates a statement on one of these lines. This is much quicker than a build."""
        code = next(iter(self._scans.values()), None) or self._scan(combination, key)  # one that misleads gives True
        with self._command(self._translation_unit(code, key), combination, key) as command:
            Path(sought := f"{command[-1]}.json").write_text(json.dumps(lines), encoding="utf-8")
            return probes.FOUND in self.tools.bisheng(*command, *_FLAGS, f"--seek={sought}")

    def is_same_as(self, other: "Kernel", combination: Combination, key: int) -> bool:
        """Whether the other's library would serve for this variant, as where only the tiling differs."""

        def facts(kernel: Kernel) -> tuple[object, ...]:
            settings = [option for option in kernel.options if not option.startswith("-I")]
            return kernel.registry.layouts, kernel.registry.tiling_classes, settings, kernel._argument_count()

        return facts(self) == facts(other) and self._scan(combination, key) == other._scan(combination, key)

    def _scan(self, combination: Combination, key: int) -> str:
        """The op's own code, preprocessed."""
        if (combination, key) not in self._scans:
            with self._command(_PRELUDE + self._own_text(), combination, key) as command:
                text = self.tools.bisheng(*command, "-DNPUEMU_SCANNING", "-E").replace(command[-1], "")
            own = "".join(text[start:end] for start, end in own_parts(text))
            self._scans[combination, key] = re.sub(r"(?m)^#.*", "", own)
        return self._scans[combination, key]

    @contextmanager
    def _command(self, text: str, combination: Combination, key: int) -> Iterator[list[str]]:
        """Compiler arguments, the last of which is a file that holds `text`."""
        macros = [f"-DTILING_KEY_VAR={key}UL"]
        for operand, (data_type, format_) in zip(self.op.operands, combination, strict=True):
            in_place = operand.is_output and self.op.written_input(operand) is not None
            name = operand.name.upper() + ("_REF" if in_place else "")
            macros += [f"-DDTYPE_{name}={data_type.kernel_type}", f"-DORIG_DTYPE_{name}={data_type.number}"]
            macros += [f"-DFORMAT_{name}={format_}"]
        with tempfile.TemporaryDirectory(dir=self.tools.scratch) as folder:
            file = Path(folder, "kernel.asc")
            file.write_text(text, encoding="utf-8", errors="surrogateescape")
            search = ["-iquote", str(self.source.parent), f"-I{self.source.parent}", *self.options]
            yield [
                *self.tools.kernel_flags(self.architecture, arguments.parse(list(self.options)).switched_off),
                *macros,
                *search,
                str(file),
            ]

    def _own_text(self) -> str:
        """The source, with its kernel renamed, and with the branches of other keys left uncompiled."""
        try:
            text = self.source.read_text(encoding="utf-8-sig", errors="surrogateescape")
        except FileNotFoundError:
            raise OpError(f"npuemu: error: {self.op.type} has no kernel: {self.source} is missing") from None
        text = re.sub(rf"(\bvoid\s+){self.op.kernel_name}(?=\s*\()", rf"\1{_RENAMED}", text)
        return f"{self._line(1)}{_KEY_BRANCH.sub('if constexpr', text)}\n"

    def _line(self, number: int) -> str:
        quoted = os.fspath(self.source).replace("\\", "\\\\").replace('"', '\\"')
        return f'#line {number} "{quoted}"\n'

    def _translation_unit(self, code: str, key: int) -> str:
        own = self._own_text()
        name = _RENAMED if _RENAMED in code else self.op.kernel_name
        self._check_parameters(code, name)
        selection = None
        if template := keys.template_of(code):
            values = template.unpack(key)
            selection = template.selection_of(values) if values is not None else None
            if values is None or selection is None:
                raise OpError(f"{self.source}: error: no ASCENDC_TPL_ARGS_SEL selects the key {key} [tiling]")
            if re.search(rf"\btemplate\s*<[^;{{}}]*\b{name}\s*\(", code):
                name += f"<{', '.join(p.argument(v) for p, v in zip(template.parameters, values, strict=True))}>"
        tiling = (selection and selection.tiling_struct) or self._tiling_struct(code, key)
        cores = selection.kernel_type if selection else None
        return "".join([
            _PRELUDE,
            *self._generated_structs(f"{code} {tiling}"),
            f"#define NPUEMU_TILING_STRUCT {tiling}\n" if tiling else "",
            self._key_probe(code, key),
            own,
            self._line(own.count("\n", 0, max(own.find(_RENAMED), 0))),
            f'NPUEMU_KERNEL_ENTRY("{self.op.kernel_name}", KERNEL_TYPE_{cores or "AIV_ONLY"}, {int(bool(cores))}, ',
            f"{self._argument_count()}, {name})\n",
        ])  # fmt: skip

    def _key_probe(self, code: str, key: int) -> str:
        with suppress(GapError):  # a kernel runs even if its keys cannot be listed
            if probes.is_wanted():
                return probes.for_key(self.source, keys.declared(code), key)
        return ""

    def _argument_count(self) -> int:
        """The operands, the shapes that the kernel may report, the workspace and the tiling data."""
        return len(self.op.operands) + any(output.flags & KERNEL_SHAPES_FLAG for output in self.op.outputs) + 2

    def _check_parameters(self, code: str, name: str) -> None:
        found = next(keys.calls(code, rf"void\s+{name}"), None)
        if found is None:
            raise OpError(f"{self.source}: error: {self.op.type} needs a kernel named {self.op.kernel_name}")
        if len(found[1]) != self._argument_count():
            raise OpError(
                f"{self.source}: error: {self.op.kernel_name} has {len(found[1])} parameters, but its operands, "
                f"workspace and tiling make {self._argument_count()}"
            )

    def _tiling_struct(self, code: str, key: int) -> str | None:
        """What GET_TILING_DATA declares."""
        is_used = re.search(r"\bGET_TILING_DATA\s*\(", code)  # or else no condition need be understood
        for _, (condition, *struct) in keys.calls(code, "REGISTER_TILING_FOR_TILINGKEY"):
            if is_used and _holds(condition, key):
                return ", ".join(struct)
        for _, struct in keys.calls(code, "REGISTER_TILING_DEFAULT"):
            return ", ".join(struct)
        classes = self.registry.tiling_classes
        return classes.get(f"{self.op.type}_{key}") or classes.get(self.op.type)

    def _generated_structs(self, code: str) -> list[str]:
        """The kernel's form of each BEGIN_TILING_DATA_DEF that it uses, nested ones first."""
        own = set(re.findall(r"\b(?:struct|class)\s+(?:alignas\(\d+\)\s*)?(\w+)\s*[{:]|\busing\s+(\w+)\s*=", code))
        defined = {name for names in own for name in names}
        structs: dict[str, str] = {}

        def generate(name: str) -> None:
            if name in structs or name not in self.registry.layouts:
                return
            fields = []
            for qualified, member, count in self.registry.layouts[name]:
                kind = qualified.removeprefix("optiling::")
                generate(kind)
                fields.append(f"{'alignas(8) ' * (count < 0)}{kind} {member}{f'[{count}]' * (count > 0)};")
            structs[name] = f"struct alignas(8) {name} {{ {' '.join(fields)} }};\n"

        for name in sorted(set(re.findall(r"\w+", code)).intersection(self.registry.layouts) - defined):
            generate(name)
        return list(structs.values())


def _holds(condition: str, key: int) -> bool:
    """Evaluates the quoted condition of a REGISTER_TILING_FOR_TILINGKEY."""
    text = re.sub(r"(?<=[\da-fA-F])[uUlL]+\b", "", condition.replace('"', " ").replace("TILING_KEY_VAR", str(key)))
    if not re.fullmatch(r"(?:0[xX][\da-fA-F]+|[\d\s()=!<>&|%/+-])*", text):
        raise GapError(f"the condition {condition}")
    python = " ".join(text.replace("&&", " and ").replace("||", " or ").replace("/", "//").split())
    return bool(eval(python))
