"""Registered ops from `init` to a verdict, on the emulator: msopgen projects and CANN's own op repos."""

from pathlib import Path

import pytest
from projects import edit, make

from npuci.evidence.junit import read_junit

SAMPLES = Path(__file__).with_name("samples")
KERNEL, TILING = "op_kernel/square_custom.cpp", "op_host/square_custom.cpp"
SCALE_ROWS = "math/scale_rows"


def sample(name):
    files = (file for file in (SAMPLES / name).rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {str(file.relative_to(SAMPLES / name)): file.read_bytes() for file in files}


def cases(repo):
    return {case.name: case for case in read_junit(repo.root / "reports/latest/junit.xml")}


def outcomes(repo):
    return {name: str(case.outcome) for name, case in cases(repo).items()}


def place_of(repo, path, text):
    lines = (repo.root / path).read_text().splitlines()
    return f"{path}:{next(number for number, line in enumerate(lines, 1) if text in line)}"


def test_the_msopgen_example_passes_and_a_fault_in_its_kernel_fails(root):
    repo = make(root, top="msopgen")
    job = repo.npuci("ci", "--targets", "ascend-950").expect(0).job
    assert (job["emulated"], job["tests"]["passed"]) == (True, 3)

    edit(repo, KERNEL, "offset += step", "offset += 2 * step")
    repo.npuci("ci", "--targets", "atlas-a2").expect(1)
    assert outcomes(repo) == {"one element": "passed", "short last tile": "passed", "every core": "failed"}


def test_a_fault_in_the_tiling_is_reported_at_its_line(root):
    repo = make(root, top="msopgen")
    edit(repo, TILING, "total = context->GetInputShape(0)", "total = context->GetInputShape(1)")
    job = repo.npuci("ci", "--targets", "atlas-a2").expect(1).job
    place = place_of(repo, TILING, "GetInputShape(1)")
    assert job["status"] == "failed"
    assert f"{place}: error: the tiling of SquareCustom accesses invalid memory [tiling]" in job["message"]


def test_a_project_with_attributes_key_templates_and_a_workspace_passes(root):
    """Its presets name a CANN that is not there."""
    repo = make(root, sample("guide"))
    assert repo.npuci("ci").expect(0).job["tests"]["passed"] == 5


def test_a_project_of_the_older_form_goes_without_a_verdict(root):
    repo = make(root, {"cmake/util/const_var.py": "", "CMakeLists.txt": "project(old)"}, top="msopgen")
    job = repo.npuci("ci", "--targets", "atlas-a2").job
    assert (job["status"], job["logs"]) == ("untested", {})
    assert "older form of msopgen project" in job["message"]


@pytest.fixture
def cann_repo(root, tmp_path):
    (tmp_path / "third party/opbase/include").mkdir(parents=True)
    (tmp_path / "third party/opbase/include/margins.h").write_text("#define MARGIN 0\n")
    repo = make(root, sample("cann_repo"))
    pool = {"device": "ascend", "fallback": "emulator", "third_party": str(tmp_path / "third party")}
    assert repo.pipeline["pools"] == {"ascend-950": {"device": "ascend", "fallback": "emulator"}}
    repo.configure(pools={"ascend-950": pool})
    return repo


def test_cann_ops_runs_a_sample_of_its_system_tests_against_its_golden(cann_repo):
    cann_repo.set_step("test", env={"NPUEMU_CONTROL": "1"})
    run = cann_repo.npuci("ci").expect(0)
    found = cases(cann_repo)
    assert outcomes(cann_repo) == {"default": "passed", "thirds": "passed", "negative": "skipped"}
    assert "CallThatOnlyCannHas is beyond the emulator" in found["negative"].message
    (figures,) = found["thirds"].accuracies
    assert figures.dtype == "float16"
    assert 0 < figures.mare < 2**-9
    assert [dict(found[name].properties)["npu.control"] for name in ("default", "thirds")] == ["failed", "failed"]
    notes = "\n".join(run.job["notes"])
    assert "2 of 5 cases were left out: 1 because they are disabled; 1 because they are too large for a CPU" in notes
    assert "thirds: ys[0] passes mix_tolerance, but not the case's own tolerance" in notes

    cann_repo.write({"math/other/op_kernel/other.cpp": "// no input of scale_rows\n"})
    assert cann_repo.npuci("ci", "--ops", "scale_rows").expect(0).job["reused"]

    cann_repo.write({f"{SCALE_ROWS}/tests/assets/golden.py": "import not_installed\n"})
    job = cann_repo.npuci("ci", "--ops", "scale_rows").job
    assert (job["status"], job["build"]) == ("untested", "cached")
    assert "golden.py cannot be imported (ModuleNotFoundError: No module named 'not_installed')" in job["message"]


def test_cann_ops_fails_on_a_fault_in_its_kernel_or_its_tiling(cann_repo):
    edit(cann_repo, f"{SCALE_ROWS}/op_kernel/arch35/scale_rows.h", "(T)factor", "(T)(factor < 1 ? 0.34f : factor)")
    fault = "- index * context->GetDeterministic()"
    edit(cann_repo, f"{SCALE_ROWS}/op_host/arch35/scale_rows_tiling_arch35.cpp", "- MARGIN", fault)
    cann_repo.env["NPUEMU_DETERMINISTIC"] = "1"
    job = cann_repo.npuci("ci").expect(1).job
    assert outcomes(cann_repo) == {"default": "failed", "thirds": "failed", "negative": "skipped"}
    assert job["status"] == "failed"
    assert "output never written: the host reads bytes 24 to 27" in cases(cann_repo)["default"].message
    assert "ys[0] fails mix_tolerance: element" in cases(cann_repo)["thirds"].message


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda repo: (repo.root / SCALE_ROWS / "tests/assets/golden.py").unlink(), "lacks tests/st/*.csv or"),
        (lambda repo: repo.set_step("build", run="bash build.sh --pkg"), "this builder's own commands"),
    ],
)
def test_cann_ops_that_the_emulator_cannot_run_are_not_built_or_blamed(cann_repo, change, reason):
    change(cann_repo)
    job = cann_repo.npuci("ci").job
    assert (job["status"], job["logs"]) == ("untested", {})
    assert reason in job["message"]
