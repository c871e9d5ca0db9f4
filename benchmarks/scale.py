"""The CPU time and memory of each task and each page of the server, at 10, 1,000 and 10,000 ops, in C++ and in Python.

    python -m benchmarks scale [--sizes 10 1000 10000] [--languages c++ python] [--keep FOLDER]

Steps do next to nothing, and the history's nightly is stored, not run. `nightly` gives every file to every job, so it
has smaller repos of its own. Left out are the tasks that read no op (emulate, cards, images, runner, pools, hub.*), and
explore, whose time is a flag.
"""

import argparse
import ctypes
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from support.repo import Repo
from support.server import Server

from benchmarks.measure import NPUCI, PASSING_REPORT, Cost, scratch, store_a_night, timed

OP, TARGET = "op_0005", "atlas-a2"
SLACK = 1.5  # how much more an op may cost in the largest repo than in the one before it
NOISE = Cost(seconds=0, megabytes=10, cpu=0.1)  # a difference between two sizes means nothing below these
NOISY_SHARE = 0.15  # by which the smallest repo's cost may have come out too high, and so the next one's excess too low
PAGES = (
    *("/", "/queue", "/merges", "/runners", "/login", "/metrics", "/healthz"),
    *("/runs/{run}", "/runs/{run}?search=op_0005", "/runs/{run}/jobs/{job}", "/runs/{run}/logs/{job}"),
    *("/api/v1/runs", "/api/v1/runs/{run}", "/api/v1/merges", "/api/v1/runners"),
    *("/repos/{repo}/", "/repos/{repo}/ops/op_0005.html", "/repos/{repo}/badge.svg"),
)
EVERY_INPUT = "the server's plan of a first push"  # its work is a digest of each job's inputs; all else goes by ops
NIGHTLY, NIGHTLY_SIZES = "nightly", (10, 40, 120)
FIRST_PUSH = """
from npuci.config.load import load_config
from npuci.plan.project import Project
from npuci.plan.requirement import requirement_of

requirement_of(Project(load_config()), "push", "")
"""
KERNEL = """\
#include "../../common/tiling.h"
__global__ __aicore__ void NAME_kernel(GM_ADDR x) {}
TORCH_LIBRARY_FRAGMENT(ops, m) { m.def("NAME(Tensor x) -> Tensor"); }
TORCH_LIBRARY_IMPL(ops, Meta, m) { m.impl("NAME", NAME_meta); }
TORCH_LIBRARY_IMPL(ops, PrivateUse1, m) { m.impl("NAME", NAME_npu); }
"""

Costs = Iterator[tuple[str, Cost]]


class CppOps(Repo):
    """Holds ops whose kernels include one header."""

    shared = "applications/llm/common/tiling.h"
    source = staticmethod(Repo.kernel)

    @staticmethod
    def some_of(names: list[str]) -> list[str]:
        return names[5::50]

    @staticmethod
    def inputs_of_all_jobs(ops: int) -> int:
        return ops

    def fill(self, names: list[str]) -> None:
        for name in names:
            self.add_op(name)
            self.write({self.source(name): KERNEL.replace("NAME", name)})
        self.write({self.shared: "// shared\n", "CMakeLists.txt": "function(add_sources)\nendfunction()\n"})
        self.write({"llm_ops/__init__.py": "import torch\n\ntorch.ops.load_library('lib.so')\n"})
        self.set_step("build", run=": > lib{op}.so", artifacts=["lib{op}.so"])


class PythonOps(Repo):
    """Holds ops that import one module, in a package that imports them all."""

    shared = "kernels/util/tiles.py"

    @staticmethod
    def source(name: str) -> str:
        return f"kernels/{name}.py"

    @staticmethod
    def some_of(names: list[str]) -> list[str]:
        """Take a fixed number, since each job's own work grows with the package."""
        return names[5:8]

    @staticmethod
    def inputs_of_all_jobs(ops: int) -> int:
        return ops * ops

    def fill(self, names: list[str]) -> None:
        for name in names:
            kernel = f"from .util.tiles import tile\n\n\ndef {name}(x):\n    return tile(x)\n"
            test = f"from kernels import {name}\n\n\ndef test_one():\n    assert {name}(1) == 1\n"
            self.write({self.source(name): kernel, f"tests/test_{name}.py": test})
        self.write({"kernels/__init__.py": "".join(f"from .{name} import {name}\n" for name in names)})
        self.write({self.shared: "def tile(x):\n    return x\n"})
        builder = {"kind": "generic", "ops": "kernels/{op}.py", "tests": "tests/test_{op}.py"}
        self.configure(builders=[builder], targets={TARGET: self.pipeline["targets"][TARGET]})


LANGUAGES = {"c++": CppOps, "python": PythonOps}


def main(argv: list[str]) -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs=3, default=(10, 1000, 10_000), metavar="OPS")
    parser.add_argument("--languages", nargs="+", choices=LANGUAGES, default=LANGUAGES)
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the repos")
    options = parser.parse_args(argv)
    missed = False
    for language in options.languages:
        missed |= _compare(language, sorted(options.sizes), _costs, options.keep)
        missed |= _compare(language, NIGHTLY_SIZES, _cost_of_a_night, None)
    return missed


def _compare(language: str, sizes: Sequence[int], costs_in: Callable[..., Costs], keep: Path | None) -> bool:
    """Print the costs in a repo of each size, and tell whether any outgrows its work.

    The repos take turns at each task, since a machine's speed drifts by more than the small ones differ.
    """
    kind, missed = LANGUAGES[language], False
    squared = {EVERY_INPUT: [kind.inputs_of_all_jobs(size) for size in sizes], NIGHTLY: [size**2 for size in sizes]}
    print(f"\n{language:34}", *(f"{size:>12,} ops" for size in sizes), flush=True)
    with scratch() as folder, ExitStack() as stack:
        columns = []
        for size in sizes:
            names = [f"op_{number:04}" for number in range(size)]
            repo = _repo(kind, (keep or folder) / f"{language}-{size}/ops", names)
            columns.append(stack.enter_context(closing(costs_in(repo, names))))
        for row in zip(*columns, strict=True):
            what, costs = row[0][0], [cost for _, cost in row]
            too_fast = [unit for unit in ("cpu", "megabytes") if _outgrows(squared.get(what, sizes), costs, unit)]
            cells = (f"{cost.cpu:7.2f} s {cost.megabytes:3.0f} MB" for cost in costs)
            print(f"{what:34}", *cells, *(f"MISSED: its {unit} outgrows its work" for unit in too_fast), flush=True)
            missed |= bool(too_fast)
    return missed


def _outgrows(work: Sequence[int], costs: list[Cost], unit: str) -> bool:
    """Tell whether each piece of work beyond the smallest repo's costs more in the largest than in the middle one."""
    small, middle, large = (getattr(cost, unit) for cost in costs)
    work_added = (work[2] - work[0]) / (work[1] - work[0])
    return large - small > SLACK * work_added * max(middle - (1 - NOISY_SHARE) * small, getattr(NOISE, unit))


def _repo(language: type[CppOps | PythonOps], root: Path, names: list[str]) -> CppOps | PythonOps:
    repo = language.create(root, {}, quick=False)
    repo.fill(names)
    repo.set_step("test", run=PASSING_REPORT)
    repo.write({".gitignore": "reports\n"})
    repo.commit()
    store_a_night(repo, len(names))
    repo.commit()  # which also makes git's index newer than the files, so that it need not read them all
    return repo


def _cost_of_a_night(repo: Repo, _names: list[str]) -> Costs:
    yield NIGHTLY, timed([*NPUCI, "nightly"], repo)


def _costs(repo: CppOps | PythonOps, names: list[str]) -> Costs:
    def task(line: str, *more: str) -> Cost:
        return timed([*NPUCI, *line.split(), *more], repo)

    def least(line: str) -> Cost:
        """Repeat a task that changes nothing, since a small repo's share of its time is no larger than the noise."""
        return min((task(line) for _ in range(3)), key=lambda cost: cost.cpu)

    yield "plan, cold", task("plan")
    for line in ("plan", "plan --json", "lint", "doctor"):
        yield line, least(line)
    yield "report", task("report")
    yield EVERY_INPUT, timed([sys.executable, "-c", FIRST_PUSH], repo)
    task("ci --ops", OP)  # learns the host, and gives main this op's real test
    yield "ci, some ops", task("ci --fresh --ops", ",".join(repo.some_of(names)))
    for what, path in (("all ops", repo.shared), ("one op", repo.source(OP))):
        repo.git("checkout", "-q", ".")
        repo.append(path, "")
        yield f"plan --changed, {what}", least("plan --changed")  # the first fills the cache
    yield "ci --changed, one op", task("ci --changed")
    repo.commit()
    yield "shell", task(f"shell --op {OP} --target {TARGET} -- true")
    yield "bisect", task(f"bisect --op {OP} --target {TARGET} --good HEAD~")
    yield from _pages(repo, names)
    yield "report --junit", task("report --junit reports/latest/junit.xml")
    home = str(repo.root.with_name("server"))
    yield "server.init", task("server.init --dir", home, "--clone", str(repo.root))
    yield "server.check", task("server.check --dir", home)
    yield "server.backup", task("server.backup --dir", home, "--out", f"{home}-copy")
    if isinstance(repo, CppOps):
        yield "new-op", task("new-op one_more")
    (repo.root / "pipeline.yaml").unlink()
    yield "init", task("init")
    repo.git("checkout", "-q", ".")


def _pages(repo: Repo, names: list[str]) -> Costs:
    """Measure the checkout's server, whose newest run is given a copy of one job for each op."""
    server = Server.of_checkout(repo)
    with server:
        run = server.ended()
    job = server.jobs(run)[OP, TARGET]
    server.read(lambda store: _copy(store, job, names))
    with server:
        pid = server.service.process.pid
        yield "serve", (before := _used_so_far(pid))
        for page in PAGES:
            path = page.format(run=run.id, job=f"{TARGET}/{OP}", repo=run.repo)
            server.get(path).raise_for_status()
            after = _used_so_far(pid)
            yield page, replace(after, cpu=after.cpu - before.cpu)
            before = after


def _copy(store, job, names):
    with store.database.transaction():
        store.put_jobs(replace(job, op=name) for name in names)


def _used_so_far(pid: int) -> Cost:
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return Cost(seconds=0, megabytes=int(peak[1]) / 1024, cpu=time.clock_gettime(clock.value))
