"""A server with hundreds of green pull requests, of which two have run and the others are copies in its store."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hosted import ENVIRON
from support.server import Server, eventually

from npuci.forge.clients.github import GitHub
from npuci.server.queue.ledger import EvidenceLedger
from npuci.server.queue.offers import Offers
from npuci.server.repos.memory import Memory, SeenPull
from npuci.server.watch.pulls import _Listing, stamp_of


@dataclass(frozen=True)
class PushCost:
    plans: int  # the checkouts that were read
    of_pulls: int  # requests about pull requests, but for the polls that list them
    others: int  # requests
    outdated: set  # heads
    seconds: float  # of CPU, for the server and its children


@contextmanager
def with_many_pulls(forge, folder, *, reached, apart, **settings):
    """A change of the header reaches some, and not those that are apart. A run is going, so the cards are not idle."""
    git = folder / "bin/git"
    git.parent.mkdir()
    git.write_text(f'#!/bin/sh\necho "$*" >> {folder}/git.log\nexec {shutil.which("git")} "$@"\n')
    git.chmod(0o755)
    environ = ENVIRON | {"PATH": f"{git.parent}:{forge.repo.env['PATH']}"}
    server = Server(folder / "server", {"ops": forge.settings(**settings)}, environ)
    with server:
        models = {forge.open({"relu": "// a"}): reached, forge.open({"add": "// a"}): apart}
        for number in models:
            forge.shows(number, "success")
        _settle(server)
    for number, count in models.items():
        server.read(lambda store, number=number, count=count: _copy(forge, store, number, count - 1))
    with server:
        forge.open({"mul": "HOLD"})
        eventually(lambda: "Running" in forge.check(len(forge.pulls)).get("description", ""))
        polls = lambda: sum(request.path.endswith("/pulls") for request in forge.requests)  # noqa: E731
        enough = polls() + 12  # a pull request that has changed is read at two polls, of four pages each
        eventually(lambda: polls() >= enough)
        yield server


def cost_of_push(forge, server, change):
    log, asked, posted = server.host.root.with_name("git.log"), len(forge.requests), len(forge.checks)
    log.write_text("")
    before, tip = _seconds(server), forge.push(change)
    forge.shows(tip, "success")

    def offers(store):
        return Offers(Memory(store.database, "ops")).all().values()

    eventually(lambda: all(offer.outdated_after or offer.onto == tip for offer in server.read(offers)))
    _settle(server)
    paths = [request.path for request in forge.requests[asked:] if not request.path.endswith("/pulls")]
    others = sum(tip in path for path in paths)
    outdated = {check["sha"] for check in forge.checks[posted:] if "Out of date" in check["description"]}
    plans = log.read_text().count("ls-files -z --stage")
    return PushCost(plans, len(paths) - others, others, outdated, _seconds(server) - before)


def _settle(server):
    eventually(lambda: not server.runs(event="push", states=["queued", "running"]))
    eventually(lambda: not server.read(lambda store: store.outbox.letters("ops")))


def _seconds(server):
    fields = Path(f"/proc/{server.service.process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / 100


def _copy(forge, store, model, count):
    ledger, memory = EvidenceLedger(store.database, "ops"), Memory(store.database, "ops")
    offers, listing = Offers(memory), memory.get("open pull requests", _Listing)
    run, candidate = store.last_of_pull("ops", model), ledger.candidate(f"pull/{model}")
    checks = [check for check in forge.checks if check["sha"] == run.commit]
    for number in range(len(forge.pulls) + 1, len(forge.pulls) + 1 + count):
        head = forge.origin.git("commit-tree", "-p", "main", "-m", number, f"{run.commit}^{{tree}}")
        forge.pulls[number] = forge.pulls[model] | {"head": head, "comments": []}
        forge.checks += [check | {"sha": head} for check in checks]
        copy = store.add(replace(run, pr=number, commit=head, report=""))
        ledger.put(f"pull/{number}", replace(candidate, run=copy.id, head=head))
        offers.put(number, replace(offers.get(model), head=head))
        memory.put(f"pull/{number}", SeenPull(head, "main", wanted=True))
        listing.stamps[number] = _stamp(forge, number)
    listing.stamps[model] = _stamp(forge, model)
    memory.put("open pull requests", replace(listing, changed=()))


def _stamp(forge, number):
    return stamp_of(GitHub.read_pull(None, forge._json(number)))
