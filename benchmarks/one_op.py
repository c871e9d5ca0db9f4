"""A one-op change in a 1,000-op repo, beside typing that op's build and pytest commands, and the last release."""

import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

from support.repo import Repo

from benchmarks.earlier import LAST_RELEASE, source_at
from benchmarks.measure import NPUCI, misses, own_python_first, rounds_in, scratch, store_a_night, timed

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
    old.write({".gitignore": "out\nreports\n"})
    old.commit()
    store_a_night(old, OPS)
    new = Repo(shutil.copytree(old.root, folder / "new"))
    for repo in (new, old):
        # This gives main the op's real test, draws every op's page, and upgrades the history.
        timed([*NPUCI, "ci", "--ops", OP], repo)
        repo.git("status")  # until its index is newer than the files, git reads them all
    return new, old


def edit_and_run(repo: Repo) -> tuple[float, float]:
    """Return the seconds until the verdict is printed, and until the process has ended."""
    repo.append(repo.kernel(OP))
    started = time.monotonic()
    with repo.start("ci", "--changed", env=own_python_first(repo), stderr=subprocess.STDOUT) as process:
        lines = [(line, time.monotonic()) for line in process.stdout]
    assert process.returncode == 0, lines
    return next(at for line, at in lines if line.startswith("PASSED")) - started, time.monotonic() - started


def main(argv: list[str]) -> bool:
    count = rounds_in(argv, 11)
    with scratch() as folder:
        new, old = two_repos(folder)
        rounds = [
            (timed(["sh", "-c", TYPED], new).seconds, *edit_and_run(new), *edit_and_run(old)) for _ in range(count)
        ]
    by_hand, *others = map(median, zip(*rounds, strict=True))
    verdict, end, verdict_then, end_then = (seconds - by_hand for seconds in others)
    print(f"by hand: {by_hand:.2f} s (medians of {count})")
    print(f"npuci's own time until its verdict: {verdict:.2f} s; {LAST_RELEASE} {verdict_then:.2f} s")
    print(f"until it has ended: {end:.2f} s; {LAST_RELEASE} {end_then:.2f} s, so {end / end_then:.2f}x")
    slow = misses("time", (by_hand + end) / by_hand, at_most=1.25)
    return misses(f"own time until the verdict, beside {LAST_RELEASE}'s", verdict / verdict_then, at_most=0.5) or slow
