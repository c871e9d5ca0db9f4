"""Runs through a hub as a server makes them: by library calls, several at once, and followed live."""

import asyncio
import time
from dataclasses import replace

import pytest
from support.cards import FakeHost
from support.hub import Lab
from support.repo import wait_until
from support.timed import SCRIPT
from temporalio.api.workflowservice.v1 import ListWorkersRequest
from temporalio.service import RPCError

from npuci.config.load import load_config
from npuci.engine.resources import Resources
from npuci.hub.client.feed import BatchName, Listener
from npuci.hub.connection import Hub
from npuci.hub.credentials import read_credentials
from npuci.hub.protocol import EventBatch
from npuci.results.events import Activity, LogChunk, Output, Phase, Progress
from npuci.results.model import Built, Span, Status, Verdict
from npuci.run.request import Request
from npuci.run.run import run
from npuci.serialise import dump, load

pytestmark = pytest.mark.xdist_group("hub")


@pytest.fixture(scope="module")
def served(shared_hub, tmp_path_factory):
    with Lab(shared_hub, tmp_path_factory.mktemp("served")) as lab:
        lab.runner(device="ascend", slots=2, environ=FakeHost(lab.folder / "host", cards=2).env)
        lab.guest = read_credentials(shared_hub.enroll("fork", "--guest"))
        yield lab


@pytest.fixture
def resources(served, tmp_path, monkeypatch):
    monkeypatch.setenv("NPUCI_CACHE", str(tmp_path / "own-cache"))
    return Resources(tmp_path / "cache", hub=read_credentials(served.hub.credentials))


def config_of(lab, op, before):
    repo = lab.repo(op, name=op, before=before)
    repo.configure(pools={lab.pool: {"device": "ascend"}})
    repo.set_step("test", timeout=60)
    return load_config(repo.root)


def test_a_member_and_a_guest_run_at_once_in_one_process(served, resources):
    """Each test waits for the other, so neither run can end unless both are going."""
    meet = f"touch {served.folder}/$1.here; until [ -f {served.folder}/%s.here ]; do sleep 0.05; done; echo $1 met"
    ours = Request(config_of(served, "ours", meet % "theirs"), resources)
    theirs = Request(config_of(served, "theirs", meet % "ours"), replace(resources, hub=served.guest))
    heard = [], []

    async def both():
        return await asyncio.gather(run(ours, [heard[0].append]), run(theirs, [heard[1].append]))

    assert [result.verdict for result in asyncio.run(both())] == [Verdict.PASSED] * 2
    printed = ["".join(event.text for event in events if isinstance(event, LogChunk)) for events in heard]
    assert printed == ["ours met\n", "theirs met\n"]
    theirs = replace(theirs, resources=resources)
    assert [result.jobs[0].build for result in asyncio.run(both())] == [Built.CACHED, Built.BUILT]


def test_output_comes_while_a_step_runs_and_a_stop_keeps_its_card_time(served, resources):
    answer = served.folder / "answer"
    script = f"echo 第一; until [ -f {answer} ]; do sleep 0.05; done; sleep 1; seq 100000; echo 完; sleep 600"
    request, printed, said = Request(config_of(served, "talker", script), resources), [], []

    async def follow():
        stop = asyncio.Event()

        def hear(event):
            if isinstance(event, Progress):
                said.append((event.phase, event.text))
            elif isinstance(event, LogChunk):
                printed.append(event.text)
                answer.touch()
                if "完" in event.text:
                    stop.set()

        return await run(request, [hear], stop)

    began = time.time()
    (job,) = asyncio.run(follow()).jobs
    assert "".join(printed).split() == ["第一", *map(str, range(1, 100_001)), "完"]
    (span,) = (span for span in job.spans if span.on_card)
    assert (job.status, span.status) == (Status.CANCELLED, Status.CANCELLED)
    assert began < span.start < span.end - 1 < time.time()
    assert span.runner.startswith(f"first/{served.pool}/card")
    assert said[-1] == (Phase.TESTING, f"testing on {span.runner}")
    wait_until(lambda: not list(served.hub.home.glob("store/feeds/*/*")))


def test_each_event_is_heard_once_and_a_lost_runners_span_ends_when_it_was_last_heard():
    first, second = Span("test", "a/card0", 10, 10, on_card=True), Span("test", "b/card0", 40, 40, on_card=True)
    opening = [Activity(Phase.TESTING, "testing", opens=span) for span in (first, second)]
    passed = replace(second, end=45, status=Status.PASSED)
    batches = [
        ("0-1-0", 11, [opening[0], Output("once")]),
        ("0-1-0", 11, [opening[0], Output("once")]),
        ("0-1-1", 14, []),
        ("0-2-0", 41, [opening[1]]),
        ("0-1-2", 42, [Output("from a runner that has thawed")]),
        ("0-2-1", 45, [passed]),
    ]
    heard = []
    listener = Listener(heard.append)
    for name, sent, events in batches:
        listener.hear(BatchName.parse(name), load(EventBatch, dump(EventBatch(sent, tuple(events)))))
    listener.end_spans(Status.CANCELLED)
    assert heard == [opening[0], Output("once"), replace(first, end=14, status=Status.ERROR), opening[1], passed]


def test_clients_leave_temporals_rationed_list_of_workers_to_the_hub(served):
    """A guest may not make that call, and yet it finds the runners, as its run above does."""
    hub = Hub.greet(served.guest)

    async def list_workers():
        client = await hub.connect("fork")
        await client.workflow_service.list_workers(ListWorkersRequest(namespace="default"))

    with pytest.raises(RPCError, match="refused"):
        asyncio.run(list_workers())
    (runner,) = (runner for runner in hub.roster().runners if runner.pool == served.pool)
    assert [(card.id, card.usable) for card in runner.cards] == [("0", True), ("1", True)]


def test_each_variant_that_looks_slower_is_timed_beside_one_build_of_the_base(served):
    repo = served.repo("add", name="timed")
    repo.write({"check.sh": SCRIPT})
    repo.configure(pools={served.pool: {"device": "ascend"}}, ops={"add": {"variants": {"a": {}, "b": {}}}})
    repo.set_step("test", timeout=60)
    repo.commit()
    repo.append(repo.kernel("add"), "// TIME 105")
    jobs = repo.npuci("ci", "--changed", "--targets", "atlas-a2").expect(1).jobs.values()
    assert ["100 µs → 105 µs" in job["message"] for job in jobs] == [True, True]
    builds = [step["reused"] for job in jobs for step in job["steps"] if step["name"] == "compare-build"]
    assert sorted(builds) == [False, True]
