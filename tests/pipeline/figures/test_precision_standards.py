import math
import random
from fractions import Fraction

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from npuci.config.figures import Precision
from npuci_pytest.clusters import describe_cluster
from npuci_pytest.compare import compare
from npuci_pytest.generated.calls import Call
from npuci_pytest.generated.comparison import compared
from npuci_pytest.standards import Settings

T16, T32 = 2**-10, 2**-13


def check(actual, golden, *, dtype=None, cpu_result=None, **settings):
    return compare(actual, golden, Settings().updated(settings), dtype=dtype, cpu_result=cpu_result)


def with_values(array, where, value):
    changed = array.copy()
    changed[where] = value
    return changed


@pytest.mark.parametrize("seed", range(12))
def test_figures_and_verdict_match_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    dtype, threshold = [(np.float16, T16), (np.float32, T32)][seed % 2]
    golden = rng.normal(size=50)
    actual = (golden * (1 + rng.normal(size=50) * threshold * (0.4 + seed / 6))).astype(dtype)
    pairs = [(Fraction(float(a)), Fraction(float(dtype(g)))) for a, g in zip(actual, golden, strict=True)]
    errors = [abs(a - g) / (abs(g) + Fraction(1, 10**7)) for a, g in pairs]
    mere, mare = float(sum(errors) / 50), float(max(errors))
    found = check(actual, golden)
    assert (found.mere, found.mare) == pytest.approx((mere, mare), rel=1e-12)
    assert found.share == pytest.approx(max(mere / threshold, mare / 10 / threshold))
    assert (not found.problem) == (mere < threshold and mare < 10 * threshold) == (found.share < 1)


def test_both_limits_are_strict():
    actual, golden = np.array([3.0, 2.0]), np.array([2.0, 2.0])
    mere = check(actual, golden, threshold=1).mere
    assert check(actual, golden, threshold=mere).problem
    assert not check(actual, golden, threshold=math.nextafter(mere, 1)).problem


def test_one_outlier_fails_on_mare_and_is_named():
    golden = np.full((40, 50), 2, np.float32)
    problem = check(with_values(golden, (17, 3), 2.125), golden).problem
    assert "MERE 3.12e-05 < 0.000122, MARE 0.0625 >= 0.00122" in problem
    assert "worst element [17, 3]: actual 2.125, golden 2.0" in problem


@pytest.mark.parametrize(
    ("actual", "golden", "passes"),
    [
        (np.array([2**62 + 1]), np.array([2**62]), False),
        (np.array([2**62]), np.array([2**62]), True),
        (np.array([1]), np.array([1.5]), False),
        (np.array([44], np.int8), np.array([300]), False),
        (np.array([100001], np.float32), np.array([100000]), False),
        (np.array([True, False]), np.array([True, True]), False),
        (np.ones((2, 3)), np.ones((1, 3)), False),
        (np.ones(()), np.ones(1), False),
        (np.ones((0, 3)), np.ones((0, 3)), True),
        (np.float32(1.5), 1.5, True),
        (np.float32(1.5), 1.6, False),
        ([1.0, math.nan, math.inf], [1.0, math.nan, math.inf], True),
        ([1.0, math.nan], [1.0, 2.0], False),
        ([1.0, 2.0], [1.0, math.nan], False),
        ([math.inf], [-math.inf], False),
        (np.array([math.inf], np.float16), np.array([65504.0]), False),
        ([math.nan, 5.0], [math.nan, 2.0], False),
        (np.array([1 + 1j], np.complex64), np.array([1 + 1j]), True),
        (np.array([1 - 1j], np.complex64), np.array([1 + 1j]), False),
        (np.array([1.0]), np.array([1 + 1j]), False),
        ([1e308], [-1e308], False),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"standard": "mixed-tolerance"}, {"small_values": True}, {"threshold": 0}])
def test_edge_cases_under_every_standard(actual, golden, passes, settings):
    found = check(actual, golden, **settings)
    assert (not found.problem) == passes == (found.share < 1), found


def test_exact_means_identical_bits():
    assert check([0.0], [-0.0], standard="exact").problem
    assert not check([0.0], [-0.0]).problem


def test_torch_dtypes_that_numpy_lacks():
    golden = torch.tensor([1.0, 3.14159, -100.3], dtype=torch.float64, requires_grad=True)
    for dtype, threshold in ((torch.bfloat16, 2**-7), (torch.float8_e4m3fn, 2**-3), (torch.float8_e5m2, 2**-2)):
        found = check(golden.to(dtype), golden)
        assert (found.mare, found.threshold) == (0, threshold)
    found = check(torch.tensor([[1 + 2**-7, 1]], dtype=torch.bfloat16).T, np.ones((2, 1)))
    assert (found.dtype, found.shape, found.mere) == ("bfloat16", (2, 1), pytest.approx(2**-8))
    assert check(torch.tensor([2**62 + 1]), torch.tensor([2**62])).problem


def test_dtype_chooses_the_limits():
    actual, golden = np.float32([1 + 2**-12]), np.float32([1])
    assert check(actual, golden).problem
    assert not check(actual, golden, dtype="hifloat32").problem


@pytest.mark.parametrize(("count", "error", "problem"), [(10, 0.05, ""), (11, 0.05, "98.90%"), (1, 0.2, "cap of 0.1")])
def test_mixed_tolerance(count, error, problem):
    golden = np.ones(1000, np.float16)
    found = check(with_values(golden, slice(count), 1 + error), golden, standard="mixed-tolerance")
    assert problem in found.problem
    assert bool(problem) == bool(found.problem) == (found.share > 1)


def test_mixed_tolerance_allows_32_ulp_above_the_cap():
    golden = np.full(1000, 1024, np.float16)
    assert not check(with_values(golden, 0, 1024 + 32), golden, standard="mixed-tolerance").problem
    assert check(with_values(golden, 0, 1024 + 33), golden, standard="mixed-tolerance").problem


def test_small_value_rule():
    golden = with_values(np.ones(100, np.float16), slice(10), 0)
    tiny = with_values(golden, slice(10), 2**-17)
    assert check(tiny, golden).problem
    assert check(tiny, golden, small_values=True).share < 1
    two, three, five = (with_values(golden, slice(count), 2**-12) for count in (2, 3, 5))
    assert not check(two, golden, small_values=True).problem
    assert "3 errors in the small region" in check(three, golden, small_values=True).problem
    assert not check(three, golden, small_values=True, cpu_result=two).problem
    assert "allows 4" in check(five, golden, small_values=True, cpu_result=two).problem
    assert "normal region" in check(with_values(tiny, 50, 1.1), golden, small_values=True).problem


def softmax(rng, shape):
    powers = np.exp(rng.normal(size=shape))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize("unwritten", [np.s_[:], np.s_[-410:], np.s_[-16:], np.s_[::8]], ids=str)
@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        ("float16", {"standard": "mixed-tolerance"}),
        ("bfloat16", {"standard": "mixed-tolerance"}),
        ("float16", {"standard": "mixed-tolerance", "atol": 100}),
        ("float16", {"threshold": 5}),
        ("float8_e5m2", {"small_values": True}),
    ],
)
def test_no_limit_is_so_wide_that_an_unwritten_output_meets_it(dtype, settings, unwritten):
    golden = softmax(np.random.default_rng(1), 4096)
    actual = golden.astype(np.float16)
    assert not check(actual, golden, dtype=dtype, **settings).problem
    found = check(with_values(actual, unwritten, 0), golden, dtype=dtype, **settings)
    assert "as if never written" in found.problem
    assert found.share > 1


def test_a_float8_output_whose_last_tenth_is_zero_fails():
    golden = np.random.default_rng(2).normal(size=1000).astype(np.float32)
    assert "in the tail" in check(with_values(golden, np.s_[900:], 0), golden, dtype="float8_e4m3").problem


def test_zeros_that_are_right_are_not_called_unwritten():
    rng = np.random.default_rng(3)
    rounding_noise = rng.normal(size=1000) * 1e-8
    assert not check(np.zeros(1000, np.float32), rounding_noise, standard="mixed-tolerance").problem
    inputs = rng.normal(size=10_000)
    relu = np.maximum(inputs + rng.normal(size=10_000) * 3e-4, 0).astype(np.float16)
    assert not check(relu, np.maximum(inputs, 0), standard="mixed-tolerance").problem
    peaked = softmax(rng, (8, 4096)) ** 8
    peaked /= peaked.sum(-1, keepdims=True)
    flushed = np.where(peaked < 2**-14, 0, peaked).astype(np.float16)
    assert not check(flushed, peaked, standard="mixed-tolerance").problem


@pytest.mark.parametrize(
    ("count", "error", "settings", "passes"),
    [
        (500, 1, {"atol": 1}, True),
        (1, 2, {"atol": 1}, False),
        (1, 1, {}, False),
        (1, 1, {"atol": {"float32": 5}}, False),
        (500, 1, {"atol": {"int8": 1}}, True),
        (500, 2, {"rtol": 0.02}, True),
        (10, 1, {"max_abs_error": 1}, True),
        (11, 1, {"max_abs_error": 1}, False),
    ],
)
def test_integers_have_only_the_tolerance_that_is_given(count, error, settings, passes):
    golden = np.full(1000, 100, np.int8)
    found = check(with_values(golden, slice(count), 100 + error), golden, standard="mixed-tolerance", **settings)
    assert (not found.problem) == passes == (found.share <= 1)


def test_a_tolerance_on_integers_neither_wraps_around_nor_rounds():
    assert check(np.int8([127]), np.int8([-128]), standard="mixed-tolerance", atol=1).problem
    assert check(np.int64([2**62 + 2]), np.int64([2**62]), standard="mixed-tolerance", atol=1).problem


def test_the_fixture_takes_a_tolerance_on_integers_without_a_standard(npu_precision):
    assert npu_precision(np.int8([5, 6]), np.int8([5, 7]), atol=1).standard == "mixed-tolerance"


def test_a_correct_matmul_that_fails_near_zero_is_told_of_the_small_value_rule():
    left, right = np.random.default_rng(0).normal(size=(2, 256, 256)).astype(np.float16)
    actual = (left.astype(np.float32) @ right.astype(np.float32)).astype(np.float16)
    golden = left.astype(np.float64) @ right.astype(np.float64)
    problem = check(actual, golden).problem
    assert "small_values=True" in problem
    assert "cpu_result" in problem
    assert not check(actual, golden, small_values=True).problem
    assert "small_values" not in check(actual * np.float16(1.1), golden).problem


def test_small_value_rule_does_not_excuse_a_bias():
    golden = np.ones(100, np.float32)
    assert "MERE" in check(golden * np.float32(1 + 5 * T32), golden, small_values=True).problem


@pytest.mark.parametrize(
    ("shape", "where", "words"),
    [
        (1000, np.s_[992:], "the tail, from flat index 992"),
        (1000, np.s_[999:], "the tail, from flat index 999"),
        (4096, np.s_[1024:1280], "one block, flat indices 1024 to 1279"),
        ((7, 1000), np.s_[:, 992:], "the tail of axis 1, indices 992 to 999"),
        ((64, 64), np.s_[16:32, 16:32], "one block of axis 1, indices 16 to 31"),
        (4096, np.s_[255::256], "of every"),
    ],
)
def test_clusters_are_named(shape, where, words):
    golden = np.ones(shape, np.float32)
    problem = check(with_values(golden, where, 0), golden).problem
    assert words in problem
    assert ("never written" in problem) == (golden[where].size > 1)


def test_scattered_errors_are_seldom_called_a_cluster():
    rng = random.Random(1)
    masks = (with_values(np.zeros(4096, bool), rng.sample(range(4096), rng.randint(1, 200)), True) for _ in range(300))
    assert sum(bool(describe_cluster(mask.reshape(16, 256))) for mask in masks) <= 3


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"standard": "loose"}, "Choose from: mere-mare"),
        ({"treshold": 1}, "no setting 'treshold'"),
        ({"rtol": 0.1}, "no effect under mere-mare"),
        ({"threshold": 1, "standard": "mixed-tolerance"}, "no effect under mixed-tolerance"),
        ({"threshold": math.nan}, "zero or more"),
        ({"dtype": "fp16"}, "no limits for dtype 'fp16'"),
    ],
)
def test_wrong_settings_are_refused(settings, words):
    with pytest.raises((TypeError, ValueError), match=words):
        check([1.0], [1.0], **settings)


def test_an_output_that_is_no_array_is_refused():
    with pytest.raises(TypeError, match="not NoneType"):
        check(None, None)


def test_an_op_overrides_only_the_keys_that_it_names():
    config = Precision(small_values=True, threshold={"float16": 0.01}, ops={"rope": {"threshold": {"float32": 0.02}}})
    assert config.for_op("add") == {"small_values": True, "threshold": {"float16": 0.01}}
    settings = Settings(**config.for_op("rope"))
    assert [settings.limits(name).threshold for name in ("float16", "float32", "bfloat16")] == [0.01, 0.02, 2**-7]
    with pytest.raises(ValidationError, match="'rtol' of op 'rope' has no effect"):
        Precision(ops={"rope": {"rtol": {"float16": 0.1}}})


def test_a_generated_output_that_fails_only_for_its_scale_hides_no_fault_of_the_next():
    call, settings = Call("ops.pair", (), "test_pair.py"), Settings().updated({"standard": "mixed-tolerance"})
    large, small = torch.full((64,), 1e10), torch.ones(64)
    rounded = large * 0.99999
    assert compared(call, [rounded, small], [large, small], settings).verdict == "invalid"
    assert compared(call, [rounded, -small], [large, small], settings).verdict == "failed"
