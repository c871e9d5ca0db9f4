"""Runs one step's tests on several hosts at once. Each host is judged as a step of one host is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from npuci.cluster.environment import PodLease
from npuci.execute.device import Tests
from npuci.execute.environments.base import Lease
from npuci.execute.specs import StepResult
from npuci.results.model import Status


def host_name(rank: int) -> str:
    """Return the name by which a host's logs go."""
    return f"host{rank}"


@contextmanager
def on_each_host(prepare: Callable[[], AbstractContextManager[Tests]], hosts: int) -> Iterator[Tests]:
    """Prepare a workspace for each host, and yield what runs the tests in all of them."""
    with ExitStack() as workspaces:
        yield partial(_run_together, [workspaces.enter_context(prepare()) for _ in range(hosts)])


def _run_together(tests: Sequence[Tests], lease: Lease) -> StepResult:
    hosts = [part for part in lease.parts if isinstance(part, PodLease)]
    stopped: set[int] = set()

    def run(rank: int) -> StepResult:
        result = None
        try:
            result = tests[rank](hosts[rank])
            return result
        finally:
            if hosts[rank].pod.was_stopped:
                stopped.add(rank)
            if result is None or result.status in (Status.FAILED, Status.ERROR):
                for host in hosts:
                    host.pod.stop.set()

    with ThreadPoolExecutor(len(hosts)) as threads:
        running = [threads.submit(run, rank) for rank in range(len(hosts))]
    for host in hosts:
        host.pod.stop.clear()
    results = [each.result() for each in running]  # a lost pod raises, whatever its peers made of that
    logs = tuple((f"{host_name(rank)}-{name}", log) for rank, one in enumerate(results) for name, log in one.logs)
    # The first host speaks for the job, so the others need report no test.
    bad = [r for r, one in enumerate(results) if one.status is not Status.PASSED and (r == 0 or not _is_silent(one))]
    bad.sort(key=lambda rank: (rank in stopped, results[rank].status is Status.UNTESTED, hosts[rank].pod.ended))
    shown = results[bad[0] if bad else 0]
    messages = [f"Host {r} ({hosts[r].place.host}): {results[r].message}" for r in bad if r not in stopped]
    notes = [f"Host {rank} ({hosts[rank].place.host}) was ended, since another had failed." for rank in sorted(stopped)]
    return replace(shown, message="\n".join(messages), logs=(*shown.logs, *logs), notes=(*shown.notes, *notes))


def _is_silent(result: StepResult) -> bool:
    """Return whether the command exited 0 and named no test. A program's bare output counts as a skipped case."""
    return result.status is Status.UNTESTED and all(case.name == "output" for case in result.cases)
