"""Reads the commands of the repo's present CI from its workflow files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from npuci.kinds.base import Sources

_FILES = (*(f".{forge}/workflows/*.y*ml" for forge in ("github", "gitea", "forgejo", "gitcode")), ".gitlab-ci.yml")
_OF_THE_FORGE = re.compile(r"\$\{\{|\$\{?(?:GITHUB|GITEA|ATOMGIT|RUNNER|CI)_")
_INSTALLERS = "pip3?|apt|apt-get|yum|dnf|apk|npm|conda|pre-commit"
_SETS_UP = re.compile(rf"\s*(?:sudo |#|$|.*\b(?:{_INSTALLERS}) (?:-\S+ )*(?:install|update|add)\b)")


@dataclass(frozen=True)
class CiCommand:
    """Holds one step of a workflow's job."""

    file: str
    job: str
    script: str  # empty for a step that only uses an action
    action: str = ""
    folder: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    on_pull_requests: bool = True

    @property
    def work(self) -> str:
        """Return the script without the lines that install tools, which npuci leaves to the host or its image."""
        lines = re.sub(r"\s*\\\n\s*", " ", self.script).splitlines()
        return "\n".join(line for line in lines if not _SETS_UP.match(line))

    @property
    def is_portable(self) -> bool:
        """Tell whether the work needs nothing that only the forge provides."""
        used = (value for name, value in self.variables if name in self.work)
        return not _OF_THE_FORGE.search(" ".join([self.work, self.folder, *used]))


def read_ci(sources: Sources) -> list[CiCommand]:
    """List the steps of every job, except in npuci's own workflows and in files that are no valid YAML."""
    commands: list[CiCommand] = []
    for file in (file for pattern in _FILES for file in sources.tree.glob(pattern) if "npuci" not in file):
        try:
            document = yaml.compose(sources.text(file), yaml.SafeLoader)  # as nodes, since GitLab has tags of its own
            workflow = _plain(document)
        except (yaml.YAMLError, RecursionError):
            continue
        if isinstance(workflow, dict):
            gates = file.startswith(".gitlab") or bool(re.search("pull_request|pr_comment", str(workflow.get("on"))))
            for name, job in _jobs(workflow):
                commands += _commands(file, name, job, workflow, on_pull_requests=gates)
    return commands


def _plain(node: yaml.Node | None) -> Any:
    if isinstance(node, yaml.MappingNode):
        entries = {str(key.value): _plain(value) for key, value in node.value}
        return _table(entries.pop("<<", None)) | entries
    return list(map(_plain, node.value)) if isinstance(node, yaml.SequenceNode) else node and node.value


def _jobs(table: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Find the jobs at any depth: GitLab has them at the top, and GitCode within stages."""
    for name, entry in table.items():
        if isinstance(entry, dict) and not name.startswith("."):
            yield from [(name, entry)] if entry.keys() & {"steps", "script"} else _jobs(entry)


def _commands(
    file: str, name: str, job: dict[str, Any], workflow: dict[str, Any], *, on_pull_requests: bool
) -> Iterator[CiCommand]:
    script = job.get("script") or ""
    steps = job.get("steps") or [
        {"run": "\n".join(line for line in script if isinstance(line, str)) if isinstance(script, list) else script}
    ]
    for step in map(_table, steps):
        may_fail = "true" in (job.get("continue-on-error"), job.get("allow_failure"), step.get("continue-on-error"))
        folder = (_table(_table(job.get("defaults")).get("run")) | step).get("working-directory", "")
        tables = (_table(level.get(key)) for level in (workflow, job, step) for key in ("env", "variables"))
        variables = {key: str(value) for table in tables for key, value in table.items()}
        yield CiCommand(
            file,
            name,
            str(step.get("run") or ""),
            str(step.get("uses") or ""),
            str(folder).removeprefix("./").rstrip("/"),
            tuple(variables.items()),
            on_pull_requests and not may_fail and job.get("when") != "manual",
        )


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
