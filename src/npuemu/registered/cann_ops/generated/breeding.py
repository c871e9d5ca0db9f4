"""Breeds cases by calls of the tiling alone. One that takes a new path through it becomes a parent in turn."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

import numpy as np

from npuemu.explore.aim import Aim
from npuemu.explore.sizes import Shape
from npuemu.explore.worker import Worker, WorkerEndedError
from npuemu.registered.cann_ops.calls import Tiling
from npuemu.registered.cann_ops.cases import LARGEST, SMALL, Case
from npuemu.registered.cann_ops.generated.expectations import QUICK, Expectations
from npuemu.registered.cann_ops.generated.variations import Variations
from npuemu.registered.cann_ops.launch import BuiltOp, Variables, Variant

FEW_CORES = ("NPUEMU_CORES", "4")
DETERMINISTIC = ("NPUEMU_DETERMINISTIC", "1")

_MOST_SEEDS = 200
_MOST_CRASHES = 10  # of the tiling; each costs a new worker
_CRASH_EFFORT = 25  # a crash takes as long as this many children
_WORDS = 160  # of tiling data
_KINDS = 6 + 12 + 3  # that a word may be of
_LEAST_TILE = 16
_BASE_EVERY = 8  # candidates; so often the base's tiling is asked although it has never differed
_EAGER_RESTRUCTURINGS = 80  # that ask the golden; later ones grow rare, since few are still new
_TRIES_OF_A_STRUCTURE = 5  # since the golden may refuse a case only for its sizes or its data types


@dataclass(frozen=True)
class Trial:
    """A case, and the variables that it runs under."""

    case: Case
    variables: Variables = ()

    @property
    def size(self) -> int:
        return self.case.size


@dataclass(frozen=True)
class Candidate:
    """A trial that the tiling takes."""

    trial: Trial
    variant: Variant
    features: int
    """A bit for each statement of the tiling that it ran, and for what each word of its tiling data is like."""
    path: int
    """Those statements alone."""
    differs: bool
    """Whether the base's tiling chooses otherwise."""
    seconds: float
    """An estimate for a run."""


class _Family(NamedTuple):
    """Parents that share their turns at having children."""

    key: int
    differs: bool  # from the base's tiling
    ran_change: bool  # a changed statement of the tiling


class Breeder:
    """Makes the candidates of one op."""

    def __init__(
        self,
        head: BuiltOp,
        base: BuiltOp | None,
        variations: Variations,
        expectations: Expectations,
        aim: Aim,
        random: Random,
    ) -> None:
        """`base` is given only if its tiling may differ."""
        self._head, self._base, self._vary = head, base, variations
        self._expect, self._aim, self._random = expectations, aim, random
        self._parents: dict[_Family, list[Trial]] = defaultdict(list)
        self._seeds: list[Trial] = []
        self._forms: set[object] = set()
        self._golden_answers: dict[str, list[bool]] = defaultdict(list)
        """By the ranks and the attributes of cases: whether it took each that it was asked about."""
        self._crashes = self._candidates = self._restructurings = 0
        self._has_differed = False
        self._second_tries = Counter[bool]()
        """Of refused cases, with the golden's shapes; by whether the tiling then took them."""
        self.crashing: list[Trial] = []
        self.deadline = math.inf
        """The CPU time after which it breeds no more, since an op's tiling or its golden may be slow."""

    def start(self, seeds: Sequence[Case], words: Sequence[str]) -> Iterator[Candidate]:
        self._seeds = [Trial(seed) for seed in self._random.sample(seeds, min(len(seeds), _MOST_SEEDS))]
        tiny = (self._vary.tiny(seed)[0] for seed in sorted(seeds, key=lambda seed: seed.size)[:6])
        shaped = (self._expect.with_golden_shapes(case) for case in tiny if case.size <= SMALL)
        if first := next(filter(None, shaped), None):
            self._vary.attributes.learn_words(first, words, lambda case: self._tiling(Trial(case)))
            self._vary.attributes.keep_those_that_vary(first, lambda case: bool(self._expect.with_golden_shapes(case)))
        return filter(None, map(self.candidate, self._seeds))

    def brood(self, count: int) -> Iterator[Candidate]:
        """Tries so many children of any parents, or fewer if they crash the tiling.

        A rare key has as many as a common one, and one whose tiling the change affects has more.
        """
        earlier_crashes = self._crashes
        for tried in range(count):
            if tried + _CRASH_EFFORT * (self._crashes - earlier_crashes) >= count:
                return
            families = [self._seeds, *self._parents.values()]
            weights = [2, *(4 if family.differs or family.ran_change else 1 for family in self._parents)]
            parent = self._random.choice(self._random.choices(families, weights)[0])
            if child := self.child(parent, keeps_variant=False):
                yield child

    def child(self, parent: Trial, *, keeps_variant: bool) -> Candidate | None:
        """With `keeps_variant`, it is likely to need the same kernel as its parent."""
        if Worker.cpu_seconds() > self.deadline:
            return None
        random, vary, case = self._random, self._vary, parent.case
        variables = tuple(pair for pair, share in ((FEW_CORES, 0.65), (DETERMINISTIC, 0.1)) if random.random() < share)
        if random.random() < (0.8 if keeps_variant else 0.4):
            variables = parent.variables
        if random.random() < (0.15 if keeps_variant else 0.3) / max(1, self._restructurings / _EAGER_RESTRUCTURINGS):
            if (restructured := self._restructured(case)) is None:
                return None
            case = restructured
        if not keeps_variant and random.random() < 0.4:
            case = vary.retyped(case)
        most = self._expect.most_elements * random.choice((1, 1, 4, 4, 4, 16, 16, 16, 16, 16, 64, 200)) // 16
        if random.random() < 0.3 and (tiling := self._tiling(Trial(case, variables))):
            # Any number that the tiling chose may be a tile's size.
            case = vary.stepped(case, max(most, self._expect.most_elements), sorted(set(_words(tiling).tolist())))
        elif case.size > most or random.random() < 0.85:
            case = vary.resized(case, most)
        if random.random() < 0.25:
            case = vary.attributes.varied(case, axes=False)
        if random.random() < 0.05:
            apart = vary.with_one_operand_apart(case)
            # A tiling that does not notice takes it on trust that the shapes agree.
            if self._tiling(Trial(apart, variables)) != self._tiling(Trial(case, variables)):
                case = apart
        return self.candidate(Trial(case, variables)) or self._second_try(Trial(case, variables))

    def candidate(self, trial: Trial) -> Candidate | None:
        if (case := self._expect.with_inferred_shapes(trial.case)) is None:
            return None
        trial = replace(trial, case=case)
        if case.size > LARGEST or not any(math.prod(tensor.shape) for group in case.outputs for tensor in group):
            return None
        self._aim.take()
        if (tiling := self._tiling(trial)) is None:
            return None
        path = self._aim.take()
        before = (self._tiling_on_base(trial) if self._may_differ(path) else None) or tiling
        self._has_differed |= before != tiling
        shape = next((group[0].shape for group in case.inputs if group), ())
        family = _Family(tiling.key, before != tiling, bool(path & self._aim.changed))
        self._keep_as_parent(trial, family, form=(path, len(shape)))
        rows = math.prod(shape[:-1])
        seconds = 0.004 + case.size * 1.5e-7 + rows * 1e-6 + tiling.blocks * 5e-5
        features = path << _KINDS * (_WORDS + 2) | _features(tiling, before, shape)
        return Candidate(trial, (case.combination, tiling.key), features, path, before != tiling, seconds)

    def _restructured(self, case: Case) -> Case | None:
        """Change the case's structure. If only the golden can tell the outputs' shapes, it is given a tiny case."""
        if self._expect.has_inference:
            return self._expect.with_inferred_shapes(self._vary.restructured(case))
        self._restructurings += 1
        tiny, undo = self._vary.tiny(case)
        shaped = self._expect.with_golden_shapes(self._vary.restructured(tiny)) if tiny.size <= QUICK else None
        return self._vary.with_sizes(shaped, undo) if shaped else None

    def _may_differ(self, path: int) -> bool:
        """Tell whether to ask the base's tiling. Most changes are to the kernel, and leave it as it was."""
        self._candidates += 1
        return self._has_differed or bool(path & self._aim.in_changed_files) or self._candidates % _BASE_EVERY == 0

    def _second_try(self, trial: Trial) -> Candidate | None:
        """The tiling may have refused only the guess at the outputs' shapes. This stops if that is seldom so."""
        if trial.size > 4 * QUICK or self._second_tries[False] > 10 + 4 * self._second_tries[True]:
            return None
        case = self._expect.with_golden_shapes(trial.case)
        found = self.candidate(replace(trial, case=case)) if case and case.outputs != trial.case.outputs else None
        self._second_tries[found is not None] += 1
        return found

    def _keep_as_parent(self, trial: Trial, family: _Family, form: object) -> None:
        if (family, form) not in self._forms and self._is_sound(trial.case):
            self._forms.add((family, form))
            self._parents[family].append(trial)

    def _is_sound(self, case: Case) -> bool:
        """Tell whether the golden takes cases of this structure. If not, the case's children would be invalid too."""
        tiny, _ = self._vary.tiny(case)
        structure = repr(([[len(tensor.shape) for tensor in group] for group in case.inputs], tiny.attributes))
        answers = self._golden_answers[structure]
        if not any(answers) and len(answers) < _TRIES_OF_A_STRUCTURE:
            answers.append(tiny.size > QUICK or bool(self._expect.with_golden_shapes(tiny)))
        return any(answers)

    def _tiling(self, trial: Trial) -> Tiling | None:
        try:
            return self._head.try_tiling(trial.case, trial.variables) if self._crashes < 20 * _MOST_CRASHES else None
        except WorkerEndedError:
            self._crashes += 1
            if self._crashes <= _MOST_CRASHES or (self._tiling_on_base(trial) and self._crashes % 4 == 0):
                self.crashing.append(trial)
            return None

    def _tiling_on_base(self, trial: Trial) -> Tiling | None:
        try:
            return self._base.try_tiling(trial.case, trial.variables) if self._base else None
        except WorkerEndedError:
            return None


def _features(tiling: Tiling, before: Tiling, shape: Shape) -> int:
    """Return the bits that say what each word is like.

    They tell whether it is 0, 1, 2, whole blocks of 32, even or odd; how large it is; whether the input holds exactly
    one tile of that size, or several; and whether the word has changed.
    """
    words, old = _words(tiling), _words(before)
    kinds = np.where(words < 3, words, np.where(words % 32 == 0, 3, 4 + words % 2))
    magnitudes = 6 + np.minimum(np.log2(words + 1) // 2, 11).astype(int)
    features, places = np.zeros((len(words), _KINDS), bool), np.arange(len(words))
    features[places, kinds] = features[places, magnitudes] = True
    spans = np.array([*shape, *(math.prod(shape[axis:]) for axis in range(len(shape)))], np.int64)[:, None]
    tiles, tails = np.divmod(spans, np.maximum(words, 1))
    is_whole = (tails == 0) & (words >= _LEAST_TILE)
    features[:, -3], features[:, -2] = (is_whole & (tiles == 1)).any(axis=0), (is_whole & (tiles > 1)).any(axis=0)
    features[:, -1] = words != old if len(words) == len(old) else False
    return int.from_bytes(np.packbits(features, bitorder="little").tobytes(), "little")


def _words(tiling: Tiling) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    data = np.frombuffer(tiling.data, np.uint32, min(len(tiling.data) // 4, _WORDS))
    return np.concatenate(([tiling.blocks, tiling.key % (1 << 32)], data))
