import json
import os
import platform
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fake_registry import registry
from hardware_steps import Steps
from support import require
from support.cards import NODE_GROUP
from support.dockerd import BUSYBOX
from support.repo import wait_until

from npuci.config.pool import CardSettings, Pool
from npuci.errors import CancelledError, InfrastructureError
from npuci.execute.cards.survey import survey
from npuci.execute.environments.containers.daemon import OWNER, SESSION, STEP, connect
from npuci.execute.environments.marks import stop_steps
from npuci.execute.specs import Control
from npuci.results.events import Activity
from npuci.results.model import Status

pytestmark = pytest.mark.xdist_group("dockerd")

CANN = {
    "/usr/local/Ascend/ascend-toolkit/set_env.sh": "export ASCEND_HOME_PATH=/opt/cann LD_LIBRARY_PATH=/opt/cann/lib64",
    "/opt/cann/version.info": "Version=9.1.0",
    "/opt/cann/any-linux/devlib/libascend_hal.so": "",
}
NODES = 'for node in $(find /dev -type c | grep -E "davinci|hisi|devmm|ummu|uburma" | sort); do echo $node; done'


@pytest.fixture
def steps_in(dockerd, tmp_path, monkeypatch):
    def make(image=BUSYBOX, device="none", **pool):
        monkeypatch.setenv("DOCKER_HOST", dockerd.env["DOCKER_HOST"])
        return Steps.on(tmp_path, image=image, device=device, **pool)

    return make


def started(cache):
    """The workspace of a step that has run `touch running`."""
    return wait_until(lambda: next(cache.glob("work/*/*/work/running"), None)).parents[1]


def test_a_build_needs_only_sh_and_gets_canns_environment_without_a_driver(dockerd, steps_in):
    image = dockerd.image("cann:test", files=CANN, programs=["sh"], changes=['ENTRYPOINT ["/absent"]'])
    steps = steps_in("cann:test")
    show = 'echo "$TORCH_DEVICE_BACKEND_AUTOLOAD $LD_LIBRARY_PATH $ODD"'
    build = steps.build(f"{show}; : > lib.so", outputs=("lib.so",), env={"ODD": "it's $(text) 算子"})
    assert steps.log(build, "build") == "0 /opt/cann/lib64:/opt/cann/any-linux/devlib it's $(text) 算子\n"
    assert (build.status, build.place.cann, build.place.image) == (Status.PASSED, "9.1.0", image)
    assert steps.log(steps.test(show)) == " /opt/cann/lib64 \n"


def test_a_log_keeps_the_order_of_output_and_errors(steps_in):
    steps = steps_in()
    result = steps.test("i=0; while [ $i -lt 2000 ]; do echo $i; echo $((i + 1)) >&2; i=$((i + 2)); done")
    assert steps.log(result).split() == [str(number) for number in range(2000)]


def test_09_the_images_id_is_in_the_cache_key(dockerd, steps_in):
    steps, reused = steps_in("moving:test"), []
    for content in ("old", "new"):
        dockerd.image("moving:test", files={"/toolchain": content}, programs=["sh"])
        reused += [steps.build("true", reuse=True).reused for _ in range(2)]
    assert reused == [False, True, False, True]


def test_a_pass_holds_only_while_the_pools_mounts_are_unchanged(steps_in, tmp_path):
    (tmp_path / "data").mkdir()
    steps, reused = steps_in(container={"mounts": [f"{tmp_path}/data:/data:ro"]}), []
    for content in ("old", "new"):
        (tmp_path / "data/golden").write_text(content)
        reused += [steps.test("cat /data/golden", reuse=True).reused for _ in range(2)]
    assert reused == [False, True, False, True]


def test_a_container_is_confined(dockerd, steps_in, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "hidden")
    monkeypatch.setenv("WANTED", "shown")
    (tmp_path / "data").mkdir()
    container = {"memory": "64MiB", "processes": 50, "mounts": [f"{tmp_path}/data:/data"]}
    steps = steps_in(container=container, pass_env=["WANTED", "GITHUB_*"])
    look = "grep -E 'CapEff|NoNewPrivs' /proc/self/status; ls /sys/class/net; env; ! touch /data/x; cat /proc/1/comm"
    with ThreadPoolExecutor() as threads:
        running = threads.submit(steps.test, f"{look}; touch running; while [ -e running ]; do sleep 0.02; done")
        workspace = started(tmp_path / "cache")
        details = dockerd.api.inspect_container(dockerd.containers()[0]["Id"])
        (workspace / "work/running").unlink()
    seen, limits = steps.log(running.result()), details["HostConfig"]
    assert "CapEff:\t0000000000000000\nNoNewPrivs:\t1\n" in seen
    assert ("WANTED=shown" in seen, "hidden" in seen, "eth0" in seen) == (True, False, False)
    assert "/data/x: Read-only" in seen
    assert "docker-init" in seen
    assert (limits["NetworkMode"], limits["Memory"], limits["PidsLimit"]) == ("none", 64 << 20, 50)
    assert details["Config"]["User"] == f"{os.getuid()}:{os.getgid()}"
    assert details["Config"]["Labels"][OWNER] == f"{socket.gethostname()}:{tmp_path}/cache/work"


def test_files_belong_to_the_user_who_runs_npuci(steps_in, monkeypatch):
    steps = steps_in()
    steps.build("true")
    monkeypatch.setattr(os, "getuid", lambda: 4711)
    previous = os.umask(0)  # these tests run as root, so the workspace is root's
    try:
        build = steps.build('touch made "$HOME/made"; stat -c %u made')
    finally:
        os.umask(previous)
    assert steps.log(build, "build") == "4711\n"


def test_the_user_and_group_have_names_and_the_images_own_accounts_stay(dockerd, steps_in, monkeypatch):
    dockerd.image("accounts:test", files={"/etc/passwd": "root:x:0:0::/root:/bin/sh\nsvc:x:1000:1000::/:/bin/sh"})
    steps = steps_in("accounts:test")
    look = "id -un; id -gn; id -u svc"
    assert steps.log(steps.build(look), "build").split() == ["root", "npuci", "1000"]
    monkeypatch.setattr(os, "getuid", lambda: 4711)
    previous = os.umask(0)
    try:
        build = steps.build(f'{look}; [ ~npuci = "$HOME" ]')
    finally:
        os.umask(previous)
    assert (build.status, steps.log(build, "build").split()) == (Status.PASSED, ["npuci", "npuci", "1000"])


@pytest.mark.parametrize(
    ("settings", "compilers"),
    [
        ({}, "16"),
        ({"container": {"processes": 256}}, "4"),
        ({"container": {"memory": "64MiB"}}, "1"),
        ({"env": {"CMAKE_BUILD_PARALLEL_LEVEL": "40"}}, "40"),
    ],
)
def test_a_build_on_a_large_host_is_told_how_many_compilers_fit(steps_in, monkeypatch, settings, compilers):
    steps = steps_in(**settings)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(192))
    assert steps.log(steps.build("echo $CMAKE_BUILD_PARALLEL_LEVEL"), "build").strip() == compilers


@pytest.mark.parametrize("command", ["exec dd if=/dev/zero of=/dev/null bs=200M count=1", "kill -9 $$"])
def test_running_out_of_memory_names_the_limit_even_if_docker_saw_only_a_kill(steps_in, command):
    build = steps_in(container={"memory": "16MiB"}).build(command)
    assert build.status is Status.FAILED
    assert "'container.memory' is 16.0MiB" in build.message


def test_21_a_container_sees_its_own_card_and_no_job_can_ask_for_more(dockerd, make_host, steps_in):
    make_host(cards=[4, 5])
    dockerd.image("greedy:test", changes=["ENV ASCEND_VISIBLE_DEVICES=0-7", "ENV ASCEND_RT_VISIBLE_DEVICES=5"])
    steps = steps_in("greedy:test", "ascend", cards={"ids": [5]})
    wishes = {"ASCEND_VISIBLE_DEVICES": "4", "ASCEND_RT_VISIBLE_DEVICES": "5", "ASCEND_VISIBLE_DEVICES=4,": ""}
    look = f"""{NODES}
        head -c 4 /dev/davinci5 | wc -c; id -G; cat /usr/local/Ascend/driver/version.info
        env | grep VISIBLE; cat /proc/1/environ | tr '\\0' '\\n' | grep VISIBLE_DEVICES=4 || true
        ! touch /usr/local/dcmi/x; echo kept > $ASCEND_PROCESS_LOG_PATH/plog-1.log"""
    result = steps.test(look, env=wishes)
    assert steps.log(result).splitlines() == [
        *("/dev/davinci5", "/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc"),
        *("4", f"0 {NODE_GROUP}", "Version=25.9.0", "ASCEND_VISIBLE_DEVICES="),
        "touch: /usr/local/dcmi/x: Read-only file system",
    ]
    assert (result.place.card, "kept" in steps.log(result, "plog")) == ("5", True)
    assert steps.log(steps.build(f"{NODES}; echo none"), "build") == "none\n"


@pytest.mark.parametrize(
    ("chip", "soc", "nodes"),
    [
        ("a3", "ascend910_93", "davinci2 davinci_manager devmm_svm hisi_hdc"),
        ("950", "ascend950", "davinci1 davinci_manager hisi_hdc uburma/udma0 ummu/ummu0"),
    ],
)
def test_each_chip_gets_its_own_nodes(make_host, steps_in, chip, soc, nodes):
    make_host(chip=chip)
    steps = steps_in(device="ascend", soc=soc, cards={"ids": [1]})
    assert steps.log(steps.test(NODES)).replace("/dev/", "").split() == nodes.split()


def test_hccl_on_a_950_gets_the_topology_and_its_own_ports(make_host, steps_in):
    make_host(chip="950")
    steps = steps_in(device="ascend", soc="ascend950", cards={"ids": [1]})
    shown = steps.test("ls -d /usr/local/Ascend/driver/topo /etc/hccl_rootinfo.json; echo $HCCL_IF_BASE_PORT")
    assert steps.log(shown).split() == ["/etc/hccl_rootinfo.json", "/usr/local/Ascend/driver/topo", "61033"]


def test_the_pool_can_name_other_nodes_and_they_must_exist(host, steps_in):
    steps = steps_in(device="ascend", cards={"nodes": ["/dev/davinci*"]})
    assert steps.log(steps.test(NODES)).split() == ["/dev/davinci0", "/dev/davinci_manager"]
    with pytest.raises(InfrastructureError, match=r"etc/hixlep does not exist.*'cards\.mounts'"):
        steps_in(device="ascend", cards={"mounts": ["/etc/hixlep"]}).test("")


def test_24_a_container_that_never_ends_and_one_that_ends_at_once(steps_in):
    steps = steps_in()
    hung = steps.build("echo begun; trap '' TERM; sleep 600", timeout=1.5)
    assert "killed after the timeout of 1.5 s.\nbegun" in hung.message
    quick = steps.build("sleep 600 & seq 50000; echo last words >&2; exit 7")
    assert "exited with status 7" in quick.message
    assert len(steps.log(quick, "build")) == len("".join(f"{n}\n" for n in range(1, 50001)) + "last words\n")


def test_cancelling_removes_the_container_and_frees_the_card(host, steps_in, tmp_path):
    cancel = threading.Event()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(
            steps_in(device="ascend").test, "touch running; sleep 600", control=Control(cancel=cancel)
        )
        started(tmp_path / "cache")
        cancel.set()
    assert isinstance(running.exception(), CancelledError)
    assert all(card.free for card in survey(CardSettings()))


def test_ctrl_c_removes_the_container(dockerd, make_repo):
    repo = make_repo("touch running; sleep 600", dockerd=dockerd)
    run = repo.start("ci")
    started(repo.cache)
    run.send_signal(signal.SIGINT)
    assert repo.finish(run).expect(130).job["status"] == "cancelled"


def test_22_after_a_kill_in_mid_test_the_next_run_leaves_no_container_and_no_held_card(dockerd, make_host, make_repo):
    host = make_host(cards=1)
    repo = make_repo("touch running; sleep 600", host=host, dockerd=dockerd)
    run = repo.start("ci")
    started(repo.cache)
    run.kill()
    repo.finish(run)
    wait_until(lambda: not dockerd.containers(running=True))  # it stops at once, and so lets go of the card
    assert len(dockerd.containers()) == 1
    repo.git("checkout", "check.sh")
    assert repo.npuci("ci").expect(0).job["card"] == "0"
    assert survey(CardSettings())[0].free


def test_22_a_dead_jobs_container_is_removed_before_another_owner_gets_its_card(
    dockerd, make_host, make_repo, steps_in
):
    host = make_host(cards=1)
    repo = make_repo("touch running; sleep 600", host=host, dockerd=dockerd)
    run = repo.start("ci")
    started(repo.cache)
    dockerd.api.pause(dockerd.containers()[0]["Id"])  # so that it cannot end by itself
    run.kill()
    repo.finish(run)
    beside = []

    def listen(event):
        if isinstance(event, Activity):
            beside.append((event.text.split()[0], len(dockerd.containers())))

    control = Control(listen)
    assert steps_in(device="ascend").test("", control=control).status is Status.PASSED
    assert beside == [("testing", 0)]


def test_23_clearing_up_spares_live_runs_and_other_owners(dockerd, steps_in, tmp_path):
    owner = f"{socket.gethostname()}:{tmp_path}/cache/work"
    others = {"worker-1": {OWNER: owner, SESSION: "dead"}, "worker-11": {OWNER: f"{owner}1", SESSION: "dead"}, "db": {}}
    with ThreadPoolExecutor() as threads:
        live = threads.submit(steps_in().test, "touch running; while [ -e running ]; do sleep 0.02; done")
        workspace = started(tmp_path / "cache")
        for name, labels in others.items():
            dockerd.api.create_container(BUSYBOX, "true", name=name, labels=labels | {STEP: name})
        steps_in().build("true")
        (workspace / "work/running").unlink()
    assert live.result().status is Status.PASSED
    connect().remove_step("worker-1")
    assert {container["Names"][0] for container in dockerd.containers()} == {"/worker-11", "/db"}
    for name in ("worker-11", "db"):
        dockerd.api.remove_container(name)


def test_a_container_that_is_removed_from_outside_gives_no_verdict(steps_in, tmp_path):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(steps_in().test, "touch running; sleep 600")
        stop_steps(started(tmp_path / "cache").parent)
    assert isinstance(running.exception(), InfrastructureError)


def test_no_daemon_is_exit_3_with_the_remedy(make_repo):
    run = make_repo(image=BUSYBOX).npuci("ci").expect(3)
    assert "No Docker daemon answers at unix://" in run.output
    assert "systemctl start docker" in run.output


def test_a_missing_image_is_not_looked_for_on_docker_hub(steps_in):
    with pytest.raises(InfrastructureError, match=r"does not have the image 'npuci-cann:910b'.*npuci images"):
        steps_in("npuci-cann:910b").build("true")


def test_an_image_of_a_registry_is_pulled_once(steps_in):
    with registry() as (name, image):
        assert steps_in(name).build("true").place.image == image
    assert steps_in(name).build("true").status is Status.PASSED


def test_a_pull_that_fails_names_the_remedy(steps_in):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(InfrastructureError, match=r"could not pull .*refused.*docker login"):
            steps_in(f"127.0.0.1:{held.getsockname()[1]}/cann:1").build("true")


def test_a_pull_from_a_silent_registry_can_be_cancelled(steps_in):
    cancel = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(CancelledError):
        steps_in(f"127.0.0.1:{silent.getsockname()[1]}/cann:1").test(
            "", control=Control(lambda _: cancel.set(), cancel)
        )


def test_an_image_that_cannot_run_a_step_is_not_the_ops_fault(dockerd, steps_in):
    dockerd.image("shell-less:test", programs=["true"])
    with pytest.raises(InfrastructureError, match="It needs /bin/sh"):
        steps_in("shell-less:test").build("true")
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    with pytest.raises(InfrastructureError, match=rf"the tests run on .*\({other}\)"):
        steps_in().build("true", cpu=other)


def test_a_runner_allows_only_its_own_images():
    assert not Pool(device="none", images="cann*").allows("cann.example.com/other")
    assert Pool(device="none", images="example.com/*").allows("example.com/team/cann:1")
    assert [Pool(device="none", images="cann:*").allows(image) for image in ("cann:1", "other", "")] == [
        True,
        False,
        False,
    ]
    assert [Pool(device="none").allows(image) for image in ("cann:1", "")] == [False, True]


def test_shell_opens_the_jobs_container_with_its_card_and_library(dockerd, host, make_repo):
    require("docker")
    repo = make_repo(host=host, dockerd=dockerd)
    run = repo.npuci("shell", "--op", "add", "--", "sh", "-c", "ls /dev/davinci? out/*; exit 5").expect(5)
    assert run.stdout.split() == ["/dev/davinci0", "out/libadd.so"]
    assert all(card.free for card in survey(CardSettings()))


def test_doctor_checks_the_image_and_probes_each_card_inside_it(dockerd, host, make_repo):
    repo = make_repo(host=host, dockerd=dockerd, cards={"probe": "[ -c /dev/davinci0 ]"})
    report = json.loads(repo.npuci("doctor", "--json", "--probe").expect(3).stdout)
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert [statuses[name] for name in ("docker", f"image {BUSYBOX}", "probe 0", "probe 1")] == [*["ok"] * 3, "problem"]


def test_the_cann_image_installs_the_torch_that_matches_its_torch_npu(dockerd, make_repo):
    programs = {f"/bin/{name}": f'#!/bin/sh\necho "{name} $*"\n' for name in ("python", "apt-get")}
    dockerd.image("base:test", files=programs)
    repo = make_repo(dockerd=dockerd)
    repo.write({"requirements.txt": "numpy<2\n", "tests/requirements.txt": "hypothesis\n"})
    images = ("images", "--only", "950", "--network", "none")
    requirements = ("--requirements", "requirements.txt", "--requirements", "tests/requirements.txt")
    run = repo.npuci(*images, *requirements, "--base", "base:test", "--build-arg", "TORCH_NPU=2.9.0.post6").expect(0)
    assert "\napt-get install -y --no-install-recommends dos2unix patch pigz\n" in run.stdout
    assert re.search(r"(?m)^python -m pip install .* build .* wheel$", run.stdout)
    installed = re.findall(r"(?m)^python .* -r \S+/(\S+) torch==2.9.0 torch_npu==2.9.0.post6$", run.stdout)
    assert installed == ["1-requirements.txt", "requirements.txt"]
    assert "there is no file absent.txt" in repo.npuci(*images, "--requirements", "absent.txt").expect(2).stderr
    assert "install --no-cache-dir torch==2.9.0\n" in run.stdout
    assert "install --no-cache-dir torch_npu==2.9.0.post6 " in run.stdout
    assert dockerd.api.inspect_image("npuci-cann:950")
    run = repo.npuci(*images, "--base", "base:test", "--build-arg", "TORCH_NPU=2.9.0.post6").expect(0)
    assert "add --requirements requirements.txt" in run.stdout
    assert "could not build npuci-cann:950" in repo.npuci(*images, "--base", BUSYBOX).expect(3).stderr
