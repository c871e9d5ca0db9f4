"""A call of a torch op, as data and as Python source.

A case runs by executing its source, so the test that a user pastes does exactly what the search did.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Callable

import torch

LAYOUTS = {
    "": "",
    "transposed": ".transpose(-1, -2)",
    "stepped": "[..., ::2]",
    "sliced": "[..., :-1]",
    "offset": "[1:]",
}
"""The views that a tensor may be of its memory."""

_MOST_LITERAL = 32


@dataclass(frozen=True)
class Argument:
    """A tensor that a call is given."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    values: Sequence[float]
    """The lowest and the highest of its random values, and then others that each appear once."""
    literal: Any = None
    """Instead, all of its values. A few integers are most likely offsets or counts, and are kept."""
    on_device: bool = True
    layout: str = ""

    @staticmethod
    def like(tensor: torch.Tensor, *, is_data: bool) -> Argument:
        numbers = tensor.detach().cpu().flatten()
        if tensor.is_floating_point():
            numbers = numbers.float().nan_to_num(0, 0, 0)
        ends = (numbers.min().item(), numbers.max().item()) if len(numbers) else (0, 1)
        values = tuple(float(f"{end:.3g}") if isinstance(end, float) else int(end) for end in ends)
        is_setting = not is_data and len(numbers) <= _MOST_LITERAL and numbers.tolist() == sorted(numbers.tolist())
        literal = tensor.tolist() if is_setting else None
        return Argument(tuple(tensor.shape), tensor.dtype, values, literal, tensor.device.type != "cpu")

    def source(self, name: str) -> Iterator[str]:
        """Statements that make its memory on the CPU."""
        if self.literal is not None:
            yield f"{name} = torch.tensor({self.literal}, dtype={self.dtype})"
            return
        shape, (low, high, *others) = self._memory_shape(), self.values
        if self.dtype.is_floating_point and not low < high:
            yield f"{name} = torch.full({shape}, {_literal(float(low))}).to({self.dtype})"
        elif self.dtype.is_floating_point:
            yield f"{name} = torch.empty({shape}).uniform_({low}, {high}).to({self.dtype})"
        else:
            least, most = (
                (0, 1) if self.dtype == torch.bool else (torch.iinfo(self.dtype).min, torch.iinfo(self.dtype).max)
            )
            low, high = (int(min(max(end, least), most, 2**62)) for end in (low, high))
            yield f"{name} = torch.randint({low}, {high + 1}, {shape}).to({self.dtype})"
        count = math.prod(shape)
        if places := Random(count).sample(range(count), min(count, len(others))):
            yield f"{name}.view(-1)[{places}] = torch.tensor({_literal(others[: len(places)])}).to({self.dtype})"

    def _memory_shape(self) -> tuple[int, ...]:
        shape = list(self.shape)
        if self.layout == "transposed":
            shape[-2:] = shape[-1], shape[-2]
        elif self.layout == "offset":
            shape[0] += 1
        elif self.layout:
            shape[-1] += shape[-1] if self.layout == "stepped" else 1
        return tuple(shape)


@dataclass(frozen=True)
class Call:
    """One call of an op."""

    op: str
    """As it follows `torch.ops.`"""
    arguments: tuple[tuple[str, Any], ...]
    """Each with its keyword, or with "". A value is an Argument, a constant, or a list of those."""
    file: str
    """Of the test that it comes from."""
    seed: int = 0

    @property
    def name(self) -> str:
        return self.op.split(".")[1]

    @property
    def tensors(self) -> list[Argument]:
        return [leaf for leaf in leaves([value for _, value in self.arguments]) if isinstance(leaf, Argument)]

    @property
    def size(self) -> int:
        return max(math.prod(tensor.shape) for tensor in self.tensors)

    def with_tensors(self, tensors: Sequence[Argument]) -> Call:
        others = iter(tensors)
        return self.mapped(lambda leaf: next(others) if isinstance(leaf, Argument) else leaf)

    def mapped(self, function: Callable[[Any], Any]) -> Call:
        return replace(self, arguments=tuple((keyword, mapped(value, function)) for keyword, value in self.arguments))

    def inputs_source(self) -> list[str]:
        """Statements that make the tensors `x0`, `x1` and so on."""
        made = (line for number, tensor in enumerate(self.tensors) for line in tensor.source(f"x{number}"))
        return [f"torch.manual_seed({self.seed})", *made]

    def source(self) -> str:
        """The call on the device."""
        return f"torch.ops.{self.op}({self._listed(lambda tensor: '.npu()' if tensor.on_device else '')})"

    def reference_source(self, function: str) -> str:
        """The same call of another function, on the CPU and in float64."""
        return f"{function}({self._listed(lambda tensor: '.double()' if tensor.dtype.is_floating_point else '')})"

    def _listed(self, conversion: Callable[[Argument], str]) -> str:
        numbers = iter(range(len(self.tensors)))

        def text(value: Any) -> str:
            if isinstance(value, Argument):
                return f"x{next(numbers)}{conversion(value)}{LAYOUTS[value.layout]}"
            return f"[{', '.join(map(text, value))}]" if isinstance(value, list) else _literal(value)

        return ", ".join(f"{keyword}={text(value)}" if keyword else text(value) for keyword, value in self.arguments)


def evaluate(call: Call, expression: str, **names: Any) -> list[torch.Tensor]:
    """The tensors that an expression over the call's inputs gives, on the CPU."""
    scope = {"torch": torch, **names}
    exec("\n".join(call.inputs_source()), scope)
    return tensors_in(eval(expression, scope))


def tensors_in(result: Any) -> list[torch.Tensor]:
    return [leaf.detach().cpu() for leaf in leaves(result) if isinstance(leaf, torch.Tensor)]


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    return [mapped(item, function) for item in value] if isinstance(value, (list, tuple)) else function(value)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)
