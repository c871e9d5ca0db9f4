"""A server's folder that an earlier release made."""

from forge.fake_forge import Reply
from hosted import ENVIRON, hosted
from support import released_source
from support.repo import QUICK_TEST
from support.server import BEARER, Server, eventually


def shown(server):
    """Every run with its jobs, oldest first. The API is asked, since opening the folder here would upgrade it."""
    runs = server.get("/api/v1/runs", headers=BEARER).json()["runs"][::-1]
    return [server.get(f"/api/v1/runs/{run['id']}", headers=BEARER).json() for run in runs]


def holds(new, old):
    """Whether JSON has all that it had. It may have further keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_a_folder_of_a40902c_opens_whole_and_its_work_goes_on(tmp_path):
    release = {"PYTHONPATH": released_source(tmp_path, "a40902c")}
    with hosted(tmp_path) as forge, Server(tmp_path / "server", {"ops": forge.settings()}, ENVIRON | release) as server:
        eventually(lambda: [run["verdict"] for run in shown(server)] == ["passed"])
        forge.interfere = lambda request: Reply(502) if request.method == "POST" else None
        wrong = forge.push("WRONG", {"check.sh": f"echo checking{QUICK_TEST}"})
        eventually(lambda: [run["verdict"] for run in shown(server)] == ["passed", "failed"])
        forge.push("HOLD", onto="main")
        eventually(lambda: [job["status"] for run in shown(server)[2:] for job in run["jobs"]] == ["testing"])
        before = shown(server)
        server.kill()

        del server.host.env["PYTHONPATH"]
        forge.interfere = lambda request: None
        forge.held.unlink()
        server.start()
        forge.shows("failure", commit=wrong)
        forge.shows("success")
        after = shown(server)
        assert holds(after[:2], before[:2])
        assert [run["verdict"] for run in after[:3]] == ["passed", "failed", "passed"]
        assert server.ended(event="push").choices.full  # for the evidence that the release did not keep
        assert "the kernel is wrong" in server.get("/runs/2/jobs/atlas-a2/mul").text
        assert server.get(f"/repos/ops/{after[1]['jobs'][0]['logs']['test']}").text.startswith("checking")
        assert server.get("/runs/1/artifacts/atlas-a2/add/out/libadd.so").ok
        assert "passed" in server.get("/repos/ops/badge.svg").text
        assert "mul" in server.get("/repos/ops/index.html").text
