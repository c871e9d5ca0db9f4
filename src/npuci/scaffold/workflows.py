"""Writes the files that run npuci on a forge's CI system, for `init --workflow`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from npuci.config.load import load_config
from npuci.kinds import prerequisites_of
from npuci.kinds.base import Prerequisite
from npuci.scaffold.origin import InstallSource

_BOTH = ("npuci.yml", "npuci-nightly.yml")
_GITLAB_FILE = ".gitlab-ci.yml"
_GITLAB_INCLUDED = ".gitlab/npuci.gitlab-ci.yml"

# By forge: each template, and where it goes in the repo.
FILES = {
    "github": {name: f".github/workflows/{name}" for name in _BOTH},
    "gitlab": {"npuci.gitlab-ci.yml": _GITLAB_FILE},
    "gitea": {name: f".gitea/workflows/{name}" for name in _BOTH},
    "gitee": {"Jenkinsfile.npuci": "Jenkinsfile.npuci"},
    "gitcode": {name: f".gitcode/workflows/{name}" for name in _BOTH},
}
# A job's own folder outside the checkout. Its path is the same in each run, so that cached builds still hold.
_SCRATCH = {"gitlab": "$CI_PROJECT_DIR.tmp", "gitee": "$WORKSPACE_TMP"}
_REQUIRE = "Once it has run, require the check npuci, or npuci-emulated if the runner has no cards and no hub."
_NEXT = {
    "github": _REQUIRE,
    "gitlab": "Set the variables that its first lines list, and add a pipeline schedule for the nightly run.",
    "gitea": _REQUIRE,
    "gitee": "Set up the Jenkins job as its first lines say.",
    "gitcode": "Create the labels npuci-running, -passed, -failed and -error, and the same four of npuci-emulated.",
}

_TEMPLATES = Environment(  # the usual delimiters are those of the workflows' own expressions
    "<%", "%>", "<{", "}>", "<#", "#>",
    loader=FileSystemLoader(Path(__file__).with_name("templates") / "workflows"),
    undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True,
)  # fmt: skip


@dataclass(frozen=True)
class Needs:
    """Holds what differs between two repos' workflows. The defaults give those in examples/."""

    source: str = ""  # of npuci, for pip
    torch: bool = True
    lfs: bool = False
    stage: str = "test"  # on GitLab


def render(forge: str, template: str, needs: Needs) -> str:
    """Return the text of one of the forge's files."""
    scratch = _SCRATCH.get(forge, "${RUNNER_TEMP:-/tmp}")
    install = _TEMPLATES.get_template("install.sh.j2").render(asdict(needs), scratch=scratch).strip()
    return _TEMPLATES.get_template(f"{forge}/{template}.j2").render(asdict(needs), install=install, forge=forge)


def write_workflows(root: Path, forge: str, origin: InstallSource) -> Iterator[str]:
    """Write the files for a repo that has a pipeline.yaml, and yield what there is to say. None is overwritten."""
    own_gitlab = _text(root / _GITLAB_FILE)
    needs = Needs(origin.url, _needs_torch(root), "filter=lfs" in _text(root / ".gitattributes"), _stage(own_gitlab))
    if forge == "gitea" and [path.parent.name for path in root.glob(".[fg]*/workflows")] == [".github"]:
        yield "Warning: Gitea stops reading .github/workflows once .gitea/workflows exists. Move those that it runs."
    written = False
    for template, usual in FILES[forge].items():
        path = _place(root, usual, own_gitlab)
        if (root / path).exists():
            yield f"Kept {path}, which exists."
            continue
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(render(forge, template, needs), encoding="utf-8")
        written = True
        yield f"Wrote {path}."
        if path == _GITLAB_INCLUDED:
            yield f"Add it to 'include' in {_GITLAB_FILE}:  - local: {path}"
    if written:
        yield _NEXT[forge]
        yield f"Warning: {origin.warning}" if origin.warning else f"The workflow installs npuci from {origin.url}"


def _place(root: Path, usual: str, own_gitlab: str) -> str:
    """Say where the forge will read the file, given those that the repo has."""
    if usual == _GITLAB_FILE and (root / usual).exists() and "npuci-nightly:" not in own_gitlab:
        return _GITLAB_INCLUDED
    if usual.startswith(".gitea/") and (root / ".forgejo/workflows").is_dir():
        return ".forgejo" + usual.removeprefix(".gitea")
    return usual


def _needs_torch(root: Path) -> bool:
    """Tell whether the emulator needs it: for the ops themselves, or for the golden values of CANN's repos."""
    return not prerequisites_of(load_config(root).pipeline).isdisjoint((Prerequisite.TORCH, Prerequisite.THIRD_PARTY))


def _stage(own_gitlab: str) -> str:
    """Choose a stage that the repo's pipeline has. The file is read as text, since it may hold GitLab's own tags."""
    listed = re.search(r"(?m)^stages:(.*(?:\n(?:[ \t#-].*)?)*)", own_gitlab)
    items = re.split(r"[,\n\[\]]", re.sub(r"#.*", "", listed[1])) if listed else []
    stages = [stage for item in items if (stage := item.strip().removeprefix("-").strip(" '\"")) and stage[0] != "."]
    return "test" if "test" in stages or not stages else stages[0]


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
