"""The repo's own `steps`, from pipeline.yaml to every report."""

import json
import shlex

import pytest
from support.cards import FakeHost

from npuci.config.load import load_config
from npuci.errors import UsageError
from npuci.forge.context import Overrides, detect
from npuci.forge.triggers import trigger_of
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan

BOTH = ["atlas-a2", "ascend-950"]
RELEASE = {
    "publish": {"run": "cat dist/*", "needs": ["wheel", "ops"], "when": "tag"},
    "wheel": {"run": "mkdir dist; echo {soc} > dist/{target}.whl", "targets": BOTH, "artifacts": "dist/*.whl"},
    "format": {"run": "! git grep -n UGLY -- ':!pipeline.yaml'"},
}
WHEELS = {"wheel on atlas-a2", "wheel on ascend-950"}


def steps_of(run, key="status"):
    return {(step["name"], step["target"]): step[key] for step in run.summary["steps"]}


def log_of(repo, run, name):
    (path,) = (step["log"] for step in run.summary["steps"] if step["name"] == name)
    return (repo.root / "reports" / path).read_text()


@pytest.fixture
def planned(repo, monkeypatch):
    """Plans in this process, and gives the names of the steps."""
    for name, value in repo.env.items():
        monkeypatch.setenv(name, value)

    def plan(**selectors):
        return {str(step.id) for step in make_plan(Project(load_config(repo.root)), Selection(**selectors)).steps}

    return plan


def test_steps_hand_on_artifacts_and_are_reused(project):
    project.configure(steps=RELEASE)
    project.append("README.md", str(project.root))  # the hub's cache is shared with the other tests
    run = project.npuci("ci", "--event", "tag", "--export", "../out").expect(0)
    everything = [("format", None), ("wheel", "atlas-a2"), ("wheel", "ascend-950"), ("publish", None)]
    assert steps_of(run) == dict.fromkeys(everything, "passed")
    assert list(steps_of(run))[-1] == ("publish", None)
    assert log_of(project, run, "publish").split() == ["ascend950", "ascend910b"]
    assert (project.root / "../out/ascend-950/wheel/dist/ascend-950.whl").read_text() == "ascend950\n"
    assert [(step["name"], step["target"], step["status"]) for step in run.job["steps"]] == [
        (name, "atlas-a2", "passed") for name in ("lint", "build", "test")
    ]
    assert set(steps_of(project.npuci("ci", "--event", "tag").expect(0), "reused").values()) == {True}


def test_a_step_sees_ignored_files_and_fails_the_run_in_every_report(repo):
    repo.configure(steps={"format": RELEASE["format"], "after": {"run": "true", "needs": "format"}})
    repo.commit()
    repo.append("README.md", "UGLY <b>")
    run = repo.npuci("ci", "--changed").expect(1)
    assert (run.summary["jobs"], run.summary["verdict"]) == ([], "failed")
    assert steps_of(run) == {("format", None): "failed", ("after", None): "blocked"}
    assert "README.md:2:UGLY" in run.stdout
    assert "It did not run, because it needs format (failed)." in run.stdout
    assert 'data-op="format"' in (repo.root / "reports/index.html").read_text()
    assert "UGLY &lt;b&gt;" in (repo.root / "reports/ops/format.html").read_text()
    assert 'name="format"' in (repo.root / "reports/latest/junit.xml").read_text()

    repo.write({"README.md": "neat\n"})
    assert set(steps_of(repo.npuci("ci", "--failed").expect(0)).values()) == {"passed"}
    rerun = shlex.split(steps_of(run, "rerun")["after", None])
    again = repo.npuci(*rerun[rerun.index("ci") :]).expect(0)
    assert (len(steps_of(again)), again.summary["jobs"], again.summary["run"]["partial"]) == (2, [], True)


def test_a_step_that_needs_the_ops_does_not_run_if_one_fails(repo, tmp_path):
    repo.configure(steps={"publish": {"run": f"touch {tmp_path}/published", "needs": "ops"}})
    repo.append(repo.kernel("mul"), "WRONG")
    run = repo.npuci("ci", "--steps", "publish").expect(1)
    assert steps_of(run, "message") == {("publish", None): "It did not run, because it needs mul on atlas-a2 (failed)."}
    assert not (tmp_path / "published").exists()


def test_exit_status_0_is_not_enough_where_other_evidence_disagrees(repo):
    def report(element):
        return f"echo '<testsuite><testcase name=\"t\">{element}</testcase></testsuite>' > {{junit}}"

    same_path = {"run": "echo {target} > same", "targets": BOTH, "artifacts": "same"}
    steps = {
        "sound": {"run": report("")},
        "failing": {"run": report("<failure/>")},
        "skipping": {"run": report("<skipped/>")},
        "truncated": {"run": "echo '<testsuite>' > {junit}"},
        "lines": {"run": "false\ntrue"},
        "lazy": {"run": "true", "artifacts": "README.md"},
        "history": {"run": "git diff --name-only origin/main | cat"},
        "hanging": {"run": "sleep 600", "timeout": 0.2},
        "made": same_path,
        "clash": {"run": "true", "needs": "made"},
    }
    repo.configure(steps=steps)
    found = {name: status for (name, _), status in steps_of(repo.npuci("ci", "--steps", ",".join(steps))).items()}
    assert found == dict.fromkeys(steps, "failed") | {"sound": "passed", "made": "passed", "skipping": "untested"}


def test_a_steps_folder_is_a_clean_checkout_with_its_links(repo):
    repo.write({"文档/说明.txt": "一\r\n", ".gitignore": "*.txt\n"})
    (repo.root / "latest").symlink_to("文档")
    repo.git("add", "-f", "文档")
    look = 'test -L latest; test -z "$(git status --porcelain)"; git ls-files -z | tr "\\0" "\\n"'
    narrow = {"run": "git ls-files", "inputs": "*.md"}
    repo.configure(steps={"look": {"run": f"set -e; {look}"}, "narrow": narrow})
    repo.commit()
    run = repo.npuci("ci", "--steps", "look,narrow").expect(0)
    assert log_of(repo, run, "look").split() == repo.git("-c", "core.quotePath=false", "ls-files").split()
    assert log_of(repo, run, "narrow") == "README.md\n"


def test_a_step_with_cards_holds_them(repo, tmp_path):
    repo.env |= FakeHost(tmp_path / "host", cards=2).env
    step = {"run": "echo on $ASCEND_RT_VISIBLE_DEVICES", "pool": "cpu", "cards": 2}
    repo.configure(steps={"smoke": step}, pools={"cpu": {"device": "ascend"}})
    assert log_of(repo, repo.npuci("ci", "--steps", "smoke").expect(0), "smoke") == "on 0,1\n"


def test_the_nightly_runs_its_steps_once_and_reports_them(repo, tmp_path):
    tonight = {"run": f"echo ran >> {tmp_path}/runs; false", "when": "nightly"}
    repo.configure(steps={"tonight": tonight, "by-day": {"run": "true", "when": "push"}})
    repo.commit()
    assert steps_of(repo.npuci("nightly").expect(1)) == {("tonight", None): "failed"}
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert "tonight" in json.dumps(json.loads((repo.root / "reports/latest/nightly.json").read_text())["newly_failing"])


def test_which_steps_each_selector_chooses(repo, planned):
    docs = {"run": "true", "inputs": "*.md"}
    site = {"run": "true", "inputs": "check.sh", "needs": "docs"}
    per_target = {"run": "true", "targets": BOTH, "needs": "wheel", "when": "tag"}
    repo.configure(steps=RELEASE | {"docs": docs, "site": site, "sign": per_target})
    repo.commit()
    usual = {"format", *WHEELS}
    assert planned() == usual | {"docs", "site"}
    assert planned(changed=True) == planned(ops=("add",)) == planned(steps=()) == set()
    assert planned(steps=("publish",), event="tag") == {"publish", *WHEELS}
    assert planned(steps=("sign",), event="tag", targets=("atlas-a2",)) == {"sign on atlas-a2", "wheel on atlas-a2"}
    on_a2 = {"format", "docs", "site", "wheel on atlas-a2", "sign on atlas-a2"}
    assert planned(event="tag", targets=("atlas-a2",)) == on_a2
    repo.append(repo.kernel("add"))
    assert planned(changed=True) == usual
    for path in ("README.md", "check.sh"):  # one is needed by the step of the other
        repo.append(path, "#")
        assert planned(changed=True) == usual | {"docs", "site"}
        repo.git("checkout", path)
    with pytest.raises(UsageError, match="Add `--event tag`"):
        planned(steps=("publish",))
    with pytest.raises(UsageError, match="Did you mean 'format'"):
        planned(steps=("fromat",))


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ({"a": {"needs": "b"}, "b": {"needs": "c"}, "c": {"needs": "a"}}, "in a circle: . -> . -> . -> ."),
        ({"a": {"needs": "a"}}, "in a circle: a -> a"),
        ({"wheel": {}, "a": {"needs": "whel"}}, "no such step. Did you mean 'wheel'"),
        ({"a": {"when": "tag"}, "b": {"needs": "a"}}, "'b' needs 'a', which does not run on pull_request"),
        ({"ops": {}}, "another name"),
        ({"add": {}}, "an op is called 'add' too"),
        ({"a": {"targets": "atlas"}}, "no target 'atlas'. Did you mean 'atlas-a2'"),
        ({"a": {"pool": "gpu"}}, "no pool 'gpu'"),
        ({"a": {"cards": 1}}, "Add 'targets' or 'pool'"),
        ({"a": {"when": "merge"}}, "pull_request"),
        ({"a": {"run": "make {soc}"}}, "placeholders need 'targets'"),
        ({"a": {"run": "make {op}", "targets": "atlas-a2"}}, "unknown placeholder {op}"),
        ({"a": {"inputs": "nowhere"}}, "no file matches"),
        ({"a": {"artifacts": "../up"}}, "below the repo's root"),
    ],
)
def test_a_mistake_is_refused_with_its_place(repo, planned, steps, complaint):
    repo.configure(steps={name: {"run": "true"} | keys for name, keys in steps.items()})
    with pytest.raises(UsageError, match=rf"pipeline\.yaml:\d+.*{complaint}"):
        planned()


def test_a_circle_exits_2_and_plan_lists_the_steps(repo):
    repo.configure(steps=RELEASE)
    listed = [(step["name"], step["target"]) for step in repo.plan()["steps"]]
    assert listed == [("wheel", "atlas-a2"), ("wheel", "ascend-950"), ("format", None)]
    assert "Did you mean 'tag'" in repo.npuci("plan", "--event", "tags").expect(2).stderr
    repo.configure(steps={"a": {"run": "true", "needs": "a"}})
    assert "circle" in repo.npuci("ci").expect(2).stderr


@pytest.mark.parametrize(
    ("variables", "trigger"),
    [
        ("", "manual"),
        ("GITHUB_ACTIONS=1 GITHUB_EVENT_NAME=push GITHUB_REF=refs/heads/main", "push"),
        ("GITHUB_ACTIONS=1 GITHUB_EVENT_NAME=push GITHUB_REF=refs/tags/v1", "tag"),
        ("GITHUB_ACTIONS=1 GITHUB_EVENT_NAME=pull_request GITHUB_REF=refs/pull/3/merge", "pull_request"),
        ("GITHUB_ACTIONS=1 GITHUB_EVENT_NAME=merge_group GITHUB_REF=refs/heads/queue", "pull_request"),
        ("GITEA_ACTIONS=1 GITHUB_EVENT_NAME=schedule", "nightly"),
        ("ATOMGIT_ACTIONS=1 ATOMGIT_EVENT_NAME=Schedule", "nightly"),
        ("GITLAB_CI=1 CI_PIPELINE_SOURCE=push CI_COMMIT_TAG=v1", "tag"),
        ("GITLAB_CI=1 CI_PIPELINE_SOURCE=web", "manual"),
        ("JENKINS_URL=x BRANCH_NAME=main", "push"),
    ],
)
def test_the_event_comes_from_the_ci_system(variables, trigger):
    environ = dict(word.split("=") for word in variables.split())
    assert trigger_of(detect(environ, Overrides()), environ) == trigger
