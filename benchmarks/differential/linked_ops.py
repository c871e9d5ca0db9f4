"""A repo whose ops are C, compiled by one build into one library, in which `fused` calls a helper of `scale`."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.differential.edits import replace_in, rewrite
from benchmarks.differential.world import Edit, World

_HELPER = "int scale_factor(void) { return 2; }\n"
_CALLS = {
    "a declaration of its own": {"fused": "int scale_factor(void);\nint fused(int x) { return x + scale_factor(); }"},
    "a shared header": {
        "csrc/include/ops.h": "int scale_factor(void);\n",
        "fused": '#include "../include/ops.h"\nint fused(int x) { return x + scale_factor(); }',
    },
    "a variable": {
        "scale": "int scale_offset = 2;\n",
        "fused": "extern int scale_offset;\nint fused(int x) { return x + scale_offset; }",
    },
    "shared code": {
        "csrc/common/table.c": "int scale_factor(void);\nint (*const TABLE[])(void) = {scale_factor};\n",
        "fused": "extern int (*const TABLE[])(void);\nint fused(int x) { return x + TABLE[0](); }",
    },
    "a third op": {
        "shift": "int scale_factor(void);\nint shift_by(void) { return scale_factor(); }\n",
        "fused": "int shift_by(void);\nint fused(int x) { return x + shift_by(); }",
    },
    "a name that a macro pastes": {
        "fused": "#define OF(op) op##_factor\nint OF(scale)(void);\nint fused(int x) { return x + OF(scale)(); }"
    },
}


class LinkedOps(World):
    ops = ("fused", "scale", "shift")

    def write_ops(self) -> None:
        self.build_lines = ["bash build.sh"]
        strictness = self.chance.choice(["", "-Wl,--no-undefined"])
        build = f"mkdir -p out && cat csrc/*/*.c | cc -xc - -Icsrc/fused -shared -fPIC -nostdlib {strictness}"
        self.write({"build.sh": f"{build} -o out/libops.so\n"})
        self.way = self.chance.choice(sorted(_CALLS))
        files = {"scale": _HELPER, "shift": ""} | _CALLS[self.way]
        files["scale"] += "int scale(int x) { return x; }"
        files["shift"] += "int shift(int x) { return x + 1; }"
        self.write({self.source(name) if name in self.ops else name: f"{text}\n" for name, text in files.items()})
        for op, result in {"fused": 3, "scale": 1, "shift": 2}.items():
            self.add_test(op, "result", f"import ctypes\nassert ctypes.CDLL('out/libops.so').{op}(1) == {result}")

    def builder(self) -> dict:
        build = {"artifacts": "out/libops.so", "shared": True}
        shared = ["csrc/common"] if self.way == "shared code" else []
        return {"kind": "generic", "ops": "csrc/{op}", "exclude": shared, "tests": "tests/{op}", "build": build}

    def source(self, op: str) -> str:
        return f"csrc/{op}/{op}.c"

    def lines_for(self, op: str, checkout: Path) -> list[str]:
        return [f"[ -e out ] || {self.build_lines[0]}", *self.test_lines]


def calls_between_ops(world: LinkedOps) -> Iterator[Edit]:
    scale, shift = world.source("scale"), world.source("shift")

    def delete(op: str) -> None:
        for folder in (f"csrc/{op}", f"tests/{op}"):
            shutil.rmtree(world.repo.root / folder)

    def add_op() -> None:
        world.write({world.source("neg"): "int neg(int x) { return -x; }\n"})
        world.add_test("neg", "result", "import ctypes\nassert ctypes.CDLL('out/libops.so').neg(1) == -1")

    yield replace_in(world, f"what another op reaches by {world.way}", "fused", scale, "2;", "3;")
    yield replace_in(world, "a renamed symbol that another op uses", "fused", scale, "int scale_", "int scaled_")
    yield Edit("a deleted op that another links to", "fused", lambda: delete("scale"))
    yield Edit("a deleted op that nothing links to", "fused", lambda: delete("fused"))
    yield replace_in(world, "a symbol that two ops define", "shift", shift, "int shift(", "int scale;\nint shift(")
    yield replace_in(world, "an op of a shared build", "shift", shift, "x + 1", "x + 2")
    yield replace_in(world, "an op of a shared build, written another way", "shift", shift, "x + 1", "1 + x")
    yield rewrite(world, "a new shared file that does not compile", "shift", "csrc/shift/extra.c")
    yield Edit("a new op in a shared build", "neg", add_op)
