"""Stores what a repo's verdicts are made from: what each branch and pull request requires, and the evidence."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass

from npuci.analysis.verdict import TreeVerdict, judge, prevailing
from npuci.forge.checks import Scope
from npuci.plan.requirement import Requirement
from npuci.results.model import Verdict
from npuci.results.proof import Proof
from npuci.serialise import dump, load
from npuci.server.queue.records import Run
from npuci.sqlite import Database

TRUSTED = 0  # the owner of the evidence that holds for every tree


@dataclass(frozen=True)
class Candidate:
    """The tree that was last planned for a branch, a pull request or an entry of the merge queue."""

    run: int  # the one that planned it
    head: str  # the commit that gets its checks
    since: str  # the commit that its changes are counted from
    requirement: Requirement
    scope: Scope
    owner: int = TRUSTED  # the pull request whose own evidence counts too, as it was made with a fork's code
    fallen: frozenset[str] = frozenset()  # the targets that had no cards when it ran
    details: str = ""  # the comment on its run, below the headline


def name_of(run: Run) -> str:
    """The name under which the run's candidate is stored."""
    if run.pr:
        return f"merge/{run.pr}" if run.in_queue else f"pull/{run.pr}"
    return f"branch/{run.branch}"


@dataclass(frozen=True)
class EvidenceLedger:
    """Keeps one repo's candidates and evidence. Of the proofs for the same inputs it keeps the one that decides."""

    database: Database
    repo: str

    def candidate(self, name: str) -> Candidate | None:
        record = self.database.value("SELECT record FROM candidates WHERE repo = ? AND name = ?", self.repo, name)
        return load(Candidate, record) if record else None

    def put(self, name: str, candidate: Candidate) -> None:
        row = self.repo, name, candidate.head, dump(candidate)
        with self.database.transaction():
            self.drop(name)
            self.database.execute("INSERT INTO candidates VALUES (?, ?, ?, ?)", *row)
            query = "INSERT OR IGNORE INTO needs SELECT ?, value, ? FROM json_each(?)"
            self.database.execute(query, self.repo, name, _digests(candidate))

    def drop(self, name: str) -> None:
        with self.database.transaction():
            self.database.execute("DELETE FROM candidates WHERE repo = ? AND name = ?", self.repo, name)
            self.database.execute("DELETE FROM needs WHERE repo = ? AND candidate = ?", self.repo, name)

    def judge(self, candidate: Candidate) -> TreeVerdict:
        """The candidate's verdict, by all the evidence that there is now."""
        rows = self.database.execute(
            "SELECT record FROM evidence WHERE repo = ? AND inputs IN (SELECT value FROM json_each(?)) "
            "AND owner IN (?, ?) ORDER BY rowid",
            *(self.repo, _digests(candidate), TRUSTED, candidate.owner),
        )
        return judge(candidate.requirement, (load(Proof, record) for (record,) in rows))

    def add(self, proof: Proof, owner: int) -> list[str]:
        """Store a proof. Gives the commits whose verdict it may have changed."""
        key = self.repo, proof.inputs, *proof.job, owner
        where = "(repo, inputs, op, target, owner) = (?, ?, ?, ?, ?)"
        record = self.database.value(f"SELECT record FROM evidence WHERE {where}", *key)
        old = load(Proof, record) if record else None
        new = prevailing(old, proof)
        if new is old:
            return []
        on_cards = owner == TRUSTED and new.verdict is Verdict.PASSED and not new.emulated
        row = *key, on_cards, dump(new), time.time()
        self.database.execute("INSERT OR REPLACE INTO evidence VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)
        if old and (old.word, old.strength) == (new.word, new.strength):
            return []
        query = (
            "SELECT DISTINCT commit_id FROM needs CROSS JOIN candidates USING (repo) "
            "WHERE repo = ? AND inputs = ? AND name = candidate"
        )
        return [commit for (commit,) in self.database.execute(query, self.repo, proof.inputs)]

    def has_had_cards(self, target: str) -> bool:
        """Whether any job has ever passed on the target's own device."""
        query = "SELECT 1 FROM evidence WHERE repo = ? AND target = ? AND on_cards LIMIT 1"
        return bool(self.database.value(query, self.repo, target))


def prune_evidence(database: Database, before: float, most: int) -> int:
    """Delete proofs from before then that no candidate needs, and give their number.

    A tree that needs one again finds its job missing, and runs it. Each target's last pass on cards stays, as that
    keeps the queue from merging on the emulator's word.
    """
    old = database.execute(
        "SELECT rowid FROM evidence WHERE added < ? "
        "AND NOT EXISTS (SELECT 1 FROM needs WHERE repo = evidence.repo AND inputs = evidence.inputs) "
        "AND (NOT on_cards OR EXISTS (SELECT 1 FROM evidence AS later WHERE later.on_cards "
        "AND later.repo = evidence.repo AND later.target = evidence.target AND later.rowid > evidence.rowid)) LIMIT ?",
        *(before, most),
    )
    with database.transaction():
        database.execute_many("DELETE FROM evidence WHERE rowid = ?", old)
    return len(old)


def _digests(candidate: Candidate) -> str:
    return json.dumps([need.inputs for need in (*candidate.requirement.needs, *candidate.requirement.extras)])
