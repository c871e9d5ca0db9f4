"""Pull requests as polls find them, with no webhook: their life cycle, commands, and faults on the way."""

import pytest
from forge.fake_forge import Reply
from hosted import ENVIRON, hosted
from support.server import Server, eventually


@pytest.fixture
def forge(tmp_path):
    with hosted(tmp_path) as forge:
        yield forge


@pytest.fixture
def server(forge, tmp_path):
    with Server(tmp_path / "server", {"ops": forge.settings(branches=["release/*"])}, ENVIRON, max_runs=1) as server:
        server.ended()
        yield server


def is_testing(server, run):
    return eventually(lambda: any(job.state == "testing" for job in server.jobs(run).values()))


def test_drafts_pushes_and_a_new_base(server, forge):
    forge.push("HOLD", draft=True, title="half a character: \ud83d")
    eventually(lambda: sum(request.path.endswith("/pulls/7") for request in forge.requests) > 1)
    assert not server.runs(pr=7)

    forge.pull["draft"] = False
    first = server.reaches("running", pr=7)
    is_testing(server, first)
    forge.push()
    second = server.reaches("running", after=first)
    assert forge.shows("error", commit=first.commit)["description"].startswith(f"Superseded by {second.commit[:10]}")

    forge.pull["base"] = "other"
    third = server.reaches("running", after=second)
    assert (third.commit, third.base) == (second.commit, "other")

    forge.pull["draft"] = True
    assert "draft" in server.ended(pr=7).summary
    eventually(lambda: not forge.pending())
    assert [run.state for run in server.runs(pr=7)] == ["cancelled"] * 3


def test_commands(server, forge):
    forge.push("HOLD")
    first = server.reaches("running", pr=7)
    forge.add_comment("/npuci full", "writer", edited=True)
    forge.add_comment("Try this:\n```\n/npuci full\n```\n> /npuci full", "writer")
    forge.add_comment("/npuci full", "reader")
    forge.add_comment("Not now.\r\n/npuci cancel\r\n", "writer")
    assert server.ended(pr=7).summary == "Cancelled by writer"
    forge.held.unlink()

    forge.add_comment("/npuci retry", "writer")
    forge.said("The commands are retest")
    assert len(server.runs(pr=7)) == 1

    forge.add_comment("/npuci compare", "writer")
    compared = server.ended(after=first)
    assert f"--compare --base {compared.since}" in server.jobs(compared)["mul", "atlas-a2"].result.rerun

    forge.add_comment("/npuci retest", "writer")
    again = server.ended(after=compared)
    assert (again.verdict, again.choices.compare) == ("passed", True)
    forge.shows("success")


def test_queued_work_shows_at_once_and_a_merge_queue_counts_the_entries_ahead(server, forge):
    repo = forge.repo
    held = forge.push("HOLD")
    server.reaches("running", pr=7)
    repo.git("checkout", "-q", "--detach", held)
    repo.append(repo.kernel("add"))
    entry = repo.commit()
    repo.git("branch", "gh-readonly-queue/main/pr-8-0123abcd")
    repo.git("branch", "unwatched")
    check = forge.shows("pending", commit=entry)
    queued = server.runs(commit=entry)[0]
    assert (queued.state, check["target_url"]) == ("queued", f"{server.url}/runs/{queued.id}")

    forge.held.unlink()
    forge.shows("success", commit=entry)
    assert len(server.jobs(queued)) == 2
    assert len(server.runs(commit=entry)) == 1


def test_a_broken_pipeline_yaml_fails_that_run_alone(server, forge):
    repo = forge.repo
    sound = (repo.root / "pipeline.yaml").read_text()
    forge.push(files={"pipeline.yaml": sound.replace("targets:", "targts:")})
    assert "targts" in forge.shows("error")["description"] + forge.said("no verdict")

    repo.write({"pipeline.yaml": "version: [1"})
    assert server.ended(commit=repo.commit()).verdict == "error"
    assert server.ended(commit=forge.push(files={"pipeline.yaml": sound}, onto="main")).verdict == "passed"
    eventually(lambda: not forge.pending())


def test_nothing_is_lost_or_done_twice_when_the_server_and_the_forge_go_down(forge, tmp_path):
    def down(_):
        return Reply(502, b"Bad Gateway")

    with Server(tmp_path / "server", {"ops": forge.settings(poll=3600)}, ENVIRON) as server:
        server.ended()
        forge.interfere = down
        forge.push("HOLD", draft=True)
        forge.add_comment("/npuci retest", "writer")
        forge.hook(server, about="comment")
        server.kill()

        # With an empty list of pull requests, only the stored webhook can lead to the run.
        forge.interfere = lambda request: Reply(200, []) if request.path.endswith("/pulls") else None
        run = server.start().reaches("running", pr=7)
        is_testing(server, run)
        assert server.stop() == 0
        assert server.runs(pr=7)[0].state == "queued"

        forge.interfere = down
        forge.held.unlink()
        assert server.start().ended(pr=7).verdict == "passed"
        eventually(lambda: "Posting the results of ops: GitHub answered 502" in server.log)
        server.kill()

        forge.interfere = lambda request: None
        server.start()
        forge.shows("success")
        forge.said("passed")
        forge.push(draft=False)
        forge.hook(server)
        later = server.ended(commit=forge.head)
        assert [each.id for each in server.runs(pr=7)] == [run.id, later.id]
        eventually(lambda: not forge.pending())
