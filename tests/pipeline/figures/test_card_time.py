"""The card time that the index shows, against the time for which cards were really held."""

import asyncio
import time
from collections import Counter
from contextlib import contextmanager

import pytest
from figures_support import open_history
from support.cards import FakeHost
from support.repo import QUICK_TEST

from npuci.config.load import load_config
from npuci.engine.resources import Resources
from npuci.execute.cards.ledger import Ledger
from npuci.nightly.night import run_nightly
from npuci.report.dashboard.formats import duration
from npuci.report.dashboard.usage import read_usage
from npuci.results.events import LogChunk
from npuci.run.request import Request
from npuci.run.run import run

HOLD = 0.3  # seconds that each test keeps its card
ON_A_CARD = f"""
if [ -z "$NPUCI_EMULATED" ]; then
    sleep {HOLD}
    if grep -q BAD out/lib$1.so; then exit 1; fi
    if grep -q HANG out/lib$1.so; then echo hung; sleep 600; fi
fi
"""


@contextmanager
def recorded_leases(monkeypatch):
    """Yields a list of (op, card, seconds), which grows as the host's ledger is written."""
    leases, begun = [], {}
    hold, vacate = Ledger.hold, Ledger.vacate

    def holding(ledger, card, holder):
        begun.setdefault(card, (holder.job.split()[0], time.time()))
        hold(ledger, card, holder)

    def vacating(ledger, card):
        vacate(ledger, card)
        op, start = begun.pop(card)
        leases.append((op, str(card), time.time() - start))

    monkeypatch.setattr(Ledger, "hold", holding)
    monkeypatch.setattr(Ledger, "vacate", vacating)
    yield leases


def test_card_time_equals_the_leases_with_gates_retries_trials_and_a_cancelled_job(repo, tmp_path, monkeypatch):
    for name, value in (repo.env | FakeHost(tmp_path / "host", cards=2).env).items():
        monkeypatch.setenv(name, value)
    repo.write({"check.sh": ON_A_CARD + QUICK_TEST})
    gated = repo.pipeline["targets"]["atlas-a2"] | {"gate": "emulator"}
    repo.configure(targets=repo.pipeline["targets"] | {"atlas-a2": gated}, pools={"cpu": {"device": "ascend"}})
    repo.git("rm", "-rq", "applications/llm/add/arch35")
    repo.commit()
    request = Request(load_config(repo.root), Resources(repo.cache))

    async def run_until_it_hangs():
        stop = asyncio.Event()
        await run(request, [lambda event: isinstance(event, LogChunk) and "hung" in event.text and stop.set()], stop)

    with recorded_leases(monkeypatch) as leases:
        asyncio.run(run_nightly(request))
        for line in ("// tuned", "BAD", "// tuned again"):
            repo.append(repo.kernel("add"), line)
            repo.commit()
        (failure,) = asyncio.run(run_nightly(request)).groups["newly_failing"]
        assert failure.cause == "commit"
        repo.write({repo.kernel("add"): "HANG\n"})
        asyncio.run(run_until_it_hangs())

    with open_history(repo.root / "reports") as history:
        usage = read_usage(history)
    by_op, by_card = Counter(), Counter()
    for op, card, seconds in leases:
        by_op[op] += seconds
        by_card[card] += seconds
    assert Counter(op for op, _, _ in leases)["add"] >= 7  # two nights, two retries, the trials and the hang
    assert usage.used == pytest.approx(by_op.total(), abs=HOLD * 0.9)  # so not one lease is missing
    assert dict(usage.by_op) == pytest.approx(by_op, abs=HOLD * 0.9)
    assert {name.split()[-1]: seconds for name, seconds in usage.by_card} == pytest.approx(by_card, abs=HOLD * 0.9)

    page = (repo.root / "reports/index.html").read_text()
    assert sum(each.used for each in usage.runs) == pytest.approx(usage.used)
    assert all(f"<title>{duration(each.used)} used" in page for each in usage.runs)
    assert f"<b>{duration(usage.used)}</b> used" in page
