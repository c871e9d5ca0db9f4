import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support import RELEASES, free_port, released_source, require
from support.hub import Hub, Lab
from support.repo import Repo, wait_until

from npuci import __version__
from npuci.errors import InfrastructureError, UsageError
from npuci.hub.client.health import check_hub
from npuci.hub.credentials import read_credentials
from npuci.hub.protocol import PROTOCOL
from npuci.hub.server.home import Home
from npuci.hub.server.settings import Settings

pytestmark = pytest.mark.xdist_group("hub")


@pytest.fixture
def home(tmp_path):
    return Home.create(tmp_path / "hub", {"version": 1, "address": f"127.0.0.1:{free_port()}"})


def test_keys_are_private_and_never_overwritten(home, tmp_path):
    home.enroll("实验室-1", "member", tmp_path / "lab.json")
    for secret in (tmp_path / "lab.json", *home.folder.glob("keys/*.key")):
        assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    with pytest.raises(UsageError, match="exists"):
        home.enroll("other", "member", tmp_path / "lab.json")
    with pytest.raises(UsageError, match="is a hub already"):
        Home.create(home.folder, {"version": 1, "address": "ci:1"})
    with pytest.raises(UsageError, match="Did you mean '实验室-1'"):
        home.revoke("实验室-2")


@pytest.mark.parametrize("address", ["ci", "ci:0", "ci:70000", "https://ci:443", "ci; daemon on:1"])
def test_a_bad_address_leaves_nothing_behind(tmp_path, address):
    with pytest.raises(UsageError, match="is not HOST:PORT"):
        Home.create(tmp_path / "hub", {"version": 1, "address": address})
    assert not (tmp_path / "hub").exists()


@pytest.mark.parametrize(
    ("address", "listen", "bound"),
    [
        ("127.0.0.1:7443", None, ("127.0.0.1", 7443)),
        ("localhost:7443", None, ("127.0.0.1", 7443)),
        ("ci.example.org:7443", None, ("0.0.0.0", 7443)),
        ("ci.example.org:443", "10.0.0.2:7443", ("10.0.0.2", 7443)),
    ],
)
def test_where_the_hub_listens(address, listen, bound):
    assert Settings(version=1, address=address, listen=listen).bound == bound


def test_credentials_read_the_same_as_windows_saves_them(home, tmp_path):
    path = tmp_path / "凭据.json"
    home.enroll("lab", "member", path)
    clean, text = read_credentials(path), path.read_text()
    path.write_text(f"\n{text}\n", encoding="utf-8-sig", newline="\r\n")
    assert read_credentials(path).model_dump() == clean.model_dump()
    for damaged in ("", text[:-40], text.replace("BEGIN PRIVATE", "BEGIN")):
        path.write_text(damaged)
        with pytest.raises(UsageError, match="damaged one") as error:
            read_credentials(path)
        assert "KEY" not in str(error.value)


def test_a_missing_temporal_is_named_by_its_package(home, repo):
    run = repo.npuci("hub.serve", "--dir", home.folder, env={"PATH": str(Path(require("nginx")).parent)})
    assert "conda-forge's temporalio-cli" in run.expect(3).stderr


def test_a_hub_that_is_down_is_no_reason_to_run_here(home, repo, tmp_path):
    home.enroll("lab", "member", tmp_path / "lab.json")
    run = repo.npuci("ci", env={"NPUCI_HUB": str(tmp_path / "lab.json")}).expect(3)
    assert f"The hub at {home.settings.address} does not answer" in run.output
    assert {job["status"] for job in run.jobs.values()} == {"error"}


def test_without_the_extra_local_runs_work_and_a_hub_names_it(repo, tmp_path):
    hiding = Repo(tmp_path / "site")
    hiding.write({"sitecustomize.py": "import sys\nsys.modules.update(temporalio=None, cryptography=None)\n"})
    env = {"PYTHONPATH": str(hiding.root)}
    repo.npuci("ci", "--ops", "mul", env=env).expect(0)
    assert "its 'pools' extra" in repo.npuci("ci", env=env | {"NPUCI_HUB": "any"}).expect(2).output


def test_mistakes_in_starting_a_runner_or_a_second_hub(shared_hub, repo):
    assert "Did you mean 'cpu'?" in repo.npuci("runner", "--pool", "cpus", env=shared_hub.env).expect(2).stderr
    assert "needs --pool" in repo.npuci("runner").expect(2).stderr
    assert "NPUCI_HUB is not set" in repo.npuci("runner", "--pool", "cpu").expect(2).stderr
    assert "being served already" in repo.npuci("hub.serve", "--dir", shared_hub.home).expect(2).stderr


def test_doctor_hears_of_a_runner_whose_credentials_came_on_standard_input(lab):
    with lab.hub.credentials.open() as credentials:
        lab.runner(environ={"NPUCI_HUB": "-"}, stdin=credentials)
    line = check_hub(read_credentials(lab.hub.credentials))
    assert line.startswith(f"{lab.hub.address}, as 'tests'; live runners:")
    assert lab.pool in line


@pytest.mark.parametrize(("protocol", "release"), list(enumerate(RELEASES, 1)))
def test_a_releases_folder_and_credentials_open_whole(tmp_path, protocol, release):
    released = {"PYTHONPATH": released_source(tmp_path, release)}
    with Hub(tmp_path / "hub", released, keep_days=30) as hub, Lab(hub, tmp_path) as lab:
        guest, leaver = hub.enroll("visitor", "--guest"), hub.enroll("leaver")
        hub.host.npuci("hub.revoke", "--dir", hub.home, "--name", "leaver").expect(0)
        old_runner, repo = lab.runner("old", environ=released), lab.repo()
        repo.npuci("ci", env=released).expect(0)
        stored = {path: path.read_bytes() for path in hub.stored() + hub.stored("records")}
        old_runner.stop()
        hub.server.stop()

        del hub.host.env["PYTHONPATH"]
        hub.start()
        lab.runner("new")
        assert repo.npuci("ci", "--fresh", env={"NPUCI_HUB": str(guest)}).expect(0).job["runner"].startswith("new/")
        assert stored
        assert {path: path.read_bytes() for path in stored} == stored
        with pytest.raises(InfrastructureError, match="refused the credentials of 'leaver'"):
            check_hub(read_credentials(leaver))
        refusal = hub.host.npuci("pools", env=hub.env | released).expect(3).stderr
        assert f"speaks protocol {PROTOCOL} (npuci {__version__}), and this host speaks protocol {protocol}" in refusal


def test_an_existing_temporal_server(tmp_path):
    port = free_port()
    command = [require("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen([*command, "--namespace", "ops"], stdout=subprocess.PIPE, stderr=sys.stderr)
    try:
        wait_until(server.stdout.readline)
        settings = {"temporal": {"address": f"127.0.0.1:{port}", "namespace": "ops"}}
        with Hub(tmp_path / "集线器 one", **settings) as hub, Lab(hub, tmp_path) as lab:
            lab.runner()
            lab.repo().npuci("ci").expect(0)
            assert not (hub.home / "temporal.db").exists()
    finally:
        server.kill()
        server.communicate()
