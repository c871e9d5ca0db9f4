import pytest
from support.hub import Hub


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub")) as hub:
        hub.runner("cpu")
        yield hub


THROUGH_HUB = pytest.param("hub", marks=pytest.mark.xdist_group("field-reports"))


@pytest.fixture(params=["local", THROUGH_HUB])
def project(request, one_op):
    """`one_op`, on each engine."""
    if request.param == "hub":
        request.getfixturevalue("hub").join(one_op)
        one_op.configure(pools={"cpu": {"device": "none", "build_pool": "cpu"}})
        one_op.append("build.sh", f"# {one_op.root}")  # the hub's cache is shared with the other tests
    return one_op
