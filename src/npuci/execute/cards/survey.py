"""Works out the state of each card from npu-smi and the ledger together."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from npuci.config.pool import CardSettings
from npuci.errors import InfrastructureError
from npuci.execute.cards import driver
from npuci.execute.cards.inventory import Card
from npuci.execute.cards.ledger import Holder, Ledger
from npuci.execute.cards.smi import Smi
from npuci.execute.environments.marks import kill_marked


@dataclass(frozen=True)
class CardState:
    """Describes one card, as `cards` and `doctor` show it."""

    id: int
    chip: str
    health: str
    free: bool  # a job could have it now
    usable: bool  # healthy and not in quarantine, though perhaps busy
    quarantine: str  # since when and why, or ""
    state: str  # for people
    devices: tuple[int, ...]  # the N of each /dev/davinciN

    @property
    def jobs(self) -> int:
        """Return how many jobs the card can serve at once."""
        return len(self.devices) if driver.family(self.chip).shared_card else 1

    def as_json(self) -> dict[str, object]:
        return asdict(self)


def survey(settings: CardSettings, smi: Smi | None = None) -> list[CardState]:
    """Return the state of each of the pool's cards. It changes nothing."""
    if not (driver.has_nodes() or driver.find_smi()):
        return []
    ledger = Ledger()
    inventory = (smi or Smi()).recent(1)
    return [_state(card, settings, ledger) for card in driver.pool_cards(inventory, settings)]


def unfit(card: Card, settings: CardSettings, ledger: Ledger) -> str:
    """Return why the card is of no use until someone sees to it, or ""."""
    if quarantine := ledger.quarantined(card.id):
        return f"quarantined since {quarantine}"
    return f"unhealthy ({card.health})" if any(chip.health not in settings.health for chip in card.chips) else ""


def evict(holder: Holder) -> None:
    """End what a lease left on its card. The caller holds the card's lock, so that lease is over."""
    if holder.daemon:
        from npuci.execute.environments.containers.daemon import connect

        daemon = connect()
        if daemon.id != holder.daemon:
            raise InfrastructureError("Its container is on another Docker daemon than this run's.")
        daemon.remove_step(holder.mark)
    elif holder.mark:
        kill_marked(f"{holder.mark}\0")


def _state(card: Card, settings: CardSettings, ledger: Ledger) -> CardState:
    problem = unfit(card, settings, ledger)
    user = card.user(settings.idle_memory)
    leases = dict.fromkeys(_lease_of(seat, ledger) for seat in card.seats)
    use = "; ".join(filter(None, leases)) or (f"in use by {user}" if user else "")
    devices = tuple(chip.physical_id for chip in card.chips)
    state = "; ".join(filter(None, (problem, use)))
    quarantine = ledger.quarantined(card.id)
    return CardState(card.id, card.name, card.health, not state, not problem, quarantine, state or "free", devices)


def _lease_of(seat: str, ledger: Ledger) -> str:
    if not (holder := ledger.holder(seat)):
        return ""
    with ledger.lock(seat) as ended:
        job = f"{holder.job} (npuci process {holder.pid})"
        return f"left by {job}, which died; the next job clears it" if ended else f"leased to {job}"
