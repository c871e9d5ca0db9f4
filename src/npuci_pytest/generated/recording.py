"""Watches the tests for their calls of ops, and finds a reference for each op."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pytest
import torch
from torch.overrides import TorchFunctionMode

from npuci_pytest.generated.calls import Argument, Call, leaves, mapped, tensors_in

FIXTURE = "npu_reference"

_CONSTANTS = (bool, int, float, str, type(None), torch.dtype)
_LARGE = 1 << 18  # elements; a test ends at such a call, since the time is better spent on the search
_MOST_SAMPLES = 8
_NAMESAKES = {"torch": torch, "torch.nn.functional": torch.nn.functional, "torch.special": torch.special}


@dataclass(frozen=True)
class Reference:
    """What an op should compute."""

    source: str
    """An expression for the function."""
    fixture: Any = None
    """The value of the tests' fixture, if the expression uses that."""


@dataclass
class Recorded:
    """What the tests showed of one op."""

    calls: dict[str, Call] = field(default_factory=dict)
    """Each once, by its text."""
    samples: list[tuple[Any, dict[str, Any], list[torch.Tensor]]] = field(default_factory=list)
    """The arguments and results of some calls, on the CPU."""
    declared: Reference | None = None

    def reference(self, name: str) -> Reference | None:
        """The declared one, or else torch's op of the same name, if that gives what the tests' own calls gave."""
        alike = (prefix for prefix, module in _NAMESAKES.items() if self._agrees_with(getattr(module, name, None)))
        return self.declared or next((Reference(f"{prefix}.{name}") for prefix in alike), None)

    def _agrees_with(self, function: Any) -> bool:
        """Most calls will do, since the op may have a fault that one of them shows."""
        agreeing = 0
        for args, kwargs, results in self.samples:
            with suppress(Exception):  # most often there is no such function, or it takes other arguments
                agreeing += all(
                    ours.shape == theirs.shape
                    and torch.allclose(ours.double(), theirs.double(), rtol=0.05, atol=0.05, equal_nan=True)
                    for ours, theirs in zip(results, tensors_in(function(*args, **kwargs)))
                )
        return agreeing > len(self.samples) / 2


class Recorder(TorchFunctionMode):
    """While it is entered, notes each call that a test makes through `torch.ops`, except those of torch's own ops."""

    def __init__(self, item: pytest.Item, ops: dict[str, Recorded]) -> None:
        super().__init__()
        self._item, self._ops = item, ops

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_op = isinstance(func, (torch._ops.OpOverloadPacket, torch._ops.OpOverload))
        call = self._call(str(func), args, kwargs) if is_op and not str(func).startswith("aten.") else None
        if call is None:
            return func(*args, **kwargs)
        if call.size > _LARGE:
            self._note(call)
            pytest.skip("its call is recorded")
        copies = mapped(args, _wide_copy), {name: mapped(value, _wide_copy) for name, value in kwargs.items()}
        result = func(*args, **kwargs)  # if it raises, the test expects that, and the call is no use
        samples = self._note(call).samples
        if len(samples) < _MOST_SAMPLES and call.size > 1 and tensors_in(result):
            samples.append((*copies, tensors_in(result)))
        return result

    def _call(self, op: str, args: Any, kwargs: dict[str, Any]) -> Call | None:
        """None if it is not for the device, or cannot be written as source."""
        given = list(leaves([args, list(kwargs.values())]))
        tensors = [leaf for leaf in given if isinstance(leaf, torch.Tensor)]
        if not all(isinstance(leaf, (torch.Tensor, *_CONSTANTS)) for leaf in given):
            return None
        if not any(tensor.device.type == "npu" for tensor in tensors) or any(t.is_complex() for t in tensors):
            return None

        def describe(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return leaf
            is_data = leaf.is_floating_point() or all(tensor.dtype == leaf.dtype for tensor in tensors)
            return Argument.like(leaf, is_data=is_data)

        pairs = [*(("", value) for value in args), *kwargs.items()]
        with suppress(RuntimeError):  # the emulator refuses to read an output that is yet to be written
            arguments = tuple((keyword, mapped(value, describe)) for keyword, value in pairs)
            return Call(op, arguments, self._item.nodeid.partition("::")[0])
        return None

    def _note(self, call: Call) -> Recorded:
        recorded = self._ops.setdefault(call.op, Recorded())
        recorded.calls.setdefault(repr(call), call)
        if recorded.declared is None:
            with suppress(pytest.FixtureLookupError):
                value = self._item._request.getfixturevalue(FIXTURE)  # type: ignore[attr-defined]
                if not isinstance(value, Mapping):
                    recorded.declared = Reference(FIXTURE, value)
                elif call.name in value:
                    recorded.declared = Reference(f'{FIXTURE}["{call.name}"]', value)
        return recorded


def _wide_copy(leaf: Any) -> Any:
    if not isinstance(leaf, torch.Tensor):
        return leaf
    return leaf.detach().cpu().to(torch.float64 if leaf.is_floating_point() else leaf.dtype, copy=True)
