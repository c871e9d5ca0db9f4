"""Each call against NumPy, on seeded operands. Whatever a case does not write must stay zero."""

import numpy as np
import pytest
from scipy import special

BYTES = 2048
F16, F32, I16, I32, U8, U16 = np.float16, np.float32, np.int16, np.int32, np.uint8, np.uint16
LANE = np.arange(64)


def operands(dtype):
    generator = np.random.default_rng(7)
    shape = (2, BYTES // np.dtype(dtype).itemsize)
    if np.issubdtype(dtype, np.integer):
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    return generator.standard_normal(shape).astype(dtype)


@pytest.fixture
def run(shell, program):
    def run_case(source, name, values, dtype):
        path = program(source, "dav-3510" if source == "register_cases" else "dav-2201")
        return np.frombuffer(shell.check(path, name, stdin=values.tobytes()), dtype)

    return run_case


def interleaved(*parts):
    return np.stack(parts, axis=1)


def bits(values):
    return np.unpackbits(values.view(U8), bitorder="little")


def in_half(function, values):
    return function(values.astype(float)).astype(F16)


def gelu_in_half(x):
    y = (x + x * x * x * F16(0.044715)) * F16(1.5957691216)
    return x / (in_half(np.exp, -abs(y)) + 1) * in_half(np.exp, np.minimum(y, 0))


TENSOR_CASES = {
    "add_half": (F16, F16, lambda a, b: (a + b)[:1000]),
    "mul_wraps": (I32, I32, lambda a, b: (a * b)[:500]),
    "max": (F32, F32, lambda a, b: np.maximum(a, b)[:500]),
    "maxs_int": (I32, I32, lambda a, b: np.maximum(a, 0)[:500]),
    "rsqrt": (F32, F32, lambda a, b: abs(a[:500]) ** -0.5),
    "leaky_relu": (F32, F32, lambda a, b: np.where(a > 0, a, a / 4)[:500]),
    "axpy": (F32, F32, lambda a, b: (2 * a + b)[:500]),
    "fused_mul_add": (F32, F32, lambda a, b: (2 * a + b)[:500]),
    "shift_right": (I32, I32, lambda a, b: a[:500] >> 3),
    "bit_not": (U16, U16, lambda a, b: ~a[:1000]),
    "from_int4": (U8, F16, lambda a, b: (interleaved(a << 4, a).view(np.int8) >> 4)[:500]),
    "to_int4": (F16, U8, lambda a, b: (np.floor(4 * a[:1000]).clip(-8, 7) % 16).reshape(-1, 2) @ [1, 16]),
    "leading_lanes": (F32, F32, lambda a, b: (a - b).reshape(-1, 64)[:2] * (LANE < 10)),
    "lane_bits": (F32, F32, lambda a, b: 3 * a.reshape(-1, 64)[:2] * (LANE % 2 == 0)),
    "block_strides": (F32, F32, lambda a, b: a.reshape(-1, 8)[:32:2]),
    "repeated_operand": (F32, F32, lambda a, b: a[:256].reshape(4, 8, 8) + b[:32].reshape(4, 1, 8)),
    "counter_mode": (F32, F32, lambda a, b: abs(a[:150])),
    "counted_copy": (F32, F32, lambda a, b: a.reshape(-1, 8)[:40:2]),
    "compare": (F32, U8, lambda a, b: np.packbits(a < b, bitorder="little")),
    "compare_scalar": (F32, U8, lambda a, b: np.packbits(a >= 0.5, bitorder="little")),
    "select": (F32, F32, lambda a, b: np.where(bits(b)[:500], a[:500], -1)),
    "reduce_sum": (F32, F32, lambda a, b: [a[:333].sum(dtype=float)]),
    "reduce_max": (F32, F32, lambda a, b: [a[:333].max(), a[:333].argmax()]),
    "whole_reduce": (F32, F32, lambda a, b: a.reshape(8, 64)[:, :50].min(1)),
    "block_reduce": (F32, F32, lambda a, b: a.reshape(-1, 8).max(1)),
    "pair_reduce": (F32, F32, lambda a, b: a[::2] + a[1::2]),
    "reduce_columns": (F32, F32, lambda a, b: a[: 9 * 24].reshape(9, 24)[:, :20].max(0)),
    "brcb": (F32, F32, lambda a, b: a[:16].repeat(8)),
    "broadcast": (F32, F32, lambda a, b: a[:4].repeat(16)),
    "gather": (F32, F32, lambda a, b: a[99::-1]),
    "gather_mask": (F32, F32, lambda a, b: [*a[1:128:2], 64]),
    "transpose": (F16, F16, lambda a, b: a[:256].reshape(16, 16).T),
    "copy_rows": (F32, F32, lambda a, b: a[:72].reshape(3, 24)[:, :16]),
    "pad_with_first": (F32, F32, lambda a, b: a[[0, 1, 2, 0, 0, 0, 0, 0, 4, 5, 6, 4, 4, 4, 4, 4]]),
    "pad_with_value": (F32, F32, lambda a, b: [9, 9, *a[:3], 9, 9, 9]),
    "tanh": (F32, F32, lambda a, b: np.tanh(a)),
    "sigmoid": (F32, F32, lambda a, b: special.expit(a[:100])),
    "sigmoid_half": (F16, F16, lambda a, b: 1 / (in_half(np.exp, -a) + 1)),
    "silu_half": (F16, F16, lambda a, b: a / (in_half(np.exp, -a) + 1)),
    "swish_half": (F16, F16, lambda a, b: a / (in_half(np.exp, a * F16(-1.5)) + 1)),
    "faster_gelu_half": (F16, F16, lambda a, b: a / (in_half(np.exp, a * F16(-1.702)) + 1)),
    "precise_faster_gelu_half": (F16, F16, lambda a, b: a * special.expit(1.702 * a.astype(float))),
    "gelu_half": (F16, F16, lambda a, b: gelu_in_half(a)),
    "log10_half": (F16, F16, lambda a, b: in_half(np.log, abs(a)) * F16(1 / np.log(10))),
    "erf": (F32, F32, lambda a, b: special.erf(a[:100])),
    "digamma": (F32, F32, lambda a, b: special.digamma(a[:100].astype(float))),
    "power": (F32, F32, lambda a, b: 2**a),
    "gelu": (
        F32,
        F32,
        lambda a, b: [x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))) for x in a[:100].tolist()],
    ),
    "swiglu": (F32, F32, lambda a, b: a * b * special.expit(1.5 * b)),
    "softmax": (F32, F32, lambda a, b: special.softmax(a.reshape(4, 128), axis=1)),
}

REGISTER_CASES = {
    "zeroing": (F32, F32, lambda a, b: (a + b)[:10]),
    "merging": (F32, F32, lambda a, b: b[:64] + a[:64] * (LANE < 10)),
    "pattern": (F32, F32, lambda a, b: 2 * a[:64] * (LANE % 3 == 0)),
    "mask_of_half": (F32, F32, lambda a, b: abs(a[:5])),
    "mul_add_dst": (F32, F32, lambda a, b: (a.astype(float) ** 2 + b)[:64]),
    "flushes": (F32, F32, lambda a, b: [0]),
    "keeps_subnormals": (F32, F32, lambda a, b: [np.exp(-100.0)] * 64),
    "select": (F32, F32, lambda a, b: np.maximum(a, b)[:64]),
    "narrows": (F32, F16, lambda a, b: interleaved(a[:64], 0 * LANE)),
    "widens_odd": (F16, F32, lambda a, b: a[1:128:2]),
    "reduce_max": (F32, F32, lambda a, b: [a[:10].max(), a[:10].argmax()]),
    "reduce_blocks": (F32, F32, lambda a, b: a[:64].reshape(8, 8).sum(1)),
    "broadcast_load": (F32, F32, lambda a, b: [a[3]] * 64),
    "unpacking_load": (F16, F16, lambda a, b: interleaved(a[:64], 0 * LANE)),
    "odd_load": (F32, F32, lambda a, b: a[1:128:2]),
    "moving_load": (F32, F32, lambda a, b: a[32:96]),
    "unaligned_load": (F32, F32, lambda a, b: a[5:69]),
    "block_load": (F32, F32, lambda a, b: [*a[:8], *a[16:24]]),
    "packing_store": (F16, F16, lambda a, b: [*[0] * 128, *a[:128:2]]),
    "masked_store": (F32, F32, lambda a, b: [*[0] * 64, *a[:10]]),
    "gather": (F32, F32, lambda a, b: a[163:99:-1]),
    "interleave": (F32, F32, lambda a, b: interleaved(a[32:64], b[32:64])),
    "squeeze": (F32, F32, lambda a, b: a[:64][a[:64] > 0]),
    "high_product": (I32, I32, lambda a, b: (a.astype(np.int64) * b >> 32)[:64]),
    "former_names": (F32, F32, lambda a, b: [a[64:128].sum(), *[0] * 63, *a[64:74]]),
    "scalar_first": (F32, F32, lambda a, b: 1 - a[:500]),
    "sigmoid_half": (F16, F16, lambda a, b: special.expit(a.astype(float))),
    "clamp": (F32, F32, lambda a, b: a[:500].clip(-0.5, 0.5)),
    "is_finite": (F32, U8, lambda a, b: a[:500] > 0),
    "deinterleave": (F32, F32, lambda a, b: a[1:200:2]),
    "row_sums_anywhere": (F32, F32, lambda a, b: [0, *a[:48].reshape(3, 16).sum(1)]),
}


@pytest.mark.parametrize(
    ("source", "name", "given", "made", "formula"),
    [
        pytest.param(source, name, *case, id=f"{source}-{name}")
        for source, cases in {"tensor_cases": TENSOR_CASES, "register_cases": REGISTER_CASES}.items()
        for name, case in cases.items()
    ],
)
def test_a_call_matches_numpy(run, source, name, given, made, formula):
    values = operands(given)
    result = run(source, name, values, made)
    expected = np.ravel(formula(*values)).astype(made)
    expected = np.pad(expected, (0, result.size - expected.size))
    np.testing.assert_allclose(result, expected, rtol=1e-5 if made is F32 else 0, equal_nan=False)


def test_sigmoid_on_arch22_rounds_to_half_after_each_step(run):
    assert run("tensor_cases", "sigmoid_half", np.full(BYTES, 2, F16), F16)[0] == F16(0.880371)


def bfloat16_values(patterns):
    return (patterns.astype(np.uint32) << 16).view(F32)


PATTERNS = np.arange(1 << 16, dtype=U16)
GRIDS = {"to_half": lambda raw: raw.view(F16), "to_bfloat16": bfloat16_values, "to_int16": lambda raw: raw.view(I16)}


@pytest.mark.parametrize("mode", ["rint", "floor", "ceil", "round", "trunc"])
@pytest.mark.parametrize("target", GRIDS)
def test_cast_picks_the_neighbour_that_its_mode_names(run, target, mode):
    decode = GRIDS[target]
    finite = PATTERNS[np.isfinite(decode(PATTERNS))]
    grid, first = np.unique(decode(finite).astype(float), return_index=True)
    generator = np.random.default_rng(3)
    lower = generator.integers(0, grid.size - 1, 512)
    below, above = grid[lower], grid[lower + 1]
    share = generator.choice([0.25, 0.5, 0.75], 512)
    value = below + share * (above - below)

    on_a_tie = finite[first[lower]] % 2 == 1 if mode == "rint" else value > 0
    goes_up = {"floor": False, "ceil": True, "trunc": value < 0}.get(mode, (share > 0.5) | (share == 0.5) & on_a_tie)
    result = run("tensor_cases", f"{target}_{mode}", np.tile(value.astype(F32), 2), U16)[:512]
    np.testing.assert_array_equal(decode(result), np.where(goes_up, above, below))


@pytest.mark.parametrize(
    ("name", "dtype", "values", "expected"),
    [
        ("to_int16_rint", I16, [1e9, -1e9, np.inf, np.nan], [32767, -32768, 32767, 0]),
        ("to_half_trunc", F16, [1e9, -1e9, np.inf, 1e-9], [65504, -65504, np.inf, 0]),
        ("to_half_ceil", F16, [65505, -1e9, 1e-9, np.nan], [np.inf, -65504, 2**-24, np.nan]),
        ("to_half_odd", F16, [2048, 2049, 2051, 2053], [2048, 2050, 2050, 2054]),
    ],
)
def test_cast_at_the_edges(run, name, dtype, values, expected):
    result = run("tensor_cases", name, np.resize(np.array(values, F32), 1024), dtype)
    np.testing.assert_array_equal(result[:4], np.array(expected, dtype))
