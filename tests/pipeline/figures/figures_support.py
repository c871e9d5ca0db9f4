"""Small results for the tests of figures, history and dashboards."""

import importlib.util
import random
import sys
from dataclasses import replace
from pathlib import Path

from npuci.analysis.assessor import Assessor
from npuci.analysis.status import EndedStep, conclude
from npuci.config.figures import Performance
from npuci.execute.specs import StepResult
from npuci.history.store import History
from npuci.plan.requirement import NeededJob
from npuci.results.measurements import Accuracy, Timing
from npuci.results.model import Built, Case, Cell, JobResult, Outcome, Place, Role, RunInfo, RunResult, Span, Status

ROOT = Path(__file__).parents[3]
ARCHS = {"atlas-a2": "arch22", "ascend-950": "arch35"}
PLACE = Place("host/a2/3", "host", "3", "910B3", "25.2.0", "8.5.0")
DAY = 86400
EPOCH = 1.75e9


def benchmark(name):
    spec = importlib.util.spec_from_file_location(f"benchmark_{name}", ROOT / "benchmarks" / f"{name}.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def open_history(reports, checkout=None):
    return History.open(reports / "history.sqlite3", checkout)


def record(history, result, **settings):
    """Stores a run, and returns it assessed. Its logs are beside the history file."""
    return assessor_of(history, result, **settings).record_run(result)


def assessor_of(history, result, *, whole_tree=False, **settings):
    """Each job that names its inputs is needed with those."""
    needs = {each.id: [NeededJob(each.id, each.inputs)] for each in result.jobs if each.inputs}
    whole_tree |= result.info.kind == "nightly"
    return Assessor(history, Performance(**settings), history.database.path.parent, needs, whole_tree)


def timed(level, *, name="test_speed", rounds=1, seed=0, clock="device"):
    rng = random.Random(f"{level} {seed}")
    samples = tuple(tuple(float(f"{level * rng.gauss(1, 0.03):.6g}") for _ in range(30)) for _ in range(rounds))
    return Case("t", name, Outcome.PASSED, timings=(Timing("", clock, samples),))


def accurate(share, *, name="test_error", dtype="float16", shape="8x64"):
    accuracy = Accuracy(mere=share / 1024, mare=share / 512, share=share, dtype=dtype, shape=shape)
    return Case("t", name, Outcome.PASSED if share < 1 else Outcome.FAILED, accuracies=(accuracy,))


def job(*cases, op="add", target="atlas-a2", status=None, **fields):
    cases = cases or (() if status else (Case("t", "test_ok", Outcome.PASSED),))
    status = Status(status or ("failed" if any(case.bad for case in cases) else "passed"))
    return JobResult(op, ARCHS[target], target, status, Built.BUILT, cases, **{"place": PLACE, **fields})


def spans(day, build=20, test=40):
    start = EPOCH + day * DAY
    return Span("build", "host/build/0", start, start + build), Span(
        "test", PLACE.runner, start + build, start + build + test, True
    )


def step(name, *spans, role=Role.TEST, reused=False, status=Status.PASSED):
    """A step that ran for these spans: now, or in an earlier run if it is reused."""
    result = StepResult(status=status, reused=reused, spans=spans)
    return EndedStep(name, role, result, of_gate=name.startswith("gate-"), spans=() if reused else spans)


def job_of(*steps, op="add"):
    return conclude(job(op=op), steps, by_keyword=False, may_be_untested=False)


def run(day, *jobs, kind="ci", pull_request="", matrix=None, **fields):
    """Main's run of that day, unless it is a pull request's."""
    started = EPOCH + day * DAY
    info = RunInfo(
        f"run-{day}", kind, started, f"c{day:06}", f"Change {day}", pull_request=pull_request, baseline=not pull_request
    )
    info = replace(info, parent=f"c{day - 1:06}")
    matrix = tuple(Cell(each.op, each.arch, each.target) for each in jobs) if matrix is None else matrix
    return RunResult(info, started + 60, jobs, matrix, **fields)
