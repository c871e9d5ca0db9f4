"""Asks npu-smi, which may be slow, fail, or never return."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace

from npuci.errors import InfrastructureError
from npuci.execute.cards import driver
from npuci.execute.cards.inventory import Address, Card, Ids, Inventory, parse_health, parse_info, parse_map

TIMEOUT = 30.0  # seconds
_FAILURE_STANDS = 10  # seconds, so that jobs do not sit out one timeout each
_HELD = "Another container probably holds the cards: find it with `docker ps`, and stop it."


class Smi:
    """Runs npu-smi. One caller's answer serves the others that wait for it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Inventory | None = None
        self._answered = self._asked = -float("inf")
        self._failure = ""
        self._ids: dict[Address, Ids] = {}
        self._mapped: list[int] = []

    def fresh(self) -> Inventory:
        """Return an answer that was asked for after this call began."""
        since = time.monotonic()
        with self._lock:
            return self._latest if self._latest and self._asked >= since else self._ask()

    def recent(self, seconds: float) -> Inventory:
        with self._lock:
            return self._latest if self._latest and time.monotonic() - self._answered < seconds else self._ask()

    def alarms(self, card: Card) -> list[str]:
        """Return what the card's unhealthy chips complain of."""
        found = []
        for chip in (chip for chip in card.chips if chip.health != "OK"):
            which = () if driver.family(card.name).name == "Ascend 950" else ("-c", str(chip.number))  # 950 refuses -c
            found += parse_health(self._run("info", "-t", "health", "-i", str(card.id), *which)[1])
        return found

    def _ask(self) -> Inventory:
        if self._failure and time.monotonic() - self._answered < _FAILURE_STANDS:
            raise InfrastructureError(self._failure)
        self._asked, self._latest, self._failure = time.monotonic(), None, ""
        try:
            self._latest = self._read()
        except InfrastructureError as error:
            self._failure = str(error)
            raise
        finally:
            self._answered = time.monotonic()
        return self._latest

    def _read(self) -> Inventory:
        status, text = self._run("info")
        try:
            if status:
                raise ValueError(f"exit status {status}")
            cards = [card.id for card in parse_info(text).cards]
        except ValueError:
            said = text.strip().rpartition("\n")[2][:300] or "nothing"
            remedy = _HELD if "-8020" in text or "-8005" in text else "Run it by hand, and check the driver."
            raise InfrastructureError(
                f"`npu-smi info` gave no list of cards (exit status {status}; it ended with: {said}). {remedy}"
            ) from None
        if cards != self._mapped:
            self._ids, self._mapped = parse_map(self._run("info", "-m")[1]), cards
        inventory = parse_info(text, self._ids)
        return replace(inventory, driver=inventory.driver or driver.installed_version())

    def _run(self, *arguments: str) -> tuple[int, str]:
        program = driver.find_smi()
        if not program:
            raise InfrastructureError(
                "This host has device nodes of Ascend cards, but npu-smi is not on PATH. Add its folder to PATH."
                if driver.has_nodes()
                else "This host has no Ascend card: there is no npu-smi and no /dev/davinci0. Run on a host with "
                "cards, set NPUCI_HUB, or give the pool 'fallback: emulator'."
            )
        # A process that is stuck in the driver ignores SIGKILL, so nothing here waits on it or on a pipe from it.
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            process = subprocess.Popen(
                [program, *arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
            try:
                status = process.wait(TIMEOUT)
            except subprocess.TimeoutExpired:
                raise InfrastructureError(
                    f"`npu-smi {' '.join(arguments)}` did not answer within {TIMEOUT:g} s. A card or the driver "
                    "may be stuck: check `dmesg`, and reset the card or reboot."
                ) from None
            finally:
                if process.poll() is None:
                    with suppress(OSError, subprocess.TimeoutExpired):
                        os.killpg(process.pid, signal.SIGKILL)
                        process.wait(1)
            output.seek(0)
            return status, output.read()


def has_cards() -> bool:
    """Return False only where it is certain. An npu-smi that fails or hangs is a sign of cards in trouble."""
    if driver.has_nodes():
        return True
    try:
        return bool(driver.find_smi() and Smi().fresh().cards)
    except InfrastructureError:
        return True
