"""Laying a checkout's files as a step's workspace, beside the first release and beside `cp -r`.

    python -m benchmarks workspace PATH

All three write the same files, those that git tracks less the documents, in turns. The times are of the CPU.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks import ROOT
from benchmarks.earlier import FIRST_RELEASE, source_at
from benchmarks.measure import misses, scratch

# Each release runs this. It stores the files, and then lays them for a build and a test whenever it is sent a line.
_LAYER = """
import importlib, os, resource, shutil, subprocess, sys
from pathlib import Path
from npuci.execute.workspace import fresh_workspace

def cpu_time():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

module, checkout, cache = importlib.import_module(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
store = module.Store(cache)
listed = os.fsdecode(subprocess.check_output(["git", "ls-files", "-z", ":!*.md", ":!*docs/*"], cwd=checkout))
paths = [path for path in listed.split("\\0") if (checkout / path).is_file()]
entry = getattr(module, "FileEntry", None) or module.Entry  # as the first release names it
manifest = {path: entry(store.put((checkout / path).read_bytes()), False) for path in paths}
print(len(manifest), flush=True)

def timed(action, *arguments):
    started = cpu_time()
    action(*arguments)
    return cpu_time() - started

for number, _ in enumerate(sys.stdin):
    (session := cache / f"{os.getpid()}-{number}").mkdir()
    with fresh_workspace(session) as build:
        first = timed(build.lay, manifest, store)
        (build.work / "build_out").mkdir()
        (build.work / "build_out/op.run").write_text("made")
        (build.work / paths[0]).write_text("edited")
    with fresh_workspace(session) as test:
        later = timed(test.lay, manifest, store)
        copy = timed(subprocess.check_call, ["cp", "-r", test.work, test.scratch]) if sys.argv[4:] else 0
    shutil.rmtree(session)
    print(first, later, copy, flush=True)
"""


def main(argv: list[str]) -> bool:
    parser = argparse.ArgumentParser(prog="workspace")
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args(argv)
    with scratch() as folder:

        def start(source: Path, store_module: str, *also: str) -> subprocess.Popen[str]:
            command = [sys.executable, "-P", "-c", _LAYER, store_module, arguments.checkout, folder / "cache", *also]
            env = {**os.environ, "PYTHONPATH": str(source)}
            layer = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            print(f"{layer.stdout.readline().strip()} files are stored")
            return layer

        with (
            start(ROOT / "src", "npuci.execute.cache.store", "and cp") as new,
            start(source_at(FIRST_RELEASE, folder), "npuci.execute.store") as old,
        ):
            rounds = [(*_lay(new), *_lay(old)) for _ in range(arguments.rounds)]
    first, later, copy, first_then, later_then, _ = map(median, zip(*rounds, strict=True))
    print(f"A run's first step: {first:.2f} s; {FIRST_RELEASE} {first_then:.2f} s; cp -r {copy:.2f} s")
    print(f"Each later step: {later:.2f} s; {FIRST_RELEASE} {later_then:.2f} s (medians of {arguments.rounds})")
    return misses("a job's build and test", (first + later) / (first_then + later_then), at_most=0.2)


def _lay(layer: subprocess.Popen[str]) -> list[float]:
    print(file=layer.stdin, flush=True)
    return list(map(float, layer.stdout.readline().split()))
