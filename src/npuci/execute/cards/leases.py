"""Gives each card to one job at a time, across all npuci processes of the host."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from npuci.config.pool import CardSettings
from npuci.errors import InfrastructureError
from npuci.execute.cards import driver
from npuci.execute.cards.inventory import Card, Inventory
from npuci.execute.cards.ledger import Holder, Ledger
from npuci.execute.cards.share import describe_share
from npuci.execute.cards.smi import Smi
from npuci.execute.cards.survey import evict, unfit
from npuci.execute.environments.base import PORTS_PER_CHIP, Access, Grant, Lease
from npuci.execute.specs import Control
from npuci.results.events import Phase
from npuci.results.model import Place

_TICK = 0.1  # seconds between tries of the locks
_LOOK_AGAIN = 1  # seconds before npu-smi is asked again about a card that someone else uses
_RECOUNT = 60  # seconds before it is asked again which cards there are
_PASSING = 30  # seconds; a use that npu-smi shows for less may be the last job's memory on its way out
_FIRST_PORT = 61000  # above those that Linux hands out, and HCCL's own default
_MOST_CHIPS = 128
_LEASED = "leased"


class TooFewCardsError(InfrastructureError):
    """The job needs more cards than this host can give it."""


class Leases:
    """Hands out a pool's cards."""

    def __init__(self, pool: str, settings: CardSettings) -> None:
        self.smi = Smi()
        self.ledger = Ledger()
        self._pool = pool
        self._settings = settings

    def cards(self, soc: str = "") -> list[Card]:
        """Return the pool's cards that can run kernels for the SoC. There is at least one."""
        inventory = self.smi.recent(_RECOUNT)
        ours = driver.pool_cards(inventory, self._settings)
        if cards := [card for card in ours if not soc or self._settings.chips or driver.suits(card, soc)]:
            return cards
        found = ", ".join(f"{card.id} ({card.name})" for card in inventory.cards) or "none"
        raise InfrastructureError(
            f"This host has no card for {soc or 'it'} in pool '{self._pool}'; its cards are: {found}."
            f"{describe_share()} Leave that target out with --targets, set NPUCI_HUB, or correct the pool's "
            "'cards.ids' and 'cards.chips'. A chip or SoC that npuci does not know needs 'cards.chips'."
        )

    def driver_version(self) -> str:
        return self.smi.recent(_RECOUNT).driver

    def require(self, soc: str, count: int) -> None:
        """Raise unless the pool has that many cards for the SoC, whatever their state."""
        rings = driver.rings(self.cards(soc), count)
        if (present := max(map(len, rings))) < count:
            raise TooFewCardsError(
                f"The job needs {count} cards, and this host has {present}{' in one ring' * (len(rings) > 1)} for "
                f"{soc} in pool '{self._pool}'.{describe_share()} "
                "Lower the op's 'cards', or send it to a pool of larger hosts."
            )

    def runner(self, *cards: Card) -> str:
        """Return the name of these cards in results, such as `host/pool/card0,1`. A second die is `card0.1`."""
        return f"{socket.gethostname()}/{self._pool}/card{','.join(card.seats[0] for card in cards)}"

    @contextmanager
    def lease(self, job: str, soc: str, avoid: Collection[str], control: Control, count: int = 1) -> Iterator[Lease]:
        """Wait for `count` cards and hold them. `avoid` names runners to pass over, unless too few others are fit."""
        self.require(soc, count)
        search = _CardSearch(soc, count, {name for runner in avoid for name in single_runners(runner)})
        with ExitStack() as locks, self._held(self._wait(search, control, locks), job) as lease:
            yield lease

    @contextmanager
    def borrow(self, card: Card) -> Iterator[Lease | None]:
        """Hold this very card for a check, whatever its health. None if it is in use."""
        with ExitStack() as stack:
            clear = self._lock(card, stack) and not self._clear(card)
            now = self.smi.fresh().latest(card) if clear else None
            free = now and not now.user(self._settings.idle_memory)
            yield stack.enter_context(self._held([card], "a probe")) if free else None

    @contextmanager
    def _held(self, cards: Sequence[Card], job: str) -> Iterator[Lease]:
        for seat in _seats(cards):
            self.ledger.hold(seat, Holder(job, os.getpid()))
        try:
            yield self._lease_of(cards, job)
        except BaseException:
            for card in cards:
                self._clear(card)  # if something may be left on the card, the record stays for the next holder
            raise
        for seat in _seats(cards):
            self.ledger.vacate(seat)

    def _lease_of(self, cards: Sequence[Card], job: str) -> Lease:
        def occupy(mark: str, daemon: str) -> None:
            for seat in _seats(cards):
                self.ledger.hold(seat, Holder(job, os.getpid(), mark, daemon))

        def access() -> Access:
            each = [driver.access(card, self._settings) for card in cards]
            return Access({path: node for one in each for path, node in one.nodes.items()}, each[0].mounts)

        ids = ",".join(str(card.id) for card in cards)
        place = Place(self.runner(*cards), socket.gethostname(), ids, cards[0].name, self.driver_version())
        logical_ids = tuple(sorted(chip.logical_id for card in cards for chip in card.chips))
        parts = tuple(self._lease_of([card], job) for card in cards) if len(cards) > 1 else ()
        first_port = first_port_of(cards[0].chips[0].physical_id)
        return Lease(place, Grant(logical_ids, first_port, access, occupy), parts)

    def _wait(self, search: _CardSearch, control: Control, locks: ExitStack) -> list[Card]:
        """Wait until enough cards are free at once. None is held meanwhile, so jobs cannot deadlock."""
        deadline = time.monotonic() + self._settings.wait
        what = "a card" if search.count == 1 else f"{search.count} cards"
        told = ""
        with self.ledger.waiter() as waiter:
            while True:
                control.check()
                wanted = self._wanted(search)
                for ring in driver.rings(wanted, search.count):
                    if cards := self._take(ring, search, waiter.promised(), locks):
                        return sorted(cards, key=lambda card: card.id)
                waiter.wait_for(search.worth_reserving([card.id for card in wanted]))
                if time.monotonic() > deadline:
                    none = "No card" if search.count == 1 else f"No {what}"
                    raise InfrastructureError(
                        f"{none} of pool '{self._pool}' came free in {self._settings.wait:g} s ({search.why_not}). "
                        "See `npuci cards`, then run again, or raise the pool's 'cards.wait'."
                    )
                if (activity := f"waiting for {what} ({search.why_not})") != told:
                    control.say(Phase.WAITING, activity)
                    told = activity
                control.cancel.wait(_TICK)

    def _wanted(self, search: _CardSearch) -> list[Card]:
        """Return the cards that are worth waiting for, the best first. Notes in the search why the others are not."""
        for _ in range(2):
            problems = {card: unfit(card, self._settings, self.ledger) for card in self.cards(search.soc)}
            search.reasons |= {card.id: problem for card, problem in problems.items() if problem}
            fit = [card for card, problem in problems.items() if not problem]
            best = [card for card in fit if single_runners(self.runner(card))[0] not in search.avoid]
            for cards in (best, [*best, *(card for card in fit if card not in best)]):
                rings = [ring for ring in driver.rings(cards, search.count) if len(ring) >= search.count]
                if rings and search.count == 1:
                    return [part for card in cards for part in driver.for_one_job(card)]
                if rings:
                    return [card for ring in rings for card in ring]
            self.smi.recent(_LOOK_AGAIN)  # a card may have recovered since the last look
        remedy = "See `npuci doctor`; once a card is mended, `npuci cards --release ID` ends its quarantine."
        if search.count == 1:
            raise InfrastructureError(f"No card of pool '{self._pool}' is fit for use ({search.why_not}). {remedy}")
        raise TooFewCardsError(
            f"The job needs {search.count} cards, and pool '{self._pool}' has {len(fit)} fit for use on this host"
            f"{', but not in one ring' * (len(fit) >= search.count)} ({search.why_not}). {remedy}"
        )

    def _take(self, wanted: list[Card], search: _CardSearch, promised: Collection[str], locks: ExitStack) -> list[Card]:
        """Lock as many free cards as the search needs, or none."""
        locked: list[Card] = []
        with ExitStack() as taken:
            for card in (card for card in wanted if len(locked) < search.count):
                with ExitStack() as trying:
                    if str(card.id) in promised:
                        search.reasons.setdefault(card.id, _LEASED)
                    elif not self._lock(card, trying):
                        search.note(card.id, _LEASED)
                    elif left := self._clear(card):
                        search.note(card.id, left)
                    elif self._is_free(card, self.smi.recent(_LOOK_AGAIN), search):
                        taken.push(trying.pop_all())
                        locked.append(card)
            if len(locked) < search.count:
                return []
            # A recent answer is enough to pass a card over. To take it needs one from after the last job left.
            now = self.smi.fresh()
            if not all(self._is_free(card, now, search) for card in locked):
                return []
            locks.push(taken.pop_all())
            return locked

    def _lock(self, card: Card, locks: ExitStack) -> bool:
        return all(locks.enter_context(self.ledger.lock(seat)) for seat in card.seats)

    def _is_free(self, card: Card, inventory: Inventory, search: _CardSearch) -> bool:
        """Return whether the card, whose lock is held, is free. If not, note why in the search."""
        if now := inventory.latest(card):
            user = now.user(self._settings.idle_memory)
            problem = unfit(now, self._settings, self.ledger) or (user and f"in use by {user}")
        else:
            problem = "no longer listed by npu-smi"
        search.note(card.id, problem)
        return not problem

    def _clear(self, card: Card) -> str:
        """End what an earlier lease left on a card whose lock is held. Returns why that cannot be done, or ""."""
        for seat in card.seats:
            if holder := self.ledger.holder(seat):
                try:
                    evict(holder)
                except InfrastructureError as error:
                    return f"still held by a job that died: {error} `npuci cards --release {card.id}` forgets it"
                self.ledger.vacate(seat)
        return ""


@dataclass
class _CardSearch:
    """Holds what one job looks for, and what it has seen of the cards."""

    soc: str
    count: int
    avoid: Collection[str]
    reasons: dict[int, str] = field(default_factory=dict)  # why each card cannot be had
    _out_since: dict[int, float] = field(default_factory=dict)  # of the cards that something other than a lease holds

    @property
    def why_not(self) -> str:
        return "; ".join(f"card {card} {reason}" for card, reason in sorted(self.reasons.items()))

    def note(self, card: int, reason: str) -> None:
        """Record why the card cannot be had, or with "" that it can."""
        if reason:
            self.reasons[card] = reason
        else:
            self.reasons.pop(card, None)
        if reason in ("", _LEASED):
            self._out_since.pop(card, None)
        else:
            self._out_since.setdefault(card, time.monotonic())

    def worth_reserving(self, wanted: list[int]) -> list[int]:
        """Return the cards to keep later jobs off. While other programs stand in the way, the rest would be idle."""
        now = time.monotonic()
        out = [card for card in wanted if now - self._out_since.get(card, now) > _PASSING]
        return wanted if len(wanted) - len(out) >= self.count else out


def single_runners(runner: str) -> list[str]:
    """Return the name of each card in the name of a lease: `a/b/card0,1` gives `a/b/card0` and `a/b/card1`."""
    pool, word, ids = runner.rpartition("/card")
    return [f"{pool}{word}{seat.partition('.')[0]}" for seat in ids.split(",")]


def _seats(cards: Sequence[Card]) -> list[str]:
    return [seat for card in cards for seat in card.seats]


def first_port_of(chip: int) -> int:
    """Return the first of the ports that go with a chip, and so with no other step of its host."""
    return _FIRST_PORT + PORTS_PER_CHIP * (chip % _MOST_CHIPS)
