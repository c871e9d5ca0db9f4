"""`nightly` and `bisect` through the real command line."""

import json
import signal

import pytest
from fake_forge import Reply, serving
from support.cards import FakeHost
from support.repo import QUICK_TEST, Repo, wait_until

from npuci.history.store import History

JOB = ("--op", "add", "--target", "atlas-a2")


@pytest.fixture
def repo(tmp_path):
    """A test logs its op in `ran`, and then obeys `outside/<op>.sh`, which is no input of its job."""
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"], "mul": ["arch22"]})
    repo.outside = tmp_path / "outside"
    repo.outside.mkdir()
    obey = f'echo $1 >> "{tmp_path}/ran"; cd "{repo.outside}"; [ ! -f $1.sh ] || . ./$1.sh; cd "$OLDPWD"\n'
    repo.write({"check.sh": obey + QUICK_TEST})
    repo.commit()
    return repo


@pytest.fixture
def chat(repo):
    messages = []
    with serving(lambda request: messages.append(request.body) or Reply(200, {})) as url:
        repo.env["NPUCI_WEBHOOK"] = f"{url}/hook"
        yield messages


def digest(repo):
    return json.loads((repo.root / "reports/latest/nightly.json").read_text())


def ran(repo):
    """The ops that were tested since the last call."""
    log = repo.outside.with_name("ran")
    ops = log.read_text().split()
    log.write_text("")
    return ops


def change(repo, op, line="// tuned", subject="Tune"):
    repo.append(repo.kernel(op), line)
    return repo.commit(subject)


def test_a_fault_among_twenty_commits_is_named(repo, chat):
    repo.npuci("ci").expect(0)
    first = repo.npuci("nightly").expect(0)
    assert {(job["reused"], job["build"]) for job in first.jobs.values()} == {(False, "built")}
    for number in range(20):
        if number == 12:
            culprit = change(repo, "add", "WRONG", "Unroll the 循环")
        else:
            change(repo, "mul" if number % 3 else "add")
    head = repo.git("rev-parse", "HEAD")
    ran(repo)

    run = repo.npuci("nightly").expect(1)
    (entry,) = digest(repo)["newly_failing"]
    assert (entry["op"], entry["cause"], [commit["id"] for commit in entry["commits"]]) == ("add", "commit", [culprit])
    named = f'Broken by {culprit[:10]} "Unroll the 循环"'
    assert named in run.stdout
    assert named in chat[-1]["text"]
    assert culprit[:10] in (repo.root / "reports/ops/add.html").read_text()
    assert ran(repo).count("add") <= 7  # the night, two retries, the last good commit, and 3 among add's 7 commits
    assert (repo.git("rev-parse", "HEAD"), repo.git("status", "--porcelain")) == (head, "")

    repo.npuci("nightly").expect(1)
    assert [len(chat[-1][group]) for group in ("newly_failing", "still_failing")] == [0, 1]
    assert sorted(ran(repo)) == ["add", "mul"]

    by_hand = repo.npuci("bisect", *JOB).expect(0)
    assert named in by_hand.stdout
    assert "(build: built)" not in by_hand.stdout

    repo.write({repo.kernel("add"): "// mended\n"})
    repo.commit()
    repo.npuci("nightly").expect(0)
    assert [entry["op"] for entry in chat[-1]["fixed"]] == ["add"]


def test_a_pass_on_the_retry_is_flaky_and_a_failure_with_no_change_is_a_blind_spot(repo):
    repo.npuci("nightly").expect(0)
    repo.append("README.md")
    repo.commit()
    (repo.outside / "add.sh").write_text("rm add.sh; exit 1")
    (repo.outside / "mul.sh").write_text("exit 1")
    run = repo.npuci("nightly").expect(1)
    assert run.jobs["add", "atlas-a2"]["status"] == "passed"
    assert [(entry["op"], entry["cause"]) for entry in digest(repo)["flaky"]] == [("add", "flake")]
    assert [(entry["op"], entry["cause"]) for entry in digest(repo)["newly_failing"]] == [("mul", "blind-spot")]


def test_a_card_that_gives_wrong_results_is_told_from_the_op(repo, tmp_path):
    repo.env |= FakeHost(tmp_path / "host", cards=3).env
    repo.configure(pools={"cpu": {"device": "ascend"}})
    repo.commit()
    first_card = '[ -f card ] || echo "$ASCEND_RT_VISIBLE_DEVICES" > card\n'
    (repo.outside / "add.sh").write_text(first_card + '[ "$ASCEND_RT_VISIBLE_DEVICES" != "$(cat card)" ] || exit 1')
    repo.npuci("nightly").expect(0)
    (entry,) = digest(repo)["card_faults"]
    assert entry["op"] == "add"
    assert entry["text"].endswith(f"Check card {(repo.outside / 'card').read_text().strip()}.")


def test_a_change_of_configuration_is_not_blamed_on_a_kernel(repo):
    repo.npuci("nightly").expect(0)
    change(repo, "add")
    (repo.outside / "add.sh").write_text('[ -z "$STRICT" ] || exit 1')
    repo.set_step("test", env={"STRICT": "1"})
    culprit = repo.commit("Be strict")
    repo.npuci("nightly").expect(1)
    (entry,) = digest(repo)["newly_failing"]
    assert entry["cause"] == "environment"
    assert f'the configuration in {culprit[:10]} "Be strict"' in entry["text"]


def hold_mul(repo):
    """Starts a nightly, and waits until add's result is stored while mul's test still runs."""
    (repo.outside / "mul.sh").write_text("touch held; while [ -f mul.sh ]; do sleep 0.05; done")
    process = repo.start("nightly")
    wait_until((repo.outside / "held").exists)

    def stored():
        with History.open(repo.root / "reports/history.sqlite3") as history:
            return any(run.ending is None for run in history.runs())

    wait_until(stored)
    return process


def test_a_killed_nightly_resumes_and_none_overlaps_it(repo, chat):
    process = hold_mul(repo)
    try:
        assert "Another nightly is running" in repo.npuci("nightly").expect(3).stderr
        assert "did not run" in chat[-1]["text"]
    finally:
        process.kill()
        (repo.outside / "mul.sh").unlink()
    repo.finish(process)
    ran(repo)
    run = repo.npuci("nightly", "--resume").expect(0)
    assert [job["status"] for job in run.jobs.values()] == ["passed", "passed"]
    assert ran(repo) == ["mul"]
    repo.npuci("nightly", "--resume").expect(0)  # nothing is left to resume
    assert sorted(ran(repo)) == ["add", "mul"]


def test_a_failure_in_an_interrupted_night_is_still_new_at_the_next_commit(repo):
    repo.npuci("nightly").expect(0)
    culprit = change(repo, "add", "WRONG")
    process = hold_mul(repo)
    process.send_signal(signal.SIGTERM)
    repo.finish(process).expect(130)
    (repo.outside / "mul.sh").unlink()
    change(repo, "add")
    assert "starts anew" in repo.npuci("nightly", "--resume").expect(1).stdout
    assert digest(repo)["newly_failing"][0]["commits"][0]["id"] == culprit


def test_a_quiet_night_can_be_silent_and_a_dirty_tree_is_no_baseline(repo, chat):
    repo.configure(nightly={"notify": "changes"})
    assert "Not recorded as main's baseline" in repo.npuci("nightly").expect(0).stdout
    assert chat == []


def test_bisect_needs_no_history_and_looks_into_a_merge(repo):
    repo.git("checkout", "-qb", "topic")
    repo.append(repo.kernel("add"), "#error half done")
    repo.commit()
    repo.write({repo.kernel("add"): "// whole\n"})
    repo.commit()
    culprit = change(repo, "add", "WRONG")
    change(repo, "add")
    repo.git("checkout", "-q", "main")
    change(repo, "mul")
    repo.git("merge", "-q", "--no-edit", "topic")
    assert f"Broken by {culprit[:10]}" in repo.npuci("bisect", *JOB).expect(0).stdout


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (JOB, 0, "nothing to bisect"),
        (("--op", "add"), 2, "--target TARGET"),
        (("--op", "addd", "--target", "atlas-a2"), 2, "Did you mean 'add'?"),
        ((*JOB, "--good", "HEAD", "--bad", "HEAD~"), 2, "swapped"),
    ],
)
def test_bisect_explains_itself(repo, flags, status, words):
    assert words in repo.npuci("bisect", *flags).expect(status).output


def test_a_failure_that_only_the_whole_tree_shows_is_a_blind_spot_with_its_commit(repo):
    """The test computes the name of an ignored file, so no plan can see that it reads it."""
    repo.write({"check.sh": '[ "$1" != add ] || ! grep -qs WRONG do"cs/$1".txt || exit 1\n' + QUICK_TEST})
    repo.commit()
    repo.npuci("nightly").expect(0)
    change(repo, "mul")
    repo.write({"docs/add.txt": "WRONG\n"})
    culprit = repo.commit("Document add")
    change(repo, "mul")
    repo.npuci("ci").expect(0)

    failed = repo.npuci("nightly").expect(1).jobs["add", "atlas-a2"]
    (entry,) = digest(repo)["newly_failing"]
    assert (entry["cause"], [commit["id"] for commit in entry["commits"]]) == ("blind-spot", [culprit])
    assert "passes on its own inputs" in entry["text"]
    repo.npuci(*failed["rerun"].split()[1:]).expect(1)


def test_a_gated_target_over_four_nights(repo, tmp_path):
    repo.env |= FakeHost(tmp_path / "host", cards=1).env
    targets = {name: target | {"gate": "emulator"} for name, target in repo.pipeline["targets"].items()}
    repo.configure(targets=targets, pools={"cpu": {"device": "ascend"}})
    repo.commit()
    repo.npuci("nightly").expect(0)
    for night in range(3):
        if night == 1:
            repo.write({repo.kernel("add"): "// mended\n"})
            repo.commit()
            repo.npuci("nightly").expect(0)
            assert [entry["op"] for entry in digest(repo)["fixed"]] == ["add"]
            continue
        culprit = change(repo, "add", "WRONG")
        change(repo, "add")
        repo.npuci("nightly").expect(1)
        (entry,) = digest(repo)["newly_failing"]
        assert [commit["id"] for commit in entry["commits"]] == [culprit]
        assert culprit[:10] in (repo.root / "reports/index.html").read_text()
