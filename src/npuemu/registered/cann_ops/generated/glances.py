"""Sifts large cases, which take seconds to run, by glances at their kernels, which take a millisecond.

A glance shows buffers that do not fit. It is never a verdict: a case that fails one is then run in full.
"""

from collections import Counter
from dataclasses import replace

from npuemu.explore import search, sizes
from npuemu.registered.cann_ops.generated.breeding import Trial
from npuemu.registered.cann_ops.generated.variations import Variations
from npuemu.registered.cann_ops.launch import BuiltOp, Variant

_MOST_RUNS = 3  # for one cause, of cases whose glance the base passes
_MOST_FAILURES = 40  # for one key; each costs a new worker
_SHRINKING_GLANCES = 30


class Glances:
    """Takes the glances at one op."""

    def __init__(self, head: BuiltOp, base: BuiltOp | None, variations: Variations) -> None:
        self._head, self._base, self._vary = head, base, variations
        self._runs = Counter[tuple[str, bool]]()
        """By their cause, and by whether the base passed the glance."""
        self._failures = Counter[int]()

    def failing(self, trial: Trial, variant: Variant) -> Trial | None:
        """A case that is worth a run, if this one fails its glance."""
        key = variant[1]
        if self._failures[key] >= _MOST_FAILURES or not (cause := self._cause(self._head, trial, key)):
            return None
        self._failures[key] += 1
        kind = cause, self._base_passes(trial, key)
        if self._runs[kind] >= (_MOST_RUNS if kind[1] else 1):
            return None
        self._runs[kind] += 1
        waiting = sizes.smaller(self._vary.shapes(trial.case))
        for _ in range(_SHRINKING_GLANCES):
            if (changes := next(waiting, None)) is None:
                break
            other = replace(trial, case=self._vary.with_sizes(trial.case, changes))
            if self._cause(self._head, other, key) == cause and (not kind[1] or self._base_passes(other, key)):
                trial, waiting = other, sizes.smaller(self._vary.shapes(other.case))
        return trial

    def _base_passes(self, trial: Trial, key: int) -> bool:
        return self._base is not None and not self._cause(self._base, trial, key)

    @staticmethod
    def _cause(side: BuiltOp, trial: Trial, key: int) -> str:
        printed = side.glance(trial.case, key, trial.variables)
        return search.stopped(printed).cause if printed else ""
