"""Collects the timings of a job's tests, and pools those of several processes. `slowdown` compares them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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


def pool_rounds(processes: Sequence[Sequence[Case]]) -> tuple[Case, ...]:
    """Give the first process's cases the timing samples of every process. Each one's samples stay a group."""
    if not processes:
        return ()
    later = _rounds_by_name(timings(cases) for cases in processes[1:])

    def pooled(case: Case) -> Case:
        extended = [
            replace(each, rounds=each.rounds + later[case.title(each.name), each.clock]) for each in case.timings
        ]
        return replace(case, timings=tuple(extended))

    return tuple(map(pooled, processes[0]))


def pool_profiles(processes: Sequence[Sequence[Timing]]) -> tuple[Timing, ...]:
    """Give the first process's kernels the samples of every process."""
    if not processes:
        return ()
    later = _rounds_by_name(timings((), profile) for profile in processes[1:])
    return tuple(replace(kernel, rounds=kernel.rounds + later[kernel.name, kernel.clock]) for kernel in processes[0])


def _rounds_by_name(processes: Iterable[Mapping[str, Timing]]) -> dict[tuple[str, str], Rounds]:
    rounds: dict[tuple[str, str], Rounds] = defaultdict(tuple)
    for measured in processes:
        for name, timing in measured.items():
            rounds[name, timing.clock] += timing.rounds
    return rounds
