"""Coverage that a step writes itself, and which jobs get generated cases. Neither needs a compiler."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from npuci.config.load import load_config
from npuci.engine.base import Placement, StandIn
from npuci.engine.resources import Resources
from npuci.evidence.coverage_files import FileCoverage, as_lcov, read_report
from npuci.plan.edits import Edits
from npuci.plan.select import Selection
from npuci.results.model import Role, Status
from npuci.run.graph.of_op import graph_of_op
from npuci.run.graph.scrutiny import NIGHTS, search_seconds
from npuci.run.reading.reader import DirectReader
from npuci.run.recorder import unstarted_result
from npuci.run.request import Options, Request

LCOV = "TN:\r\nSF:{0}\r\nFN:1,f\r\nDA:2,7\r\nDA:3,0,checksum\r\nDA:4,0\r\nend_of_record\r\n"
COBERTURA = """<?xml version="1.0" ?>
<coverage><sources><source>{1}</source></sources><packages><package><classes><class filename="{2}"><lines>
<line number="2" hits="7"/><line number="3" hits="0"/><line number="4" hits="0"/>
</lines></class></classes></package></packages></coverage>"""


@pytest.mark.parametrize(("name", "report"), [("build/cov/ops.info", LCOV), ("coverage.xml", COBERTURA)])
def test_a_report_that_the_tests_write_names_the_changed_lines_that_never_ran(repo, name, report):
    kernel = repo.kernel("mul")
    repo.write({kernel: "// mul\nran();\nmissed();\nold();\n", "report.in": report.format(f"@/{kernel}", "@", kernel)})
    writes = f'mkdir -p build/cov && sed "s|@|$PWD|" report.in > {name}'
    repo.set_step("test", run=f"{writes} && sh check.sh {{op}} {{junit}}")
    repo.commit()
    repo.git("switch", "-qc", "change")
    repo.write({kernel: "// mul, edited\r\nran(1);\r\nmissed(1);\r\n    old();\r\n"})
    job = repo.npuci("ci", "--changed").expect(0).job
    assert job["coverage"] == {"changed": 2, "unreached": [{"file": kernel, "line": 3}]}
    exported = read_report(repo.root / "reports/latest/coverage.lcov")
    assert exported == [(kernel, FileCoverage(ran=(2,), missed=(3, 4)))]


def test_a_job_that_measures_nothing_has_no_coverage(repo):
    assert repo.npuci("ci", "--ops", "mul").expect(0).job["coverage"] is None
    assert not (repo.root / "reports/latest/coverage.lcov").exists()


@pytest.mark.parametrize(
    "text", ["", "SF:", "<coverage", '<coverage><class><line number="x"/></class></coverage>', "\0"]
)
def test_a_broken_report_says_nothing(tmp_path, text):
    (file := tmp_path / "coverage.xml").write_text(text)
    assert "DA:" not in as_lcov(dict(read_report(file)))


def graph(repo, placement, **options):
    request = Request(load_config(repo.root), Resources(repo.cache), Selection(changed=True), Options(**options))
    reader = DirectReader(request)
    job = next(job for job in reader.plan().plan.jobs if job.op.name == "mul")
    return {
        step.id.name: step for step in graph_of_op(job, placement, unstarted_result(job), request, {}, reader).steps
    }


EMULATOR = Placement("cpu", "emulator", "x86_64", stand_in=StandIn.FALLBACK)
GATED = Placement("cpu", "ascend", "x86_64", gate=replace(EMULATOR, stand_in=StandIn.GATE))


def test_cases_are_generated_only_on_the_emulator_for_an_op_that_changed(repo):
    repo.git("switch", "-qc", "change")
    repo.append("tests/mul/test_mul.py", "# edited")
    assert "generated-cases" not in graph(repo, EMULATOR)

    repo.append(repo.kernel("mul"))
    assert list(graph(repo, EMULATOR))[-3:] == ["test", "base-build", "generated-cases"]
    assert list(graph(repo, EMULATOR, compare=True))[-3:] == ["base-build", "test", "generated-cases"]
    for options in ({"quick": True}, {"keyword": "a"}, {"build_only": True}):
        assert not {"generated-cases", "base-build"} & graph(repo, EMULATOR, **options).keys()
    assert "generated-cases" not in graph(repo, replace(GATED, gate=None))


def test_at_a_gate_a_generated_case_keeps_the_job_from_its_card_but_a_broken_base_does_not(repo):
    repo.git("switch", "-qc", "change")
    repo.append(repo.kernel("mul"))
    steps = graph(repo, GATED)
    stops = {need.step.name: need.stops_at for need in steps["test"].needs}
    assert steps["gate-generated-cases"].role is Role.CHECK
    assert Status.FAILED in stops["gate-generated-cases"]
    assert Status.UNTESTED not in stops["gate-generated-cases"]
    assert "gate-base-build" in steps.keys() - stops.keys()


def test_the_nights_of_a_week_explore_each_op_once(repo):
    request = Request(load_config(repo.root), Resources(repo.cache))
    for number in range(30):
        job = SimpleNamespace(op=SimpleNamespace(name=f"op{number}", builder=SimpleNamespace(kind="torch-extension")))
        nights = (replace(request, options=Options(night=739_000 + day)) for day in range(NIGHTS))
        assert sorted(search_seconds(job, Edits(), night) for night in nights) == [0] * (NIGHTS - 1) + [20]
