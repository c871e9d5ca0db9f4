"""Tests that the other engines pass too. A pod takes seconds, so these are the ones that lean most on the engine."""

import pytest
from core import test_edit_loop, test_field_reports, test_local_engine, test_repo_steps

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture
def project(on_cluster):
    repo = on_cluster("add", device="none", python=True, builds=True)
    targets = repo.pipeline["targets"]
    repo.configure(targets=targets | {"ascend-950": targets["atlas-a2"] | {"arch": "arch35", "soc": "ascend950"}})
    repo.commit()
    return repo


test_live_output = test_edit_loop.test_output_is_shown_and_logged_while_the_step_runs
test_links_among_artifacts = test_local_engine.test_links_and_empty_folders_among_the_artifacts_reach_the_tests
test_the_repos_steps = test_repo_steps.test_steps_hand_on_artifacts_and_are_reused


class TestResults:
    test_a_hang = test_field_reports.TestMissingOrMisleadingResults.test_10_so_does_a_hang
