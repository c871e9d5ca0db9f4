"""Chooses which candidates are worth a run of the kernel.

Compiling a kernel takes as long as a hundred small cases, so cases are chosen a few at a time for one variant, and
first for those that hold the changed lines. Costs are estimates and not measurements, which keeps the order the same on
every run.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from npuemu.explore.aim import Aim
from npuemu.explore.search import SLOW_REFERENCE, TOO_SLOW, Outcome
from npuemu.explore.worker import Worker
from npuemu.registered.cann_ops.generated.breeding import Breeder, Candidate, Trial
from npuemu.registered.cann_ops.generated.expectations import FEW_ELEMENTS
from npuemu.registered.cann_ops.generated.glances import Glances
from npuemu.registered.cann_ops.generated.variations import Variations
from npuemu.registered.cann_ops.launch import BuiltOp, Variant

_STRICT_CHECKS = ("sync", "ub-reserved")
"""A change is not to bring in these warnings: a flag that is left set, and more UB than the chip offers."""

_FIRST_BROOD, _TILING_BROOD, _LONG_BROOD, _LATER_BROOD, _VISIT_BROOD = 1000, 1200, 300, 40, 60
_FIRST_BROOD_A_SECOND = 50  # of the search's time, so that a short search is not spent on breeding
_VISIT_SECONDS, _COMPILE_SECONDS, _SLOW_SECONDS = 0.25, 1.0, 1.0
_LARGE_SECONDS = 0.02  # a glance pays for a case that takes longer
_MOST_STRICT_FAILURES = 3
_MOST_BARREN = 3  # visits in a row in which no case passes, after which a variant is given up


@dataclass
class _Group:
    """The candidates of one variant."""

    waiting: list[Candidate] = field(default_factory=list)
    fresh: list[Candidate] = field(default_factory=list)
    """Large ones that have had no glance."""
    passed: dict[int, list[Candidate]] = field(default_factory=dict)
    """By the statements that they ran."""
    bred_features: int = 0
    ran_features: int = 0
    paths: int = 0
    reached: int = 0
    differs: bool = False
    sought: int = 0
    """The changed statements that its kernel was searched for."""
    holds_sought: bool = False
    seconds: float = 0
    barren: int = 0
    """Visits in a row in which no case passed."""
    most_elements: float = math.inf
    """It falls when a case takes too long."""


class Pool:
    """The candidates of one op."""

    def __init__(
        self,
        head: BuiltOp,
        breeder: Breeder,
        glances: Glances,
        variations: Variations,
        aim: Aim,
        random: Random,
        changed_text: str,
    ) -> None:
        self._head, self._breeder, self._glances, self._vary = head, breeder, glances, variations
        self._aim, self._random, self._changed_text = aim, random, changed_text.lower()
        self._groups: dict[Variant, _Group] = defaultdict(_Group)
        self._in_tiling = self._reached = self._misses = 0
        self._strict_failures = Counter[str]()
        self._last: tuple[Outcome, int]

    def trials(self, seeds: Iterable[Candidate], seconds: float) -> Iterator[Trial]:
        """Yields the trials of a search that long. `report` must be told of each before the next is asked for."""
        end = Worker.cpu_seconds() + seconds
        self._breeder.deadline = end - seconds / 2
        self._add(seeds)
        self._add(self._breeder.brood(min(_FIRST_BROOD, round(_FIRST_BROOD_A_SECOND * seconds))))
        self._breeder.deadline, self._in_tiling = end, self._aim.known
        # If only the tiling changed, no case can fail for that until one is found that the base tiles otherwise.
        off_target = _TILING_BROOD if self._aim.knows_all_changed_files else _LONG_BROOD
        while True:
            while self._breeder.crashing:
                yield self._breeder.crashing.pop()
            live = [variant for variant, group in self._groups.items() if group.barren < _MOST_BARREN]
            if not live:
                return
            variant = self._most_promising(live)
            if not self._searched(variant):
                yield from self._visit(self._groups[variant])
                self._add(self._breeder.brood(_LATER_BROOD if self._is_on_target() else off_target))

    def report(self, outcome: Outcome, reached: int) -> None:
        self._last = outcome, reached

    @property
    def _changed(self) -> int:
        """The kernel's statements, which are known once a variant has run."""
        return self._aim.changed & ~self._in_tiling

    def _add(self, candidates: Iterable[Candidate | None]) -> None:
        for candidate in filter(None, candidates):
            group = self._groups[candidate.variant]
            is_new = candidate.features & ~group.bred_features
            is_wanted = is_new or candidate.differs or len(group.waiting) < 2 * _VISIT_BROOD
            if is_wanted and candidate.trial.size <= group.most_elements:
                group.waiting.append(candidate)
            if candidate.seconds > _LARGE_SECONDS:
                group.fresh.append(candidate)
            group.bred_features |= candidate.features
            group.paths |= candidate.path
            group.differs |= candidate.differs

    def _is_on_target(self) -> bool:
        """False while no case meets the change, which more breeding may mend."""
        meets = self._changed & self._reached or any(g.differs or g.holds_sought for g in self._groups.values())
        return bool(meets or not self._aim.changed)

    def _searched(self, variant: Variant) -> bool:
        """Looks for the changed statements in a kernel that is not compiled yet. True if it did."""
        group, sought = self._groups[variant], self._changed & ~self._reached or self._changed
        alike = [other for (_, key), other in self._groups.items() if key == variant[1]]
        is_sure = group.differs or any(other.reached & self._changed for other in alike)
        if group.seconds or group.sought or not sought or is_sure:
            return False
        group.sought, group.holds_sought = sought, self._head.holds(variant, self._aim.lines_of(sought))
        self._misses = 0 if group.holds_sought else self._misses + 1
        return True

    def _most_promising(self, variants: Sequence[Variant]) -> Variant:
        most_code = max(map(self._code_of, self._groups.values()))
        tried, paths = Counter[object](), 0
        by_key: dict[int, list[float]] = defaultdict(list)
        for (combination, key), group in self._groups.items():
            if group.seconds:
                tried.update((key, combination, (key, _widths((combination, key)))))
            if group.seconds or group.sought:
                by_key[key].append(self._closeness(group, most_code) / (1 + group.barren) ** 2)
                paths |= group.paths
        others_differ = any(group.differs for group in self._groups.values())
        unknown = (4 if self._changed & ~self._reached else 1.5) / (1 + self._misses / 6)

        def promise(variant: Variant) -> float:
            (combination, key), group = variant, self._groups[variant]
            is_named = any(
                f"{data_type.kernel_type}".removesuffix("_t") in self._changed_text for data_type, _ in combination
            )
            if group.seconds or group.sought:
                closeness = self._closeness(group, most_code)
            else:
                closeness = max(by_key[key], default=unknown * (1 if group.paths & ~paths else 0.6))
            if others_differ:
                closeness = closeness * (1 if self._changed else 0.2) + 5 * group.differs
            weight = closeness * (2 if is_named else 1) / (1 + group.barren) ** 2
            if group.seconds:
                return weight / (_COMPILE_SECONDS / 2 + group.seconds)
            repeats = (
                (1 + tried[key]) ** 0.4 * (1 + tried[key, _widths(variant)]) ** 0.5 * (1 + tried[combination]) ** 0.2
            )
            return weight / _COMPILE_SECONDS / float(repeats)

        return max(variants, key=promise)

    def _code_of(self, group: _Group) -> int:
        return max(1, (group.reached & ~self._in_tiling).bit_count())

    def _closeness(self, group: _Group, most_code: int) -> float:
        """How near a kernel that has run, or was searched, comes to the changed lines; or else how much of it ran."""
        aim, reached = self._aim, group.reached & ~self._in_tiling
        if not aim.in_changed_files & ~self._in_tiling:
            return 0.1 + self._code_of(group) / most_code
        if reached & aim.changed:
            return 3 + 3 * math.pow(aim.rarity(reached), 0.25)
        if group.holds_sought:
            return 5 if group.sought & ~self._reached else 0.7 if group.seconds else 2
        if group.sought:
            return 0.1 if group.sought == self._changed else 0.7
        return 2.5 if reached & aim.near else 1 if reached & aim.in_changed_files else 0.1

    def _visit(self, group: _Group) -> Iterator[Trial]:
        self._add(self._breeder.child(parent, keeps_variant=True) for parent in self._parents_in(group))
        until, any_passed, reached = group.seconds + _VISIT_SECONDS, False, group.reached
        while group.waiting and group.seconds < until:
            candidate = max(group.waiting, key=lambda candidate: self._worth(candidate, group))
            group.waiting.remove(candidate)
            trial = replace(candidate.trial, case=self._vary.refilled(candidate.trial.case))
            yield self._strict(trial)
            if warned := [check for check in _STRICT_CHECKS if self._last[0].message.endswith(f"[{check}]")]:
                self._strict_failures.update(warned)
                yield trial  # since the warning hid whether its outputs are right
            any_passed |= self._note(candidate, group)
            if self._head.failed_to_compile(candidate.variant):
                group.barren = _MOST_BARREN
                return
        group.seconds = max(group.seconds, until) + (_VISIT_SECONDS / 2 if group.reached == reached else 0)
        group.barren = 0 if any_passed else group.barren + 1
        del group.waiting[: -3 * _VISIT_BROOD]
        fresh, group.fresh = group.fresh[-2 * _VISIT_BROOD :], []
        for candidate in fresh if group.passed else ():
            if found := self._glances.failing(self._strict(candidate.trial), candidate.variant):
                yield found

    def _strict(self, trial: Trial) -> Trial:
        """Make the warnings fail the case.

        One that keeps coming would run each case twice, and hide the others on the base. So it fails only a few cases.
        """
        drawn = self._random.choices((*_STRICT_CHECKS, "neither"), weights=(7, 7, 86))
        checks = [
            each for each in _STRICT_CHECKS if self._strict_failures[each] < _MOST_STRICT_FAILURES or each in drawn
        ]
        return replace(trial, variables=(*trial.variables, ("NPUEMU_FAIL", ",".join(checks)))) if checks else trial

    def _note(self, candidate: Candidate, group: _Group) -> bool:
        """Learns from the candidate's run. True if it passed."""
        outcome, reached = self._last
        group.seconds += candidate.seconds + (0.02 if outcome.verdict == "failed" else 0)
        if outcome is TOO_SLOW or outcome is SLOW_REFERENCE:
            group.seconds += _SLOW_SECONDS
            group.most_elements = max(FEW_ELEMENTS, candidate.trial.size / 4)
            group.waiting = [each for each in group.waiting if each.trial.size <= group.most_elements]
        if outcome.verdict == "invalid" or outcome.may_be_emulator:
            return False
        if outcome.verdict == "passed":
            self._aim.note(reached)
            group.passed.setdefault(reached, []).append(candidate)
        group.ran_features |= candidate.features
        group.reached |= reached
        self._reached |= reached
        return outcome.verdict == "passed"

    def _worth(self, candidate: Candidate, group: _Group) -> float:
        novelty = (candidate.features & ~group.ran_features).bit_count()
        aim = 6 if candidate.differs else 1.5 if candidate.path & self._aim.changed else 1
        return aim * (math.pow(novelty, 0.4) + self._random.random()) / math.pow(candidate.seconds, 0.35)

    def _parents_in(self, group: _Group) -> list[Trial]:
        """Choose the parents of a visit's cases. Those that ran the same statements share their turns.

        Cases that ran a changed line get more, above all if few others did.
        """
        ran = []
        for reached, alike in group.passed.items():
            weight = (0.1 + bool(reached & self._aim.changed) + 3 * self._aim.rarity(reached)) / len(alike)
            ran += [(candidate.trial, weight * (4 if candidate.differs else 1)) for candidate in alike]
        share = (sum(weight for _, weight in ran) or 1) / max(1, len(group.waiting)) / 3
        pairs = [*ran, *((candidate.trial, share * (4 if candidate.differs else 1)) for candidate in group.waiting)]
        return self._random.choices([t for t, _ in pairs], [w for _, w in pairs], k=_VISIT_BROOD) if pairs else []


def _widths(variant: Variant) -> tuple[int, ...]:
    return tuple(data_type.bits for data_type, _ in variant[0])
