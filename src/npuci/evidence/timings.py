"""Collects the timings of a job's tests, and pools those of several processes. `slowdown` compares them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from npuci.results.measurements import Timing
from npuci.results.model import Case

Rounds = tuple[tuple[float, ...], ...]


def timings(cases: Iterable[Case], profile: Iterable[Timing] = ()) -> dict[str, Timing]:
    """Return the tests' timings by their titles, and then the kernels of a profile."""
    of_tests = {case.title(each.name): each for case in cases for each in case.timings}
    return of_tests | {kernel.name: kernel for kernel in profile}


def valid_timings(cases: Iterable[Case], profile: Iterable[Timing]) -> dict[str, Timing]:
    """Return the timings that later ones can be held to. How long a wrong result took is no standard."""
    return timings((case for case in cases if not case.failed), profile)


def on_clocks(cases: Iterable[Case], clocks: Container[str]) -> tuple[Case, ...]:
    """Return the cases with only those of their timings that these clocks took."""
    return tuple(replace(case, timings=tuple(each for each in case.timings if each.clock in clocks)) for case in cases)


def with_rounds(cases: Iterable[Case], processes: Iterable[Sequence[Case]]) -> tuple[Case, ...]:
    """Give the cases the samples of these processes, a group for each, where those have measured the same."""
    found = _rounds_by_name(map(timings, processes))

    def retimed(case: Case) -> Case:
        own = (replace(each, rounds=found[case.title(each.name), each.clock] or each.rounds) for each in case.timings)
        return replace(case, timings=tuple(own))

    return tuple(map(retimed, cases))


def kernels_with_rounds(profile: Iterable[Timing], processes: Iterable[Sequence[Timing]]) -> tuple[Timing, ...]:
    """Do the same for the kernels of a profile."""
    found = _rounds_by_name(timings((), each) for each in processes)
    return tuple(replace(kernel, rounds=found[kernel.name, kernel.clock] or kernel.rounds) for kernel in profile)


def _rounds_by_name(processes: Iterable[Mapping[str, Timing]]) -> dict[tuple[str, str], Rounds]:
    rounds: dict[tuple[str, str], Rounds] = defaultdict(tuple)
    for measured in processes:
        for name, timing in measured.items():
            rounds[name, timing.clock] += timing.rounds
    return rounds
