"""What a tree requires, how evidence decides it, and which changes of pipeline.yaml weaken it."""

import math
import random
import time
from contextlib import closing
from dataclasses import replace

import pytest
from support.repo import Repo

from npuci.analysis.verdict import judge, prevailing, proofs_from
from npuci.config.load import load_config
from npuci.forge.checks import Scope
from npuci.plan.project import Project
from npuci.plan.requirement import NeededJob, Requirement, extent_of, requirement_of
from npuci.plan.weakening import weakenings
from npuci.results.model import JobId, JobResult, Status, Verdict
from npuci.results.proof import Proof
from npuci.serialise import dump
from npuci.server.database import MIGRATIONS, open_database
from npuci.server.queue.ledger import TRUSTED, Candidate, EvidenceLedger, prune_evidence
from npuci.sqlite import Database

JOB = JobId("add", "a2")
PASS, FAIL, ERROR = (Proof(JOB, "now", verdict, str(verdict)) for verdict in Verdict)
NEEDS_IT = Requirement("", (NeededJob(JOB, "now"),))


def but(proof, **fields):
    return replace(proof, **fields)


@pytest.mark.parametrize(
    ("evidence", "verdict"),
    [
        ([], "error"),
        ([but(PASS, inputs="other")], "error"),
        ([FAIL, PASS], "passed"),
        ([PASS, FAIL], "failed"),
        ([but(FAIL, too_slow=True), PASS], "failed"),
        ([but(FAIL, too_slow=True), but(PASS, had_base=True, reused=True)], "passed"),
        ([PASS, ERROR, but(FAIL, emulated=True), but(FAIL, inputs="other")], "passed"),
        ([FAIL, but(PASS, emulated=True)], "failed"),
        ([PASS, FAIL, but(PASS, reused=True)], "failed"),
        ([but(FAIL, whole_tree=True), FAIL, PASS], "failed"),
        ([but(FAIL, whole_tree=True), but(PASS, whole_tree=True)], "passed"),
    ],
)
def test_the_newest_full_result_decides(evidence, verdict):
    assert judge(NEEDS_IT, evidence).verdict == verdict


def test_weaker_evidence_changes_nothing_and_the_deciding_proof_stands_for_all_before_it():
    rng = random.Random(1)
    weak = [ERROR, but(PASS, emulated=True), but(FAIL, emulated=True), but(FAIL, inputs="other")]
    for _ in range(500):
        flags = lambda: {flag: rng.random() < 0.3 for flag in ("reused", "whole_tree")}  # noqa: E731
        full = [but(rng.choice([PASS, FAIL]), **flags()) for _ in range(rng.randint(2, 5))]
        mixed = list(full)
        for _ in range(4):
            mixed.insert(rng.randint(0, len(mixed)), rng.choice(weak))
        assert judge(NEEDS_IT, mixed) == judge(NEEDS_IT, full) == judge(NEEDS_IT, [prevailing(*full[:2]), *full[2:]])


def test_an_extra_need_not_run_and_must_not_fail():
    extra = Requirement("", extras=NEEDS_IT.needs)
    assert [judge(extra, each).verdict for each in ([], [ERROR], [FAIL])] == ["passed", "passed", "failed"]


def test_a_step_that_another_job_has_blocked_takes_no_pass_away():
    """In the queue, that job may fail only on top of an entry which is then dropped."""
    blocked = JobResult(JOB.op, "", JOB.target, Status.BLOCKED, of_repo=True)
    proofs = proofs_from(blocked, NEEDS_IT.needs, whole_tree=False, had_base=True)
    assert [judge(NEEDS_IT, each).summary for each in (proofs, [PASS, *proofs])] == ["1 blocked (add)", "1 passed"]


def test_old_evidence_goes_unless_a_tree_needs_it_or_it_is_a_targets_last_pass_on_cards(tmp_path):
    with closing(open_database(tmp_path / "server.sqlite3")) as database:
        ledger, tree = EvidenceLedger(database, "ops"), Candidate(1, "head", "", NEEDS_IT, Scope("npuci"))
        ledger.put("branch/main", tree)
        for proof in (but(PASS, inputs="older"), but(PASS, inputs="old"), but(FAIL, inputs="gone"), FAIL):
            assert ledger.add(proof, TRUSTED) == ["head"] * (proof is FAIL)
        assert prune_evidence(database, time.time() - 600, 10) == 0
        assert prune_evidence(database, math.inf, 10) == 2
        assert ledger.judge(tree).verdict == "failed"
        ledger.drop("branch/main")
        assert prune_evidence(database, math.inf, 10) == 1
        assert database.execute("SELECT inputs FROM evidence") == [("old",)]


def test_candidates_that_were_stored_before_pruning_began_keep_their_evidence(tmp_path):
    tree = Candidate(1, "head", "", NEEDS_IT, Scope("npuci"))
    with closing(Database(tmp_path / "server.sqlite3", "")) as database:
        database.migrate(MIGRATIONS[:2])
        database.execute("INSERT INTO candidates VALUES ('ops', 'pull/7', 'head', ?)", dump(tree))
        database.execute("INSERT INTO evidence VALUES ('ops', 'now', ?, ?, 0, 0, ?)", *JOB, dump(FAIL))
    with closing(open_database(tmp_path / "server.sqlite3")) as database:
        assert prune_evidence(database, math.inf, 10) == 0
        assert EvidenceLedger(database, "ops").judge(tree).verdict == "failed"


def test_a_forks_evidence_holds_for_its_own_pull_request_alone(tmp_path):
    with closing(open_database(tmp_path / "server.sqlite3")) as database:
        ledger = EvidenceLedger(database, "ops")
        ledger.add(PASS, owner=7)
        trees = (Candidate(1, "", "", NEEDS_IT, Scope("npuci"), owner) for owner in (7, 8, TRUSTED))
        assert [ledger.judge(tree).verdict for tree in trees] == ["passed", "error", "error"]


def test_changes_that_do_not_meet_leave_each_others_needs_as_they_are(tmp_path):
    """The cheap test for "out of date" is checked against planning the merge afresh."""
    rng, ops, apart = random.Random(3), ("add", "mul", "relu", "tanh"), 0
    repo = Repo.create(tmp_path / "repo", {op: ["arch22"] for op in ops})
    for op in ops[:2]:
        repo.write({f"common/{op}.h": "// a header\n"})
        repo.append(repo.kernel(op), f'#include "../../../../common/{op}.h"')
    base = repo.commit()

    def edit():
        repo.git("checkout", "-q", "--detach", base)
        header, op = f"common/{rng.choice(ops[:2])}.h", rng.choice(ops)
        path, line = rng.choice(
            [(header, "// more"), (repo.kernel(op), f'#include "../../../../{header}"'), ("README.md", "more")]
        )
        repo.append(path, line)
        return path, repo.commit(), Project(load_config(repo.root))

    for _ in range(16):
        pushed, tip, project = edit()
        push = extent_of(project, base)
        edited, _, project = edit()
        before = requirement_of(project, "pull_request", base)
        if edited != pushed:
            repo.git("merge", "-q", "--no-edit", tip)
            after = requirement_of(Project(load_config(repo.root)), "pull_request", tip)
            assert before.extent.meets(push) == (before.needs != after.needs), (edited, pushed)
            apart += before.needs == after.needs
        else:  # they may conflict, even in a file that no job reads
            assert before.extent.meets(push)
    assert 0 < apart < 12


def with_target(**keys):
    return lambda repo: repo.configure(targets={"atlas-a2": repo.pipeline["targets"]["atlas-a2"] | keys})


KNOWN = {"op": "add", "test": "test_*", "reason": "a bug", "until": "2040-01-01"}


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (with_target(pool="cpu"), "takes atlas-a2 off the cards"),
        (with_target(build_only=True), "no longer tests atlas-a2"),
        (with_target(soc="ascend950"), "tests atlas-a2 for another chip"),
        (
            lambda repo: repo.configure(builders=[repo.pipeline["builders"][0] | {"exclude": "**/mul"}]),
            "drops mul on atlas-a2",
        ),
        (lambda repo: repo.configure(ops={"mul": {"tests": "tests/add"}}), "drops tests of mul"),
        (lambda repo: repo.configure(known_failures=[KNOWN | {"until": None}]), "excuses test_* of add"),
        (lambda repo: repo.configure(ignore=["**/*.md", "check.sh"]), "ignores check.sh"),
        (lambda repo: repo.set_step("test", run="true"), "changes test.run"),
        (lambda repo: repo.set_step("test", max_skipped=1), "excuses skipped tests"),
        (lambda repo: repo.configure(steps={}), "drops the step format"),
        (
            lambda repo: repo.configure(steps={"format": {"run": "true", "inputs": "*.sh"}}),
            "gives the step format fewer files",
        ),
        (lambda repo: repo.configure(generated_cases={"seconds": 0}), "gives generated cases less time"),
        (lambda repo: repo.configure(coverage={}), "no longer requires that changed lines run"),
        (
            lambda repo: repo.configure(
                performance={"accept": [{"op": "add", "test": "t", "up_to": 1, "reason": "r"}]}
            ),
            "accepts a slowdown in t of add",
        ),
        (lambda repo: repo.configure(known_failures=[]), None),
        (lambda repo: repo.configure(known_failures=[KNOWN | {"until": "2039-01-01", "reason": "reworded"}]), None),
        (lambda repo: repo.set_step("test", timeout=5, forbid="nan"), None),
        (lambda repo: repo.git("rm", "-qr", "applications/llm/mul", "tests/mul"), None),
    ],
)
def test_what_weakens_a_pipeline(tmp_path, change, found):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"], "mul": ["arch22"]})
    repo.configure(pools={"cpu": {"device": "none"}, "cards": {"device": "ascend"}}, known_failures=[KNOWN])
    repo.configure(steps={"format": {"run": "true"}}, coverage={"changed_lines": "require"})
    with_target(pool="cards")(repo)
    base = load_config(repo.root)
    change(repo)
    assert weakenings(base, Project(load_config(repo.root))) == ([found] if found else [])
