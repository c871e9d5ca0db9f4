"""Runs a release of npuci many times. Each run is a fork of a process that has done one, which saves most time."""

import json
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from support.repo import Repo

from benchmarks import ROOT
from benchmarks.earlier import source_at

_FORKER = """
import gc, json, os, sys
from concurrent.futures import ThreadPoolExecutor
orders, answers = open(os.dup(0)), open(os.dup(1), "w", buffering=1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
sys.path.insert(0, sys.argv[1])
sys.executable = sys.argv[2]  # whose folder the steps have first on PATH
import npuci.cli, npuci.report.dashboard
npuci.report.dashboard.draw = lambda *_, **__: None  # the pages decide nothing

def run(order):
    output = os.open(order["output"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1), os.dup2(output, 2)
    os.chdir(order["folder"])
    os.environ.clear(), os.environ.update(order["env"])
    sys.argv = ["npuci", *order["arguments"]]
    try:
        npuci.cli.main()
    except SystemExit as ending:
        return ending.code or 0
    finally:
        sys.stdout.flush()
    return 0

print(run(json.loads(next(orders))), file=answers)
gc.unfreeze()
for kept in gc.get_objects():
    if type(kept) is ThreadPoolExecutor:  # a fork has none of its threads
        kept.__init__(kept._max_workers)
gc.disable()
for line in orders:
    if not (child := os.fork()):
        os._exit(run(json.loads(line)))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=answers)
"""


class Release:
    """One version of npuci."""

    def __init__(self, forker: subprocess.Popen[str], output: Path, python: Path, commit: str | None) -> None:
        self.commit = commit  # None for the working tree
        self.python = python  # for the steps, and for typing them
        self._forker = forker
        self._output = output

    def run(self, repo: Repo, *arguments: str) -> int:
        """Run a task in the checkout, and give its exit status."""
        order = {"folder": str(repo.root), "env": repo.env, "arguments": arguments, "output": str(self._output)}
        print(json.dumps(order), file=self._forker.stdin, flush=True)
        return int(self._forker.stdout.readline())

    @property
    def last_output(self) -> str:
        return self._output.read_text()


@contextmanager
def release(folder: Path, commit: str | None = None) -> Iterator[Release]:
    """npuci at a commit of this repo, or as it is in the working tree."""
    source = source_at(commit, folder) if commit else ROOT / "src"
    python = _python_with_pytest(folder / "venv")
    command = [sys.executable, "-P", "-c", _FORKER, str(source), str(python)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as forker:
        npuci = Release(forker, folder / "output.txt", python, commit)
        assert npuci.run(Repo.create(folder / "warm-up", {"add": ["arch22"]}), "ci") == 0, npuci.last_output
        yield npuci


def _python_with_pytest(folder: Path) -> Path:
    """Make an environment without torch and the like, which every run would have to stamp."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for name in ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "xdist", "execnet"):
        origin = Path(find_spec(name).origin)
        source = origin.parent if origin.name == "__init__.py" else origin
        (packages / source.name).symlink_to(source)
    for about in Path(find_spec("pluggy").origin).parents[1].glob("pluggy-*-info"):  # it looks up its own version
        (packages / about.name).symlink_to(about)
    return folder / "bin/python"
