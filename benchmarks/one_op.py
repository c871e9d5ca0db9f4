"""A one-op change in a 1,000-op repo, beside typing that op's build and pytest commands, and the last release."""

import shutil
from pathlib import Path
from statistics import median

from support.repo import Repo

from benchmarks.earlier import LAST_RELEASE, source_at
from benchmarks.measure import NPUCI, Cost, misses, rounds_in, scratch, store_a_night, timed

OPS, OP = 1000, "op_0500"
SLOW_TEST = "import time\n\n\ndef test_kernel():\n    time.sleep(1.5)\n"
TYPED = f"sleep 3; sh build.sh {OP} arch22 && python -m pytest tests/{OP}"


def two_repos(folder: Path) -> tuple[Repo, Repo]:
    """The same repo for this npuci and for the last release. Its history and dashboards hold all 2,000 jobs."""
    old = Repo.create(folder / "old", {f"op_{n:04}": ["arch22", "arch35"] for n in range(OPS)}, quick=False)
    old.env["PYTHONPATH"] = str(source_at(LAST_RELEASE, folder))
    old.write({"applications/llm/common/tiling.h": "// shared\n", f"tests/{OP}/test_{OP}.py": SLOW_TEST})
    for kernel in old.root.glob("applications/llm/*/arch*/*.asc"):
        old.append(kernel, '#include "../../common/tiling.h"')
    old.set_step("build", run="sleep 3; sh build.sh {op} {arch}")
    old.write({".gitignore": "out\n"})
    old.commit()
    store_a_night(old, OPS)
    new = Repo(shutil.copytree(old.root, folder / "new"))
    for repo in (new, old):
        edit_and_run(repo)  # which draws every op's page, and upgrades the history
        repo.git("status")  # until its index is newer than the files, git reads them all
    return new, old


def edit_and_run(repo: Repo) -> Cost:
    repo.append(repo.kernel(OP))
    return timed([*NPUCI, "ci", "--changed"], repo)


def main(argv: list[str]) -> bool:
    count = rounds_in(argv, 11)
    with scratch() as folder:
        new, old = two_repos(folder)
        rounds = [(timed(["sh", "-c", TYPED], new), edit_and_run(new), edit_and_run(old)) for _ in range(count)]
    by_hand, now, then = (median(cost.seconds for cost in costs) for costs in zip(*rounds, strict=True))
    print(f"by hand {by_hand:.2f} s, npuci {now:.2f} s, {LAST_RELEASE} {then:.2f} s (medians of {count})")
    print(f"npuci's own time is {now - by_hand:.2f} s; that of {LAST_RELEASE} is {then - by_hand:.2f} s")
    slow = misses("time", now / by_hand, at_most=1.25)
    return misses(f"own time, beside {LAST_RELEASE}'s", (now - by_hand) / (then - by_hand), at_most=0.5) or slow
