"""Faults that round-sized tests miss: generated cases find them, and coverage names the lines that never ran."""

import math
import re
import shlex

import pytest
from projects import edit, make
from support.samples import copy_samples
from test_kinds_registered import place_of, sample

ABS, ABS_TESTS = "applications/llm/abs/arch22/abs.asc", "tests/abs/test_abs.py"
WHOLE_TILE = "AscendC::Abs(yLocal, xLocal, tile.Count());"
ABS_WITH_TAIL = """const int32_t whole = tile.Count() / 64 * 64;
        if (whole > 0) {
            AscendC::Abs(yLocal, xLocal, whole);
        }
        if (whole < tile.Count()) {
            AscendC::Abs(yLocal[whole], xLocal[whole], tile.Count() - whole);
        }"""
ROUND_TESTS = """
import torch

import ops_multimodal_fusion


def test_round():
    x = torch.randn(4, 256)
    assert torch.equal(torch.ops.ops_multimodal_fusion.abs(x.npu()).cpu(), x.abs())
"""
WRONG_REFERENCE = """
import pytest


@pytest.fixture
def npu_reference():
    return {"abs": lambda x: x.abs().clamp(max=1)}
"""

ROWS = "math/scale_rows/op_kernel/arch35/scale_rows.h"
ROWS_TILING = "math/scale_rows/op_host/arch35/scale_rows_tiling_arch35.cpp"
ROWS_CASES = "math/scale_rows/tests/st/arch35/ttk_kernel_scale_rows_st.csv"
ROWS_WITH_TAIL = """const uint32_t whole = length / 64 * 64;
    if (whole > 0) {
        Muls(row, row, (T)factor, whole);
    }
    if (whole < length) {
        Muls(row[whole], row[whole], (T)factor, length - whole);
    }"""
INFERENCE_OF_SHORT_ROWS = """
#include "register/op_impl_registry.h"
#include "runtime/infer_shape_context.h"

static ge::graphStatus Infer(gert::InferShapeContext* context)
{
    for (size_t index = 0; const gert::Shape* shape = context->GetDynamicInputShape(0, index); ++index) {
        if (shape->GetShapeSize() > 1024) {
            return ge::GRAPH_FAILED;
        }
        *context->GetOutputShape(index) = *shape;
    }
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_INFERSHAPE(ScaleRows).InferShape(Infer).PrivateAttr("_unused", int64_t{0});
"""
ROUND_CASES = """\
testcase_name,op_name,input_shapes,input_dtypes,output_shapes,output_dtypes,attributes,input_data_ranges
round,scale_rows,"(((4, 64),),)","('float32',)","(((4, 64),),)","('float32',)",,"((1, 2),)"
"""


def pasted(repo, run):
    """Does as the terminal advises, and returns the text that it pasted and the run of the command."""
    file, command, text = re.search(r"add this to (\S+), and run: (.*)\n\n((?:.+\n)+)", run.stdout).groups()
    repo.append(file, f"\n\n{text}" if file.endswith(".py") else text)
    words = shlex.split(command)
    variables = dict(word.split("=") for word in words if word.startswith("NPUEMU_"))
    return text, repo.npuci(*words[words.index("ci") :], env=variables)


def elements(message):
    return math.prod(map(int, re.search(r"float\d\d \[([\d, ]+)\]", message)[1].split(",")))


def unreached(job):
    return [f"{line['file']}:{line['line']}" for line in job["coverage"]["unreached"]]


@pytest.fixture
def torch_repo(root):
    repo = copy_samples(root)
    edit(repo, ABS, WHOLE_TILE, ABS_WITH_TAIL)
    repo.write({ABS_TESTS: ROUND_TESTS})
    repo.configure(generated_cases={"seconds": 2})
    repo.commit()
    repo.git("switch", "-qc", "change")
    return repo


@pytest.fixture
def cann_repo(root):
    repo = make(root, sample("cann_repo"))
    edit(repo, ROWS_TILING, "#include <margins.h>", "#define MARGIN 0")
    edit(repo, ROWS_TILING, "GetInstanceNum();", "GetInstanceNum();\n    if (count > 4) return ge::GRAPH_FAILED;")
    edit(repo, ROWS, "Muls(row, row, (T)factor, length);", ROWS_WITH_TAIL)
    repo.write({ROWS_CASES: ROUND_CASES})
    repo.commit()
    repo.git("switch", "-qc", "change")
    return repo


def test_a_tail_bug_in_a_torch_op_fails_with_a_small_case_and_a_sound_edit_is_only_named(torch_repo):
    repo, changed = torch_repo, ("ci", "--changed", "--targets", "atlas-a2")
    edit(repo, ABS, "tile.Count() - whole);", "tile.Count() - whole - 1);")
    run = repo.npuci(*changed).expect(1)
    assert (run.job["status"], run.job["tests"]["passed"]) == ("failed", 1)
    assert "passes on the base" in run.job["message"]
    assert elements(run.job["message"]) < 64
    assert run.job["rerun"].endswith(f"--changed --base {repo.git('rev-parse', 'main')}")
    _, rerun = pasted(repo, run)
    assert rerun.expect(1).job["tests"]["failed"] == 1

    repo.write({ABS_TESTS: ROUND_TESTS + WRONG_REFERENCE})
    edit(repo, ABS, "tile.Count() - whole - 1);", "tile.Count() % 64);")
    run = repo.npuci(*changed, env={"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(repo.cache / "md")}).expect(0)
    line = place_of(repo, ABS, "% 64);")
    assert (run.job["coverage"]["changed"], unreached(run.job)) == (1, [line])
    assert re.search(r"Found by generated cases: abs .*\(fails on the base too\): abs: ", run.stdout)
    assert f"Changed lines that no test ran: abs on atlas-a2: 1 of 1: {line}" in run.stdout
    assert line in (repo.cache / "md").read_text()
    assert f"::warning file={ABS},line={line.partition(':')[2]}," in run.stdout
    (page,) = repo.root.glob("reports/**/*abs*.html")
    assert re.search(r'class="missed">.*\+✕ +AscendC::Abs\(yLocal\[whole\]', page.read_text())
    lcov = (repo.root / "reports/latest/coverage.lcov").read_text()
    assert f"DA:{line.partition(':')[2]},0" in lcov.partition(f"SF:{ABS}\n")[2].partition("end_of_record")[0]


def test_other_rounding_fails_no_case_of_a_torch_op_however_large_its_values(torch_repo):
    torch_repo.configure(generated_cases={"seconds": 4}, precision={"standard": "mixed-tolerance"})
    torch_repo.commit()
    rounded = "tile.Count() - whole); AscendC::Muls(yLocal, yLocal, (T)0.99999f, tile.Count());"
    edit(torch_repo, ABS, "tile.Count() - whole);", rounded)
    run = torch_repo.npuci("ci", "--changed", "--base", "HEAD", "--targets", "atlas-a2").expect(0)
    assert int(run.job["evidence"]["generated"].split()[0]) > 20


def test_a_tail_bug_in_a_registered_op_fails_with_a_small_case_and_a_sound_edit_is_only_named(cann_repo):
    repo = cann_repo
    edit(repo, ROWS, "length - whole);", "length - whole - 1);")
    run = repo.npuci("ci", "--changed").expect(1)
    assert (run.job["status"], run.job["tests"]["passed"]) == ("failed", 1)
    assert elements(run.job["message"]) < 64
    row, rerun = pasted(repo, run)
    assert re.fullmatch(r"generated_\d+,scale_rows,.*\n", row)
    assert rerun.expect(1).job["message"].startswith(f"ttk_kernel_scale_rows_st::{row.partition(',')[0]}: ")

    # Rows of over 1024 elements overflow the op's buffer, as they always did.
    repo.write({ROWS_CASES: ROUND_CASES})
    repo.configure(generated_cases={"seconds": 4})
    edit(repo, ROWS, "length - whole - 1);", "length % 64);")
    job = repo.npuci("ci", "--changed").expect(0).job
    findings = {finding["kind"]: finding["text"] for finding in job["findings"]}
    assert unreached(job) == [place_of(repo, ROWS, "% 64);")]
    assert re.search(r"fails on the base too.*\[ub-bounds\]", findings["generated"])
    assert "1 of 1 tiling keys, 0 of 1 changed lines" in job["evidence"]["coverage"]
    again = repo.npuci("ci", "--changed").expect(0).job
    assert (again["findings"], [step["reused"] for step in again["steps"][1:]]) == (job["findings"], [True] * 4)

    repo.configure(generated_cases={"seconds": 0}, coverage={"changed_lines": "require"})
    job = repo.npuci("ci", "--changed").expect(1).job
    assert place_of(repo, ROWS, "% 64);") in job["message"]
    assert [step["name"] for step in job["steps"]] == ["lint", "build", "test", "coverage"]


def test_a_warning_that_main_has_does_not_hide_another_that_the_change_brings_in(cann_repo):
    edit(cann_repo, ROWS, "    TPipe pipe;", "    TPipe pipe;\n    SetFlag<HardEvent::MTE3_V>(EVENT_ID3);")
    cann_repo.commit()
    edit(cann_repo, ROWS, "1024 * sizeof(T)", "length % 64 ? 250 * 1024 : 1024 * sizeof(T)")
    message = cann_repo.npuci("ci", "--changed", "--base", "HEAD").expect(1).job["message"]
    assert "passes on the base" in message
    assert "[ub-reserved]" in message


def test_other_rounding_fails_no_case_however_large_its_values(cann_repo):
    cann_repo.configure(generated_cases={"seconds": 6})
    rounded = "PipeBarrier<PIPE_V>(); Muls(row, row, (T)0.99999f, length); PipeBarrier<PIPE_ALL>(); DataCopyPad"
    edit(cann_repo, ROWS, "PipeBarrier<PIPE_ALL>();\n    DataCopyPad", rounded)
    assert int(cann_repo.npuci("ci", "--changed").expect(0).job["evidence"]["generated"].split()[0]) > 20


def test_explore_finds_a_fault_that_main_has_even_where_the_pool_has_no_fallback(cann_repo):
    cann_repo.configure(pools={"ascend-950": {"device": "ascend"}})
    run = cann_repo.npuci("explore", "--ops", "scale_rows", "--seconds", "4").expect(0)
    assert [step["name"] for step in run.job["steps"]] == ["build", "generated-cases"]
    assert "[ub-bounds]" in run.stdout
    cann_repo.configure(pools={"ascend-950": {"device": "emulator"}})
    assert "[ub-bounds]" in pasted(cann_repo, run)[1].expect(1).job["message"]
    assert (
        "takes a number above 0" in cann_repo.npuci("explore", "--ops", "scale_rows", "--seconds", "0").expect(2).stderr
    )


def test_a_golden_that_crashes_on_some_cases_costs_only_those(cann_repo):
    crash = "**kwargs):\n    if xs[0].ndim != 2 or xs[0].size % 3 == 0:\n        __import__('os').abort()"
    edit(cann_repo, "math/scale_rows/tests/assets/golden.py", "**kwargs):", crash)
    cann_repo.commit()
    edit(cann_repo, ROWS, "length - whole);", "length - whole - 1);")
    assert "passes on the base" in cann_repo.npuci("ci", "--changed").expect(1).job["message"]


def test_an_inference_that_disagrees_with_the_golden_is_not_asked(cann_repo):
    wrong = INFERENCE_OF_SHORT_ROWS.replace("= *shape;", "= gert::Shape({1});")
    cann_repo.write({"math/scale_rows/op_host/scale_rows_infershape.cpp": wrong})
    assert "[ub-bounds]" in cann_repo.npuci("explore", "--ops", "scale_rows", "--seconds", "4").expect(0).stdout


def test_a_golden_that_must_be_told_the_outputs_shapes_gets_them_from_the_ops_inference(cann_repo):
    needs_shapes = "**kwargs):\n    assert kwargs['output_ori_shapes'][0] == tuple(x.shape for x in xs)"
    edit(cann_repo, "math/scale_rows/tests/assets/golden.py", "**kwargs):", needs_shapes)
    cann_repo.write({"math/scale_rows/op_host/scale_rows_infershape.cpp": INFERENCE_OF_SHORT_ROWS})
    run = cann_repo.npuci("explore", "--ops", "scale_rows", "--seconds", "4").expect(0)
    assert int(run.job["evidence"]["generated"].split()[0]) > 20
    assert "[ub-bounds]" not in run.stdout  # as the inference refuses what overflows the buffer


def test_a_slow_golden_does_not_make_a_search_outlast_its_time(cann_repo):
    slow = "**kwargs):\n    sum(range(20_000_000))"  # a fifth of a second, where a search makes hundreds of calls
    edit(cann_repo, "math/scale_rows/tests/assets/golden.py", "**kwargs):", slow)
    run = cann_repo.npuci("explore", "--ops", "scale_rows", "--seconds", "6").expect(0)
    cases, seconds = map(int, re.match(r"(\d+) cases in (\d+) CPU", run.job["evidence"]["generated"]).groups())
    assert cases > 0
    assert seconds < 3 * 6
