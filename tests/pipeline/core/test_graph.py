"""The seams of a run: a job's graph of steps, its status, and the sorts of evidence."""

import asyncio
import random
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest
from support.cards import FakeHost

from npuci.analysis.status import EndedStep, conclude
from npuci.config.load import load_config
from npuci.engine.base import Placement
from npuci.engine.resources import Resources
from npuci.evidence import sorts
from npuci.execute.cache.store import Store
from npuci.execute.specs import CommandSpec, StepResult
from npuci.history.store import History
from npuci.plan.select import Selection
from npuci.repo.walks import Closures, closure
from npuci.report.summary import summary
from npuci.results.events import LogChunk
from npuci.results.model import JobId, JobResult, Role, Status
from npuci.run.follower import StepFollower
from npuci.run.graph import of_op
from npuci.run.graph.step import Need, Step, StepId
from npuci.run.request import Request
from npuci.run.run import run
from npuci.run.scheduler import StepScheduler

MUL = Selection(ops=("mul",))


@pytest.fixture
def ci(repo, monkeypatch):
    """Runs the repo in this process."""

    def run_here(selection=MUL, reporter=lambda event, stop: None):
        for name, value in repo.env.items():
            monkeypatch.setenv(name, value)
        request, stop = Request(load_config(repo.root), Resources(repo.cache), selection), asyncio.Event()
        return asyncio.run(run(request, [lambda event: reporter(event, stop)], stop))

    return run_here


def test_a_job_gets_a_new_step_from_one_function(repo, ci, monkeypatch):
    def inspect(layout):
        spec = replace(layout.staged.build, command="! grep BLOATED out/libmul.so", outputs=())
        yield layout.step("inspect", Role.REQUIREMENT, spec)

    stages = [*of_op.STAGES]
    stages.insert(stages.index(of_op.build) + 1, inspect)
    monkeypatch.setattr(of_op, "STAGES", stages)
    assert [step.name for step in ci().jobs[0].steps] == ["lint", "build", "inspect", "test"]
    assert [step.name for step in ci().jobs[0].steps if step.reused] == ["build", "inspect", "test"]

    repo.append(repo.kernel("mul"), "BLOATED")
    result = ci()
    (job,) = summary(result)["jobs"]
    assert (job["status"], [step["status"] for step in job["steps"][2:]]) == ("blocked", ["failed", "blocked"])
    assert (repo.root / "reports" / job["steps"][2]["log"]).read_text() == "BLOATED\n"
    with History.open(repo.root / "reports/history.sqlite3") as history:
        assert history.load(result.info.id).jobs[0].steps == result.jobs[0].steps


@dataclass(frozen=True)
class Size:
    lines: int


class LibrarySize(sorts.Sort[Size]):
    name, holds = "size", Size

    def read(self, remains):
        return next((Size(len(path.read_text().splitlines())) for path in remains.find("out/*.so")), None)

    def merge(self, parts):
        return max(parts, key=lambda part: part.lines)

    def compare(self, now, on_main):
        return f"The library grew by {now.lines - on_main.lines} lines." if now.lines > on_main.lines else ""

    def describe(self, value):
        return f"{value.lines} lines"


def test_a_new_sort_of_evidence_is_read_cached_stored_compared_and_shown(repo, ci, monkeypatch):
    monkeypatch.setattr(sorts, "SORTS", [*sorts.SORTS, sort := LibrarySize()])
    repo.set_step("test", shards=2)
    repo.commit()
    assert sort.of(ci().jobs[0].evidence) == Size(1)
    reused = ci().jobs[0]
    assert (reused.reused, sort.of(reused.evidence)) == (True, Size(1))

    repo.append(repo.kernel("mul"), "one\ntwo")
    (job,) = summary(ci())["jobs"]
    assert job["evidence"]["size"] == "3 lines"
    assert "The library grew by 2 lines." in job["notes"]
    assert "<dt>Size</dt><dd>3 lines</dd>" in (repo.root / "reports/ops/mul.html").read_text()


def test_a_job_that_is_cancelled_on_a_card_ran_on_that_card(repo, ci, tmp_path):
    repo.env |= FakeHost(tmp_path / "host", cards=1).env
    repo.configure(pools={"cpu": {"device": "ascend"}})
    repo.set_step("test", run="echo hung; sleep 600")
    (job,) = ci(reporter=lambda event, stop: isinstance(event, LogChunk) and stop.set()).jobs
    assert (job.status, job.place.card, job.place.runner.split("/")[1:]) == (Status.CANCELLED, "0", ["cpu", "card0"])
    assert [step.status for step in job.steps] == ["passed", "passed", "cancelled"]


@pytest.mark.parametrize("seed", range(20))
def test_in_any_graph_a_step_runs_once_exactly_if_all_that_it_needs_has_passed(seed, tmp_path):
    rng, job, ended = random.Random(seed), JobId("op", "target"), []
    fields = dict.fromkeys(("op", "arch", "soc", "npu_arch", "kind", "image", "files"), "")
    fates, steps = {}, []
    for name in map(str, range(25)):
        fates[name] = rng.choices(["passed", "failed", "raises"], [8, 1, 1])[0]
        spec = CommandSpec(**fields, device="none", command=name, values={}, env={}, timeout=1, reuse=False, outputs=())
        needs = tuple(Need(step.id) for step in rng.sample(steps, min(len(steps), rng.randrange(3))))
        steps.append(Step(StepId(job, name), Role.TEST, spec, Placement("pool", "none", ""), needs))

    async def run_step(spec, ticket):
        assert all(need.step.name in ended for need in steps[int(spec.command)].needs)
        for _ in range(rng.randrange(5)):
            await asyncio.sleep(0)
        ended.append(spec.command)
        if fates[spec.command] == "raises":
            raise OSError("the host broke")
        return StepResult(status=Status(fates[spec.command]))

    store = Store(tmp_path / "cache")
    scheduler = StepScheduler(SimpleNamespace(main=SimpleNamespace(run_step=run_step)), store)
    asyncio.run(scheduler.run(rng.sample(steps, len(steps)), 0, StepFollower(tmp_path, tmp_path, store, print)))
    for step in steps:
        status, before = scheduler.results[step.id].status, {scheduler.results[n.step].status for n in step.needs}
        assert ended.count(step.id.name) == (before <= {Status.PASSED})
        if before <= {Status.PASSED}:
            assert status == fates[step.id.name].replace("raises", "error")
        else:  # only a fault of the change may blame it
            assert status is (Status.BLOCKED if before & {Status.FAILED, Status.BLOCKED} else Status.ERROR)


def test_a_job_passes_exactly_if_its_own_steps_do_and_its_gate_does_not_fail():
    rng, blank = random.Random(0), JobResult("op", "arch22", "target", Status.CANCELLED)
    roles = (Role.REQUIREMENT, Role.BUILD, Role.TEST, Role.TEST)
    for _ in range(2000):
        statuses = rng.choices(list(Status), [20 if status is Status.PASSED else 1 for status in Status], k=5)
        at_gate, *own = (StepResult(status=status) for status in statuses)
        steps = [EndedStep("gate-test", Role.TEST, at_gate, of_gate=True)]
        steps += [EndedStep(role, role, result) for role, result in zip(roles, own, strict=True)]
        job = conclude(blank, steps, by_keyword=rng.random() < 0.5, may_be_untested=False)
        assert job.ok == (set(statuses[1:]) == {Status.PASSED} and statuses[0] not in (Status.FAILED, Status.BLOCKED))


@pytest.mark.parametrize("seed", range(20))
def test_closures_that_share_their_hubs_are_those_of_a_plain_walk(seed):
    chance = random.Random(seed)
    edges = [chance.sample(range(400), 60 if chance.random() < 0.02 else chance.choice((0, 0, 1))) for _ in range(400)]
    closures = Closures(edges.__getitem__, lambda _: None)
    for _ in range(30):
        roots = chance.sample(range(400), 4)
        found = closures.of(roots)
        assert found == closure(roots, edges.__getitem__)
        found.clear()  # which must not reach a later answer
