"""A small op repo, the tools around it, and a person who types its commands."""

import random
import re
import shutil
import subprocess
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from support.repo import Repo

Typed = Literal["passes", "fails", "hides"]  # the last: it exits 0, and its output shows a failure
_SHOWS_A_FAILURE = re.compile(rb"^AssertionError|: FAILED$", re.MULTILINE)

# Runs test functions as pytest would, in a twentieth of the time.
PLAIN_RUNNER = """\
import os, sys
*places, report = sys.argv[1:]
cases, failed = [], False
for place in places:
    folder, only = (place, "") if os.path.isdir(place) else os.path.split(place)
    sys.path[:0] = [folder, os.getcwd()]
    for file in sorted(name for name in os.listdir(folder) if name.startswith(only or "test_") and name[-3:] == ".py"):
        names = {"__file__": os.path.abspath(f"{folder}/{file}")}
        exec(open(names["__file__"]).read(), names)
        for name in [name for name in names if name.startswith("test_")]:
            try:
                names[name]()
                cases.append(f"<testcase classname='{file}' name='{name}'/>")
            except Exception:
                failed = True
                cases.append(f"<testcase classname='{file}' name='{name}'><failure/></testcase>")
open(report, "w").write(f"<testsuite>{''.join(cases)}</testsuite>")
sys.exit(failed)
"""
PYTEST = "python -m pytest -q {tests} --junitxml={junit}"


@dataclass(frozen=True)
class Edit:
    """One change that a developer or an administrator might make."""

    name: str
    op: str  # the one that it is meant to reach
    apply: Callable[[], object]
    outside_repo: bool = False  # it changes a tool, and no file of the repo
    then_in_checkout: Callable[[], object] = lambda: None  # what npuci's checkout has, and a full one has not


class World:
    """What every layout of repo has. A subclass writes its ops, and says how they are built."""

    ops: tuple[str, ...]
    comment = "// edited"
    asks_git = False  # whether the copy in which the commands are typed must be a repository

    def __init__(self, folder: Path, chance: random.Random, python: Path, *, uses_pytest: bool) -> None:
        self.folder = folder
        self.chance = chance
        self.uses_pytest = uses_pytest
        self.repo = Repo(folder / "repo")
        self.repo.git("init", "-q", "-b", "main")
        self.outside = folder / "outside"
        (self.outside / "bin").mkdir(parents=True)
        (folder / "home").mkdir()
        self.env = self.repo.env
        self.env |= {"PATH": f"{self.outside}/bin:{python.parent}:/usr/bin:/bin", "HOME": str(folder / "home")}
        self.undo: list[Callable[[], object]] = []  # what git cannot put back after an edit
        self.build_lines: list[str] = []
        self.test_lines = [PYTEST]
        self.test_keys: dict[str, object] = {}  # more of the builder's `test`
        self.top_keys: dict[str, object] = {}  # more of pipeline.yaml
        self.versions: list[str] = []  # a matrix, whose value steps get as TOOLKIT
        self.write({".gitignore": "/out/\n__pycache__/\n", "README.md": "ops\n"})
        if not uses_pytest:
            self.write({"run_tests.py": PLAIN_RUNNER})
            self.test_lines = ["python -S run_tests.py {tests} {junit}"]
        self.write_ops()
        self._usual_lines = [*self.build_lines, PYTEST]

    def write_ops(self) -> None:
        raise NotImplementedError

    def builder(self) -> dict:
        """Return the builder's keys, apart from its commands."""
        raise NotImplementedError

    def source(self, op: str) -> str:
        raise NotImplementedError

    def tests_in(self, checkout: Path) -> dict[str, str]:
        """Return the place of each op's tests. Every test folder counts as an op's."""
        return {path.parent.name: f"tests/{path.parent.name}" for path in checkout.glob("tests/*/test_*.py")}

    def lines_for(self, op: str, checkout: Path) -> list[str]:
        return self.build_lines + self.test_lines

    def some_op(self) -> str:
        return self.chance.choice(self.ops)

    def write(self, files: Mapping[str, str]) -> None:
        self.repo.write(files)

    def write_outside(self, name: str | Path, text: str) -> Path:
        """Install a file, or a program, on the host."""
        path = self.outside / name
        if path.exists():
            self.undo.append(partial(path.write_text, path.read_text()))
        else:
            self.undo.append(path.unlink if path.parent.exists() else partial(shutil.rmtree, path.parent))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        path.chmod(0o755)
        return path

    def link(self, name: str | Path, target: str | Path) -> None:
        path = self.repo.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target)

    def add_test(self, op: str, name: str, body: str) -> None:
        """Give the op one more test, with these lines as its body."""
        lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        self.write({f"tests/{op}/test_{op}_{name}.py": f"def test_{name}():\n{lines}\n"})

    @property
    def suits_init(self) -> bool:
        """Return whether the commands are those that anyone would guess."""
        return self.build_lines + self.test_lines == self._usual_lines

    def write_pipeline(self) -> None:
        builder = self.builder()
        if self.build_lines:
            builder["build"]["run"] = "\n".join(self.build_lines)
        if self.test_lines:
            builder.setdefault("test", {})["run"] = "\n".join(self.test_lines)
        self.write({"pipeline.yaml": "{version: 1, ignore: ['docs/**', '**/*.md']}"})
        self.repo.configure(builders=[builder])

    def commit_main(self) -> None:
        """Complete pipeline.yaml, with one target on a pool that needs no card, and commit."""
        target = {"arch": "arch22", "soc": "ascend910b", "pool": "cpu"}
        if self.versions:
            target |= {"matrix": {"cann": self.versions}, "env": {"TOOLKIT": "{cann}"}}
        self.repo.set_step("test", **self.test_keys)
        builders = [builder | {"lint": "off"} for builder in self.repo.pipeline["builders"]]  # nobody types that
        pool = {"device": "none", "slots": 2, "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
        self.repo.configure(targets={"atlas-a2": target}, pools={"cpu": pool}, builders=builders, **self.top_keys)
        self.repo.commit()
        self.undo.clear()

    @contextmanager
    def branch(self) -> Iterator[None]:
        """Work on a new branch, then put the repo and the host back as they were."""
        self.repo.git("checkout", "-qB", "topic")
        try:
            yield
        finally:
            while self.undo:
                self.undo.pop()()
            self.repo.git("checkout", "-qf", "main")
            self.repo.git("clean", "-qfd")

    def leave_as_developers_do(self) -> None:
        """Commit the change, stage it, or leave it in the working tree."""
        state = self.chance.choice(["committed", "committed", "staged", "unstaged"])
        if state != "unstaged":
            self.repo.git("add", "-A")
        if state == "committed":
            self.repo.git("commit", "-q", "--allow-empty", "-m", "Change")

    def type_by_hand(self, first: str = "") -> Typed:
        """Type each line of each step and op in a copy of the whole checkout, each job with a home of its own."""
        copy, pipeline = self.folder / "by-hand", self.repo.pipeline
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.repo.root, copy / "work", symlinks=True, ignore=shutil.ignore_patterns(".git", "reports"))
        if self.asks_git:
            subprocess.run(
                "git init -q && git add -A", shell=True, cwd=copy / "work", env=self.env, capture_output=True
            )
        excused = " and ".join(f"not {entry['test']}" for entry in pipeline.get("known_failures", ()))
        env = self.env | pipeline["pools"]["cpu"]["env"] | {"PYTEST_ADDOPTS": f"-k '{excused}'"}
        jobs = [("", "", "", [step["run"] for step in pipeline.get("steps", {}).values()])]
        for op, tests in sorted(self.tests_in(copy / "work").items(), key=lambda item: (item[0] != first, item)):
            for version in pipeline["targets"]["atlas-a2"].get("matrix", {"cann": [""]})["cann"]:
                jobs.append((op, tests, version, self.lines_for(op, copy / "work")))
        output = b""
        for op, tests, version, lines in jobs:
            (own := copy / f"home-{op}-{version}").mkdir()
            env |= {"NPUCI_OP": op, "TOOLKIT": version, "HOME": str(own), "TMPDIR": str(own)}
            for line in lines:
                command = line.format(op=op, soc="ascend910b", tests=tests, junit=own / "junit.xml")
                typed = subprocess.run(command, shell=True, cwd=copy / "work", env=env, capture_output=True)
                if typed.returncode:
                    return "fails"
                output += typed.stdout + typed.stderr
        return "hides" if _SHOWS_A_FAILURE.search(output) else "passes"

    def remove(self) -> None:
        shutil.rmtree(self.folder)
