"""The tests that the other engines share: each one in core/ that takes `project` runs here too."""

import importlib
import inspect
from pathlib import Path

import pytest
from support.kubernetes import BUSYBOX, patiently

pytestmark = pytest.mark.xdist_group("cluster")

_BY_DIGEST = "It changes the host's software. A pod's is its image, which its digest stands for."
NOT_IN_PODS = {
    "test_a_program_or_header_that_nothing_names_is_replaced": _BY_DIGEST,
    "test_a_package_of_another_environment_is_reinstalled_under_the_same_version": _BY_DIGEST,
}


@pytest.fixture(scope="module")
def cluster(whole_cluster):
    """No test here needs an empty cluster, so only the last waits for its pods to go."""
    yield whole_cluster
    patiently(whole_cluster.is_empty)


@pytest.fixture
def project(on_cluster, cluster):
    repo = on_cluster("add", device="none", python=True, builds=True)
    repo.env |= cluster.tenant
    targets = repo.pipeline["targets"]
    repo.configure(targets=targets | {"ascend-950": targets["atlas-a2"] | {"arch": "arch35", "soc": "ascend950"}})
    repo.commit()
    as_written = repo.configure

    def configure(**keys):
        """Give the repo's own steps pods too. Those without `targets` would run on this host."""
        if steps := keys.get("steps"):
            in_pod = {"pool": "cpu", "image": BUSYBOX}
            keys["steps"] = {name: step if "targets" in step else in_pod | step for name, step in steps.items()}
        as_written(**keys)

    repo.configure = configure
    return repo


def shared_tests():
    for path in sorted(Path(__file__).parents[1].glob("core/test_*.py")):
        module = importlib.import_module(f"core.{path.stem}")
        if hasattr(module, "project"):  # a fixture of its own, which is not the engines'
            continue
        classes = [value for name, value in vars(module).items() if name.startswith("Test") and inspect.isclass(value)]
        for owner in (module, *classes):
            for name, test in vars(owner).items():
                if name.startswith("test_") and callable(test) and "project" in inspect.signature(test).parameters:
                    yield name, staticmethod(test) if owner is module else test


TestInPods = type("TestInPods", (), {name: test for name, test in shared_tests() if name not in NOT_IN_PODS})
