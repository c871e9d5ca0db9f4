import os

import pytest
from support import MISSING
from support.browser import chromium, watched_page
from support.repo import Repo


@pytest.fixture
def repo(tmp_path):
    """`add` on both archs and `mul` on arch22, tested by a shell script."""
    return Repo.create(tmp_path / "repo")


@pytest.fixture
def one_op(tmp_path):
    """`add` on arch22 alone, tested by pytest."""
    return Repo.create(tmp_path / "repo", {"add": ["arch22"]}, quick=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """.ci/run installs every server, so there a test that skips for want of one has failed."""
    report = yield
    if os.environ.get("NPUCI_REQUIRE_SERVERS") and report.skipped and MISSING in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page
