"""Setting a server up and keeping it: its settings, their check, retention and backups."""

import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hosted import ENVIRON, holdable, hosted
from support.server import Server, eventually

from npuci.errors import UsageError
from npuci.server.home import ServerHome
from npuci.server.settings import Keep
from npuci.server.upkeep.draft import Wishes, write_settings
from npuci.server.upkeep.retention import must_expire
from npuci.server.watch.schedule import next_due


@pytest.mark.parametrize(
    ("clone", "forge", "name", "api", "repo"),
    [
        ("https://github.com/acme/ops.git", "", "ops", "https://api.github.com", "acme/ops"),
        ("git@gitcode.com:cann/ops-nn.git", "", "ops-nn", "https://api.gitcode.com/api/v5", "cann/ops-nn"),
        ("http://git.lab:3000/acme/3ops/", "forgejo", "3ops", "http://git.lab:3000/api/v1", "acme/3ops"),
        ("ssh://git@git.lab:2222/a/b/ops.git", "gitlab", "ops", "https://git.lab/api/v4", "a/b/ops"),
        ("https://ghe.lab/acme/ops", "github", "ops", "https://ghe.lab/api/v3", "acme/ops"),
        ("https://git.lab/acme/ops.git", "", "ops", "", ""),
        ("/srv/git/算子 库.git", "", "算子_库", "", ""),
    ],
)
def test_init_reads_the_forge_from_the_address(tmp_path, clone, forge, name, api, repo):
    write_settings(tmp_path / "home", Wishes(clone, forge, nightly="17 2 * * *", timezone="Asia/Shanghai"))
    context = ServerHome.of_team(tmp_path / "home").settings.repos[name].forge_context()
    assert (context.api_url, context.repo) == (api, repo)
    with pytest.raises(UsageError, match="is there already"):
        write_settings(tmp_path / "home", Wishes(clone))


@pytest.mark.parametrize(
    ("wishes", "words"),
    [
        (Wishes("https://me:pa55@git.lab/a/b", "gitea"), "--clone: it must hold no user name or password"),
        (Wishes("ops", nightly="at two"), "--nightly: 'at two' is no schedule"),
        (Wishes("ops", timezone="Beijing"), "--timezone: there is no time zone"),
        (Wishes("ops", listen="8010"), "--listen: '8010' is not HOST:PORT"),
        (Wishes("ops", "gitea"), "--forge needs the repo's address"),
        (Wishes("https://git.lab/a/b", "gogs"), "--forge: Input should be 'github'"),
    ],
)
def test_init_writes_nothing_wrong(tmp_path, wishes, words):
    with pytest.raises(UsageError, match=words) as refusal:
        write_settings(tmp_path / "home", wishes)
    assert "pa55" not in str(refusal.value)
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{clone: x, pol: 5}", "Did you mean 'poll'"),
        ("{clone: x, forge: gitea, repo: a/b, token_env: T}", "needs 'api_url'"),
        ("{clone: x, forge: github, repo: a/b, token_env: ghp_5ecret}", "not the secret itself"),
        ("{clone: 'ext::sh'}", "a git URL or a path"),
    ],
)
def test_wrong_settings_are_refused_with_their_line(tmp_path, entry, words):
    (tmp_path / "server.yaml").write_text(f"\ufeffversion: 1\r\nrepos:\r\n  ops: {entry}\r\n")
    with pytest.raises(UsageError, match=f"server.yaml:3.*{words}") as refusal:
        ServerHome.of_team(tmp_path)
    assert "5ecret" not in str(refusal.value)


def test_check_names_each_thing_to_mend(tmp_path):
    with hosted(tmp_path) as forge:
        repos = {
            "ops": forge.settings(nightly="17 2 * * *"),
            "gone": {"clone": "nowhere"},
            "locked": forge.settings(token_env="OLD_TOKEN", webhook_secret_env="UNSET"),
        }
        server = Server(tmp_path / "server", repos, ENVIRON | {"OLD_TOKEN": "expired-5ecret"})
        output = server.host.npuci("server.check", "--dir", server.home).expect(2).output
    shown = [" ".join(line.split()) for line in output.splitlines()]
    for start in (
        "problem variables server.yaml names variables that are not set: UNSET",
        "ok ops: main branch main at",
        "warning ops: forks They cannot run. A fork's code runs only in containers",
        "ok ops: forge GitHub as ci; 0 open pull requests",
        "ok ops: nightly The next is at",
        "problem gone: main branch `git fetch`",
        "problem locked: forge GitHub answered 401",
    ):
        assert any(line.startswith(start) for line in shown), output
    assert "5ecret" not in output
    assert [path.name for path in server.home.iterdir()] == ["server.yaml"]


def test_what_is_kept_is_the_newest_that_fits():
    chance, day = random.Random(0), 24 * 3600
    for _ in range(200):
        ends = sorted((chance.uniform(-40, 0) * day for _ in range(chance.randrange(1, 20))), reverse=True)
        runs = [(number, end, chance.randrange(1, 100)) for number, end in enumerate(ends)]
        keep = Keep(size=chance.randrange(1, 1000), file_days=chance.uniform(1, 50))
        kept = list(runs)
        while kept and must_expire(kept, keep, 0, 0, full=False):
            kept.pop()

        def fits(some, keep=keep):
            small = len(some) == 1 or sum(size for _, _, size in some) <= keep.size
            return small and all(end >= -keep.file_days * day for _, end, _ in some)

        assert fits(kept)
        assert kept == runs or not fits(runs[: len(kept) + 1])


def test_old_files_and_then_old_runs_go_and_the_dashboards_stay(repo, tmp_path):
    repo.append("build.sh", 'head -c 100000 /dev/zero >> "out/lib$1.so"')
    repo.commit()
    with Server(tmp_path / "server", {"ops": {"clone": str(repo.root)}}, keep={"size": "350kB"}) as server:
        first, files = server.ended(), server.home / "repos/ops"
        repo.append(repo.kernel("mul"))
        second = server.ended(commit=repo.commit())
        eventually(lambda: server.runs()[0].expired)
        assert [path.name for path in files.glob("reports/runs/*")] == [second.report]
        assert [path.name for path in files.glob("artifacts/*")] == [str(second.id)]
        assert "have been deleted" in server.get(f"/runs/{first.id}").text

        server.stop()
        server.configure(keep={"days": 1e-6})
        server.start()
        eventually(lambda: not server.runs())
        assert not [*files.glob("reports/runs/*"), *files.glob("artifacts/*")]
        assert server.get("/repos/ops/ops/mul.html").ok
        repo.append(repo.kernel("mul"))
        repo.commit()
        eventually(lambda: f"Run {second.id + 1} (push" in server.log)
        assert "1 passed" in server.log


def test_a_backup_in_mid_run_is_a_server_that_goes_on(repo, tmp_path):
    held = holdable(repo, tmp_path / "gate")
    repo.commit()
    repos = {"ops": {"clone": str(repo.root)}}
    with Server(tmp_path / "server", repos) as server:
        first = server.ended()
        repo.append(repo.kernel("mul"), "HOLD")
        going = server.reaches("running", commit=repo.commit())
        copy = Server(tmp_path / "copy", repos)
        secrets = {"guest.json": "a 5ecret key", "gitconfig": "# a 5ecret proxy", "runners/hub.json": "5ecret"}
        server.host.write({f"home/{name}": text for name, text in secrets.items()})
        (copy.home / "server.yaml").unlink()
        assert "there already" in server.host.npuci("server.backup", "--dir", server.home, "--out", copy.home).output
        copy.home.rmdir()
        said = server.host.npuci("server.backup", "--dir", server.home, "--out", copy.home).expect(0).stdout
        assert "gitconfig, guest.json, runners/hub.json" in said
        assert not [path for path in copy.home.rglob("*") if path.is_file() and b"5ecret" in path.read_bytes()]
        after_the_backup = server.post("/api/v1/runs", json={"repo": "ops", "ops": ["add"]}).json()["id"]
        assert "Another server is using" in server.host.npuci("serve", "--dir", server.home).expect(3).output
    assert not [*copy.home.glob("cache"), *copy.home.glob("repos/ops/mirror.git")]
    held.unlink()
    copy.listen, copy.url = server.listen, server.url
    with copy:
        resumed = copy.ended()
        assert (resumed.id, resumed.verdict, len(copy.jobs(resumed))) == (going.id, "passed", 1)
        assert copy.get(f"/runs/{first.id}/artifacts/atlas-a2/add/out/libadd.so").ok
        assert first.commit[:7] in copy.get("/repos/ops/ops/add.html").text
        assert copy.post("/api/v1/runs", json={"repo": "ops", "ops": ["add"]}).json()["id"] > after_the_backup


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"])
@pytest.mark.parametrize("schedule", ["17 2 * * *", "17 1 * * *", "45 1 * * *"])
def test_a_night_is_due_once_whenever_the_server_starts_as_the_clocks_change(zone, schedule):
    days = [
        datetime(2026, *day, tzinfo=ZoneInfo(zone)) for day in ((3, 8), (3, 29), (4, 5), (10, 4), (10, 25), (11, 1))
    ]
    for start in (day.timestamp() + minutes * 60 for day in days for minutes in range(5, 300, 15)):
        due = next_due(schedule, zone, start)
        assert start < due < start + 26 * 3600
        assert next_due(schedule, zone, due + 1) > due + 22 * 3600
