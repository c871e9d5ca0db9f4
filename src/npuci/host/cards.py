"""Lists this host's cards, and puts them in quarantine or releases them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from npuci.config.load import find_root, load_config
from npuci.config.pool import CardSettings, Pool
from npuci.errors import InfrastructureError, UsageError
from npuci.execute.cards.ledger import Ledger
from npuci.execute.cards.survey import CardState, evict, survey
from npuci.report.text import table


def pools_here() -> Mapping[str, Pool]:
    """Return the pools of the repo that the working folder is in. Outside a repo there are none."""
    try:
        root = find_root()
    except UsageError:
        return {}
    return load_config(root).pools


def host_settings() -> CardSettings:
    return settings_for_all_cards(pools_here().values())


def settings_for_all_cards(pools: Iterable[Pool]) -> CardSettings:
    """Return the settings of the first pool of cards, widened to every card, or else the defaults."""
    found = (pool.cards.model_copy(update={"ids": (), "chips": ()}) for pool in pools if pool.device == "ascend")
    return next(found, CardSettings())


def card_lines(cards: Sequence[CardState]) -> list[str]:
    if not cards:
        return ["This host has no Ascend card."]
    rows = [(str(c.id), c.chip, ",".join(f"davinci{n}" for n in c.devices), c.health, c.state) for c in cards]
    return table([("card", "chip", "devices", "health", "state"), *rows])


def quarantine(which: str, reason: str, settings: CardSettings) -> Iterator[str]:
    for card in _named("--quarantine", which, settings):
        Ledger().quarantine(card, reason or "by hand")
        yield f"Card {card} is in quarantine. A job that is on it runs to its end."


def release(which: str, settings: CardSettings) -> Iterator[str]:
    """End the quarantine, and clear what a dead job left. A live job keeps its lease."""
    ledger = Ledger()
    for card in _named("--release", which, settings):
        was_quarantined = ledger.quarantined(card)
        ledger.release(card)
        yield f"Card {card} is out of quarantine." if was_quarantined else f"Card {card} was not in quarantine."
        for seat in ledger.seats_held(card):
            with ledger.lock(seat) as unleased:
                if unleased and (holder := ledger.holder(seat)):
                    try:
                        evict(holder)
                    except InfrastructureError as error:
                        yield f"Remove what is left of {holder.job} yourself (npuci.step={holder.mark}). {error}"
                    ledger.vacate(seat)


def _named(flag: str, which: str, settings: CardSettings) -> list[int]:
    present = {str(card.id): card.id for card in survey(settings)}
    words = list(present) if which == "all" else [word.strip() for word in which.split(",")]
    for word in words:
        if word not in present:
            raise UsageError(f"{flag}: this host has no card '{word}'. Its cards are: {', '.join(present) or 'none'}.")
    return [present[word] for word in words]
