"""From an edit of a sample op to its verdict, beside typing that op's build and pytest commands. All are emulated."""

import signal
import subprocess
import time
from statistics import median

from support.repo import Repo
from support.samples import copy_samples

from benchmarks.measure import NPUCI, misses, rounds_in, scratch, timed

OP = "add"
TYPED = f"date +%s.%N > ../times; bash build.sh --ops={OP} && pytest tests/{OP} && date +%s.%N >> ../times"


def main(argv: list[str]) -> bool:
    count = rounds_in(argv, 5)
    with scratch() as folder:
        typing, changing, watched = (copy_samples(folder / name) for name in ("typing", "changing", "watched"))
        with watched.start("ci", "--watch", stderr=subprocess.STDOUT) as watcher:
            try:
                _read_until_idle(watcher)
                # The first round sets the toolchain up, and does not count.
                rounds = [
                    (_by_hand(typing), _with_changed(changing), _with_watch(watched, watcher)) for _ in range(1 + count)
                ]
            finally:
                watcher.send_signal(signal.SIGINT)
    by_hand, changed, watch = map(median, zip(*rounds[1:], strict=True))
    print(f"by hand {by_hand:.2f} s, ci --changed {changed:.2f} s, ci --watch {watch:.2f} s (medians of {count})")
    slow = misses("ci --changed", changed / by_hand, at_most=1.05)
    return misses("ci --watch", watch / by_hand, at_most=0.85) or slow


def _by_hand(repo: Repo) -> float:
    """From clean, as npuci builds. Entering the emulator is not counted."""
    repo.git("clean", "-qfdx")
    timed([*NPUCI, "emulate", "--", "sh", "-c", TYPED], repo)
    started, ended = map(float, (repo.root.parent / "times").read_text().split())
    return ended - started


def _with_changed(repo: Repo) -> float:
    _edit(repo)
    return timed([*NPUCI, "ci", "--changed"], repo).seconds


def _with_watch(repo: Repo, watcher: subprocess.Popen[str]) -> float:
    started = time.monotonic()
    _edit(repo)
    output = _read_until_idle(watcher)
    assert "PASSED: 1 passed" in output, output
    return time.monotonic() - started


def _edit(repo: Repo) -> None:
    """Change the library, since the same one would reuse its pass."""
    repo.append(repo.kernel(OP, "arch35"), f"int edit_{time.monotonic_ns()} = 1;")


def _read_until_idle(watcher: subprocess.Popen[str]) -> str:
    output = ""
    for line in watcher.stdout:
        if line.startswith("Watching for edits"):
            break
        output += line
    return output
