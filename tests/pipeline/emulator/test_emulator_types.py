"""Sorting, random numbers, and the narrow and complex types, against NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from npuemu.registered.cann_ops import arrays
from npuemu.registered.cann_ops.cases import Tensor
from npuemu.registered.cann_ops.compare import Errors, compare
from npuemu.registered.datatypes import type_named

BF16, F16, F32, I32, U8, U32 = ml_dtypes.bfloat16, np.float16, np.float32, np.int32, np.uint8, np.uint32
CODES = np.arange(256, dtype=U8)


@pytest.fixture
def run(shell, program):
    def run_case(name, dtype, a, b=None):
        stdin = b"".join(operand.tobytes().ljust(2048, b"\0") for operand in (a, a if b is None else b))
        return np.frombuffer(shell.check(program("type_cases", "dav-3510"), name, stdin=stdin), dtype)

    return run_case


def nibbles(packed):
    return np.stack([packed & 15, packed >> 4], axis=1).ravel()


def around(grid, count):
    """Values on, between and halfway between those of the grid."""
    generator = np.random.default_rng(1)
    grid = np.unique(grid[np.isfinite(grid)].astype(float))
    lower = generator.integers(0, grid.size - 1, count)
    return grid[lower] + generator.choice([0, 0.25, 0.5, 0.75], count) * (grid[lower + 1] - grid[lower])


@pytest.mark.parametrize(("name", "wide"), [("float8_e4m3fn", F32), ("float8_e5m2", F32), ("float8_e8m0fnu", BF16)])
def test_each_code_of_an_8_bit_float_has_its_value(run, name, wide):
    expected = CODES.view(getattr(ml_dtypes, name)).astype(F32)
    np.testing.assert_array_equal(run(f"from_{name}", wide, CODES)[:256].astype(F32), expected)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_a_cast_to_an_8_bit_float_rounds_to_even_and_overflows(run, name):
    narrow = getattr(ml_dtypes, name)
    edges = [464, 465, 61439, 61440, -1e9, np.inf, np.nan, -0.0, 1e-30]
    values = np.array([*edges, *around(CODES.view(narrow).astype(F32), 512 - len(edges))], F32)
    np.testing.assert_array_equal(
        run(f"to_{name}", narrow, values)[:512].astype(F32), values.astype(narrow).astype(F32)
    )


def hifloat8_magnitudes():
    mantissa_bits = {exponent: 3 if abs(exponent) < 4 else 2 if abs(exponent) < 8 else 1 for exponent in range(-15, 16)}
    normal = [2.0**exponent * (1 + m / 2**bits) for exponent, bits in mantissa_bits.items() for m in range(2**bits)]
    return np.array([0, *(2.0**exponent for exponent in range(-22, -15)), *normal[:-1]])


def test_hifloat8_has_its_documented_values_and_codes(run):
    values = run("from_hifloat8", F32, CODES)[:256]
    np.testing.assert_array_equal(np.sort(values[:128]), [*hifloat8_magnitudes(), np.inf])
    np.testing.assert_array_equal(values[129:], -values[1:128])
    np.testing.assert_array_equal(values[[0x01, 0x08, 0x2E, 0x6E, 0x6F, 0x80]], [2**-22, 1, 14, 2**15, np.inf, np.nan])


def test_a_cast_to_hifloat8_rounds_ties_away_from_zero(run):
    decode, grid = run("from_hifloat8", F32, CODES)[:256], hifloat8_magnitudes()
    values = around(grid, 508)
    expected = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, values, side="right")]
    given = np.array([*-values, 40959, 40960, np.nan, -1e-30], F32)
    np.testing.assert_array_equal(decode[run("to_hifloat8", U8, given)[:512]], [*-expected, 2**15, np.inf, np.nan, 0])


def test_hybrid_rounding_lets_the_lowest_bits_choose_outside_the_dense_range(run):
    values = (np.array([17, 17, 1.03125, 1.03125], F32).view(U32) + np.array([1, 0x3FFF] * 2, U32)).view(F32)
    assert list(run("from_hifloat8", F32, run("to_hifloat8_hybrid", U8, values))[:4]) == [20, 16, 1, 1]


def test_4_bit_floats_share_bytes_and_saturate(run):
    narrow = ml_dtypes.float4_e2m1fn
    grid = nibbles(CODES).view(narrow).astype(F32)
    np.testing.assert_array_equal(run("from_float4_e2m1fn", BF16, CODES)[:512].astype(F32), grid)
    values = around(grid, 1020)
    result = nibbles(run("to_float4_e2m1fn", U8, np.array([*values, 7, -np.inf, np.nan, 99], BF16))[:512])
    np.testing.assert_array_equal(result.view(narrow).astype(F32), [*values.astype(narrow).astype(F32), 6, -6, 0, 6])
    floored = run("to_float4_e1m2_floor", U8, np.array([0.3, -0.3, 1.7, 9], BF16))
    assert list(nibbles(floored[:2])) == [1, 8 + 2, 6, 7]


def test_a_register_cast_uses_the_byte_that_its_layout_names(run):
    saturated = run("saturating", ml_dtypes.float8_e4m3fn, np.array([3, -1e9, np.nan], F32))[:12].astype(F32)
    assert saturated.reshape(3, 4).tolist() == [[0, 0, 3, 0], [0, 0, -448, 0], [0, 0, 0, 0]]
    packed = run("pairs_to_int4", U8, np.array([1, -2, 99, -99], F16))
    assert list(packed[:8]) == [0, 0, 0xE1, 0, 0, 0, 0x87, 0]
    assert list(run("pairs_from_int4", F16, packed)[:4]) == [1, -2, 7, -8]


@pytest.mark.parametrize(
    ("name", "dtype", "formula"),
    [
        ("complex_product", np.complex64, lambda a, b: a * b),
        ("complex_quotient", np.complex64, lambda a, b: a / b),
        ("complex_shift", np.complex64, lambda a, b: a + 1 - 2j),
        ("complex_size", F32, lambda a, b: abs(a)),
        ("complex_narrowed", F16, lambda a, b: a.view(F32).astype(F16)),
    ],
)
def test_complex_arithmetic_matches_numpy(run, name, dtype, formula):
    a, b = np.random.default_rng(2).standard_normal((2, 512)).astype(F32).view(np.complex64)
    expected = formula(a, b)
    np.testing.assert_allclose(run(name, dtype, a, b)[: expected.size], expected, rtol=1e-5)


def test_sort_is_stable_in_both_directions(run):
    a, b = np.random.default_rng(3).integers(-20, 20, (2, 512), I32)
    np.testing.assert_array_equal(run("sorted", I32, a)[:500], np.sort(a[:500]))
    np.testing.assert_array_equal(run("sorted_places", U32, a)[:500], np.argsort(-a[:500], kind="stable"))
    np.testing.assert_array_equal(run("sorted_indices", I32, a, b)[:256], b[np.argsort(a[:256], kind="stable")])


def test_records_are_sorted_in_runs_of_32_and_then_merged(run):
    scores, indices = np.random.default_rng(4).integers(-20, 20, 128).astype(F32), np.arange(128, dtype=U32)
    in_runs = np.lexsort((-scores, indices // 32))
    records = run("sorted_records", [("score", F32), ("index", U32)], scores, indices)[:128]
    assert records.tolist() == list(zip(scores[in_runs], in_runs, strict=True))
    whole = np.argsort(-scores, kind="stable")
    assert list(run("merged", U32, scores, indices)[:132]) == [*whole, 32, 32, 32, 32]
    taken = whole[: 1 + min(np.flatnonzero(whole // 32 == part)[-1] for part in range(4))]
    partial = run("merged_until_one_ends", U32, scores, indices)
    assert [*partial[: taken.size], *partial[128:132]] == [*taken, *np.bincount(taken // 32)]


def test_philox_gives_its_authors_known_answer_in_each_form(run):
    key, counter = np.full(2, 2**32 - 1, U32), np.full(4, 2**32 - 1, U32)
    words = run("random_words", U32, key, counter)[:32]
    assert list(words[:4]) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    np.testing.assert_array_equal(run("random_words", U32, key, 0 * counter)[:28], words[4:])
    np.testing.assert_array_equal(run("random_floats", F32, key, counter)[:32], words % 2**23 / 2**23)
    np.testing.assert_array_equal(run("random_columns", U32, key, counter)[:16], words.reshape(4, 8)[:, :4].ravel())


def tensor(name, *shape):
    return Tensor(shape, type_named(name), "ND", ())


@pytest.mark.parametrize(
    ("name", "values", "on_device"),
    [("int4", [1, -2, -8], [0xE1, 0x08]), ("uint1", [1, 0, 0, 1, 0, 0, 0, 0, 1], [9, 1]), ("int16", [-2], [254, 255])],
)
def test_a_cases_narrow_elements_fill_bytes_from_the_lowest_bit(name, values, on_device):
    operand = tensor(name, len(values))
    packed = arrays.to_device(operand, np.array(values).astype(arrays.numpy_type(operand)))
    assert (list(packed), arrays.device_bytes(operand)) == (on_device, 2)
    assert list(arrays.from_device(operand, packed, len(values)).astype(int)) == values


@pytest.mark.parametrize(("name", "shape", "dtype"), [("uint1", (3, 2), U8), ("complex32", (3, 16, 2), F16)])
def test_a_golden_gets_and_gives_bits_and_complex32_in_the_test_kits_form(name, shape, dtype):
    operand = tensor(name, 3, 16)
    array = arrays.converted(np.arange(48).reshape(3, 16) % 3 * (1 + 2j), arrays.numpy_type(operand))
    given = arrays.to_golden(operand, array)
    assert (given.shape, given.dtype) == (shape, dtype)
    assert compare(Errors(array, arrays.from_golden(operand, given)), {}).problem == ""
    assert compare(Errors(array[::-1], arrays.from_golden(operand, given)), {}).problem != ""


def test_an_error_in_the_imaginary_part_alone_fails():
    golden = np.full(8, 1 + 2j, np.complex64)
    assert "is -2, not 2" in compare(Errors(golden.conj(), golden), {}).problem
