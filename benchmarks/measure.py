"""What the benchmarks share."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.repo import Repo

from benchmarks import ROOT

NPUCI = (sys.executable, "-m", "npuci")
PASSING_REPORT = "echo '<testsuite><testcase name=\"test\"/></testsuite>' > {junit}"
# A process starts with the peak memory of its parent, so a small one must be the parent.
_METER = """
import resource, subprocess, sys, time
started = time.monotonic()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - started, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the largest resident size of any one process
    cpu: float  # seconds, with those of the processes that it waited for


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="npuci-bench-") as folder:
        yield Path(folder)


def rounds_in(argv: Sequence[str], default: int) -> int:
    """Read the arguments of a benchmark whose only one is --rounds."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks NAME")
    parser.add_argument("--rounds", type=int, default=default, choices=range(1, 100), metavar="N")
    return parser.parse_args(argv).rounds


def own_python_first(repo: Repo) -> dict[str, str]:
    return {"PATH": f"{Path(sys.executable).parent}:{repo.env['PATH']}"}


def timed(command: Sequence[str], repo: Repo, env: Mapping[str, str] | None = None) -> Cost:
    """A command that must succeed, from start to exit, with npuci's own Python first on PATH."""
    path = own_python_first(repo)
    with tempfile.TemporaryFile() as output:
        meter = [sys.executable, "-I", "-S", "-c", _METER, *command]
        variables = {**repo.env, **path, **(env or {})}
        done = subprocess.run(meter, cwd=repo.root, env=variables, stdout=subprocess.PIPE, stderr=output)
        if done.returncode:
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read()[-4000:].decode(errors='replace')}")
    return Cost(*map(float, done.stdout.split()))


def store_a_night(repo: Repo, ops: int) -> None:
    """Give the history a passed nightly of the ops op_0000 and so on, on two targets, without running any."""
    sizes = f"--ops={ops}", "--cases=1", "--nights=1"
    timed([sys.executable, str(ROOT / "benchmarks/history.py"), "--step=fill", *sizes, "--keep=reports"], repo)


def empty_jobs(root: Path, count: int, slots: int) -> Repo:
    """Each job has a build that makes an empty file, and a test that only reports a pass."""
    repo = Repo.create(root, {f"op{number:04}": ["arch22"] for number in range(count)})
    repo.configure(pools={"cpu": {"device": "none", "slots": slots}})
    repo.set_step("build", run=": > lib{op}.so", artifacts=["lib{op}.so"])
    repo.set_step("test", run=PASSING_REPORT)
    repo.commit()
    return repo


def misses(what: str, ratio: float, *, at_most: float = float("inf"), at_least: float = 0) -> bool:
    """Print a ratio beside its goal."""
    missed = not at_least <= ratio <= at_most
    goal = f"at least {at_least:g}x" if at_least else f"at most {at_most:g}x"
    print(f"{what}: {ratio:.2f}x (goal: {goal}){' MISSED' if missed else ''}", flush=True)
    return missed
