"""The state of the runners and their cards: a hub's, or this host's."""

from __future__ import annotations

import asyncio
import platform
import socket
import time
from dataclasses import dataclass

from npuci.config.pool import CardSettings
from npuci.errors import NpuciError
from npuci.execute.cards.survey import survey
from npuci.hub.credentials import Credentials
from npuci.server.core import Server

_FRESH_SECONDS = 5  # however many people look, the hub or npu-smi is asked no more often than this


@dataclass(frozen=True)
class CardStatus:
    """One card of a runner."""

    id: str
    chip: str
    usable: bool  # healthy and not in quarantine, though perhaps busy
    state: str  # for people
    quarantined: bool


@dataclass(frozen=True)
class RunnerStatus:
    """A host that runs steps."""

    name: str
    cpu: str
    cards: tuple[CardStatus, ...]
    pool: str = ""  # empty for the server's own host, which serves every pool
    device: str = ""
    trouble: str = ""  # why it can take no test
    steps: tuple[str, ...] = ()  # those that it is running


@dataclass(frozen=True)
class RunnersStatus:
    """All the runners, at one moment."""

    hub: str | None = None
    runners: tuple[RunnerStatus, ...] = ()
    troubles: tuple[str, ...] = ()


class Runners:
    """Asks for the state, and keeps the answer for a few seconds."""

    def __init__(self, server: Server) -> None:
        self._hub = server.resources.hub
        self._asking = asyncio.Lock()
        self._status = RunnersStatus()
        self._stale_at = 0.0

    async def status(self) -> RunnersStatus:
        async with self._asking:
            if time.monotonic() >= self._stale_at:
                try:
                    self._status = await (_of_hub(self._hub) if self._hub else asyncio.to_thread(_of_this_host))
                except NpuciError as error:
                    self._status = RunnersStatus(self._hub.address if self._hub else None, troubles=(str(error),))
                self._stale_at = time.monotonic() + _FRESH_SECONDS
        return self._status

    def forget(self) -> None:
        """Ask again next time, since the state is known to have changed."""
        self._stale_at = 0.0


def _of_this_host() -> RunnersStatus:
    found = survey(CardSettings())
    cards = tuple(CardStatus(str(card.id), card.chip, card.usable, card.state, bool(card.quarantine)) for card in found)
    return RunnersStatus(runners=(RunnerStatus(socket.gethostname(), platform.machine(), cards),))


async def _of_hub(credentials: Credentials) -> RunnersStatus:
    from npuci.hub.client.health import hub_status  # needs the extra `pools`

    status = await hub_status(credentials)
    runners = []
    for found in sorted(status.runners, key=lambda runner: (runner.pool, runner.name)):
        cards = tuple(CardStatus(card.id, card.chip, card.usable, card.state, card.quarantined) for card in found.cards)
        runners.append(RunnerStatus(found.name, found.cpu, cards, found.pool, found.device, found.trouble, found.steps))
    troubles = tuple(f"Pool {pool}: {why}" for pool, why in status.strangers.items())
    return RunnersStatus(status.address, tuple(runners), troubles)
