"""Turns a run of pytest into a search: the tests run only to show their calls, and then cases are generated."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from npuemu.explore.aim import Aim
from npuemu.explore.exchange import Report, Request
from npuemu.explore.search import Search


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """An op's library must know where to record its probes before a conftest loads it."""
    if request := Request.given():
        folder = tempfile.TemporaryDirectory(prefix="npuemu-")
        early_config.add_cleanup(folder.cleanup)
        aim = Aim(Path(folder.name), request.changed)
        os.environ.update(aim.variables)
        early_config.pluginmanager.register(_Explorer(request, aim), "npuci-generated")
    return (yield)


class _Explorer:
    def __init__(self, request: Request, aim: Aim) -> None:
        self._request, self._aim = request, aim
        self._ops: dict[str, Any] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        """One process must see all the calls, also those after a failure."""
        config.option.numprocesses = config.option.maxfail = 0
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        import torch

        from npuci_pytest.generated.recording import Recorder

        torch.set_num_threads(1)  # or a forked worker would wait for threads that it does not have
        with Recorder(item, self._ops):
            return (yield)

    def pytest_sessionfinish(self) -> None:
        """Where a command runs pytest several times, the first run that calls an op is the one that is searched."""
        file = Path(self._request.report)
        if file.exists() and Report.read(file).cases:
            return
        if not self._ops:
            Report(notes=["No cases were generated, because the tests call no op through torch.ops."]).write(file)
            return
        from npuci_pytest.generated.recording import FIXTURE
        from npuci_pytest.generated.subject import TorchOps

        subject = TorchOps(self._ops, self._aim, self._request)
        report = Search(subject, self._request).run()
        if bare := [op.split(".")[1] for op, reference in subject.references.items() if reference is None]:
            note = f"The results of {', '.join(bare)} were not checked. Give the tests a fixture named {FIXTURE}."
            report = replace(report, notes=[*report.notes, note])
        report.write(file)
