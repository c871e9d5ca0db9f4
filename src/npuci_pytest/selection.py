"""Leaves out the tests that this process is not to run, and records what else keeps tests from running."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pytest

from .journal import Journal
from .progress import junit_names
from .shards import deal, digest_of


class Selector:
    """Chooses the tests, in each process that collects: pytest's own, or an xdist worker."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._earlier: dict[str, bool] = journal.orders["earlier"].get(str(journal.session), {})

    def pytest_configure(self, config: pytest.Config) -> None:
        if keyword := self._journal.orders["keyword"]:
            own = config.option.keyword
            config.option.keyword = f"({own}) and ({keyword})" if own else keyword
        if self._journal.orders["stop_at_failure"]:
            config.option.maxfail = 1

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._journal.write("deselected", ids=[item.nodeid for item in items])

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if shard := self._journal.orders["shard"]:
            items[:] = self._of_shard(items, **shard)
        former = former_ids([item.nodeid for item in items], self._earlier) if self._earlier else {}
        items[:] = [item for item in items if not self._earlier.get(former.get(item.nodeid, item.nodeid))]
        if self._journal.orders["only_benchmarks"]:
            items[:] = [item for item in items if "npu_benchmark" in getattr(item, "fixturenames", ())]
        if renamed := {former[item.nodeid]: item.nodeid for item in items if item.nodeid in former}:
            self._journal.write("renamed", ids=renamed)
        if empty := [item.nodeid for item in items if _has_no_parameters(item)]:
            self._journal.write("empty", ids=empty)

    def _of_shard(
        self, items: Sequence[pytest.Item], number: int, total: int, seconds: Mapping[str, float]
    ) -> list[pytest.Item]:
        ids = ["::".join(filter(None, junit_names(item.nodeid))) for item in items]
        self._journal.write("dealt", digest=digest_of(ids))
        shards = deal(ids, seconds, total)
        return [item for index, item in enumerate(items) if shards[index] == number]


def former_ids(ids: Sequence[str], earlier: Mapping[str, bool]) -> dict[str, str]:
    """Maps new ids to earlier ones, for tests whose parameters get other ids in each process, as random ones do.

    A function's new ids stand, in order, for those of its earlier ids that are gone.
    """
    present = set(ids)
    gone = defaultdict(list)
    for nodeid in reversed(list(earlier)):
        if nodeid not in present:
            gone[_function(nodeid)].append(nodeid)
    former = {}
    for nodeid in ids:
        if nodeid not in earlier and gone[_function(nodeid)]:
            former[nodeid] = gone[_function(nodeid)].pop()
    return former


def _function(nodeid: str) -> str:
    return nodeid.partition("[")[0]


def _has_no_parameters(item: pytest.Item) -> bool:
    """Tells whether this is the one item that pytest makes in place of an empty parameter set."""
    return any(str(mark.kwargs.get("reason", "")).startswith("got empty parameter set") for mark in item.iter_markers())
