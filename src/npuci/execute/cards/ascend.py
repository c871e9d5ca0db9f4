"""Runs tests on a pool's cards, and again on another where the card was at fault. An op's fault is never retried."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial

from npuci.config.pool import Pool
from npuci.errors import InfrastructureError
from npuci.execute.cache.store import Store
from npuci.execute.cards import driver
from npuci.execute.cards.faults import Blame, Fault, FaultSigns, diagnose, hidden_faults
from npuci.execute.cards.leases import Leases
from npuci.execute.cards.probe import Probe, probe
from npuci.execute.device import Attempt, Tests
from npuci.execute.environments.base import Lease
from npuci.execute.spans import timed
from npuci.execute.specs import Control, StepResult, StepSpec
from npuci.results.events import Phase
from npuci.results.model import Span, Status

_REMEDIES = {
    Blame.DRIVER: "The driver is too old for this CANN. Upgrade the driver, or use an image with an older CANN.",
    Blame.DEVICE_ID: "The step cannot find its card. Run `npuci doctor --probe` on that host.",
}

_HIDDEN = (
    "The command exited 0, but the card reported {}. A test that does not wait for the card misses its errors: "
    "end it with torch.npu.synchronize(), or run it with ASCEND_LAUNCH_BLOCKING=1 to find the launch."
)

Checks = Sequence[tuple[Lease, Probe]]  # each card of a lease, and its probe


class CardDevice(ABC):
    """Makes a job's attempts on cards, wherever those come from."""

    advice: str  # for someone whose job met a faulty card

    def __init__(self, pool: Pool, store: Store) -> None:
        self.pool = pool
        self.store = store

    @abstractmethod
    def lease(self, spec: StepSpec, control: Control) -> AbstractContextManager[Lease]:
        """Wait for cards that suit the job, and hold them."""

    @abstractmethod
    def quarantine(self, lease: Lease, reason: str) -> str:
        """Keep other jobs off a suspect card, and return a note that says so."""

    @abstractmethod
    def neighbour(self, lease: Lease) -> tuple[Lease, str] | None:
        """Return a card with another's process on it, and that process. The job's own processes are gone by now."""

    def test(self, spec: StepSpec, attempt: Attempt, control: Control) -> StepResult:
        attempts = _Attempts(self, spec, attempt, control)
        result: StepResult | None = None
        for number in range(1 + self.pool.cards.retries):
            elsewhere = replace(spec, avoid=(*spec.avoid, *attempts.suspects))
            try:
                with attempt.prepare() as tests, attempt.turn(), self.lease(elsewhere, control) as lease:
                    latest = timed("test", lease.place, control, partial(attempts.run, tests, lease))
            except InfrastructureError as error:
                if not result:
                    raise
                message = f"{result.message}\nIt could not be tried again. {error}"
                return attempts.finish(replace(result, message=message))
            if result:
                attempts.set_aside(result, number)
            result = latest
            if not attempts.try_again:
                break
        assert result
        return attempts.finish(result)


class Ascend(CardDevice):
    """Serves as the device of a pool of this host's Ascend cards."""

    advice = "See `npuci cards` on that host."

    def __init__(self, name: str, pool: Pool, store: Store) -> None:
        super().__init__(pool, store)
        self.leases = Leases(name, pool.cards)

    @property
    def slots(self) -> int:
        count = sum(len(driver.for_one_job(card)) for card in self.leases.cards())
        return min(count, self.pool.slots or count)

    def require_cards(self, soc: str, count: int) -> None:
        self.leases.require(soc, count)

    def identity(self) -> str:
        chips = sorted({card.name for card in self.leases.cards()})
        return f"{' '.join(chips)} {self.leases.driver_version()}"

    def lease(self, spec: StepSpec, control: Control) -> AbstractContextManager[Lease]:
        return self.leases.lease(f"{spec.op} for {spec.soc}", spec.soc, spec.avoid, control, spec.cards)

    def quarantine(self, lease: Lease, reason: str) -> str:
        card, host = lease.place.card, lease.place.host
        self.leases.ledger.quarantine(int(card), reason)
        return f"Card {card} of {host} is now in quarantine; `npuci cards --release {card}` there ends it."

    def neighbour(self, lease: Lease) -> tuple[Lease, str] | None:
        try:
            inventory = self.leases.smi.fresh()
        except InfrastructureError:
            return None  # the probe decides
        for part in lease.each_card:
            if part.card and (card := inventory.card(int(part.place.card))):
                leased = tuple(chip for chip in card.chips if chip.logical_id in part.card.logical_ids)
                if process := replace(card, chips=leased).process:
                    return part, process
        return None


@dataclass
class _Attempts:
    """Makes one job's attempts, and decides after each whether the op or a card is to blame."""

    device: CardDevice
    spec: StepSpec
    attempt: Attempt
    control: Control
    count: int = 0
    suspects: list[str] = field(default_factory=list)  # the runners that a further attempt avoids
    notes: list[str] = field(default_factory=list)
    logs: list[tuple[str, str]] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    may_accuse: bool = True  # whether its own output may still put a card in quarantine
    try_again: bool = False  # whether the last attempt calls for another

    def run(self, tests: Tests, lease: Lease) -> StepResult:
        """Make one attempt on the leased cards, with the probes before and after it."""
        self.count += 1
        result, self.try_again = self._attempt(tests, lease)
        return result

    def _attempt(self, tests: Tests, lease: Lease) -> tuple[StepResult, bool]:
        """Return the result on these cards, and whether another attempt is due."""
        # A card that passes before a retry and fails after it was broken by the op, which must not break them all.
        before = self._probe(lease) if self.count > 1 else []
        if faulty := [(card, check) for card, check in before if check.failed]:
            for card, check in faulty:
                self._quarantine(card, check.summary)
            card, check = faulty[0]
            message = f"Card {card.place.card} of {card.place.host} is faulty: {check.summary}."
            return self._with_probe(StepResult(status=Status.ERROR, message=message, place=lease.place), before), True
        if before:
            self.control.say(Phase.TESTING, f"testing on {lease.place.runner}")
        result = tests(lease)
        diagnosis = self._diagnose(result)
        if not diagnosis.faults:
            return result, False
        if result.status is Status.PASSED and diagnosis.earliest:
            result = replace(result, status=Status.FAILED, message=_HIDDEN.format(diagnosis.earliest.sign))
        return self._judge(result, diagnosis, lease, was_sound=bool(before) and all(c.passed for _, c in before))

    def set_aside(self, result: StepResult, number: int) -> None:
        self.notes.append(f"Attempt {number}: {result.message.splitlines()[0]}")
        self.logs += [(f"attempt{number}-{name}", digest) for name, digest in result.logs]
        self.spans += result.spans

    def finish(self, result: StepResult) -> StepResult:
        return replace(
            result,
            retried=self.count > 1 and result.status is Status.PASSED,
            notes=(*self.notes, *result.notes),
            logs=(*self.logs, *result.logs),
            spans=(*self.spans, *result.spans),
        )

    def _diagnose(self, result: StepResult) -> FaultSigns:
        logs = {name: self.device.store.get(digest).decode() for name, digest in result.logs}
        output, plog = logs.get(self.spec.activity, ""), logs.get("plog", "")
        if result.status is Status.PASSED:
            return hidden_faults(result.cases, output, plog)
        if result.status is Status.FAILED:
            return diagnose(result.message, result.cases, output, plog)
        if result.status is Status.UNTESTED and result.cases:  # tests often skip where they cannot open the card
            return FaultSigns(Fault(Blame.UNCLEAR, "tests that skip"))
        return FaultSigns()

    def _judge(
        self, result: StepResult, diagnosis: FaultSigns, lease: Lease, *, was_sound: bool
    ) -> tuple[StepResult, bool]:
        fault = diagnosis.earliest
        cause = fault.cause if fault else None
        if fault and cause is Blame.DRIVER:
            return _as_error(result, lease, fault, _REMEDIES[fault.cause]), False
        if fault and cause in (Blame.MEMORY, Blame.CARD) and (crowded := self.device.neighbour(lease)):
            card, neighbour = crowded
            self.suspects.append(card.place.runner)
            return _as_error(result, card, fault, f"The card is also in use by {neighbour}."), True
        checks = self._probe(lease)
        result = self._with_probe(result, checks)
        blamed, check = _most_suspect(lease, checks, fault)
        self.suspects.append(blamed.place.runner)
        if fault and cause is Blame.DEVICE_ID and not check.passed:
            return _as_error(result, blamed, fault, _REMEDIES[fault.cause]), True
        self._see_to_cards(lease, diagnosis, checks)
        wedged = cause in (Blame.UNCLEAR, Blame.MEMORY) and check.failed and not was_sound
        if fault and (wedged or cause in (Blame.CARD, Blame.HARDWARE)):
            return _as_error(result, blamed, fault, f"Afterwards {check.summary}. {self.device.advice}"), True
        if fault:
            self.notes.append(f"The first sign of trouble, {fault.sign}, is the op's. Afterwards {check.summary}.")
        return result, False

    def _see_to_cards(self, lease: Lease, diagnosis: FaultSigns, checks: Checks) -> None:
        """Quarantine the cards that are suspect. A job's output alone is no proof, so it takes out one at most.

        A broken card brings errors to its peers too, so where a probe fails, the output accuses no other card.
        """
        if any(check.failed for _, check in checks):
            checks = [(card, check) for card, check in checks if check.failed]
        for card, check in checks:
            accusations = [fault for fault in diagnosis.faults if fault.cause is Blame.HARDWARE]
            if diagnosis.earliest and diagnosis.earliest.cause is Blame.CARD and not check.passed:
                accusations.append(diagnosis.earliest)
            accusations = [fault for fault in accusations if _card_of(fault, lease) is card]
            if check.failed or (accusations and self.may_accuse):
                self.may_accuse = False
                sign = (*accusations, *diagnosis.faults)[0].sign
                self._quarantine(card, f"{sign} in {self.spec.op}, and {check.summary}")

    def _quarantine(self, lease: Lease, reason: str) -> None:
        self.notes.append(self.device.quarantine(lease, reason))

    def _probe(self, lease: Lease) -> Checks:
        """Probe each card by itself, so that a failure names one."""
        run = partial(probe, self.attempt.environment, self.attempt.session)
        return [(card, run(card, self.device.pool.cards, self.control)) for card in lease.each_card]

    def _with_probe(self, result: StepResult, checks: Checks) -> StepResult:
        heading = "card {}:\n" if len(checks) > 1 else ""
        output = "".join(heading.format(card.place.card) + check.output for card, check in checks if check.output)
        if not output:
            return result
        return replace(result, logs=(*result.logs, ("probe", self.device.store.put(output.encode()))))


def _card_of(fault: Fault, lease: Lease) -> Lease | None:
    """Return the card that the fault is on, if the lease has only one or the error names it."""
    if not lease.parts:
        return lease
    if fault.device is None or not lease.card or fault.device >= len(lease.card.logical_ids):
        return None
    logical_id = lease.card.logical_ids[fault.device]
    return next(part for part in lease.parts if part.card and logical_id in part.card.logical_ids)


def _most_suspect(lease: Lease, checks: Checks, fault: Fault | None) -> tuple[Lease, Probe]:
    """Return a card whose probe failed, else the one with the fault, else the whole lease; and its probe."""
    named = _card_of(fault, lease) if fault else None
    card, check = max(checks, key=lambda pair: (pair[1].failed, pair[0] is named, not pair[1].passed))
    return card if check.failed or card is named else lease, check


def _as_error(result: StepResult, blamed: Lease, fault: Fault, explanation: str) -> StepResult:
    where = f"{'cards' if blamed.parts else 'card'} {blamed.place.card} of {blamed.place.host}"
    message = f"The first sign of trouble on {where} is {fault.sign}, so there is no verdict. {explanation}"
    return replace(result, status=Status.ERROR, message=f"{message}\n{result.message}")
