"""The ops of a shared build may call each other without including anything of the other's."""

import shutil

import pytest
from support import require

from npuci.plan.symbols import scan_symbols

CALLS = "int twice(int x) { return scale(x, 2); }\n"
DEFINES = "int scale(int x, int by) { return x * by; }\n"
DECLARES = "int scale(int, int);\n"
TEST = "import ctypes\ndef test(): assert ctypes.CDLL('./libops.so').{} == {}\n"


@pytest.fixture
def linked(ops):
    ops.git("rm", "-rq", "kernels", "tests")
    build = {"run": "cc -shared -fPIC csrc/*/*.c -o libops.so", "artifacts": "libops.so", "shared": True}
    ops.set_builder(ops="csrc/{op}", build=build)
    ops.write({"csrc/idle/idle.c": "int idle(void) { return 0; }\n", "tests/test_idle.py": TEST.format("idle()", 0)})
    return ops


def test_an_edit_or_a_deletion_fails_the_op_that_links_to_it(linked):
    require("cc")
    linked.write({"csrc/a/a.c": DEFINES, "tests/test_a.py": TEST.format("scale(2, 2)", 4)})
    linked.write({"csrc/b/b.c": DECLARES + CALLS, "tests/test_b.py": TEST.format("twice(3)", 6)})
    linked.commit()
    linked.write({"csrc/a/a.c": DEFINES.replace("x * by", "x + by")})
    jobs = linked.npuci("ci", "--changed", "--base", "HEAD").expect(1).jobs
    assert {op: job["status"] for (op, _), job in jobs.items()} == {"a": "passed", "b": "failed"}
    shutil.rmtree(linked.root / "csrc/a")
    linked.git("rm", "-q", "tests/test_a.py")
    assert linked.npuci("ci", "--changed", "--base", "HEAD").expect(1).jobs["b", "atlas-a2"]["status"] == "failed"


def test_a_shared_build_is_proved_wherever_a_change_reaches_it(linked):
    linked.write({"csrc/a/a.c": DEFINES})
    (a2,) = linked.pipeline["targets"].values()
    linked.configure(targets={"a2": a2, "a3": a2}, ops={"a": {"targets": ["a2"]}})
    jobs = linked.after_editing("csrc/a/a.c").jobs
    assert [(*job.id, job.host_only) for job in jobs] == [("a", "a2", False), ("idle", "a3", True)]
    linked.configure(ops={})
    linked.commit()
    linked.git("rm", "-rq", "csrc/a")
    jobs = linked.planned(changed=True, base="HEAD").jobs
    assert [(*job.id, job.host_only) for job in jobs] == [("idle", "a2", False), ("idle", "a3", False)]


def in_namespace(name, code):
    return f"namespace {name} {{\n{code}}}\n"


@pytest.mark.parametrize(
    ("of_a", "of_b", "others", "is_linked"),
    [
        (DEFINES, DECLARES + CALLS, {}, True),
        (DEFINES, "int twice(int x) { extern int scale(int, int); return scale(x, 2); }", {}, True),
        (DEFINES, '#include "all.h"\n' + CALLS, {"all.h": DECLARES}, True),
        (DEFINES, '#include "all.h"\nauto f = &scale;', {"all.h": DECLARES}, True),
        (
            DEFINES,
            '#include "all.h"\nint f() { return TWICE(1); }',
            {"all.h": DECLARES + "#define TWICE(x) scale(x, 2)"},
            True,
        ),
        (DEFINES, '#include "all.h"\nint f() { return twice(1); }', {"all.h": f"{DECLARES}inline {CALLS}"}, True),
        (DEFINES, "int twice(int);\nint f() { return twice(1); }", {"util.cpp": DECLARES + CALLS}, True),
        (DEFINES, "int twice(int);\nint f() { return twice(1); }", {"csrc/c/c.cpp": DECLARES + CALLS}, True),
        ("int table[2] = {1, 2};", "extern int table[];\nint f() { return table[0]; }", {}, True),
        (
            "int Scaler::run() { return 1; }",
            '#include "s.h"\nint f() { return Scaler().run(); }',
            {"s.h": "struct Scaler { int run(); };"},
            True,
        ),
        (
            in_namespace("a", DEFINES),
            in_namespace("a", DECLARES) + "int scale(int x) { return a::scale(x, 2); }",
            {},
            True,
        ),
        (f'extern "C" {{\n{DEFINES}}}', 'void *f() { return dlsym(0, "scale"); }', {}, True),
        (f'extern "C" {DEFINES}', "", {"tests/test_b.py": "library.scale(1, 2)"}, True),
        ("DEFINE_BINARY(scale, *)\n", DECLARES + CALLS, {}, True),
        ("#if A\nint scale(int x, int y) {\n#else\nint scale(int x, int z) {\n#endif\n}", DECLARES + CALLS, {}, True),
        (DEFINES, '#include "all.h"\nint f() { return 1; }', {"all.h": DECLARES}, False),
        (DEFINES, "int f(int scale) { return scale; } // scale(1, 2)", {}, False),
        (DEFINES, "", {"tests/test_b.py": "torch.scale(1, 2)"}, False),
        (f"static {DEFINES}", DECLARES + CALLS, {}, False),
        (in_namespace("", DEFINES), DECLARES + CALLS, {}, False),
        (in_namespace("a", DEFINES), in_namespace("b", DECLARES + CALLS + DEFINES), {}, False),
        ("TORCH_LIBRARY(ops, m) { m.def(); }", "TORCH_LIBRARY(ops, m) { m.def(); }", {}, False),
    ],
)
def test_which_ops_an_edit_reaches_through_the_linker(linked, of_a, of_b, others, is_linked):
    linked.write({"csrc/a/a.cpp": of_a, "csrc/b/b.cpp": of_b, **others})
    assert linked.chosen_by("csrc/a/a.cpp") - {"c"} == ({"a", "b"} if is_linked else {"a"})


def test_a_long_run_of_macros_is_read_once():
    source = "".join(f"DECLARE_OP(op{number}, half)\n" for number in range(500)).encode()
    assert sum(map(len, scan_symbols(source))) < 3 * len(source)
