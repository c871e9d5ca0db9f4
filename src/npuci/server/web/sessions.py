"""Keeps the browsers' sessions. A cookie only names one, so no copy of it outlasts Sign out or a restart."""

from __future__ import annotations

import asyncio
import secrets
import time
from dataclasses import dataclass, field, replace

from starlette.requests import Request

from npuci.forge.clients.base import Account
from npuci.server.queue.records import Run
from npuci.server.settings import Token

SESSION_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Visitor:
    """Describes someone who has shown a token, or has signed in with the forge."""

    name: str
    token: Token | None = None
    account: Account | None = None
    form_key: str = ""  # of a browser's session. A request that changes anything must repeat it
    rights: dict[str, tuple[bool, float]] = field(default_factory=dict)  # by repo: the forge's last word, and its time
    presses: dict[str, tuple[Run, float]] = field(default_factory=dict)  # the last button: its run, and until when
    pressing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Sessions:
    """Holds who is signed in, in memory."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[Visitor, float]] = {}  # by id: who, and until when

    def visitor(self, request: Request) -> Visitor | None:
        visitor, end = self._open.get(request.session.get("id", ""), (None, 0.0))
        return visitor if time.time() < end else None

    def begin(self, request: Request, visitor: Visitor) -> None:
        self.end(request)
        now = time.time()
        self._open = {name: session for name, session in self._open.items() if now < session[1]}
        request.session["id"] = name = secrets.token_urlsafe(24)
        self._open[name] = replace(visitor, form_key=secrets.token_urlsafe(24)), now + SESSION_SECONDS

    def end(self, request: Request) -> None:
        self._open.pop(request.session.pop("id", ""), None)
