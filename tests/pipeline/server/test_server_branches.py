"""A team's server on a plain git repo: what pushes and the clock start."""

import time
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from hosted import holdable
from support.repo import Repo
from support.server import Server, eventually

from npuci.server.database import open_database
from npuci.server.home import DATABASE_FILE
from npuci.server.repos.memory import Memory


def watching(repo, **keys):
    return {"ops": {"clone": str(repo.root), **keys}}


def test_the_first_run_is_the_full_matrix_and_a_push_runs_what_changed_and_what_was_failing(repo, tmp_path):
    held = holdable(repo, tmp_path / "gate")
    repo.commit()
    with Server(tmp_path / "server", watching(repo)) as server:
        first = server.ended()
        assert (first.event, first.verdict, len(server.jobs(first))) == ("push", "passed", 3)

        repo.append(repo.kernel("mul"), "WRONG")
        broken = server.ended(commit=repo.commit())
        assert (broken.verdict, list(server.jobs(broken))) == ("failed", [("mul", "atlas-a2")])

        repo.append(repo.kernel("add", "arch35"), "HOLD")
        server.reaches("running", commit=repo.commit())
        held.unlink()
        states = {job: found.state for job, found in server.jobs(server.ended()).items()}
        assert states == {("add", "ascend-950"): "passed", ("mul", "atlas-a2"): "failed"}

        repo.git("reset", "-q", "--hard", first.commit)
        rewritten = server.ended(commit=repo.commit("After a forced push"))
        assert (rewritten.verdict, len(server.jobs(rewritten))) == ("passed", 3)


def test_the_servers_pools_replace_the_repos_and_submodules_come_from_known_addresses(repo, tmp_path):
    def add_submodule(name):
        library = Repo(tmp_path / name)
        library.git("init", "-q", "-b", "main")
        library.write({"tile.h": f"// of {name}\n"})
        library.commit()
        repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", f"../{name}", f"third/{name}")

    add_submodule("catlass")
    repo.append(repo.kernel("mul"), '#include "../../../../third/catlass/tile.h"')
    repo.append("build.sh", 'echo "$POOL" >> "out/lib$1.so"')
    repo.configure(pools={"cpu": {"device": "none", "env": {"POOL": "of the repo"}}})
    repo.commit()
    pools = {"cpu": {"device": "none", "env": {"POOL": "of the server"}}}
    with Server(tmp_path / "server", watching(repo, branches=["next"]), pools=pools) as server:
        first = server.ended()
        assert first.verdict == "passed"
        built = server.get(f"/runs/{first.id}/artifacts/atlas-a2/mul/out/libmul.so").text
        assert built.splitlines()[1:] == ["// of catlass", "of the server"]

        repo.git("checkout", "-q", "-b", "draft")
        add_submodule("unknown")
        repo.commit()
        repo.git("branch", "next")
        assert "Add that address to the repo's 'submodules'" in server.ended(branch="next").errors[0]

        repo.git("reset", "-q", "--hard", "main")
        (repo.root / "pipeline.yaml").rename(tmp_path / "elsewhere.yaml")
        (repo.root / "pipeline.yaml").symlink_to(tmp_path / "elsewhere.yaml")
        repo.git("commit", "-qam", "Link it")
        repo.git("branch", "-f", "next")
        assert "symbolic link" in server.ended(commit=repo.git("rev-parse", "HEAD")).errors[0]


def test_a_night_starts_in_its_time_zone_and_missed_ones_give_one_run(tmp_path):
    """Each repo was last looked at some hours ago. Its night was due two hours ago, but not by the clocks of UTC."""
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"]})
    due = datetime.now(ZoneInfo("Asia/Shanghai")) - timedelta(hours=2)
    entry = {"clone": str(repo.root), "nightly": f"{due.minute} {due.hour} * * *", "poll": 3600}
    breaks = {"short": 1, "longer": 3, "days": 100}
    server = Server(tmp_path / "server", dict.fromkeys(breaks, entry), timezone="Asia/Shanghai")
    for name, hours in breaks.items():
        with closing(open_database(server.home / DATABASE_FILE)) as database:
            Memory(database, name).put("nightly", time.time() - hours * 3600)
    with server:
        eventually(lambda: len(server.runs(states=["finished"])) == 5)
        assert sorted(run.repo for run in server.runs(event="nightly")) == ["days", "longer"]
