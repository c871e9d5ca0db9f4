"""Makes a case's inputs, and asks the op's own tests/assets/golden.py for the outputs to expect."""

import hashlib
import importlib.util
import inspect
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, cast

import ml_dtypes
import numpy as np

from npuemu.registered.cann_ops.arrays import (
    Array,
    converted,
    from_golden,
    is_complex,
    is_integer,
    numpy_type,
    to_golden,
)
from npuemu.registered.cann_ops.cases import MOST_CPU_SECONDS, Case, Tensor, UnusableCaseError
from npuemu.registered.definitions import Definition, Operand

Inputs = list[list[Array]]
"""The arrays of each declared input."""

_USUAL_RANGE = (-2, 2)
_PROMOTED = {"float16": "float32", "bfloat16": "float32", "float32": "float64"}
_SOC_NAMES = {"ascend910b": "Ascend910B", "ascend910_93": "Ascend910_93"}


class TooSlowError(UnusableCaseError):
    """The op's Python used up its CPU time."""


class _TimeIsUp(BaseException):
    """Stops the op's Python. It is no Exception, so that the op's own handlers let it through."""


class Assets:
    """The functions that an op's tests/assets/*.py register with the test kit."""

    def __init__(self, folder: Path, op: Definition, soc: str) -> None:
        self._op = op
        self._soc = _SOC_NAMES.get(soc, "Ascend950")
        sys.path.insert(0, str(folder))
        sys.path.append(str(Path(__file__).with_name("kit")))
        files = [folder / "golden.py", *sorted(folder.glob("input*.py"))]
        self._modules = [_guarded(f"{file.name} cannot be imported", _load, file) for file in files]

    def inputs(self, case: Case, seed: str) -> Inputs:
        number = int.from_bytes(hashlib.sha256(f"{seed} {case.name}".encode()).digest()[:4], "little")
        np.random.seed(number)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(number)
        generator = np.random.default_rng(number)
        arrays = [[_random(tensor, generator) for tensor in group] for group in case.inputs]
        for operand, group in zip(self._op.inputs, arrays, strict=True):
            for name in {operand.name, f"{operand.name}_in__"} & case.attributes.keys():
                _guarded("an input's given values do not fit it", _assign, group, case.attributes[name])
        if rewrite := self._function(case, "__input__", "customize_inputs"):
            given = _for_golden(case, arrays, {})
            changed = _guarded("the input function fails", self._call, rewrite, case, given, {})
            results = given if changed is None else changed
            arrays = _guarded("the input function's results do not fit", _regroup, results, case)
        return arrays

    def expected(self, case: Case, inputs: Inputs, *, promote: bool) -> list[Array | None]:
        """An array for each output tensor. With `promote`, the golden computes in the next wider float type."""
        golden = self._function(case, "__golden__", "golden")
        if golden is None:
            raise UnusableCaseError(f"golden.py has no kernel golden for {case.op_name}")
        if "tensorflow" in sys.modules:  # its goldens add to one graph, which makes each call slower than the last
            sys.modules["tensorflow"].compat.v1.reset_default_graph()
        wider = _PROMOTED if promote else {}
        results = _guarded("the golden fails", self._call, golden, case, _for_golden(case, inputs, wider), wider)
        tensors = [tensor for group in case.outputs for tensor in group]
        return [
            None if result is None else from_golden(tensor, _guarded("the golden fails", _array, result))
            for tensor, result in zip(tensors, _flat(results), strict=False)
        ]

    def tolerance(self, case: Case, numpy_name: str) -> Mapping[str, Any]:
        """What the op's spec class says about outputs of this type."""
        return (getattr(self._spec(case), "tolerance", None) or {}).get(numpy_name) or {}

    def _function(self, case: Case, table: str, member: str) -> Callable[..., Any] | None:
        for module in self._modules:
            if name := module.get(table, {}).get("kernel", {}).get(case.op_name):
                return cast("Callable[..., Any] | None", module.get(name))
        found = getattr(self._spec(case), member, None)
        return found if callable(found) else None

    def _spec(self, case: Case) -> Any:
        for module in self._modules:
            if isinstance(module["__spec__"], dict) and case.op_name in module["__spec__"]:
                return module.get(module["__spec__"][case.op_name])
        return None

    def _call(self, function: Callable[..., Any], case: Case, arrays: Inputs, wider: Mapping[str, str]) -> Any:
        """Inputs go by position. Attributes and facts about the case go by keyword, if the function takes them."""
        input_names = {operand.name for operand in self._op.inputs}
        keywords = {name: value for name, value in case.attributes.items() if name not in input_names}
        keywords |= {"short_soc_version": self._soc, "full_soc_version": self._soc, "testcase_name": case.name}
        keywords["golden_mode"] = "Promote" if wider else "Enable"
        for side, operands, groups in (
            ("input", self._op.inputs, case.inputs),
            ("output", self._op.outputs, case.outputs),
        ):
            facts: dict[str, Callable[[Tensor], Any]] = {
                "dtypes": lambda tensor: wider.get(tensor.type.numpy_name, tensor.type.numpy_name),
                "formats": lambda tensor: tensor.format,
                "ori_formats": lambda tensor: tensor.format,
                "ori_shapes": lambda tensor: tensor.shape,
                "ranges": lambda tensor: tensor.values,
            }
            for name, fact in facts.items():
                keywords[f"{side}_{name}"] = _nested(operands, [tuple(map(fact, group)) for group in groups])
        parameters = inspect.signature(function).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            keywords = {name: value for name, value in keywords.items() if name in parameters}
        with np.errstate(all="ignore"):
            return function(*_nested(self._op.inputs, arrays), **keywords)


def _for_golden(case: Case, inputs: Inputs, wider: Mapping[str, str]) -> Inputs:
    """Copies of the inputs, which the op's Python may change."""
    groups = [list(map(to_golden, tensors, arrays)) for tensors, arrays in zip(case.inputs, inputs, strict=True)]
    return [[array.astype(wider.get(array.dtype.name, array.dtype)) for array in group] for group in groups]


def _random(tensor: Tensor, generator: np.random.Generator) -> Array:
    dtype = numpy_type(tensor)
    if not is_complex(dtype):
        return _random_reals(tensor, dtype, generator)
    part = np.dtype(f"f{dtype.itemsize // 2}")
    return np.stack([_random_reals(tensor, part, generator) for _ in range(2)], axis=-1).view(dtype)[..., 0]


def _random_reals(tensor: Tensor, dtype: np.dtype[Any], generator: np.random.Generator) -> Array:
    """Uniform between the first two values. Those that are not finite, and any further ones, each appear once."""
    shape = tensor.shape or (1,)
    given = [*tensor.values, None, None][:2] if len(tensor.values) != 1 else [tensor.values[0]] * 2
    ends = [usual if end is None else end for end, usual in zip(given, _USUAL_RANGE, strict=True)]
    special = [*(end for end in ends if not np.isfinite(float(end))), *tensor.values[2:]]
    array: Array
    if is_integer(dtype):
        limits = (0, 1) if dtype.kind == "b" else (ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
        low, high = sorted(int(min(max(0 if end != end else end, limits[0]), limits[1])) for end in ends)
        drawn = np.int8 if dtype.name == "int4" else dtype
        array = generator.integers(low, high, shape, dtype=drawn, endpoint=True).astype(dtype)
        special = [value for value in special if limits[0] <= value <= limits[1]]
    elif ends[0] == ends[1] or all(end != end for end in ends):
        array = np.full(shape, ends[0]).astype(dtype)
    else:
        first, last = np.clip(np.nan_to_num(np.array(ends, dtype=np.float64)), *_finite_range(dtype))
        share = generator.random(shape)
        array = (first * (1 - share) + last * share).astype(dtype)
    places = generator.choice(array.size, min(array.size, len(special)), replace=False)
    with np.errstate(all="ignore"):
        array.flat[places] = np.array(special[: len(places)]).astype(dtype)
    return array


def _finite_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.itemsize > 1:
        return float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)
    values = np.arange(256, dtype=np.uint8)[: 16 if "float4" in dtype.name else None].view(dtype).astype(np.float32)
    return float(values[np.isfinite(values)].min()), float(values[np.isfinite(values)].max())


def _assign(group: Sequence[Array], values: Any) -> None:
    each = values if len(group) > 1 and np.shape(values)[:1] == (len(group),) else [values] * len(group)
    for array, given in zip(group, each, strict=True):
        made = converted(np.array(given), array.dtype)
        if array.size > 0:
            array[...] = made.reshape(array.shape) if made.size == array.size else made


def _regroup(results: Any, case: Case) -> Inputs:
    arrays = iter([_array(result) for result in _flat(results) if result is not None])
    return [
        [converted(from_golden(tensor, next(arrays)), numpy_type(tensor)) for tensor in group] for group in case.inputs
    ]


def _nested(operands: Sequence[Operand], groups: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    pairs = zip(operands, groups, strict=True)
    return tuple(None if not group else group if operand.is_list else group[0] for operand, group in pairs)


def _flat(results: Any) -> Iterator[Any]:
    if isinstance(results, (tuple, list)):
        for result in results:
            yield from _flat(result)
    else:
        yield results


def _array(result: Any) -> Array:
    if hasattr(result, "detach"):  # torch's, which numpy takes in any type but bfloat16
        result = (result.float() if "bfloat16" in str(result.dtype) else result).detach().numpy()
    array = np.asarray(result)
    if array.dtype.kind in "OUS":
        raise TypeError(f"it returns {result!r}")
    return array


def _load(file: Path) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location(f"assets_{file.stem}", file)
    assert spec and spec.loader  # noqa: PT018
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def _guarded(problem: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The op's Python may fail in any way, most often for want of a package. That says nothing about its kernel."""
    signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    try:
        return function(*arguments)
    except _TimeIsUp:
        raise TooSlowError(f"{problem} (it takes over {MOST_CPU_SECONDS} CPU-seconds)") from None
    except (Exception, SystemExit) as error:
        first_line = str(error).partition("\n")[0][:200]
        raise UnusableCaseError(f"{problem} ({type(error).__name__}: {first_line})") from None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _stop(*_: object) -> NoReturn:
    raise _TimeIsUp
