"""Shows the merge queues, as a page and as JSON."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from npuci.server.queue.offers import QueueEntry
from npuci.server.queue.records import Run
from npuci.server.queue.store import NotFoundError
from npuci.server.web.api import FORMAT
from npuci.server.web.site import Site


class _Row(NamedTuple):
    """Holds an entry with its runs."""

    entry: QueueEntry
    own: Run | None  # the pull request's
    trial: Run | None  # on top of the entries ahead


def merges_page(site: Site, request: Request) -> Response:
    return site.renderer.page(request, "merges", queues=_queues(site, request))


def list_merges(site: Site, request: Request) -> JSONResponse:
    entries = [
        {"repo": repo, "base": base, "pr": entry.pr, "commit": entry.head, "title": entry.title, "by": entry.by}
        | {"added": entry.added, "waits_for": entry.waits_for, "run": trial and trial.id}
        for (repo, base), rows in _queues(site, request).items()
        for entry, _, trial in rows
    ]
    return JSONResponse({"format": FORMAT, "entries": entries})


def _queues(site: Site, request: Request) -> dict[tuple[str, str], list[_Row]]:
    """Return the readable queues by repo and base, each in the order in which it is merged."""
    queues = defaultdict(list)
    for repo in request.state.rights.readable:
        for entry in site.server.verdicts[repo].offers.entries():
            trial = None
            with suppress(NotFoundError):
                trial = site.store.run(entry.run)
            queues[repo, entry.base].append(_Row(entry, site.store.last_of_pull(repo, entry.pr), trial))
    return queues
