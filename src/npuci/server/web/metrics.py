"""Gives the figures that Prometheus reads from /metrics."""

from __future__ import annotations

import asyncio
import time
from collections import Counter as Tally

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.requests import Request
from starlette.responses import Response

from npuci.history.store import History
from npuci.results.events import Phase
from npuci.server.queue.records import Run, RunState
from npuci.server.web.runners import Fleet
from npuci.server.web.site import Site

_WAITS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600)  # the histogram's bounds, in seconds


class Metrics:
    """Gauges are read at each request. Counters take in the runs that have ended since the request before."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._server = site.server
        self._reading = asyncio.Lock()
        self._counted_until = time.time()
        self._registry = registry = CollectorRegistry()
        self._runs = Gauge("npuci_runs", "Stored runs.", ["repo", "state"], registry=registry)
        self._jobs = Gauge("npuci_jobs", "Jobs that are not over.", ["phase"], registry=registry)
        self._oldest = Gauge("npuci_queue_oldest_seconds", "The longest wait of a queued run.", registry=registry)
        self._cards = Gauge("npuci_cards", "Cards, by whether they are usable.", ["pool", "usable"], registry=registry)
        self._troubles = Gauge("npuci_repo_troubles", "What does not work at present.", ["repo"], registry=registry)
        self._waits = Histogram(
            "npuci_run_wait_seconds", "From a run's request to its start.", ["repo"], buckets=_WAITS, registry=registry
        )
        self._ended = Counter("npuci_runs_ended", "Runs that have ended.", ["repo", "verdict"], registry=registry)
        self._card_time = Counter("npuci_card_seconds", "Time that jobs held cards.", ["repo"], registry=registry)
        self._cache = Counter("npuci_cache_lookups", "Steps by reuse.", ["repo", "step", "result"], registry=registry)

    async def answer(self, request: Request) -> Response:
        self._site.require_reader(request, None)
        async with self._reading:
            await asyncio.to_thread(self._read_gauges, await self._site.runners.status())
            await asyncio.to_thread(self._count_ended_runs)
            return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def _read_gauges(self, status: Fleet) -> None:
        store = self._server.store
        counts, queue = store.run_counts(), store.queue()
        for name, repo in self._server.repos.items():
            self._troubles.labels(name).set(len(repo.troubles))
            for state in RunState:
                self._runs.labels(name, state).set(counts.get((name, state), 0))
        jobs = sum(store.job_counts([run.id for run in queue]).values(), Tally[str]())
        for phase in Phase:
            self._jobs.labels(phase).set(jobs[phase])
        self._oldest.set(max((time.time() - run.created for run in queue if run.state is RunState.QUEUED), default=0))
        self._cards.clear()
        for runner in status.runners:
            for card in runner.cards:
                self._cards.labels(runner.pool, str(card.usable).lower()).inc()

    def _count_ended_runs(self) -> None:
        for run in self._server.store.ended_after(self._counted_until):
            self._counted_until = max(self._counted_until, run.finished or 0)
            self._ended.labels(run.repo, run.verdict or "cancelled").inc()
            if run.started:
                self._waits.labels(run.repo).observe(run.started - run.created)
            self._count_jobs(run)

    def _count_jobs(self, run: Run) -> None:
        for result in filter(None, (job.result for job in self._server.store.jobs(run.id))):
            self._cache.labels(run.repo, "build", "hit" if result.build == "cached" else "miss").inc()
            if any(result.tests.values()):
                self._cache.labels(run.repo, "test", "hit" if result.reused else "miss").inc()
        if run.report:
            with History.open(self._server.home.history(run.repo)) as history:
                used = history.seconds_testing([run.report], "run", on_card=True)
            self._card_time.labels(run.repo).inc(sum(seconds for _, seconds in used))
