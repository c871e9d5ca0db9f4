"""Breeds cases by calls of the tiling alone, and chooses which of them are worth a run of the kernel.

Compiling a kernel takes as long as a hundred small cases, so cases are chosen a few at a time for one variant. Costs
are estimates and not measurements, which keeps the order the same on every run.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random

import numpy as np

from npuemu.explore.aim import Aim
from npuemu.explore.worker import WorkerEndedError
from npuemu.registered.cann_ops.calls import Tiling
from npuemu.registered.cann_ops.cases import SMALL, Case
from npuemu.registered.cann_ops.generated.variations import Variations
from npuemu.registered.cann_ops.launch import BuiltOp, Variables, Variant

FEW_CORES = ("NPUEMU_CORES", "4")
DETERMINISTIC = ("NPUEMU_DETERMINISTIC", "1")

_FIRST_BROOD, _LATER_BROOD, _VISIT_BROOD = 1200, 60, 60
_MOST_SEEDS = 200
_MOST_CRASHES = 10  # of the tiling; each costs a new worker
_WORDS = 160  # of tiling data
_VISIT_SECONDS, _COMPILE_SECONDS = 0.25, 1.0


@dataclass(frozen=True)
class Trial:
    """A case, and the variables that it runs under."""

    case: Case
    variables: Variables = ()

    @property
    def size(self) -> int:
        return self.case.size


@dataclass
class _Candidate:
    trial: Trial
    features: int
    """A bit for each statement of the tiling that it ran, and for what each word of its tiling data is like."""
    aim: float
    """More than 1 if the change shows in its tiling."""
    seconds: float
    reached: int = 0


@dataclass
class _Group:
    """The candidates of one variant."""

    waiting: list[_Candidate] = field(default_factory=list)
    ran: list[_Candidate] = field(default_factory=list)
    bred_features: int = 0
    ran_features: int = 0
    reached: int = 0
    seconds: float = 0
    barren: int = 0
    """Visits in a row in which no case was valid."""


class Pool:
    """The candidates of one op."""

    def __init__(
        self,
        head: BuiltOp,
        base: BuiltOp | None,
        variations: Variations,
        with_golden_shapes: Callable[[Case], Case | None],
        aim: Aim,
        random: Random,
        changed_text: str,
    ) -> None:
        """`base` is given only if its tiling may differ."""
        self._head, self._base, self._vary, self._with_golden_shapes = head, base, variations, with_golden_shapes
        self._aim, self._random, self._changed_text = aim, random, changed_text.lower()
        self._groups: dict[Variant, _Group] = defaultdict(_Group)
        self._parents: list[Trial] = []
        self._forms: set[object] = set()
        self._crashing: list[Trial] = []
        self._crashes = self._tiling_probes = self._reached = 0
        self._last: tuple[bool, int] = False, 0
        self.most_elements = SMALL

    def trials(self, seeds: Sequence[Case]) -> Iterator[Trial]:
        """`report` must be told of each before the next is asked for."""
        self._parents = [Trial(seed) for seed in self._random.sample(seeds, min(len(seeds), _MOST_SEEDS))]
        self._vary.keep_attributes_that_vary(lambda case: self._with_golden_shapes(case) is not None)
        for parent in list(self._parents):
            self._consider(parent)
        self._breed(_FIRST_BROOD)
        self._tiling_probes = (1 << self._aim.count) - 1
        while True:
            while self._crashing:
                yield self._crashing.pop()
            live = [variant for variant, group in self._groups.items() if group.barren < 3]
            if not live:
                return
            yield from self._visit(self._groups[self._most_promising(live)])
            self._breed(_LATER_BROOD)

    def report(self, *, valid: bool, reached: int) -> None:
        self._last = valid, reached

    def _most_promising(self, variants: Sequence[Variant]) -> Variant:
        reached_by_key: dict[int, int] = defaultdict(int)
        tried = Counter[object]()
        for (combination, key), group in self._groups.items():
            if group.seconds:
                reached_by_key[key] |= group.reached
                tried.update((key, combination, (key, _widths((combination, key)))))

        def promise(variant: Variant) -> float:
            (combination, key), group = variant, self._groups[variant]
            aim = max((candidate.aim for candidate in (*group.waiting, *group.ran)), default=1)
            is_named = any(
                f"{data_type.kernel_type}".removesuffix("_t") in self._changed_text for data_type, _ in combination
            )
            weight = aim * (2 if is_named else 1) / (1 + group.barren) ** 2
            if group.seconds:
                return weight * self._closeness(group.reached) / (_COMPILE_SECONDS / 2 + group.seconds)
            repeats = (
                (1 + tried[key]) ** 0.25 * (1 + tried[key, _widths(variant)]) ** 0.5 * (1 + tried[combination]) ** 0.2
            )
            return weight * self._closeness(reached_by_key.get(key)) / _COMPILE_SECONDS / float(repeats)

        return max(variants, key=promise)

    def _closeness(self, reached: int | None) -> float:
        """How near the kernel came to its changed lines. None stands for a key that has not run yet."""
        aim, kernel = self._aim, ~self._tiling_probes
        if not aim.in_changed_files & kernel:
            return 1 if reached is not None else 1.5
        if reached is None:
            return 4 if aim.changed & kernel & ~self._reached else 1.5
        if reached & aim.changed & kernel:
            return 3 + 3 * math.pow(aim.rarity(reached & kernel), 0.25)
        return 2.5 if reached & aim.near & kernel else 1 if reached & aim.in_changed_files & kernel else 0.2

    def _visit(self, group: _Group) -> Iterator[Trial]:
        for _ in range(_VISIT_BROOD):
            self._consider(self._child(self._parent_in(group), keeps_types=True))
        until, any_valid = group.seconds + _VISIT_SECONDS, False
        while group.waiting and group.seconds < until:
            candidate = max(group.waiting, key=lambda candidate: self._worth(candidate, group))
            group.waiting.remove(candidate)
            yield replace(candidate.trial, case=self._vary.refilled(candidate.trial.case))
            valid, reached = self._last
            group.seconds += candidate.seconds
            if valid:
                any_valid = True
                self._aim.note(reached)
                group.ran.append(replace(candidate, reached=reached))
                group.ran_features |= candidate.features
                group.reached |= reached
                self._reached |= reached
        group.seconds = max(group.seconds, until)
        group.barren = 0 if any_valid else group.barren + 1
        del group.waiting[: -3 * _VISIT_BROOD]

    def _worth(self, candidate: _Candidate, group: _Group) -> float:
        novelty = (candidate.features & ~group.ran_features).bit_count()
        return candidate.aim * (math.sqrt(novelty) + 0.5 * self._random.random()) / math.pow(candidate.seconds, 0.3)

    def _parent_in(self, group: _Group) -> Trial:
        """Rather one that ran a changed line which few others did."""
        if not group.ran or (group.waiting and self._random.random() < 0.3):
            return self._random.choice([candidate.trial for candidate in group.waiting] or self._parents)
        few = self._random.sample(group.ran, min(len(group.ran), 4))
        return max(few, key=lambda candidate: candidate.aim * (0.001 + self._aim.rarity(candidate.reached))).trial

    def _breed(self, count: int) -> None:
        for _ in range(count):
            self._consider(self._child(self._random.choice(self._parents), keeps_types=False))

    def _child(self, parent: Trial, *, keeps_types: bool) -> Trial | None:
        random, vary, case = self._random, self._vary, parent.case
        variables = tuple(pair for pair, share in ((FEW_CORES, 0.65), (DETERMINISTIC, 0.1)) if random.random() < share)
        if keeps_types and random.random() < 0.7:
            variables = parent.variables
        if random.random() < (0.1 if keeps_types else 0.25):
            tiny, undo = vary.tiny(case)
            shaped = self._with_golden_shapes(vary.restructured(tiny)) if tiny.size <= SMALL // 16 else None
            if shaped is None:
                return None
            case = vary.with_sizes(shaped, undo)
        if not keeps_types and random.random() < 0.4:
            case = vary.retyped(case)
        most = self.most_elements * random.choice((1, 1, 1, 4)) // random.choice((1, 1, 4))
        if case.size > most or random.random() < 0.85:
            case = vary.resized(case, most)
        if random.random() < 0.25:
            case = vary.with_other_attribute(case, axes=False)
        if random.random() < 0.05:
            apart = vary.with_one_operand_apart(case)
            # A tiling that does not notice takes it on trust that the shapes agree.
            if self._tiling(Trial(apart, variables)) != self._tiling(Trial(case, variables)):
                case = apart
        return Trial(case, variables)

    def _consider(self, trial: Trial | None) -> None:
        if trial is None or not 0 < (size := trial.size) <= 5 * self.most_elements:
            return
        self._aim.take()
        if (tiling := self._tiling(trial)) is None:
            return
        reached = self._aim.take()
        features = reached << 6 * (_WORDS + 1) | _features(tiling)
        aim = 4 if self._differs_on_base(trial, tiling) else 1.5 if reached & self._aim.changed else 1
        seconds = 0.004 + size * 1.5e-7 + tiling.blocks * 5e-5
        group = self._groups[trial.case.combination, tiling.key]
        if features & ~group.bred_features or aim > 1 or len(group.waiting) < 2 * _VISIT_BROOD:
            group.waiting.append(_Candidate(trial, features, aim, seconds))
        group.bred_features |= features
        shape = next((group[0].shape for group in trial.case.inputs if group), ())
        form = tiling.key, reached, len(shape)
        if form not in self._forms:
            tiny, _ = self._vary.tiny(trial.case)
            if tiny.size > SMALL // 16 or self._with_golden_shapes(tiny):  # else its children would be invalid too
                self._forms.add(form)
                self._parents.append(trial)

    def _tiling(self, trial: Trial) -> Tiling | None:
        try:
            return self._head.try_tiling(trial.case, trial.variables) if self._crashes < 20 * _MOST_CRASHES else None
        except WorkerEndedError:
            self._crashes += 1
            if self._crashes <= _MOST_CRASHES:
                self._crashing.append(trial)
            return None

    def _differs_on_base(self, trial: Trial, tiling: Tiling) -> bool:
        try:
            return self._base is not None and self._base.try_tiling(trial.case, trial.variables) not in (tiling, None)
        except WorkerEndedError:
            return False


def _widths(variant: Variant) -> tuple[int, ...]:
    return tuple(data_type.bits for data_type, _ in variant[0])


def _features(tiling: Tiling) -> int:
    """For each word: whether it is 0, 1 or 2, and for a larger one whether it is odd, or whole blocks of 32."""
    data = np.frombuffer(tiling.data, np.uint32, min(len(tiling.data) // 4, _WORDS))
    words = np.concatenate(([tiling.blocks], data))
    kinds = np.where(words < 3, words, np.where(words % 32 == 0, 3, 4 + words % 2))
    return int.from_bytes(np.packbits(kinds[:, None] == np.arange(6), bitorder="little").tobytes(), "little")
