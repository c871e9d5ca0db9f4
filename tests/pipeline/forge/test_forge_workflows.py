"""The workflow files that `init --workflow` writes. Their commands run here as each CI system would run them."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest
import yaml
from fake_forge import TOKEN, fake_forge
from support.repo import Repo
from support.samples import ROOT

from npuci.forge.clients import FORGES
from npuci.scaffold.origin import InstallSource, origin_in
from npuci.scaffold.workflows import FILES, Needs, render, write_workflows

TEMPLATES = [(forge, template) for forge, templates in FILES.items() for template in templates]
# Stands in for Python where the installation is not what is tested: the new environment has the tests' own npuci.
QUICK_PYTHON = f"""#!/bin/sh
for venv; do :; done
mkdir -p "$venv/bin"
printf '#!/bin/sh\\n' > "$venv/bin/pip"
printf '#!/bin/sh\\nexec {sys.executable} -m npuci "$@"\\n' > "$venv/bin/npuci"
chmod +x "$venv"/bin/*
"""


class Runner:
    """A CI system's machine. It has git and a compiler, and no npuci."""

    def __init__(self, repo, folder):
        self.repo, self.folder = repo, folder
        (folder / "bin").mkdir(parents=True)
        self.env = repo.env | {"PATH": f"{folder}/bin:/usr/bin:/bin", "RUNNER_TEMP": str(folder)}
        self.env |= {"WORKSPACE_TMP": str(folder), "CI_PROJECT_DIR": str(repo.root), "PIP_NO_INDEX": "1"}
        assert not shutil.which("npuci", path=self.env["PATH"])

    def with_quick_python(self):
        (self.folder / "bin/python3").write_text(QUICK_PYTHON)
        (self.folder / "bin/python3").chmod(0o755)
        return self

    def with_real_pip(self):
        """It reaches no index, and finds npuci's dependencies already there."""
        (site := self.folder / "site").mkdir()
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "npuci" not in entry.name:
                (site / entry.name).symlink_to(entry)
        (self.folder / "bin/python3").symlink_to(Path(sys.executable).resolve())
        (self.folder / "bin/cmake").symlink_to(Path(sys.executable).with_name("cmake"))
        self.env |= {"PYTHONPATH": str(site), "PIP_CONFIG_FILE": os.devnull, "PIP_NO_BUILD_ISOLATION": "0"}
        return self

    def shell(self, script, variables):
        command = ["bash", "-e", "-c", script]
        return subprocess.run(command, cwd=self.repo.root, env=self.env | variables, capture_output=True, text=True)

    def run(self, forge, variables, *, nightly=False, expressions=()):
        """The result of the job's last command, or of the first that fails."""
        path = self.repo.root / list(FILES[forge].values())[-1 if nightly else 0]
        if forge == "gitee":
            return self.shell(textwrap.dedent(path.read_text().split("'''")[1]), variables)
        workflow = yaml.safe_load(path.read_text())
        if forge == "gitlab":
            script = workflow["npuci-nightly" if nightly else ".npuci-merge-request"]["script"]
            cache = {"NPUCI_CACHE": f"{self.repo.root}/.npuci-cache"}
            return self.shell("\n".join([*workflow[".npuci"]["before_script"], *script]), variables | cache)
        (job,) = workflow["jobs"].values()
        (added := self.folder / "path").write_text("")
        for step in (step for step in job["steps"] if "run" in step):
            assert "${{" not in step["run"]  # a branch's name would become part of the command
            own = {name: dict(expressions).get(value.strip("${} "), "") for name, value in step.get("env", {}).items()}
            own["PATH"] = ":".join([*added.read_text().split(), self.env["PATH"]])
            done = self.shell(step["run"], variables | own | dict.fromkeys(["GITHUB_PATH", "ATOMGIT_PATH"], str(added)))
            if done.returncode:
                break
        return done


def pull_request(forge, server, folder):
    """The variables and the expressions that the forge's CI system gives a pull request's run."""
    event = {"pull_request": {"number": 7, "head": {"sha": server.head}, "base": {"ref": "main"}}}
    (folder / "event.json").write_text(json.dumps(event))
    github = {"GITHUB_ACTIONS": "true", "GITHUB_API_URL": server.api_url, "GITHUB_REPOSITORY": "acme/ops"}
    github["GITHUB_EVENT_PATH"] = str(folder / "event.json")
    variables = {
        "github": github,
        "gitea": github | {"GITEA_ACTIONS": "true"},
        "gitcode": {  # with no event file and no pull request's ref
            "ATOMGIT_ACTIONS": "true",
            "ATOMGIT_API_URL": server.api_url,
            "ATOMGIT_REPOSITORY": "acme/ops",
            "ATOMGIT_REF": "main",
            "ATOMGIT_TOKEN": "cannot-write",
        },
        "gitlab": {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": server.api_url,
            "CI_PROJECT_PATH": "acme/ops",
            "CI_MERGE_REQUEST_IID": "7",
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
            "NPUCI_FORGE_TOKEN": TOKEN,
        },
        "gitee": {
            "JENKINS_URL": server.url,
            "giteeTargetRepoHttpUrl": f"{server.url}/acme/ops.git",
            "giteePullRequestIid": "7",
            "giteeTargetBranch": "main",
            "GITEE_TOKEN": TOKEN,
            "NPUCI_HISTORY": str(folder / "history.sqlite3"),
        },
    }
    expressions = dict.fromkeys(["github.token", "secrets.NPUCI_FORGE_TOKEN"], TOKEN)
    for name, value in {"number": "7", "base.ref": "main", "head.sha": server.head}.items():
        expressions[f"atomgit.event.pull_request.{name}"] = value
    return variables[forge], expressions


def test_a_workflow_installs_npuci_and_checks_a_pull_request_in_a_fresh_repo(tmp_path):
    repo = Repo(tmp_path / "repo")
    shutil.copytree(ROOT / "examples/asc-cmake", repo.root / "axpy", ignore=shutil.ignore_patterns("pipeline.yaml"))
    repo.git("init", "-q", "-b", "main")
    assert "Wrote .github/workflows/npuci.yml" in repo.npuci("init", "--workflow", "github").expect(0).stdout
    repo.commit()
    repo.git("checkout", "-qb", "topic")
    repo.append("axpy/axpy.asc")
    with fake_forge("github", repo.commit()) as server:
        variables, expressions = pull_request("github", server, tmp_path)
        expressions["secrets.NPUCI_SOURCE || vars.NPUCI_SOURCE"] = ROOT.as_uri()
        done = Runner(repo, tmp_path / "runner").with_real_pip().run("github", variables, expressions=expressions)
    assert done.returncode == 0, done.stdout + done.stderr
    assert server.states()["npuci-emulated"] == "success"
    assert list(tmp_path.glob("runner/npuci-venv/lib/*/site-packages/npuci/scaffold/templates/workflows/steps.j2"))


@pytest.mark.parametrize("forge", FORGES)
def test_each_forges_commands_run_the_nightly_and_fail_a_bad_pull_request(repo, tmp_path, forge):
    list(write_workflows(repo.root, forge, InstallSource("git+https://git.example.org/npuci.git@1234")))
    repo.commit()
    runner = Runner(repo, tmp_path / "runner").with_quick_python()
    night = runner.run(forge, {"NPUCI_HISTORY": str(tmp_path / "history.sqlite3")}, nightly=True)
    assert night.returncode == 0, night.stdout + night.stderr

    repo.git("checkout", "-q", "--detach")
    repo.append(repo.kernel("mul"), "WRONG")
    # There is no stand-in for Gitea's API, so there it is a fork's pull request, which gets no token.
    with fake_forge("github" if forge == "gitea" else forge, repo.commit()) as server:
        variables, expressions = pull_request(forge, server, tmp_path)
        done = runner.run(forge, variables, expressions=expressions)
    assert done.returncode == 1, done.stdout + done.stderr
    assert ("GITEA_TOKEN is not set" if forge == "gitea" else "Published npuci for") in done.stdout + done.stderr
    assert [job["op"] for job in json.loads((repo.root / "reports/latest/summary.json").read_text())["jobs"]] == ["mul"]


def test_a_workflow_that_cannot_know_where_npuci_is_says_what_to_set(repo, tmp_path):
    assert "NPUCI_SOURCE" in list(write_workflows(repo.root, "github", InstallSource()))[-1]
    done = Runner(repo, tmp_path / "runner").with_quick_python().run("github", {})
    assert "NPUCI_SOURCE: Set this variable" in done.stderr


@pytest.mark.parametrize(("forge", "template"), TEMPLATES)
def test_the_examples_keep_their_promises(forge, template):
    text = render(forge, template, Needs())
    assert ("NPUCI_WEBHOOK_SECRET" in text) == ("nightly --resume" in text)
    assert "submodule" in text.lower()
    if forge != "gitee":
        code = yaml.safe_dump(yaml.safe_load(render(forge, template, Needs(lfs=True, torch=False))), width=1000)
        assert re.search(r"fetch-depth: 0|GIT_DEPTH: '0'", code)
        assert not re.search(r"pull_request_target|workflow_run|issue_comment|pytorch", code)


@pytest.mark.parametrize("forge", ["github", "gitea"])
def test_a_pull_request_runs_again_when_its_base_changes(forge):
    triggers = yaml.safe_load(render(forge, "npuci.yml", Needs()))[True]  # YAML's `on`
    assert set(triggers["pull_request"]["types"]) == {"opened", "synchronize", "reopened", "edited"}


@pytest.mark.parametrize(
    ("own", "stage"),
    [
        ("job: {script: !reference [.a, b]}", "test"),
        ("stages: [build, test]", "test"),
        ("\ufeffstages: # in order\r\n- .pre\r\n\r\n- 'check it' # first\r\n- deploy\r\ntest: {}", "check it"),
    ],
)
def test_gitlabs_own_file_is_kept_and_its_stages_are_used(repo, own, stage):
    repo.write({".gitlab-ci.yml": own.encode()})
    assert "- local: .gitlab/npuci.gitlab-ci.yml" in "".join(write_workflows(repo.root, "gitlab", InstallSource()))
    assert (repo.root / ".gitlab-ci.yml").read_bytes() == own.encode()
    assert yaml.safe_load((repo.root / ".gitlab/npuci.gitlab-ci.yml").read_text())[".npuci"]["stage"] == stage


@pytest.mark.parametrize("forge", FORGES)
def test_a_second_init_writes_nothing(repo, forge):
    list(write_workflows(repo.root, forge, InstallSource()))
    assert all(line.startswith("Kept") for line in write_workflows(repo.root, forge, InstallSource()))


def test_an_unknown_forge_is_refused_before_anything_is_written(repo):
    assert "Did you mean 'github'" in repo.npuci("init", "--workflow", "githib").expect(2).stderr
    assert not repo.git("status", "--porcelain")


@pytest.mark.parametrize(
    ("record", "url", "warns"),
    [
        (
            {"url": "https://me:5ecret@git.example/n.git", "vcs_info": {"vcs": "git", "commit_id": "12ab"}},
            "git+https://git.example/n.git@12ab",
            False,
        ),
        (
            {"url": "https://files.example/n.whl?token=5ecret", "archive_info": {"hashes": {"sha256": "34cd"}}},
            "https://files.example/n.whl#sha256=34cd",
            False,
        ),
        ({"url": "file:///a%20b/$(x)'\"", "dir_info": {}}, "file:///a%20b/%24%28x%29%27%22", True),
    ],
)
def test_the_origin_is_what_pip_recorded_less_any_password(record, url, warns):
    assert (origin_in(record).url, bool(origin_in(record).warning)) == (url, warns)


def test_a_checkouts_origin_is_its_commit_on_a_remote_that_has_it(repo):
    record = {"url": repo.root.as_uri(), "dir_info": {"editable": True}}
    repo.git("remote", "add", "origin", "git@git.example:team/npuci.git")
    repo.git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert origin_in(record).url == f"git+ssh://git@git.example/team/npuci.git@{repo.git('rev-parse', 'HEAD')}"
    repo.commit("Not pushed")
    assert origin_in(record).url == repo.root.as_uri()
