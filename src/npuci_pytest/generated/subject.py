"""The ops that the tests call, as the subject of a search."""

from __future__ import annotations

import hashlib
import importlib
import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import torch

from npuci_pytest.generated import variations
from npuci_pytest.generated.calls import Call, evaluate
from npuci_pytest.generated.comparison import compared
from npuci_pytest.generated.recording import FIXTURE, Recorded
from npuci_pytest.standards import Settings
from npuemu import coverage
from npuemu.explore import search, sizes
from npuemu.explore.aim import Aim
from npuemu.explore.exchange import Example, Request
from npuemu.explore.search import INVALID, Outcome
from npuemu.explore.worker import Worker, WorkerEndedError, WorkerTooSlowError

# The default standard fails any result that cancels to nearly zero, and generated values often do.
_STANDARD = "mixed-tolerance"
_MOST_ELEMENTS = (*(1 << 8, 1 << 11, 1 << 13, 1 << 16) * 5, 1 << 18, 1 << 21)
"""Cases take these in turn. Only the last gives each core of a chip several tiles."""
_REFUSALS = 8  # after so many, a data type that an op has never taken is given up


class TorchOps:
    """Generates calls like those that were recorded, and runs them on the change and on the base."""

    def __init__(self, ops: dict[str, Recorded], aim: Aim, request: Request) -> None:
        self._aim, self._request = aim, request
        self._seeds = [call for recorded in ops.values() for call in recorded.calls.values() if call.size]
        self.references = {op: recorded.reference(op.split(".")[1]) for op, recorded in ops.items()}
        self._settings = Settings(**json.loads(os.environ.get("NPUCI_PRECISION") or "{}")).updated(
            {"standard": _STANDARD}
        )
        self._result_counts = {op: len(each.samples[0][2]) for op, each in ops.items() if each.samples}
        self._head = Worker(partial(_Device, []), {})
        libraries = [request.on_base(file) for file in _loaded_from(Path(request.root))] if request.base else []
        self._base = Worker(partial(_Device, libraries), {coverage.DATA_VARIABLE: ""}, forked=False)
        self._outcome: Outcome | None = None
        self._reached = 0

    def cases(self) -> Iterator[Call]:
        """A call that runs a new statement, or a changed one that few others ran, has calls made from it in turn."""
        random, boundaries = Random(self._request.seed), sizes.numbers_in(self._request.changed_text)
        parents, seen = [(seed, 0) for seed in self._seeds], 0
        refused, taken = Counter[object](), set()
        for number, most in zip(itertools.count(1), itertools.cycle(_MOST_ELEMENTS)):
            if not parents:
                return
            few = random.choices(parents, k=2)
            parent = max(few, key=lambda pair: self._aim.rarity(pair[1]))[0]
            call = replace(variations.varied(parent, random, most, boundaries), seed=number)
            types = call.op, tuple(tensor.dtype for tensor in call.tensors)
            if call.size > 4 * most or (refused[types] >= _REFUSALS and types not in taken and number % 64):
                continue
            self._aim.take()
            self._outcome = None
            yield call
            if self._outcome is INVALID:
                refused[types] += 1
                continue
            taken.add(types)
            self._aim.note(self._reached)
            if self._reached & ~seen or self._aim.rarity(self._reached) > 0.1:
                parents.append((call, self._reached))
            seen |= self._reached

    def run(self, call: Call, *, on_base: bool, seconds: float = search.CASE_SECONDS) -> Outcome:
        outcome = self._run(call, self._base if on_base else self._head, seconds)
        if self._outcome is None:
            self._outcome, self._reached = outcome, self._aim.take()
        return outcome

    def smaller(self, call: Call) -> Iterator[Call]:
        return variations.simpler(call)

    def on_all_cores(self, call: Call) -> Iterator[Call]:
        return iter(())  # every call has them all

    def example(self, call: Call) -> Example:
        name, reference = f"test_generated_{call.name}_{call.seed}", self.references[call.op]
        fixtures = ["npu_precision", *([FIXTURE] if reference.fixture else [])] if reference else []
        is_one = self._result_counts.get(call.op, 1) == 1
        check = f'npu_precision(result, expected.to(result.dtype), standard="{_STANDARD}")'
        if reference is None:
            ending = ["result.cpu()" if is_one else "[result.cpu() for result in results or ()]"]
        elif is_one:
            ending = [f"expected = {call.reference_source(reference.source)}", check]
        else:
            ending = [
                f"for result, expected in zip(results, {call.reference_source(reference.source)}):",
                f"    {check}",
            ]
        lines = [*call.inputs_source(), f"{'result' if is_one else 'results'} = {call.source()}", *ending]
        inputs = (f"{str(t.dtype).removeprefix('torch.')} {list(t.shape)} {t.layout}".strip() for t in call.tensors)
        text = "\n    ".join([f"def {name}({', '.join(fixtures)}):", *lines])
        return Example(name, ", ".join(inputs), call.file, text, {})

    def _run(self, call: Call, device: Worker, seconds: float) -> Outcome:
        try:
            results = device.call("run", call, seconds=seconds)
        except WorkerTooSlowError:
            return search.TOO_SLOW
        except WorkerEndedError as error:
            results = str(error)
        if results is None:
            return INVALID
        golden = self._golden(call)
        if golden is None and self.references[call.op]:
            return INVALID
        if isinstance(results, str):
            return search.stopped(results)
        if golden is None:
            data = b"".join(each.contiguous().flatten().view(torch.uint8).numpy().tobytes() for each in results)
            return Outcome("passed", cause=call.op, bits=hashlib.sha256(data).hexdigest())
        return compared(call, results, golden, self._settings)

    def _golden(self, call: Call) -> list[torch.Tensor] | None:
        if reference := self.references[call.op]:
            with suppress(Exception, search.ReferenceTooSlow), search.bounded():
                return evaluate(call, call.reference_source(reference.source), **{FIXTURE: reference.fixture})
        return None


class _Device:
    """Makes calls, in a worker. The base's worker starts afresh, and loads the base's libraries."""

    def __init__(self, libraries: list[Path]) -> None:
        importlib.import_module("torch_npu")
        torch.set_num_threads(1)
        for library in libraries * 2:  # one may need a later one
            with suppress(OSError):
                torch.ops.load_library(str(library))  # type: ignore[no-untyped-call]

    def run(self, call: Call) -> list[torch.Tensor] | str | None:
        """The results; or the message of a check that failed; or None if the op refuses the call."""
        try:
            return evaluate(call, call.source())
        except Exception as error:
            return str(error) if search.names_a_check(str(error)) else None


def _loaded_from(root: Path) -> list[Path]:
    mapped = re.findall(r"(?m) (/.*\.so[.\d]*)$", os.fsdecode(Path("/proc/self/maps").read_bytes()))
    return [Path(file) for file in dict.fromkeys(mapped) if Path(file).is_relative_to(root.resolve())]
