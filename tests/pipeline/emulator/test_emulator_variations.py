"""What is varied in a registered op's cases, and what is kept in step with it."""

import math
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from npuemu.explore import values
from npuemu.registered.cann_ops.cases import Case, Tensor
from npuemu.registered.cann_ops.generated.attributes import Attributes, words_in
from npuemu.registered.cann_ops.generated.variations import Variations
from npuemu.registered.datatypes import ND, type_named
from npuemu.registered.definitions import Attribute, Definition, Operand

FLOAT, INDEX = type_named("float32"), type_named("int32")
PICK = Definition(
    "Pick",
    (Operand("x", False, {"types": [FLOAT.number]}), Operand("indices", False, {"types": [INDEX.number]})),
    (Operand("y", True, {"types": [FLOAT.number]}),),
    (Attribute("axis", "int", 0), Attribute("mode", "string", "sum"), Attribute("skipped", "int", -100)),
    {},
)
SEED = Case(
    name="seed",
    file=Path("cases.csv"),
    op_name="pick",
    inputs=[[Tensor((40, 9, 300), FLOAT, "ND", (-1, 1))], [Tensor((77,), INDEX, "ND", (0, 299))]],
    outputs=[[Tensor((40, 9, 77), FLOAT, "ND", ())]],
    in_place={},
    combination=((FLOAT, ND), (INDEX, ND), (FLOAT, ND)),
    attributes={"axis": 2, "mode": "sum"},
    tolerances=(),
    absolute_tolerance=0,
    row={},
)


@pytest.mark.parametrize("seed", range(5))
def test_indices_and_outputs_follow_the_sizes_that_they_equal(seed):
    vary = Variations(PICK, [SEED], Random(seed), [])
    for _ in range(200):
        case = vary.refilled(vary.resized(SEED, 1 << 16))
        ((x,), (indices,)), ((y,),) = case.inputs, case.outputs
        assert 0 <= indices.values[0] <= indices.values[1] < max(1, x.shape[2])
        assert y.shape == (*x.shape[:2], *indices.shape)


@pytest.mark.parametrize("seed", range(5))
def test_an_axis_stays_within_the_rank(seed):
    vary, case, ranks = Variations(PICK, [SEED], Random(seed), []), SEED, set()
    for _ in range(200):
        case = vary.restructured(case)
        rank = len(case.inputs[0][0].shape)
        ranks.add(rank)
        assert -rank <= case.attributes["axis"] < rank
    assert len(ranks) > 2


def test_a_list_of_axes_is_also_counted_from_the_end_and_names_none_twice():
    op = replace(PICK, attributes=(Attribute("axes", "list_int", None),))
    seed = replace(SEED, attributes={"axes": [0, 2]})
    attributes = Attributes(op, [seed], Random(0))
    varied = [attributes.varied(seed).attributes["axes"] for _ in range(200)]
    assert {axis for axes in varied for axis in axes} == set(range(-3, 3))
    assert all(len({axis % 3 for axis in axes}) == len(axes) for axes in varied)


def test_a_tiny_case_grows_back_into_its_seed():
    vary = Variations(PICK, [SEED], Random(0), [])
    tiny, undo = vary.tiny(SEED)
    assert tiny.size <= 4096
    assert vary.with_sizes(tiny, undo) == SEED


def test_attributes_take_the_words_that_the_tiling_knows_and_numbers_beyond_32_bits():
    attributes = Attributes(PICK, [SEED], Random(0))
    words = words_in('if (mode == "mean") {} else if (mode == "sum") {} else { Log("tiling", "no such mode"); }')
    attributes.learn_words(SEED, words, lambda case: {"sum": 1, "mean": 2}.get(case.attributes["mode"]))
    varied = [attributes.varied(SEED).attributes for _ in range(1000)]
    assert {each["mode"] for each in varied} == {"sum", "mean"}
    assert max(each.get("skipped", 0) for each in varied) >= 1 << 32


def test_an_attribute_is_left_alone_if_no_other_value_is_valid():
    attributes = Attributes(PICK, [SEED], Random(0))
    attributes.keep_those_that_vary(SEED, lambda case: "skipped" not in case.attributes)
    assert not any("skipped" in attributes.varied(SEED).attributes for _ in range(100))


def test_integers_are_never_given_fractions_or_special_values():
    random = Random(0)
    for _ in range(1000):
        _, integers = values.random_values(random, [(-1, 1), (0, 9)], [True, False])
        assert all(math.isfinite(value) and value == int(value) for value in integers)


@pytest.mark.parametrize("seed", range(5))
def test_safe_indices_fit_whichever_axis_is_chosen_and_the_data_stays(seed):
    vary, case = Variations(PICK, [SEED], Random(seed), []), SEED
    for _ in range(100):
        case = vary.restructured(vary.resized(case, 1 << 16))
        (x,), (indices,) = vary.with_safe_indices(case).inputs
        assert x == case.inputs[0][0]
        assert 0 <= indices.values[0] <= indices.values[1] < max(1, x.shape[case.attributes["axis"]])


def with_repeats(repeats):
    """Return an op whose second input is given by an attribute, and a case of it."""
    op = replace(PICK, inputs=(PICK.inputs[0], Operand("repeats", False, {"types": [INDEX.number]})))
    inputs = [SEED.inputs[0], [Tensor((len(repeats),), INDEX, "ND", ())]]
    return op, replace(SEED, inputs=inputs, attributes={"repeats": repeats})


@pytest.mark.parametrize("seed", range(5))
def test_the_parts_of_a_dimension_still_add_up_to_it(seed):
    op, case = with_repeats([100, 0, 193, 7])
    vary = Variations(op, [case], Random(seed), [])
    for _ in range(100):
        other = vary.resized(case, 1 << 16)
        parts = other.attributes["repeats"]
        assert (sum(parts), len(parts), parts[1]) == (other.inputs[0][0].shape[2], 4, 0)


def test_a_single_number_becomes_one_for_each_place_along_a_dimension():
    op, case = with_repeats([2])
    vary = Variations(op, [case], Random(0), [])
    others = [vary.restructured(case) for _ in range(300)]
    assert {9, 40} <= {len(other.attributes["repeats"]) for other in others}
    assert all(other.inputs[1][0].shape == (len(other.attributes["repeats"]),) for other in others)


def test_a_dimension_of_one_grows_again():
    case = replace(SEED, inputs=[[Tensor((40, 1, 300), FLOAT, "ND", (-1, 1))], SEED.inputs[1]])
    vary = Variations(PICK, [case], Random(0), [])
    shapes = [vary.restructured(case).inputs[0][0].shape for _ in range(300)]
    assert sum(len(shape) == 3 and 1 not in shape for shape in shapes) > 20


def test_pairs_of_paddings_that_happen_to_add_up_to_a_dimension_stay_pairs():
    op, case = with_repeats([[1, 2], [3, 3]])
    resized = Variations(op, [case], Random(0), []).with_sizes(case, {9: 90})
    assert resized.attributes["repeats"] == [[1, 2], [3, 3]]
