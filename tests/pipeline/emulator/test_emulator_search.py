"""How a search judges, merges, shrinks and confirms, with a stand-in for the op; and the sizes that it chooses."""

import math
import os
import random
from dataclasses import dataclass, replace
from functools import partial

import pytest

from npuemu.explore import search, sizes
from npuemu.explore.exchange import Example, Request
from npuemu.explore.search import INVALID, Outcome, Search
from npuemu.explore.worker import Worker, WorkerEndedError, WorkerTooSlowError

PASSED = Outcome("passed")


def fails(cause, share=math.inf):
    return Outcome("failed", cause, cause, share)


@dataclass(frozen=True)
class Row:
    size: int
    cores: int = 64


@dataclass
class RowOp:
    """`head` and `base` give the outcome of a row."""

    head: object
    base: object
    rows: tuple = (Row(4096), Row(5000), Row(1_000_003), Row(77_777))

    def cases(self):
        return iter(self.rows)

    def run(self, row, *, on_base, seconds=search.CASE_SECONDS):
        return (self.base if on_base else self.head)(row)

    def smaller(self, row):
        return (replace(row, size=changes[row.size]) for changes in sizes.smaller([(row.size,)]))

    def on_all_cores(self, row):
        return iter([Row(row.size), Row(16 * row.size)] if row.cores < 64 else [])

    def example(self, row):
        return Example("", str(row.size), "", "", {"cores": row.cores})


def found(op, base="base"):
    report = Search(op, Request("", seconds=1000, base=base)).run()
    return [(fault.novelty, fault.message, fault.cases, int(fault.example.inputs)) for fault in report.faults]


@pytest.mark.parametrize(
    ("head", "base", "novelty"),
    [
        (fails("x"), PASSED, "regression"),
        (fails("x"), fails("y"), "standing"),
        (fails("x"), INVALID, "new"),
        (INVALID, PASSED, None),
        (PASSED, fails("x"), None),
        (fails("x", share=1.2), Outcome("passed", share=0.9), "standing"),
        (fails("x", share=1.2), Outcome("passed", share=0.1), "regression"),
        (replace(fails("x"), may_be_emulator=True), fails("x"), None),
        (search.TOO_SLOW, PASSED, "regression"),
        (Outcome("passed", bits="a"), Outcome("passed", bits="b"), "bits"),
        (Outcome("passed", bits="a"), Outcome("passed", bits="a"), None),
    ],
)
def test_only_what_the_base_passes_is_a_regression(head, base, novelty):
    op = RowOp(lambda _: head, lambda _: base)
    assert [fault[0] for fault in found(op)] == [novelty] * bool(novelty)
    assert {fault[0] for fault in found(op, base="")} <= {"new"}


def test_failures_with_one_cause_are_merged_and_shrunk():
    def run(row):
        return fails("overflow") if row.size > 70_000 else fails("tail") if row.size % 64 else PASSED

    tail, overflow = found(RowOp(run, run))
    assert (tail, overflow[:3]) == (("standing", "tail", 1, 1), ("standing", "overflow", 2))
    assert 70_000 < overflow[3] < 75_000


def test_a_regression_is_not_shrunk_into_a_case_that_the_base_fails_too():
    op = RowOp(lambda _: fails("wrong"), lambda row: fails("wrong") if row.size < 100 else PASSED)
    ((novelty, _, _, size),) = found(op)
    assert (novelty, size // 10) == ("regression", 10)


def test_a_regression_is_found_behind_a_fault_that_the_base_has_at_larger_sizes():
    op = RowOp(lambda _: fails("wrong"), lambda row: fails("overflow") if row.size > 1000 else PASSED)
    assert found(op) == [("regression", "wrong", 1, 1)]


def test_a_failure_that_does_not_repeat_is_not_reported():
    outcomes = iter([fails("left behind")])
    assert found(RowOp(lambda _: next(outcomes, PASSED), lambda _: PASSED)) == []


@pytest.mark.parametrize(("shows_on_all", "cores"), [(True, 64), (False, 4)])
def test_what_fails_on_few_cores_is_confirmed_on_all_where_it_can_be(shows_on_all, cores):
    def run(row):
        return fails("second tile") if row.size > 100 * row.cores and (shows_on_all or row.cores < 64) else PASSED

    report = Search(RowOp(run, lambda _: PASSED, (Row(999, cores=4),)), Request("", 1000, base="base")).run()
    (fault,) = report.faults
    assert fault.example.variables == {"cores": cores}
    assert 100 * cores < int(fault.example.inputs) < 110 * cores


@pytest.mark.parametrize("seed", range(20))
def test_new_sizes_stay_near_their_limit_and_repeat_with_their_seed(seed):
    draw = random.Random(seed)
    dims = [draw.choice((1, 2, 7, 64, 30_000)) for _ in range(4)]
    shapes = [tuple(draw.choices(dims, k=draw.randrange(6))) for _ in range(3)]
    first, second = (random.Random(seed) for _ in range(2))
    for _ in range(100):
        changes = sizes.random_changes(first, shapes, 1 << 16, [])
        assert changes == sizes.random_changes(second, shapes, 1 << 16, [])
        assert min(changes.values(), default=1) >= 0
        assert sizes.largest(shapes, changes) <= 1 << 22


def test_a_step_often_lands_on_a_whole_number_of_tiles_and_makes_room_for_that():
    draw, shapes = random.Random(0), [(500, 70), (70,)]
    steps = [sizes.one_step(draw, shapes, 1 << 16, [0, 1, 3109, 1 << 20]) for _ in range(200)]
    assert {3108, 3109, 3110, 2 * 3109, 3 * 3109, 1, 71} <= {step.get(70) for step in steps}
    assert all(min(step.values()) >= 1 and sizes.largest(shapes, step) <= 1 << 17 for step in steps)


class Fragile:
    def __init__(self, word):
        self.word = word

    def say(self):
        print(self.word, os.environ["TO"])
        return os.getpid()

    def crash(self):
        print("last words")
        os.abort()

    def spin(self):
        while True:
            pass


def test_a_worker_serves_many_calls_and_starts_again_after_a_crash_or_a_hang():
    worker = Worker(partial(Fragile, "hello"), {"TO": "you"})
    first = worker.call("say", seconds=60)
    assert (worker.call("say", seconds=60), worker.printed) == (first, "hello you\n")
    with pytest.raises(WorkerEndedError, match=r"^last words\n.*SIGABRT"):
        worker.call("crash", seconds=60)
    with pytest.raises(WorkerTooSlowError):
        worker.call("spin", seconds=0.05)
    assert worker.call("say", seconds=60) != first
    Worker.stop_all()


def test_a_fault_that_the_base_reports_from_its_own_folder_is_not_disputed():
    asked = []
    on_head = fails("k/a.h:7: error: it races with k/a.h:9 [race]")
    on_base = fails("/base/work/k/a.h:6: error: it races with /base/work/k/a.h:8 [race]")
    op = RowOp(lambda row: asked.append(row) or on_head, lambda _: on_base)
    found(op)
    assert asked[: len(op.rows)] == list(op.rows)
