"""Decides whose fault a failure on a card is. One error brings on others, so only the earliest says."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from npuci.results.model import Case


class Blame(Enum):
    """Says what a device fault is due to."""

    KERNEL = auto()  # the op's, whatever state it leaves the card in
    UNCLEAR = auto()  # a wedged card gives the same signs as a faulty op
    MEMORY = auto()  # the op's, unless someone else is on the card
    CARD = auto()
    HARDWARE = auto()  # a probe may pass all the same
    DEVICE_ID = auto()  # the runner's set-up, unless the probe finds its device
    DRIVER = auto()  # the same on every card


@dataclass(frozen=True)
class Fault:
    """Describes one sign of a device fault in a job's output."""

    cause: Blame
    sign: str
    device: int | None = field(default=None, compare=False)  # the N of the job's npu:N, where the error names it
    fatal: bool = False  # whether it surely is an error from which no program recovers


_CODES = {
    Blame.KERNEL: {
        "507015": "AI Core exception",
        "507035": "vector core exception",
        "507014": "AI Core timeout",
        "507034": "vector core timeout",
        **dict.fromkeys(("507016", "507036", "507042", "507043", "507044", "507045"), "trap"),
    },
    Blame.UNCLEAR: {
        "507017": "AI CPU timeout",
        "507018": "AI CPU exception",
        "507011": "model execution failure",
        "507046": "stream synchronisation timeout",
        "107020": "task timeout",
        "507057": "suspected remote fault",
    },
    Blame.MEMORY: {"207001": "allocation failure", "207018": "device out of memory"},
    Blame.CARD: {
        "507899": "internal error of the driver",
        "507901": "HDC disconnected",
        "507033": "device set-up failed",
        "507010": "heartbeat lost",
        "507056": "link error",
    },
    Blame.HARDWARE: {
        "507053": "uncorrectable memory error",
        "507054": "HBM multi-bit ECC error",
        "507055": "suspected memory error of a peer",
    },
    Blame.DEVICE_ID: {"107001": "invalid device id", "207004": "no device", "507008": "SoC query failed"},
}
_PHRASES = {
    Blame.KERNEL: r"(?:vector core|aivec(?:tor)?|aicore) (?:(?:error )?exception|timeout)|fault kernel_name=",
    Blame.MEMORY: r"NPU out of memory",
    Blame.CARD: r"TsdOpen failed|halDeviceOpen failed|device retain error|because the device is used",
    Blame.HARDWARE: r"device mem error|hbm Multi-bit ECC error",
    Blame.DRIVER: r"\bEE1015\b",
}
_BY_CODE = {code: Fault(cause, f"{code} ({text})") for cause, codes in _CODES.items() for code, text in codes.items()}
_SIGN = re.compile(
    r"(?<![\w.])(?P<code>[125]07\d{3})(?!\w|\.\d)|" + "|".join(f"(?P<{c.name}>{p})" for c, p in _PHRASES.items()),
    re.IGNORECASE,
)
# What any error of CANN's or torch_npu's comes with, whatever its code.
_ANY_ERROR = re.compile(r"\berror code is \d{6}\b|\bERR\d{5}\b|\bE[A-Z0-9]\d{4}(?=[:\[])")
_RECOVERABLE = (Blame.MEMORY, Blame.DEVICE_ID, Blame.DRIVER)  # sound programs meet these, and go another way
# A bare number may as well be a count of wrong elements.
_NAMES_A_CODE = re.compile(
    r"(?i)(?:code|\b(?:acl_?)?err(?:or|no)?|\bret|result|status|failed|returned)(?: is)?\W{0,4}$"
)
# torch_npu follows an error with a line that holds "(PID:123, Device:1, RankID:1)".
_NAMES_A_DEVICE = re.compile(r"(?:.*\n){0,2}?.*?\b(?:Device|npu):(\d{1,3})\b")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d-\d\d:\d\d:\d\d[.\d]*")
_DIED = "The test process "  # how the message of a test that crashed or hung begins


@dataclass(frozen=True)
class FaultSigns:
    """Holds the signs of device faults in one attempt."""

    earliest: Fault | None = None  # None where the failure is an ordinary one, such as a wrong result
    later: tuple[Fault, ...] = ()

    @property
    def faults(self) -> tuple[Fault, ...]:
        return (self.earliest, *self.later) if self.earliest else self.later


def diagnose(message: str, cases: Sequence[Case], output: str, plog: str) -> FaultSigns:
    """Find the signs of device faults in a job that failed. `cases` are in the order in which they ran."""
    errors = _errors_by_time(plog)
    logged = list(faults_in(errors)) or ([Fault(Blame.UNCLEAR, "an error in the plog")] if errors else [])
    printed = list(faults_in(output))
    first = next((case for case in cases if case.bad), None)
    died = first.message.startswith(_DIED) if first else " was killed " in message
    # The first failed test's own account counts. Where it has no traceback, the output speaks for it.
    reported = list(faults_in(f"{first.message}\n{first.detail}")) if first and not died else []
    if not (reported or (first and first.detail)):
        reported = printed
    if first and not (reported or died):
        return FaultSigns(None, (*printed, *logged))
    # CANN logs a kernel's fault when it happens; the caller may hear only of what followed from it.
    at_source = [fault for fault in logged[:1] if fault.cause is Blame.KERNEL or not reported]
    earliest = next(iter([*at_source, *reported]), _CRASH if died else None)
    return FaultSigns(earliest, (*reported, *printed, *logged))


def hidden_faults(cases: Sequence[Case], output: str, plog: str) -> FaultSigns:
    """Find the device faults of a job that passed. None is the earliest if a known failure accounts for them."""
    fatal = [fault for text in (_errors_by_time(plog), output) for fault in faults_in(text) if fault.fatal]
    known = [f"{case.message}\n{case.detail}" for case in cases if case.bad]
    excused = any(text.startswith(_DIED) or any(fault.fatal for fault in faults_in(text)) for text in known)
    return FaultSigns(None if excused or not fatal else fatal[0], tuple(fatal))


def faults_in(text: str) -> Iterator[Fault]:
    """Yield the faults that the text names, in order and each once."""
    seen = set()
    for match in _SIGN.finditer(text):
        if (fault := _fault_at(match)) not in seen:
            seen.add(fault)
            device = _NAMES_A_DEVICE.match(text, text.rfind("\n", 0, match.start()) + 1)
            yield replace(fault, device=int(device[1])) if device else fault
    if not seen and (other := _ANY_ERROR.search(text)):
        yield Fault(Blame.UNCLEAR, f"'{other[0]}'")


def _fault_at(match: re.Match[str]) -> Fault:
    if not (code := match["code"]):
        cause = Blame[str(match.lastgroup)]
        return Fault(cause, f"'{match[0]}'", fatal=cause not in _RECOVERABLE)
    fault = _BY_CODE.get(code, Fault(Blame.UNCLEAR, f"{code} (a code that npuci does not know)"))
    if not _NAMES_A_CODE.search(match.string[max(0, match.start() - 24) : match.start()]):
        return fault if fault.cause is Blame.KERNEL else Fault(Blame.UNCLEAR, fault.sign)
    # Other codes that begin with 1 or 2 only refuse a call, for its arguments or for a feature that is missing.
    return replace(fault, fatal=fault.cause not in _RECOVERABLE and (code in _BY_CODE or code.startswith("5")))


def _errors_by_time(plog: str) -> str:
    """Return CANN's error lines by time, without their prefixes, whose process ids may look like codes."""
    errors = [(line, _STAMP.search(line)) for line in plog.splitlines() if line.startswith("[ERROR]")]
    errors.sort(key=lambda error: error[1][0] if error[1] else "")
    return "\n".join(line[stamp.end() :] if stamp else line for line, stamp in errors)


_CRASH = Fault(Blame.UNCLEAR, "a crash or hang")
