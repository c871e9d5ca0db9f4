"""Undoes real fixes of ops-math and ops-nn, redoes commits that fix nothing, and counts the changes that npuci fails.

    NPUCI_THIRD_PARTY=FOLDER python -m benchmarks real_fixes OPS_MATH OPS_NN [--only GROUP_OR_COMMIT ...]

configs/real_fixes.csv lists the commits. Each change is one op's `ci --changed` on ascend-950, with the configuration
that `npuci init` writes and with today's cases and golden. The checkouts are left as they are.
"""

import argparse
import csv
import os
import re
import subprocess
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from support.repo import Repo

from benchmarks import ROOT
from benchmarks.measure import misses, own_python_first, scratch
from benchmarks.replay import git

COMMITS = ROOT / "benchmarks/configs/real_fixes.csv"
REDONE = ("no-fix", "faulty")  # groups of commits that fix nothing; the code of the second shows a fault
HALVES = ("read", "held-out")  # groups of fixes, chosen before the generator was frozen and after
CODE = re.compile(r"(?P<folder>.+?)/(?P<file>op_(kernel|host)/(?!.*tests/).+)")


class ConflictError(Exception):
    """The commit's edits cannot be taken out of today's op."""


class Change:
    """One commit's edits to one op, which are laid into the op's folder of today."""

    def __init__(self, repo, row):
        self.repo, self.commit, self.is_undone = repo, row["commit"], row["group"] not in REDONE
        edited = filter(None, map(CODE.fullmatch, repo.git("diff", "--name-only", f"{self.commit}^!").splitlines()))
        name = row["op_then"] or row["op"]
        own = [match for match in edited if Path(match["folder"]).name == name]
        self.folder_then, self.files = own[0]["folder"], [match["file"] for match in own]
        today = [repo.root / self.folder_then, *repo.root.glob(f"*/{name}")]
        self.folder = next(path for path in today if (path / "op_kernel").is_dir()).relative_to(repo.root)

    def ways(self):
        """List the ways to make the change. Old code may no longer build, so one is tried after another."""
        return [partial(self._copy, ["op_kernel", "op_host"]), self._patch, partial(self._copy, self.files)]

    def make(self, way):
        """Make HEAD^ the base and HEAD the change. Return False if there is no such change."""
        self.repo.git("checkout", "-qfB", "main", "start")
        try:
            way()
        except ConflictError:
            return False
        return bool(self.repo.git("diff", "--name-only", "HEAD^!"))

    def _copy(self, parts):
        """Take these parts of the op as they were before and after the commit."""
        versions = [f"{self.commit}^", self.commit]
        for version in reversed(versions) if self.is_undone else versions:
            for part in parts:
                self.repo.git("rm", "-qrf", "--ignore-unmatch", self.folder / part)
                for path in self.repo.git(
                    "ls-tree", "-r", "--name-only", version, f"{self.folder_then}/{part}"
                ).split():
                    content = git(self.repo.root, "show", f"{version}:{path}")
                    self.repo.write({self.folder / Path(path).relative_to(self.folder_then): content})
            self.repo.commit()

    def _patch(self):
        """Take today's op with and without the commit's edits."""
        paths = [f"{self.folder_then}/{file}" for file in self.files]
        patch = git(self.repo.root, "diff", "-R", f"--relative={self.folder_then}", f"{self.commit}^!", "--", *paths)
        try:
            git(self.repo.root, "apply", "--3way", f"--directory={self.folder}", stdin=patch)
        except subprocess.CalledProcessError as error:
            raise ConflictError from error
        self.repo.commit()
        if not self.is_undone:
            self.repo.git("revert", "--no-edit", "HEAD")


def outcome_of(repo, row):
    """Say whether the change "passed", "failed" where its base passes, or is "unusable", and by what."""
    command = "ci", "--ops", row["op"], "--targets", "ascend-950"
    change = Change(repo, row)
    for way in change.ways():
        if not change.make(way):
            continue
        run = repo.npuci(*command, "--changed", "--base", "HEAD^")
        steps = {step["name"]: step["status"] for step in run.job["steps"]} if run.status in (0, 1) else {}
        if steps.get("generated-cases") in ("passed", "failed"):
            return steps["generated-cases"], run.job["evidence"].get("generated", "")
        if steps.get("test") == "failed":
            repo.git("checkout", "-qfB", "main", "HEAD^")
            if repo.npuci(*command).status == 0:
                return "failed", "by the op's own tests"
    return "unusable", ""


def configured_clone(checkout, folder):
    git(checkout, "clone", "--quiet", "--shared", ".", folder)
    repo = Repo(folder)
    repo.env |= own_python_first(repo) | {"NPUCI_THIRD_PARTY": os.environ["NPUCI_THIRD_PARTY"]}
    repo.git("checkout", "-qB", "main")
    repo.npuci("init").expect(0)
    repo.git("tag", "start", repo.commit())
    return repo


def main(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks real_fixes", description=__doc__)
    parser.add_argument("ops_math", type=Path)
    parser.add_argument("ops_nn", type=Path)
    parser.add_argument("--only", nargs="+", metavar="GROUP_OR_COMMIT")
    arguments = parser.parse_args(argv)
    if "NPUCI_THIRD_PARTY" not in os.environ:
        parser.error("set NPUCI_THIRD_PARTY to a folder that holds opbase")
    rows = list(csv.DictReader(COMMITS.read_text().splitlines()))
    counts = defaultdict(Counter)
    with scratch() as folder:
        checkouts = {"ops-math": arguments.ops_math, "ops-nn": arguments.ops_nn}
        repos = {name: configured_clone(checkout, folder / name) for name, checkout in checkouts.items()}
        for row in rows:
            if not arguments.only or {row["group"], row["commit"]} & set(arguments.only):
                outcome, detail = outcome_of(repos[row["repo"]], row)
                counts[row["group"]][outcome] += 1
                print(f"{row['group']} {row['commit']} {row['op']}: {outcome}. {detail}", flush=True)
    for group, count in counts.items():
        print(f"{group}: {count['failed']} failed, {count['passed']} passed, {count['unusable']} unusable")
    false_alarms = counts["no-fix"]["failed"]
    fixes = sum((counts[group] for group in HALVES), Counter())
    tried = fixes["failed"] + fixes["passed"]
    return (tried > 0 and misses("fixes caught", fixes["failed"] / tried, at_least=0.45)) or false_alarms > 1
