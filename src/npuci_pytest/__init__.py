"""This pytest plugin travels with each job. It needs only pytest, and NumPy for precision."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import pytest

from npuci_pytest.benchmark import npu_benchmark
from npuci_pytest.capture import capture_into, unbuffer_c_stdout
from npuci_pytest.journal import Journal
from npuci_pytest.known_failures import FailureMask
from npuci_pytest.precision import npu_precision
from npuci_pytest.progress import WORKER_KEY, ProgressWriter
from npuci_pytest.running import RunWatcher
from npuci_pytest.selection import Selector

__all__ = ["npu_benchmark", "npu_precision"]

if os.environ.get("NPUCI_CAPTURE"):
    capture_into(Path(os.environ["NPUCI_CAPTURE"]))  # on import, since pytest begins to capture before any hook of ours
    unbuffer_c_stdout()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Record that pytest was launched, before a conftest or a wrong option can end it."""
    options = early_config.known_args_namespace
    if os.environ.get("NPUCI_PROGRESS") and not (options.help or options.version):
        # Taken out of the environment, so that a pytest which a test starts does not report as this one.
        folder = os.environ.pop("NPUCI_PROGRESS")
        early_config.add_cleanup(lambda: os.environ.update(NPUCI_PROGRESS=folder))  # for the next `pytest.main`
        journal = Journal.of_new_session(Path(folder))
        early_config.add_cleanup(journal.close)
        early_config.pluginmanager.register(ProgressWriter(journal), "npuci-progress")


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop() -> None:
    if preload := sys.modules.get("_npuci_preload"):  # npuci started this process during the build
        preload.give_up_if_unused()


def pytest_configure(config: pytest.Config) -> None:
    writer = config.pluginmanager.get_plugin("npuci-progress")
    if writer:
        journal = writer.journal
    elif WORKER_KEY in getattr(config, "workerinput", {}):
        folder, session = config.workerinput[WORKER_KEY]  # type: ignore[attr-defined]
        journal = Journal(Path(folder), session)
        config.add_cleanup(journal.close)
    else:
        return
    config.pluginmanager.register(Selector(journal), "npuci-selection")
    config.pluginmanager.register(RunWatcher(journal), "npuci-running")
    if journal.orders["has_known_failures"]:
        config.pluginmanager.register(FailureMask(journal), "npuci-known-failures")
