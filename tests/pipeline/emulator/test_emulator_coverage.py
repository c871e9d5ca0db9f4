"""Which lines ran: the emulator's own probes, and gcov through `bisheng --coverage`."""

import json
import random
import re

import pytest

from npuci.evidence.coverage_files import merged, read_record
from npuemu import coverage
from npuemu.driver import probes

# A line that ends in `// ran` or `// not` must be reported so. No other line may be reported at all.
PROGRAM = r"""#include "acl/acl.h"
#include "kernel_operator.h"
#define REQUIRE(condition) do { if (!(condition)) { return 9; } } while (0)
namespace outer {
constexpr int Twice(int value) { return 2 * value; }
struct Pair { int first, second; };
enum class Mode { A = Twice(1), B };
static const Pair PAIRS[] = {{1, 2}, {Twice(2), 4}};
template <typename T, int N = (3 > 2)>
class Never final : public Pair {
public:
    __aicore__ inline void Run()
    {
        first = "}; {"[N]; // not
    }
};
class Counter {
public:
    Counter(int start) : count_{start}, other_(1), last_{2}
    {
        ++count_; // ran
    }
    auto operator()(int by) const -> int
    {
        return count_ + // ran
               by; // ran
    }
private:
    int count_, other_, last_{3};
};
template <typename T>
__aicore__ inline void Fill(GM_ADDR y, int count)
{
    if constexpr (sizeof(T) == 2) { // ran
        y[0] = 1; // not
    } else if (count % 8 != 0) // ran
        AscendC::Trap(); // not
    else
        for (int i = 0; i < count; ++i) // ran
            if (i > 99) // ran
                return; // not
#pragma GCC unroll 2
    for (int i = 0; i < 2; ++i) { // ran
        switch (i) { // ran
        case 0:
        case 1: {
            break; // ran
        }
        default:
            y[1] = ';'; // not
        }
    }
    if (count == 16) // ran
        AscendC::Trap(); // not
}
} // namespace outer
extern "C" __global__ __aicore__ void kernel(GM_ADDR y, int count)
{
    outer::Fill<float>(y, count); // ran
}
int main(int count, char**)
{
    constexpr auto square = [](int value) { return value * value; }; // ran
    static_assert(square(3) == 9); // ran
    auto unused = [&]() mutable -> int { // ran
        return count; // not
    };
    const auto [a, b] = outer::Pair{1'000, outer::Counter(1)(2)}; // ran
    REQUIRE(a + b == 1004); // ran
    void* y; // ran
    aclrtMalloc(&y, 32, ACL_MEM_MALLOC_HUGE_FIRST); // ran
    kernel<<<1, nullptr, nullptr>>>((uint8_t*)y, 8 * count); // ran
    try {
        do
            --count; // ran
        while (count > 0); // ran
    } catch (...) {
        return 1; // not
    }
}
"""


def measured(shell, folder, *command):
    result = shell.run(*command, cwd=folder, **{coverage.DATA_VARIABLE: str(folder / "data")})
    files = merged(part for record in folder.glob("data/*") for part in read_record(record))
    return result, list(files), {line: ran for file in files.values() for line, ran in file.lines}


def marked(source):
    lines = enumerate(source.splitlines(), 1)
    return {number: line.endswith("ran") for number, line in lines if line.endswith(("// ran", "// not"))}


def test_each_statement_is_reported_even_in_unused_templates_and_after_a_crash(shell, tmp_path):
    (tmp_path / "算子 a.asc").write_bytes(PROGRAM.replace("\n", "\r\n").encode("utf-8-sig"))
    root = {coverage.ROOT_VARIABLE: str(tmp_path)}
    shell.check("bisheng", "算子 a.asc", "--npu-arch=dav-2201", "-o", "program", cwd=tmp_path, **root)
    result, files, lines = measured(shell, tmp_path, "./program")
    assert result.returncode == 0
    assert files == ["算子 a.asc"]
    assert lines == marked(PROGRAM)

    result, _, later = measured(shell, tmp_path, "./program", "traps")
    (trap,) = (line for line in lines if later[line] != lines[line])
    assert f"a.asc:{trap}: error" in result.stderr


@pytest.mark.parametrize(("text", "is_found"), [("first = ", False), ("y[0] = 1", False), ("y[1] = ", True)])
def test_seeking_finds_a_line_only_if_it_is_instantiated(shell, tmp_path, text, is_found):
    (tmp_path / "a.asc").write_text(PROGRAM)
    line = PROGRAM.count("\n", 0, PROGRAM.index(text)) + 1
    (tmp_path / "sought.json").write_text(json.dumps({"a.asc": [line]}))
    root = {coverage.ROOT_VARIABLE: str(tmp_path)}
    printed = shell.check("bisheng", "a.asc", "--npu-arch=dav-2201", "--seek=sought.json", cwd=tmp_path, **root)
    assert (probes.FOUND in printed) == is_found


def random_statement(generator, depth):
    """Nested statements, with and without braces, that add to `sum` in a way that depends on their structure."""
    number = generator.randrange(2, 99)
    if depth == 0:
        return f"sum = sum * 31 + {number};"
    first, second = (random_statement(generator, generator.randrange(depth)) for _ in range(2))
    return generator.choice([
        f"if (sum % 3)\n{first}",
        f"if (sum % 2)\n{first}\nelse\n{second}",
        f"for (int i = 0; i < 2; ++i)\n{first}",
        f"do\n{first}\nwhile (false);",
        f"{{\n{first}\n{second}\n}}",
        f"switch (sum % 3) {{\ncase 0:\n{first}\n[[fallthrough]];\ndefault:\n{second}\n}}",
        f"[&] {{\n{first}\n}}();",
    ])  # fmt: skip


def test_probes_in_host_code_do_not_change_what_it_does(shell, tmp_path):
    generator = random.Random(26)
    body = "\n".join(f'{random_statement(generator, 6)}\nprintf("%u\\n", sum);' for _ in range(100))
    (tmp_path / "host.cpp").write_text(f"#include <cstdio>\nint main()\n{{\nunsigned sum = 1;\n{body}\n}}\n")
    printed = []
    for root in ("", str(tmp_path)):
        shell.check("bisheng", "-c", "host.cpp", "-o", "host.o", cwd=tmp_path, **{coverage.ROOT_VARIABLE: root})
        shell.check("bisheng", "host.o", "-Wl,--no-as-needed", "-o", "host", cwd=tmp_path)
        result, _, lines = measured(shell, tmp_path, "./host")
        assert bool(lines) == bool(root)
        printed.append(result.stdout)
    assert printed[0] == printed[1] != ""
    source = (tmp_path / "host.cpp").read_text().splitlines()
    assert {number for number, line in enumerate(source, 1) if line.startswith("sum")} <= lines.keys()


@pytest.mark.parametrize("commands", [["a.asc -o out/a"], ["-c a.asc -o out/a.o", "out/a.o -o out/a"]])
def test_gcov_reads_what_a_program_built_with_coverage_leaves(shell, tmp_path, commands):
    (tmp_path / "a.asc").write_text(PROGRAM)
    (tmp_path / "out").mkdir()
    for command in commands:
        shell.check("bisheng", "--coverage", "--npu-arch=dav-2201", *command.split(), cwd=tmp_path)
    shell.check("out/a", cwd=tmp_path)
    (data,) = tmp_path.glob("out/*.gcda")
    report = shell.check("gcov", "--stdout", "--relative-only", data, cwd=tmp_path)
    assert re.search(r"#####: +\d+: +AscendC::Trap", report)
    assert re.search(r" 1: +\d+: +outer::Fill<float>", report)
