import re
from pathlib import Path

import pytest

from npuemu import UNSUPPORTED

ARCHS = {"arch22": "dav-2201", "arch35": "dav-3510"}
LINES = (Path(__file__).parent / "programs/faults.asc").read_text().splitlines()
LAUNCH = next(number for number, line in enumerate(LINES, 1) if "planted<<<" in line)
MARK = re.compile(r"// (?P<name>\w+): (?P<check>[a-z-]+), block (?P<block>\d)(?:, (?P<only>arch\d+))?$")
MARKS = [(number, mark) for number, line in enumerate(LINES, 1) if (mark := MARK.search(line))]


@pytest.fixture
def run(shell, program):
    return lambda name, arch="arch22", **variables: shell.run(program("faults", ARCHS[arch]), name, **variables)


@pytest.mark.parametrize(
    ("arch", "line", "mark"),
    [
        pytest.param(arch, line, mark, id=f"{mark['name']}-{arch}")
        for line, mark in MARKS
        for arch in ARCHS
        if mark["only"] in (None, arch)
    ],
)
def test_a_planted_fault_stops_the_program_at_its_line(run, arch, line, mark):
    result = run(mark["name"], arch)
    assert result.returncode != 0
    assert result.stdout == ""
    assert result.stderr.startswith(f"faults.asc:{line}: error: kernel planted, block {mark['block']}: ")
    assert result.stderr.endswith(f"[{mark['check']}] (launched at faults.asc:{LAUNCH})\n")
    assert (UNSUPPORTED in result.stderr) == (mark["check"] == "unsupported")


@pytest.mark.parametrize("name", [mark["name"] for _, mark in MARKS if mark["only"] == "arch22"])
def test_what_arch22_lacks_runs_on_arch35(run, name):
    result = run(name, "arch35")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("writes_nothing", "every block: output never written: the host reads bytes 0 to 511 of argument 2"),
        ("bare_pointer", "block 1: a bare pointer wrote just outside argument 2"),
    ],
)
def test_a_fault_outside_any_call_points_at_the_launch(run, name, words):
    result = run(name)
    assert result.returncode == 1
    assert result.stderr.startswith(f"faults.asc:{LAUNCH}: error: kernel planted, {words}")


@pytest.mark.parametrize(
    ("name", "output"),
    [
        *((name, "1 127\n") for name in ("sound", "polls", "writes_by_pointer", "queues_a_tbuf", "replaces_overlap")),
        ("overstates_a_size", "1 127\n"),
        ("accumulates", "67 127\n"),
        ("fills", "3 3\n"),
    ],
)
def test_sound_kernels_run_silently(run, name, output):
    result = run(name)
    assert (result.returncode, result.stdout, result.stderr) == (0, output, "")


def test_an_allocation_is_padded_to_a_whole_block_and_no_further(shell, program):
    path = program("arguments", "dav-2201")
    result = shell.run(path, "device", "8")
    assert (result.returncode, result.stdout) == (0, "7")
    assert re.fullmatch(r".* warning: .* writes bytes 0 to 31 of .* 28 bytes .*\[gm-padding\].*\n", result.stderr)
    assert "an allocation of 28 bytes padded to 32 [gm-bounds]" in shell.run(path, "device", "16").stderr


@pytest.mark.parametrize(
    ("place", "severity"), [("stack", "error"), ("heap", "error"), ("pinned", "error"), ("static", "warning")]
)
def test_a_pointer_to_the_hosts_memory_is_named_at_the_launch(shell, program, place, severity):
    result = shell.run(program("arguments", "dav-2201"), place, "8")
    assert result.returncode == (severity == "error")
    assert result.stderr.startswith(f"arguments.asc:36: {severity}: kernel copy, every block: argument 3 points to the")


def test_blocks_that_write_the_same_values_only_draw_a_warning(run):
    result = run("agrees")
    assert (result.returncode, result.stdout) == (0, "1 127\n")
    assert re.search(r"warning: kernel planted, block 1: .* the same values \[overlap\]", result.stderr)


@pytest.mark.parametrize("name", ["replaces_beside_overlap", "reads_overlap"])
def test_an_overlap_fails_at_its_line_unless_it_is_replaced_unread(run, name):
    line = next(number for number, line in enumerate(LINES, 1) if line.endswith("// the overlap"))
    assert re.match(rf"faults.asc:{line}: error: .* other values \[overlap\]", run(name).stderr)


def test_a_flush_that_changes_a_result_is_named_and_warnings_are_also_kept_in_a_file(run, tmp_path):
    assert (run("takes_tiny_root").stdout, run("takes_tiny_root").stderr) == ("9.99997e-21 127\n", "")
    result = run("takes_tiny_root", "arch35", NPUEMU_WARNINGS=str(tmp_path / "warnings"))
    assert (result.returncode, result.stdout) == (0, "0 127\n")
    assert re.search(r"warning: .* Sqrt flushes a subnormal .* 0 in place of 9.99997e-21.*\[subnormal\]", result.stderr)
    assert (tmp_path / "warnings").read_text() == result.stderr


def test_the_default_algorithm_keeps_subnormals_where_the_build_asks_for_that(shell, tmp_path):
    source = Path(__file__).parent / "programs/faults.asc"
    shell.check("bisheng", source, "--npu-arch=dav-3510", "--cce-ftz=false", "-o", tmp_path / "faults")
    result = shell.run(tmp_path / "faults", "takes_tiny_root")
    assert (result.stdout, result.stderr) == ("9.99997e-21 127\n", "")


def test_a_check_that_a_card_survives_can_be_demoted(run):
    result = run("drops_tail", NPUEMU_WARN="unwritten,dropped-tail")
    assert (result.returncode, result.stdout) == (0, "1 -nan\n")
    assert result.stderr.count("warning") == 2


def test_a_warning_can_be_made_to_fail(run):
    assert run("agrees", NPUEMU_FAIL="sync").returncode == 0
    result = run("agrees", NPUEMU_FAIL="sync,overlap")
    assert (result.returncode, result.stderr.count("error: ")) == (1, 1)


def test_a_check_that_a_card_does_not_survive_cannot(run):
    assert run("writes_outside", NPUEMU_WARN="gm-bounds").returncode == 1


def test_a_kernel_does_not_run_on_the_other_architecture(run):
    result = run("sound", NPUEMU_SOC="ascend950")
    assert result.returncode == 1
    assert "compiled for dav-2201, but the chip (ascend950) is dav-3510" in result.stderr
    assert run("sound", NPUEMU_SOC="Ascend910B3").returncode == 0


GLANCED = """#include "acl/acl.h"
#include "kernel_operator.h"
extern "C" __global__ __aicore__ void kernel(GM_ADDR data, int kilobytes)
{
    AscendC::TPipe pipe;
    AscendC::TBuf<> buffer;
    AscendC::GlobalTensor<float> x;
    x.SetGlobalBuffer((__gm__ float*)data);
    pipe.InitBuffer(buffer, kilobytes << 10);
    AscendC::DataCopy(buffer.Get<float>(), x, 256);
    AscendC::Trap();
}
int main(int, char** words)
{
    void* data;
    aclrtMalloc(&data, 1024, ACL_MEM_MALLOC_HUGE_FIRST);
    for (int launch = 0; launch < 2; ++launch) {
        kernel<<<2, nullptr, nullptr>>>((uint8_t*)data, atoi(words[1]));
    }
}
"""


def test_a_glance_checks_the_buffers_and_ends_where_the_data_would_move(shell, tmp_path):
    (tmp_path / "a.asc").write_text(GLANCED)
    shell.check("bisheng", "a.asc", "--npu-arch=dav-2201", "-o", "a", cwd=tmp_path)
    assert "[assertion]" in shell.run(tmp_path / "a", "1").stderr
    assert shell.check(tmp_path / "a", "1", NPUEMU_GLANCE="1") == ""
    assert "[ub-overflow]" in shell.run(tmp_path / "a", "999", NPUEMU_GLANCE="1").stderr
