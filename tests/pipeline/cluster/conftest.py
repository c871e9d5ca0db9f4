import pytest
from support.kubernetes import BUSYBOX, PYTHON_PATH, mounting, patiently, pool, private_cluster
from support.repo import Repo


@pytest.fixture(scope="package")
def whole_cluster():
    with private_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(whole_cluster):
    """Every test also shows that its runs leave nothing."""
    yield whole_cluster
    patiently(whole_cluster.is_empty)


@pytest.fixture
def on_cluster(cluster, tmp_path):
    """Makes a repo whose tests run `script` first, and whose pods see the test's own folder as $SHARED."""

    def make(*ops, script="", name="repo", device="ascend", python=False, image=BUSYBOX, builds=False, **keys):
        repo = Repo.create(tmp_path / name, {op: ["arch22"] for op in ops}, quick=not python)
        repo.env |= cluster.env
        repo.write({"before.sh": script})
        if not builds:  # a pod less for each job
            builder = {"kind": "generic", "ops": "applications/*/{op}", "tests": "tests/{op}"}
            report = "echo '<testsuite><testcase name=\"it\"/></testsuite>' > {junit}"
            repo.configure(builders=[builder | {"test": {"run": f"sh -e before.sh {{op}} && {report}"}}])
        env = {"SHARED": str(tmp_path)}
        if python:  # its mounts are read-only, so pip installs elsewhere in the pod
            env |= {"PATH": PYTHON_PATH, "PIP_TARGET": "/installed", "PYTHONPATH": "/installed"}
        spec = mounting("step", tmp_path, python=python) | keys.pop("spec", {})
        targets = {"atlas-a2": {"arch": "arch22", "soc": "ascend910b", "pool": "cpu", "image": image}}
        repo.configure(targets=targets, pools={"cpu": pool(device, spec=spec, env=env, **keys)})
        repo.commit()
        return repo

    return make
