"""Replays a checkout's last commits through selection, and checks it against an include scan of its own.

    python -m benchmarks replay PATH [--commits 200] [--show] [--time [--rounds 3]]

The configuration is the one that `npuci init` would write. Nothing is built, and the checkout is left as it is.
The scan shares no code with npuci. It reads each commit's own files, and knows an op by its *_def.cpp.
"""

import argparse
import os
import posixpath
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import yaml
from support.repo import Repo

from benchmarks.earlier import LAST_RELEASE, source_at
from benchmarks.measure import NPUCI, misses, scratch, timed
from npuci.config.load import PIPELINE, cache_folder, load_config
from npuci.plan.diff import TreeDiff
from npuci.plan.inputs import Inputs
from npuci.plan.project import Project
from npuci.plan.select import select
from npuci.repo.scans import Scans
from npuci.repo.tree import Tree
from npuci.scaffold.draft import Draft

SOURCES = (".h", ".hpp", ".hh", ".inc", ".c", ".cc", ".cpp", ".asc")
INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)
OP = re.compile(r"((?:experimental/)?[^/]+/[^/]+)/op_host/[^/]*_def\.cpp")


def git(root, *args, stdin=b""):
    return subprocess.run(["git", *args], cwd=root, input=stdin, capture_output=True, check=True).stdout


class IncludeScan:
    def __init__(self, root):
        self.root = root
        self.scanned = set()  # blob ids
        self.includes = defaultdict(list)  # a file's name -> (blob id, how that blob writes it)

    def reached_ops(self, commit, changed):
        """The folders of the ops that have a changed source file, or a file that leads to one by includes.

        Then those of them for which that file is neither in their tests/ nor a plugin, so that a card is due.
        """
        blobs = self._blobs(commit)
        by_name, by_blob = defaultdict(list), defaultdict(list)
        for path, blob in blobs.items():
            by_name[path.rpartition("/")[2]].append(path)
            by_blob[blob].append(path)
        reached = {path for path in changed if path.endswith(SOURCES)}
        waiting = list(reached)
        while waiting:
            path = waiting.pop()
            name = path.rpartition("/")[2]
            for user, written in ((user, written) for blob, written in self.includes[name] for user in by_blob[blob]):
                if user not in reached and path in self._meant(user, written, by_name[name]):
                    reached.add(user)
                    waiting.append(user)
        ops = {match[1] for match in map(OP.fullmatch, blobs) if match}
        groups = reached, [path for path in reached if not re.search(r"/tests/|/framework/.*_plugin\.cpp$", path)]
        return [ops & {"/".join(path.split("/")[:depth]) for path in paths for depth in (2, 3)} for paths in groups]

    @staticmethod
    def _meant(user, written, namesakes):
        """The file beside the user, or else those nearest to it that end alike, with or without op_kernel/."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(user), written))
        if beside in namesakes:
            return [beside]
        ending = "/" + re.sub(r"^(\.\.?/)+", "", posixpath.normpath(written))
        fits = [
            p for p in namesakes if f"/{p}".endswith(ending) or f"/{p}".replace("/op_kernel/", "/").endswith(ending)
        ]
        # The root's common/ is on every include path, so it is nearer than another category.
        shared = {path: (len(posixpath.commonpath([path, user])), path.startswith("common/")) for path in fits}
        return [path for path in fits if shared[path] == max(shared.values())]

    def _blobs(self, commit):
        records = (record.partition("\t") for record in git(self.root, "ls-tree", "-rz", commit).decode().split("\0"))
        blobs = {path: details.split()[2] for details, _, path in records if path.endswith(SOURCES)}
        unread = sorted(set(blobs.values()) - self.scanned)
        self.scanned.update(unread)
        output, position = git(self.root, "cat-file", "--batch", stdin="".join(f"{b}\n" for b in unread).encode()), 0
        for blob in unread:
            start = output.index(b"\n", position) + 1
            end = start + int(output[position:start].split()[2])
            for written in map(os.fsdecode, INCLUDE.findall(output[start:end])):
                self.includes[written.rpartition("/")[2]].append((blob, written))
            position = end + 1
        return blobs


def first_builder_of_init(root):
    """What `init` writes, less its steps and its builders for examples and unpaired tests, which the scan lacks."""
    pipeline = yaml.safe_load(Draft(root).text())
    return yaml.safe_dump(pipeline | {"builders": pipeline["builders"][:1], "steps": {}})


def initial_config(root):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, PIPELINE).write_text(first_builder_of_init(root), encoding="utf-8")
        return replace(load_config(Path(folder)), root=root)


def time_plans(root, rounds):
    """`plan --changed` as a whole process, beside the last release's, on a change that undoes the last commit."""
    pipeline = yaml.safe_load(first_builder_of_init(root))
    del pipeline["steps"]  # which the last release does not know, nor the next key
    pipeline["builders"][0].pop("unpaired_tests", None)
    with scratch() as folder:
        git(root, "clone", "--quiet", "--shared", ".", folder / "clone")
        repo = Repo(folder / "clone")
        repo.write({PIPELINE: yaml.safe_dump(pipeline)})
        repo.commit()
        repo.git("restore", "--source=HEAD~2", "--staged", "--worktree", "--", ".", f":!{PIPELINE}")
        time.sleep(1)
        repo.git("status")  # until its index is newer than the files, git reads them all
        versions = {"now": {}, "then": {"PYTHONPATH": str(source_at(LAST_RELEASE, folder))}}
        kernel = repo.git("ls-files", "*/op_kernel/*.cpp").splitlines()[0]
        header = f"{kernel}.h"

        def undo():
            repo.git("checkout", "--", kernel)
            (repo.root / header).unlink(missing_ok=True)

        cases = {  # each with what happens before it
            "cold": undo,
            "warm": lambda: None,
            "warm, after an edit of a kernel": lambda: repo.append(kernel),
            "warm, after a new file": lambda: repo.write({header: ""}),
        }
        costs = defaultdict(list)
        for number, (version, env), (case, before) in product(range(1 + rounds), versions.items(), cases.items()):
            before()
            command = [*NPUCI, "plan", "--changed", "--base", "HEAD"]
            costs[case, version].append(timed(command, repo, env | {"NPUCI_CACHE": f"{folder}/{version}{number}"}))
    missed = False
    for case in cases:  # the first round compiles npuci, and does not count
        now, then = (statistics.median(cost.seconds for cost in costs[case, version][1:]) for version in versions)
        print(f"{case}: {now:.2f} s; {LAST_RELEASE} {then:.2f} s, so {now / then:.2f}x (medians of {rounds})")
        if case in ("cold", "warm"):
            missed |= misses(f"{case}, beside {LAST_RELEASE}'s", now / then, at_most=0.5)
    return missed


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--commits", type=int, default=200)
    parser.add_argument("--until", default="HEAD", help="the last commit to replay")
    parser.add_argument("--show", action="store_true", help="print each commit's ops and first reason")
    parser.add_argument("--time", action="store_true", help="time `plan --changed` instead")
    parser.add_argument("--rounds", type=int, default=3, help="of --time")
    arguments = parser.parse_args(argv)
    root = arguments.checkout.resolve()
    if arguments.time:
        return time_plans(root, arguments.rounds)
    config, scan, scans = initial_config(root), IncludeScan(root), Scans(cache_folder() / "scans", root)
    listed = git(root, "rev-list", "--first-parent", f"--max-count={arguments.commits + 1}", arguments.until)
    first, *commits = reversed(listed.decode().split())
    before = Project(config, Tree.at(root, first), scans)
    chosen, full, on_cards, nothing_to_run, reached, missed, refused = [], [], 0, 0, 0, 0, 0
    for commit in commits:
        after = before.at(commit)
        plan = select(TreeDiff.between(before, after))
        changed = git(root, "diff", "--name-only", "--no-renames", "-z", before.tree.commit, commit).decode()
        expected, due_a_card = scan.reached_ops(commit, changed.split("\0"))
        whole_jobs = [job for job in plan.jobs if not job.host_only]
        lacking = (expected - {job.op.path for job in plan.jobs}) | (due_a_card - {job.op.path for job in whole_jobs})
        idle = sum(map(bool, map(Inputs(after).lacks_for_card, whole_jobs)))
        on_cards, nothing_to_run = on_cards + len(whole_jobs) - idle, nothing_to_run + idle
        chosen.append(len(plan.jobs))
        full.append(len(after.matrix))
        reached, missed = reached + len(expected), missed + len(lacking)
        refused += bool(plan.uncovered)
        if lacking:
            print(f"{commit[:9]} MISSED {' '.join(sorted(lacking))}")
        if arguments.show:
            ops = sorted({job.op.name for job in plan.jobs})
            counts = f"{chosen[-1]} jobs ({len(whole_jobs) - idle} on cards), {len(ops)} ops"
            print(f"{commit[:9]} {counts} ({len(expected)} by the scan)", *ops[:6], end=" ")
            print(*(f"[{job.reasons[0]}]" for job in plan.jobs[-1:]), *(f"removed:{op}" for op in plan.removed))
            print(*(f"  not covered: {line}\n" for line in plan.uncovered[:3]), end="", sep="")
        before = after
    scans.save()
    share, median = sum(chosen) / sum(full), statistics.median(chosen)
    whole = sum(0 < count == size for count, size in zip(chosen, full, strict=True))
    print(f"{len(commits)} commits; at the last, {len(before.ops)} ops and {full[-1]} jobs")
    print(f"ops that the scan reached: {reached}; missed: {missed}")
    print(f"jobs chosen: {sum(chosen)} of {sum(full)} ({share:.1%}); median {median:g}")
    print(f"of those, needing a card: {on_cards} ({on_cards / sum(full):.1%} of the matrix)")
    print(
        f"with nothing to run on one: {nothing_to_run}; with only host tests: {sum(chosen) - on_cards - nothing_to_run}"
    )
    print(f"commits that chose everything: {whole}; nothing: {chosen.count(0)}")
    print(f"commits with a change that no job covers: {refused}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
