"""Checks the driver and the cards."""

from __future__ import annotations

import platform
import sys
from contextlib import suppress

from npuci.config.pipeline import Target
from npuci.config.pool import CardSettings
from npuci.doctor.checkup import Checkup
from npuci.errors import InfrastructureError
from npuci.execute.cache.session import session
from npuci.execute.cards import driver
from npuci.execute.cards.leases import Leases
from npuci.execute.cards.ledger import Ledger
from npuci.execute.cards.probe import probe
from npuci.execute.cards.smi import Smi
from npuci.execute.cards.survey import CardState, survey
from npuci.execute.local_pool import LocalPool
from npuci.execute.specs import Control


def check_cards(checkup: Checkup, settings: CardSettings) -> bool:
    """List the cards, and return whether the host has any, which it may even if they cannot be listed."""
    smi = Smi()
    with checkup.checking("cards"):
        checkup.cards = survey(settings, smi)
        if not checkup.cards:
            checkup.add("cards", "skipped", "This host has no Ascend card.")
            return driver.has_nodes()
        ledger = Ledger()
        ledger.open()
        version = smi.recent(60).driver or "of unknown version"
        checkup.add("cards", "ok", f"driver {version}; leases and quarantine are in {ledger.folder}")
        for card in checkup.cards:
            message = f"{card.chip}: {card.state}{_remedy(card, smi)}"
            checkup.add(f"card {card.id}", "ok" if card.usable else "warning", message)
    return True


def check_pool(checkup: Checkup, check: str, target: Target, site: LocalPool) -> bool:
    """Check the target's pool, and return whether its jobs would run on this host's cards."""
    settings = site.pool.cards
    try:
        cards = Leases(site.name, settings).cards(target.soc)
    except InfrastructureError as error:  # a host usually has one kind of chip, and a repo several
        checkup.add(check, "warning" if checkup.cards else "problem", str(error))
        return False
    with checkup.checking(check):
        usable = [state for state in survey(settings) if state.usable and state.id in {card.id for card in cards}]
        if not usable:
            raise InfrastructureError("None of its cards is fit for use. Mend or release one; see the lines above.")
        if target.image:
            for card in cards:
                driver.access(card, settings)
            if lacking := driver.lacks_libraries(settings):
                raise InfrastructureError(f"{lacking} does not exist. List the driver's files in 'cards.mounts'.")
        checkup.add(check, "ok", f"{len(usable)} of {len(cards)} cards are fit for use")
    if site.pool.cpu not in (None, platform.machine()):
        checkup.add(check, "warning", f"This host is {platform.machine()}. Correct the pool's 'cpu', or use another.")
    return True


def probe_cards(checkup: Checkup, target: Target, site: LocalPool) -> None:
    """Probe each card that is free but for a quarantine, so that a mended one can be tried before its release."""
    settings, control = site.pool.cards, Control()
    leases = Leases(site.name, settings)
    with checkup.checking("probe"), session(site.store, sys.maxsize) as folder:
        environment = site.environment_for(target.image or "")
        environment.identity(control)
        for card in leases.cards(target.soc):
            with checkup.checking(check := f"probe {card.id}"), leases.borrow(card) as lease:
                if not lease:
                    checkup.add(check, "skipped", "The card is in use.")
                elif (result := probe(environment, folder, lease, settings, control)).passed:
                    checkup.add(check, "ok", result.summary)
                elif result.failed:
                    remedy = f"Reset the card, or take it out with `npuci cards --quarantine {card.id}`."
                    checkup.add(check, "problem", f"{result.summary}. {remedy}")
                else:
                    remedy = "Install torch_npu where tests run, or set the pool's 'cards.probe'."
                    checkup.add(check, "warning", f"{result.summary}. {remedy}")


def _remedy(card: CardState, smi: Smi) -> str:
    if card.quarantine:
        return f". Try it with `npuci doctor --probe`, then run `npuci cards --release {card.id}`."
    if card.usable:
        return ""
    alarms: list[str] = []
    with suppress(InfrastructureError):
        listed = smi.recent(60).card(card.id)
        alarms = smi.alarms(listed) if listed else []
    return "\n".join([". Reset it, or allow this state in the pool's 'cards.health'.", *alarms])
