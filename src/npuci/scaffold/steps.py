"""Turns the checks that the repo's present CI runs on pull requests into `steps`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence

from npuci.errors import some
from npuci.kinds.base import Sources
from npuci.placeholders import literal
from npuci.scaffold.ci_files import CiCommand
from npuci.scaffold.proposal import comment, inline

_PRE_COMMIT = ".pre-commit-config.yaml"
_CHECKERS = (
    "pre-commit|ruff|black|isort|flake8|pylint|prospector|mypy|pyright|codespell|typos|yamllint|markdownlint|actionlint"
    "|shellcheck|clang-format|clang-tidy|cpplint|cppcheck|cmake-lint|gitleaks"
)
# A well-known checker, or a script or a make target that is named as one.
_CHECK = re.compile(
    rf"(?<![\w.-])({_CHECKERS})(?![\w.]| --version)|(?:make +|[\w/-]*/|sh +)\w*?(lint|format)\w*(?:\.\w+)?(?!\S)"
)
_ACTION = re.compile(rf"{_CHECKERS}|lint|codecheck")


class Steps:
    """Chooses the steps of one repo."""

    def __init__(self, sources: Sources, commands: Sequence[CiCommand]) -> None:
        self._steps: dict[str, tuple[str, dict[str, object]]] = {}  # by name: where it came from, and its keys
        self._left: list[str] = []
        if _PRE_COMMIT in sources.tree:
            self._steps["pre-commit"] = _PRE_COMMIT, {"run": "pre-commit run --all-files"}
        for command in (command for command in commands if command.on_pull_requests):
            check = _CHECK.search(re.sub(r"(?m)^\s*(?:echo|git|cp|cat|chmod) .*", "", command.work))
            found = check or _ACTION.search(command.action)
            if not found or (found[0] == "pre-commit" and "pre-commit" in self._steps):
                continue
            if check and command.is_portable:
                self._add(check[1] or check[2], command)
            else:
                self._left.append(f"{found[0].split()[-1]} in {command.file}")

    def lines(self) -> Iterator[str]:
        """Yield the `steps` of pipeline.yaml."""
        if self._steps:
            yield "steps:"
        for name, (origin, keys) in self._steps.items():
            yield from comment(f"From {origin}.", "  ")
            yield f"  {inline(name)}: {inline(keys)}"

    def remarks(self) -> Iterator[str]:
        """Say which checks were taken, and which the user must add."""
        if self._steps:
            yield f"Steps: {', '.join(self._steps)}. Their programs must be on the host, or in the step's 'image'."
        if self._left:
            yield f"No steps yet, as they need the forge's actions or variables: {some(dict.fromkeys(self._left))}."

    def _add(self, name: str, command: CiCommand) -> None:
        script = f"cd {shlex.quote(command.folder)}\n{command.work}" if command.folder else command.work
        # The forges run a step with `bash -e`, and npuci with `sh`.
        is_simple = re.fullmatch(r"[\w ./=,'\"*|@:+-]*", script)
        keys: dict[str, object] = {"run": literal(script if is_simple else f"bash -ec {shlex.quote(script)}")}
        if variables := {key: literal(value) for key, value in command.variables if key in script}:
            keys["env"] = variables
        if all(keys != others for _, others in self._steps.values()):
            names = (name, *(f"{name}-{number}" for number in range(2, len(self._steps) + 3)))
            origin = f"the job {command.job} of {command.file}"
            self._steps[next(name for name in names if name not in self._steps)] = origin, keys
