"""`npuci serve` with no settings, which shows the runs of one checkout."""

from hosted import holdable
from support.server import Server, eventually


def test_it_shows_earlier_live_and_killed_runs_once_each(repo, tmp_path):
    held = holdable(repo, tmp_path / "gate")
    repo.commit()
    repo.npuci("ci", "--ops", "add").expect(0)
    repo.append(repo.kernel("mul"), "HOLD WRONG")
    with Server.of_checkout(repo) as server:
        earlier = server.ended()
        assert (earlier.verdict, earlier.choices.ops, len(server.jobs(earlier))) == ("passed", ("add",), 2)

        def start_held(after):
            process, run = repo.start("ci", "--changed"), server.reaches("running", after=after)
            path = eventually(lambda: server.jobs(run)["mul", "atlas-a2"].logs.get("test"))
            assert "tick" in server.get(f"/repos/{run.repo}/{path}").text
            return process, run

        process, killed = start_held(earlier)
        process.kill()
        process.communicate()
        assert server.ended().summary == "Its process ended without a verdict"

        process, live = start_held(killed)
        server.kill()
        held.unlink()
        repo.finish(process).expect(1)
        server.start()
        assert server.ended().verdict == "failed"
        assert server.jobs(live)["mul", "atlas-a2"].state == "failed"
        assert len(server.runs()) == 3

        repo.git("commit", "-q", "--allow-empty", "-m", "A later commit")
        token = server.log.partition("/login#")[2].split()[0]
        server.post(f"/api/v1/runs/{live.id}/rerun", headers={"Authorization": f"Bearer {token}"})
        again = server.ended(after=live)
        assert (again.verdict, list(server.jobs(again))) == ("failed", [("mul", "atlas-a2")])
        assert (again.commit, again.title) == (repo.git("rev-parse", "HEAD"), "A later commit")
    assert repo.git("status", "--short") == f"M {repo.kernel('mul')}"
