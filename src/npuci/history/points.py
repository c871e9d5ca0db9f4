"""The few numbers of a result that are kept for good, packed so that a page can take months of them unparsed."""

from __future__ import annotations

import functools
import json
import struct
from dataclasses import dataclass

from npuci import serialise
from npuci.evidence.precision import accuracies
from npuci.evidence.slowdown import Spread
from npuci.evidence.timings import valid_timings
from npuci.results.model import JobResult

SPREAD = struct.Struct("<4f")
MAX_SHARE = 1e30  # fits a 32-bit float


@dataclass(frozen=True, slots=True)
class PointLayout:
    """Names the numbers of packed points. Most results of a job share one."""

    timings: tuple[tuple[str, str], ...]  # the test and the clock
    shares: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Points:
    """A result's figures. Packed, they are little-endian 32-bit floats: the four of each spread, then the shares."""

    spreads: dict[tuple[str, str], Spread]  # by test and clock
    shares: dict[str, float]  # each test's error, as a share of what its standard allows

    def __bool__(self) -> bool:
        return bool(self.spreads or self.shares)

    @classmethod
    def of(cls, job: JobResult) -> Points:
        """The job's figures on its own device. One that the emulator gate stopped has none."""
        if job.stopped_by_gate:
            return cls({}, {})
        timed, checked = valid_timings(job.cases, job.profile), accuracies(job.cases)
        return cls(
            {(test, timing.clock): Spread.of(timing) for test, timing in timed.items()},
            {test: min(each.share, MAX_SHARE) for test, each in checked.items() if each.share is not None},
        )

    @classmethod
    def unpack(cls, layout: PointLayout, packed: bytes) -> Points:
        split = SPREAD.size * len(layout.timings)
        spreads = map(Spread._make, SPREAD.iter_unpack(packed[:split]))
        shares = struct.unpack(f"<{len(layout.shares)}f", packed[split:])
        return cls(dict(zip(layout.timings, spreads, strict=True)), dict(zip(layout.shares, shares, strict=True)))

    @property
    def layout(self) -> PointLayout:
        return PointLayout(tuple(self.spreads), tuple(self.shares))

    def pack(self) -> bytes:
        values = [value for spread in self.spreads.values() for value in spread]
        values += self.shares.values()
        return struct.pack(f"<{len(values)}f", *values)


@functools.lru_cache(maxsize=16)
def read_layout(text: str) -> PointLayout:
    return serialise.load(PointLayout, text)


def setup_of(job: JobResult) -> str:
    """What must be equal for two results' timings to be compared, as a JSON list."""
    return json.dumps([job.soc, job.place.chip, job.place.cann], separators=(",", ":"))
