"""Replays a checkout's last commits through the merge queue, with planning only, and counts the jobs for cards.

    python -m benchmarks merge_queue PATH [--commits 200] [--at-once 10]

Each group of commits is a set of pull requests that were all opened on the commit before the group. One that does
not apply there is taken to be branched from the earliest commit of the group on which it does. All jobs pass. The
baseline is a queue that runs each entry's selection again. The checkout is left as it is.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from benchmarks.replay import git, initial_config
from npuci.analysis.verdict import judge
from npuci.config.load import cache_folder
from npuci.plan.inputs import Inputs
from npuci.plan.project import Project
from npuci.plan.requirement import requirement_of
from npuci.repo.scans import Scans
from npuci.repo.tree import Tree
from npuci.results.model import Verdict
from npuci.results.proof import Proof

GOAL = 0.5
EVENT = "pull_request"


class Replayed(Project):
    """Reads each commit once, where a server would for each run. That changes no plan."""

    @lru_cache(maxsize=14)  # noqa: B019 - there is one
    def at(self, commit):
        project = Project(self.config, Tree.at(self.config.root, commit), self.scans)
        project.at = self.at
        return project


def rebased(root, commit, bases):
    """The first of the bases on which the commit's change applies, and a commit with that change on it."""
    patch = git(root, "diff", "--binary", "--no-renames", bases[-1], commit)
    for base in bases[:-1] if patch else ():
        git(root, "read-tree", base)
        try:
            git(root, "apply", "--cached", "--3way", stdin=patch)
        except subprocess.CalledProcessError:
            continue
        person = ("-c", "user.name=replay", "-c", "user.email=replay@example.invalid")
        tree = git(root, "write-tree").decode().strip()
        return base, git(root, *person, "commit-tree", tree, "-p", base, "-m", ".").decode().strip()
    return bases[-1], commit


def for_cards(project, needs):
    inputs, jobs = Inputs(project), (project.job(*need.job) for need in needs if not need.host_only)
    return {job.id for job in jobs if job and not inputs.lacks_for_card(job)}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--commits", type=int, default=200)
    parser.add_argument("--at-once", type=int, default=10)
    parser.add_argument("--until", default="HEAD", help="the last commit to replay")
    arguments = parser.parse_args(argv)
    source = arguments.checkout.resolve()
    listed = git(source, "rev-list", "--first-parent", f"--max-count={arguments.commits + 1}", arguments.until)
    commits = listed.decode().split()[::-1]
    own_jobs = again = in_queue = with_none = pushes = outdated = 0
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "clone")
        git(source, "clone", "--quiet", "--shared", "--no-checkout", ".", root)
        start = Replayed(
            replace(initial_config(source), root=root),
            Tree.at(root, commits[0]),
            Scans(cache_folder() / "scans", source),
        )
        for first in range(1, len(commits), arguments.at_once):
            group, evidence, own = commits[first : first + arguments.at_once], [], {}
            for place, commit in enumerate(group):
                base, head = rebased(root, commit, commits[first - 1 : first + place])
                own[commit] = requirement_of(project := start.at(head), EVENT, base)
                evidence += [Proof(need.job, need.inputs, Verdict.PASSED, "") for need in own[commit].needs]
                own_jobs += len(for_cards(project, own[commit].needs))
            for place, commit in enumerate(group):
                entry = requirement_of(project := start.at(commit), EVENT, commits[first + place - 1], [own[commit]])
                selected = for_cards(project, entry.needs)
                lacking = selected.intersection(judge(entry.on_devices(), evidence).missing)
                evidence += [Proof(need.job, need.inputs, Verdict.PASSED, "") for need in entry.needs]
                again, in_queue, with_none = again + len(selected), in_queue + len(lacking), with_none + (not lacking)
            push = own[group[0]].extent
            outdated += sum(own[commit].extent.meets(push) for commit in group[1:])
            pushes += len(group) - 1
            print(f"{first + len(group) - 1} commits: {in_queue} of {again}", file=sys.stderr, flush=True)
    share = in_queue / max(again, 1)
    print(f"{len(commits) - 1} commits, {arguments.at_once} at a time; card jobs of their own runs: {own_jobs}")
    print(f"further card jobs: {in_queue}; of a queue that runs each selection again: {again}; share: {share:.1%}")
    print(f"entries that needed no card: {with_none}")
    print(f"put out of date by their group's first merge: {outdated} of {pushes} pull requests")
    return share > GOAL


if __name__ == "__main__":
    sys.exit(main())
