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
from npuci.execute.cards.smi import Smi
from npuci.execute.cards.survey import evict, unfit
from npuci.execute.environments.base import Access, Grant, Lease
from npuci.execute.specs import Control
from npuci.results.events import Phase
from npuci.results.model import Place

_TICK = 0.1  # seconds between tries of the locks
_LOOK_AGAIN = 1  # seconds before npu-smi is asked again about a card that someone else uses
_RECOUNT = 60  # seconds before it is asked again which cards there are
_PASSING = 30  # seconds; a use that npu-smi shows for less may be the last job's memory on its way out
_LEASED = "leased"


class TooFewCardsError(InfrastructureError):
    """The job needs more cards than this host can give it."""


class Leases:
    """Hands out a pool's cards."""

    def __init__(self, pool: str, settings: CardSettings) -> None:
        self.smi = Smi(settings.smi_timeout)
        self.ledger = Ledger()
        self._pool = pool
        self._settings = settings

    def cards(self, soc: str = "") -> list[Card]:
        """Return the pool's cards that can run kernels for the SoC. There is at least one."""
        every = self.smi.recent(_RECOUNT).cards
        if cards := [card for card in every if driver.suits(card, soc, self._settings)]:
            return cards
        found = ", ".join(f"{card.id} ({card.name})" for card in every) or "none"
        raise InfrastructureError(
            f"This host has no card for {soc or 'it'} in pool '{self._pool}'; its cards are: {found}. Leave that "
            "target out with --targets, set NPUCI_HUB, or correct the pool's 'cards.ids' and 'cards.chips'."
        )

    def driver_version(self) -> str:
        return self.smi.recent(_RECOUNT).driver

    def require(self, soc: str, count: int) -> None:
        """Raise unless the pool has that many cards for the SoC, whatever their state."""
        if (present := len(self.cards(soc))) < count:
            raise TooFewCardsError(
                f"The job needs {count} cards, and this host has {present} for {soc} in pool '{self._pool}'. "
                "Lower the op's 'cards', or send it to a pool of larger hosts."
            )

    def runner(self, *cards: Card) -> str:
        """Return the name of these cards in results, such as `host/pool/card0,1`."""
        return f"{socket.gethostname()}/{self._pool}/card{_ids(cards)}"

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
            clear = stack.enter_context(self.ledger.lock(card.id)) and not self._clear(card.id)
            now = self.smi.fresh().card(card.id) if clear else None
            free = now and not now.user(self._settings.idle_memory)
            yield stack.enter_context(self._held([card], "a probe")) if free else None

    @contextmanager
    def _held(self, cards: Sequence[Card], job: str) -> Iterator[Lease]:
        for card in cards:
            self.ledger.hold(card.id, Holder(job, os.getpid()))
        try:
            yield self._lease_of(cards, job)
        except BaseException:
            for card in cards:
                self._clear(card.id)  # if something may be left on the card, the record stays for the next holder
            raise
        for card in cards:
            self.ledger.vacate(card.id)

    def _lease_of(self, cards: Sequence[Card], job: str) -> Lease:
        def occupy(mark: str, daemon: str) -> None:
            for card in cards:
                self.ledger.hold(card.id, Holder(job, os.getpid(), mark, daemon))

        def access() -> Access:
            each = [driver.access(card, self._settings) for card in cards]
            return Access({path: node for one in each for path, node in one.nodes.items()}, each[0].mounts)

        place = Place(self.runner(*cards), socket.gethostname(), _ids(cards), cards[0].name, self.driver_version())
        logical_ids = tuple(sorted(chip.logical_id for card in cards for chip in card.chips))
        parts = tuple(self._lease_of([card], job) for card in cards) if len(cards) > 1 else ()
        return Lease(place, Grant(logical_ids, access, occupy), parts)

    def _wait(self, search: _CardSearch, control: Control, locks: ExitStack) -> list[Card]:
        """Wait until enough cards are free at once. None is held meanwhile, so jobs cannot deadlock."""
        deadline = time.monotonic() + self._settings.wait
        what = "a card" if search.count == 1 else f"{search.count} cards"
        told = ""
        with self.ledger.waiter() as waiter:
            while True:
                control.check()
                wanted = self._wanted(search)
                if cards := self._take(wanted, search, waiter.promised(), locks):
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
            if len(fit) >= search.count:
                best = [card for card in fit if self.runner(card) not in search.avoid]
                return best if len(best) >= search.count else [*best, *(card for card in fit if card not in best)]
            self.smi.recent(_LOOK_AGAIN)  # a card may have recovered since the last look
        remedy = "See `npuci doctor`; once a card is mended, `npuci cards --release ID` ends its quarantine."
        if search.count == 1:
            raise InfrastructureError(f"No card of pool '{self._pool}' is fit for use ({search.why_not}). {remedy}")
        raise TooFewCardsError(
            f"The job needs {search.count} cards, and pool '{self._pool}' has {len(fit)} fit for use on this host "
            f"({search.why_not}). {remedy}"
        )

    def _take(self, wanted: list[Card], search: _CardSearch, promised: Collection[str], locks: ExitStack) -> list[Card]:
        """Lock as many free cards as the search needs, or none."""
        numbers: list[int] = []
        with ExitStack() as taken:
            for number in (card.id for card in wanted if len(numbers) < search.count):
                with ExitStack() as trying:
                    if str(number) in promised:
                        search.reasons.setdefault(number, _LEASED)
                    elif not trying.enter_context(self.ledger.lock(number)):
                        search.note(number, _LEASED)
                    elif left := self._clear(number):
                        search.note(number, left)
                    elif self._if_free(number, self.smi.recent(_LOOK_AGAIN), search):
                        taken.push(trying.pop_all())
                        numbers.append(number)
            if len(numbers) < search.count:
                return []
            # A recent answer is enough to pass a card over. To take it needs one from after the last job left.
            now = self.smi.fresh()
            cards = [card for number in numbers if (card := self._if_free(number, now, search))]
            if len(cards) < search.count:
                return []
            locks.push(taken.pop_all())
            return cards

    def _if_free(self, number: int, inventory: Inventory, search: _CardSearch) -> Card | None:
        """Return the card, whose lock is held, if it is free. Otherwise note in the search why it is not."""
        if card := inventory.card(number):
            user = card.user(self._settings.idle_memory)
            problem = unfit(card, self._settings, self.ledger) or (user and f"in use by {user}")
        else:
            problem = "no longer listed by npu-smi"
        search.note(number, problem)
        return None if problem else card

    def _clear(self, number: int) -> str:
        """End what an earlier lease left on a card whose lock is held. Returns why that cannot be done, or ""."""
        if holder := self.ledger.holder(number):
            try:
                evict(holder)
            except InfrastructureError as error:
                return f"still held by a job that died: {error} `npuci cards --release {number}` forgets it"
            self.ledger.vacate(number)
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
    return [f"{pool}{word}{number}" for number in ids.split(",")]


def _ids(cards: Sequence[Card]) -> str:
    return ",".join(str(card.id) for card in cards)
