"""A one-op change in a 1,000-op repo, beside typing that op's build and pytest commands, and the first release."""

import shutil
from pathlib import Path
from statistics import median

from support.repo import Repo

from benchmarks.earlier import FIRST_RELEASE, source_at
from benchmarks.measure import NPUCI, PASSING_REPORT, Cost, misses, scratch, timed

OPS, ROUNDS, OP = 1000, 11, "op0500"
SLOW_TEST = "import time\n\n\ndef test_kernel():\n    time.sleep(1.5)\n"
TYPED = f"sleep 3; sh build.sh {OP} arch22 && python -m pytest tests/{OP}"


def two_repos(folder: Path) -> tuple[Repo, Repo]:
    """The same repo for this npuci and for the first release. Its history and dashboards hold all 2,000 jobs."""
    old = Repo.create(folder / "old", {f"op{n:04}": ["arch22", "arch35"] for n in range(OPS)})
    old.env["PYTHONPATH"] = str(source_at(FIRST_RELEASE, folder))
    old.write({"applications/llm/common/tiling.h": "// shared\n", f"tests/{OP}/test_{OP}.py": SLOW_TEST})
    for kernel in old.root.glob("applications/llm/*/arch*/*.asc"):
        old.append(kernel, '#include "../../common/tiling.h"')
    old.set_step("test", run=PASSING_REPORT)
    old.commit()
    timed([*NPUCI, "ci"], old)
    old.set_step("build", run="sleep 3; sh build.sh {op} {arch}")
    old.set_step("test", run="python -m pytest {tests} --junitxml={junit}")
    old.write({".gitignore": "out\n"})
    old.commit()
    new = Repo(shutil.copytree(old.root, folder / "new"))
    for repo in (new, old):
        repo.git("status")  # until its index is newer than the files, git reads them all
        edit_and_run(repo)  # which also upgrades the history
    return new, old


def edit_and_run(repo: Repo) -> Cost:
    repo.append(repo.kernel(OP))
    return timed([*NPUCI, "ci", "--changed"], repo)


def main(argv: list[str]) -> bool:
    with scratch() as folder:
        new, old = two_repos(folder)
        rounds = [
            (
                timed(["sh", "-c", TYPED], new),
                edit_and_run(new),
                edit_and_run(old),
                timed([*NPUCI, "plan", "--changed"], new),
            )
            for _ in range(ROUNDS)
        ]
    by_hand, now, then, planning = (median(cost.seconds for cost in costs) for costs in zip(*rounds, strict=True))
    print(f"by hand {by_hand:.2f} s, npuci {now:.2f} s, {FIRST_RELEASE} {then:.2f} s (medians of {ROUNDS})")
    print(f"npuci's own time is {now - by_hand:.2f} s, of which `plan --changed` alone takes {planning:.2f} s")
    slow = misses("time", now / by_hand, at_most=1.25)
    return misses(f"own time, beside {FIRST_RELEASE}'s", (now - by_hand) / (then - by_hand), at_most=0.5) or slow
