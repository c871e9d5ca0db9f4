"""Finds the state of the runners and their cards: a hub's, or this host's."""

from __future__ import annotations

import asyncio
import platform
import socket
import time
from contextlib import suppress
from dataclasses import dataclass

from npuci import __version__
from npuci.config.load import load_config
from npuci.config.pool import CardSettings
from npuci.errors import NpuciError
from npuci.execute.cards.survey import survey
from npuci.execute.specs import DeviceKind
from npuci.host.cards import settings_for_all_cards
from npuci.hub.credentials import Credentials
from npuci.hub.protocol import PROTOCOL, CardStatus, RunnerStatus
from npuci.server.core import Server
from npuci.server.queue.trust import pools_of_main

_FRESH_SECONDS = 5  # however many people look, the hub or npu-smi is asked no more often than this


@dataclass(frozen=True)
class Fleet:
    """Describes all the runners at one moment."""

    hub: str | None = None
    runners: tuple[RunnerStatus, ...] = ()
    troubles: tuple[str, ...] = ()


class Runners:
    """Asks for the state, and keeps the answer for a few seconds."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._hub = server.resources.hub
        self._asking = asyncio.Lock()
        self._status = Fleet()
        self._stale_at = 0.0

    async def status(self) -> Fleet:
        async with self._asking:
            if time.monotonic() >= self._stale_at:
                try:
                    self._status = await (
                        _of_hub(self._hub) if self._hub else asyncio.to_thread(_of_this_host, self._server)
                    )
                except NpuciError as error:
                    self._status = Fleet(self._hub.address if self._hub else None, troubles=(str(error),))
                self._stale_at = time.monotonic() + _FRESH_SECONDS
        return self._status

    def forget(self) -> None:
        """Ask again next time, since the state is known to have changed."""
        self._stale_at = 0.0


def card_settings(server: Server) -> CardSettings:
    """Return the settings by which the server's jobs choose among this host's cards."""
    pools = list(server.settings.pools.values())
    with suppress(NpuciError):  # a run of that pipeline says what is wrong with it
        if server.home.checkout:
            pools = list(load_config(server.home.checkout).pools.values())
        elif not pools:
            pools = [pool for repo in server.repos.values() for pool in pools_of_main(repo).values()]
    return settings_for_all_cards(pools)


def _of_this_host(server: Server) -> Fleet:
    """Describe the server's own host as a runner without a pool, since it serves them all."""
    name = socket.gethostname()
    cards = tuple(
        CardStatus(str(card.id), card.chip, card.usable, card.state, name, bool(card.quarantine))
        for card in survey(card_settings(server))
    )
    device: DeviceKind = "ascend" if cards else "none"
    return Fleet(None, (RunnerStatus(PROTOCOL, __version__, name, "", device, platform.machine(), 0, "", cards, ()),))


async def _of_hub(credentials: Credentials) -> Fleet:
    from npuci.hub.client.health import hub_status  # needs the extra `pools`

    status = await hub_status(credentials)
    return Fleet(status.address, status.runners, tuple(f"Pool {pool}: {why}" for pool, why in status.strangers.items()))
