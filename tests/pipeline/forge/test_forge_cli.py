"""`ci --publish` through the real command line, as on GitHub Actions."""

import json
import signal

import pytest
from fake_forge import TOKEN, Reply, fake_forge
from support.repo import wait_until

from npuci.forge.context import TOKEN_VARIABLES

MEASURE = r"""
figure=$(sed -n 's/^mere //p' "out/lib$1.so")
echo "<testsuite><testcase name='test_kernel'><properties><property name='npu.precision.mere' value='$figure'/>
<property name='npu.timing.median_us' value='${figure#0.}'/></properties></testcase></testsuite>" > "$2"
"""


@pytest.fixture
def forge():
    with fake_forge("github", "") as forge:
        yield forge


def pull_request(repo, forge, files):
    """Commits the files on a branch, and gives the variables of a run on it."""
    repo.git("checkout", "-qb", "topic")
    repo.write(files)
    forge.head = repo.commit()
    event = repo.root.parent / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": 7, "head": {"sha": forge.head}, "base": {"ref": "main"}}}))
    return {
        "GITHUB_ACTIONS": "true",
        "GITHUB_API_URL": forge.api_url,
        "GITHUB_REPOSITORY": "acme/ops",
        "GITHUB_REF": "refs/pull/7/merge",
        "GITHUB_EVENT_PATH": str(event),
        "GITHUB_STEP_SUMMARY": str(repo.root.parent / "summary.md"),
        "GITHUB_TOKEN": TOKEN,
    }


def test_no_token_reaches_a_job_a_log_or_a_report(repo, forge):
    repo.configure(pools={"cpu": {"device": "none", "pass_env": ["*"]}})
    repo.set_step("build", run="env; sh build.sh {op} {arch}")
    repo.set_step("test", run="env; exit 1")
    variables = pull_request(repo, forge, {}) | dict.fromkeys(TOKEN_VARIABLES, TOKEN) | {"HARMLESS": "seen-by-jobs"}
    variables["NPUCI_WEBHOOK"] = f"{forge.url}/{TOKEN}"
    run = repo.npuci("ci", "--publish", env=variables).expect(1)
    files = [path for folder in (repo.root / "reports", repo.cache) for path in folder.rglob("*") if path.is_file()]
    written = b"".join(path.read_bytes() for path in files).decode(errors="replace")
    assert "seen-by-jobs" in written
    assert TOKEN not in written + run.output + str(forge.comments) + str(forge.checks)
    assert forge.states()["npuci"] == "failure"


def test_a_compiler_error_is_annotated_without_publish(repo, forge):
    variables = pull_request(repo, forge, {repo.kernel("add"): "#error no such intrinsic\n"})
    run = repo.npuci("ci", "--changed", env=variables).expect(1)
    assert f"::error file={repo.kernel('add')},line=1,col=2,title=add on atlas-a2::#error no such" in run.stdout
    assert "no such intrinsic" in (repo.root.parent / "summary.md").read_text()
    assert forge.requests == []


def test_figures_are_shown_against_main(repo, forge):
    repo.write({"check.sh": MEASURE, repo.kernel("mul"): "mere 0.25\n"})
    repo.commit()
    repo.npuci("ci", "--ops", "mul").expect(0)
    repo.npuci("ci", "--changed", "--publish", env=pull_request(repo, forge, {repo.kernel("mul"): "mere 0.75\n"}))
    assert "| `mul` | `atlas-a2` | 2.50e-01 → 7.50e-01 |  | 25 µs → 75 µs (+200%) |" in forge.comments[0]["body"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_checks_as_errors(repo, forge, stop):
    repo.set_step("test", run="sleep 600")
    process = repo.start("ci", "--publish", env=pull_request(repo, forge, {}))
    wait_until(lambda: list(forge.states().values()) == ["pending"] * 3)
    process.send_signal(stop)
    repo.finish(process).expect(130)
    assert list(forge.states().values()) == ["error"] * 3


def test_a_push_of_documents_does_not_clear_a_failure_of_main(repo, forge):
    repo.append(repo.kernel("mul"), "WRONG")
    before = repo.commit()
    repo.npuci("ci", "--ops", "mul").expect(1)
    repo.append("README.md")
    forge.head = repo.commit()
    flags = "--forge", "github", "--api-url", forge.api_url, "--repo", "acme/ops"
    run = repo.npuci("ci", "--changed", "--base", before, "--publish", *flags, env={"GITHUB_TOKEN": TOKEN}).expect(1)
    assert (run.job["reasons"], forge.states()["npuci"]) == (["it is failing on main"], "failure")


def test_a_broken_pipeline_file_ends_the_check_as_an_error(repo, forge):
    repo.npuci("ci", "--publish", env=pull_request(repo, forge, {"pipeline.yaml": "targets: [\n"})).expect(2)
    assert forge.states() == {"npuci": "error"}


def test_a_forge_that_is_down_loses_no_result(repo, forge):
    variables = pull_request(repo, forge, {repo.kernel("mul"): "// tuned\n"})
    forge.interfere = lambda request: Reply(503, {"message": "Maintenance"}, {"Retry-After": 3600})
    run = repo.npuci("ci", "--changed", "--publish", env=variables).expect(0)
    assert run.job["status"] == "passed"
    assert "Could not publish the checks: GitHub answered 503: Maintenance" in run.stderr


def test_a_target_with_nothing_to_test_keeps_its_emulated_name(repo, forge):
    """Or a required name would be posted for some pull requests and not for others."""
    targets = repo.pipeline["targets"]
    targets["ascend-950"]["pool"] = "emulated"
    repo.configure(targets=targets, pools={"cpu": {"device": "none"}, "emulated": {"device": "emulator"}})
    repo.commit()
    variables = pull_request(repo, forge, {repo.kernel("mul"): "// tuned\n"})
    repo.npuci("ci", "--changed", "--publish", env=variables).expect(0)
    assert set(forge.states()) == {"npuci-emulated", "npuci/atlas-a2", "npuci-emulated/ascend-950"}
