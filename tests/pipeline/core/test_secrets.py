"""Steps with secrets, where there is no server."""

import base64
import random
import string
from urllib.parse import quote

import pytest
from support.repo import wait_until

from npuci.execute.secrets import MaskedLog, masker

SECRET = "s3cr3t/+ 值-0123456789"
TELLS = 'echo "it is $KEY"; printf "me:%s" "$KEY" | base64; echo "$KEY" > "$HOME/left"'


def steps_of(run, key="status"):
    return {step["name"]: step[key] for step in run.summary["steps"]}


def files_that_hold(secret, *folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in paths if secret.encode() in path.read_bytes()]


def test_only_the_step_that_names_a_secret_gets_it_and_nothing_keeps_it(project, tmp_path):
    upload = {"run": f'{TELLS}; echo "$KEY" >> {tmp_path}/got', "secrets": "KEY", "needs": "other"}
    pools = {name: pool | {"pass_env": "*"} for name, pool in project.pipeline["pools"].items()}
    project.configure(steps={"upload": upload, "other": {"run": 'test -z "$KEY"'}}, pools=pools)
    project.set_step("test", run='test -z "$KEY" && python -m pytest {tests} --junitxml={junit}')
    for _ in range(2):
        run = project.npuci("ci", "--verbose", env={"KEY": SECRET}).expect(0)
    assert (tmp_path / "got").read_text() == f"{SECRET}\n" * 2
    assert "it is ***" in run.stdout
    assert SECRET not in run.output
    assert base64.b64encode(f"me:{SECRET}".encode()).decode()[4:20] not in run.output
    assert not files_that_hold(SECRET, project.root, project.cache)


def test_a_failures_message_is_masked_too(repo):
    report = "echo \"<testsuite><testcase name='$KEY'><failure message='$KEY'/></testcase></testsuite>\" > {junit}"
    repo.configure(steps={"upload": {"run": f'{report}; echo "error: bad $KEY"; false', "secrets": "KEY"}})
    run = repo.npuci("ci", "--steps", "upload", env={"KEY": SECRET}).expect(1)
    assert SECRET not in run.output
    assert not files_that_hold(SECRET, repo.root, repo.cache)


def test_it_does_not_run_without_its_secret_or_for_a_pull_request(repo, tmp_path):
    repo.configure(steps={"upload": {"run": f"touch {tmp_path}/ran", "secrets": "KEY"}})
    repo.commit()
    assert "The secret KEY is not set" in steps_of(repo.npuci("ci", "--steps", "upload").expect(3), "message")["upload"]
    assert not repo.npuci("ci", "--pr", 7, "--ops", "mul", env={"KEY": SECRET}).summary["steps"]
    forced = repo.npuci("ci", "--pr", 7, "--event", "push", "--steps", "upload", env={"KEY": SECRET}).expect(3)
    assert "gets no secrets" in steps_of(forced, "message")["upload"]
    assert not (tmp_path / "ran").exists()


def test_a_pass_on_the_emulator_releases_nothing_even_through_another_step(repo, tmp_path):
    upload = {"run": f"touch {tmp_path}/ran", "secrets": "KEY", "needs": "pack"}
    repo.configure(steps={"upload": upload, "pack": {"run": "true", "needs": "ops"}})
    repo.configure(pools={"cpu": {"device": "emulator"}})
    run = repo.npuci("ci", env={"KEY": SECRET})
    assert steps_of(run) == {"pack": "passed", "upload": "untested"}
    assert "needs passes on real cards" in steps_of(run, "message")["upload"]
    assert not (tmp_path / "ran").exists()


def test_a_resumed_nightly_does_not_repeat_it(repo, tmp_path):
    repo.configure(steps={"upload": {"run": f"echo began >> {tmp_path}/runs; sleep 600", "secrets": "KEY"}})
    repo.commit()
    killed = repo.start("nightly", env={"KEY": SECRET})
    wait_until((tmp_path / "runs").exists)
    killed.kill()
    repo.finish(killed)
    resumed = repo.npuci("nightly", "--resume", env={"KEY": SECRET}).expect(3)
    assert "its outcome is unknown" in steps_of(resumed, "message")["upload"]
    assert (tmp_path / "runs").read_text() == "began\n"


@pytest.mark.parametrize(
    ("keys", "said"),
    [({"when": "pull_request"}, "gets no secrets"), ({"artifacts": "x"}, "could hold one"), ({"cards": 1}, "another")],
)
def test_a_setting_that_would_let_a_secret_out_is_refused(repo, keys, said):
    repo.configure(steps={"upload": {"run": "true", "secrets": "KEY", **keys}})
    assert said in repo.npuci("plan").expect(2).stderr


@pytest.mark.parametrize("seed", range(30))
def test_no_cut_of_the_output_lets_a_secret_through(seed):
    chance, shown = random.Random(seed), []
    lines = ["".join(chance.choices(string.ascii_letters + '密钥/"', k=12)) for _ in range(chance.randint(1, 3))]
    secret = "\n".join(lines)
    data = f"a {secret} b {quote(secret, safe='')}\r\n{lines[0][:5]}\x1b[1m{lines[0][5:]} end".encode()
    log = MaskedLog(shown.append, masker([secret]))
    while data:
        size = chance.randint(1, 9)
        log.write(data[:size])
        data = data[size:]
    text = log.text()
    assert text == "".join(shown)
    assert text.replace("*", "").split() == ["a", "b", "end"]
