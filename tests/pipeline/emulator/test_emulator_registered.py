"""The parts that registered ops need. tests/pipeline/kinds/test_kinds_registered.py runs whole projects."""

import json
import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from npuemu.registered import keys
from npuemu.registered.cann_ops import cases
from npuemu.registered.cann_ops.compare import Errors, compare
from npuemu.registered.cann_ops.golden import Assets
from npuemu.registered.cann_ops.layout import OpFolder
from npuemu.registered.datatypes import ND, type_named
from npuemu.registered.errors import OpError

FLOATS = [(type_named("float32"), ND)] * 2
AXIS = SimpleNamespace(name="axis")
ONE_TO_ONE = SimpleNamespace(
    type="Halve", inputs=["x"], outputs=["y"], attributes=[AXIS], combinations=lambda: [FLOATS]
)
COLUMNS = "testcase_name,input_shapes,input_dtypes,output_shapes,output_dtypes"


def test_simt_threads_copies_and_operators(shell, program):
    printed = shell.check(program("threads", "dav-3510")).splitlines()
    sums, quotients, constant, nearest, filled, combined = (list(map(int, line.split())) for line in printed)
    assert sums == [*np.arange(192).reshape(3, 64).sum(axis=1), sum(range(192))]
    assert quotients == [30 * 3 * 100, 62 * 3 * 100]
    assert constant == [-1, 1, 4, -1, 2, 5, -1, 3, 6]
    assert nearest == [1, 1, 4, 2, 2, 5, 3, 3, 6]
    assert filled == [0, 0, 0, 7, 7, 7, 7, 7]
    assert combined == [2 * number**2 for number in range(8)]


@pytest.mark.parametrize("seed", range(20))
def test_each_selected_key_unpacks_to_its_own_template_arguments(seed):
    generator = random.Random(seed)
    first, second = (generator.sample(range(200), generator.randint(1, 8)) for _ in range(2))
    template = keys.template_of(
        f"ASCENDC_TPL_ARGS_DECL(Op, ASCENDC_TPL_UINT_DECL(mode, 3, 1, {str(first)[1:-1]}), "
        f"ASCENDC_TPL_BOOL_DECL(split, 0, 1), ASCENDC_TPL_DTYPE_DECL(kind, {str(second)[1:-1]}))"
    )
    expected = {
        index | split << 3 | kind << 4: [mode, split, kind]
        for index, mode in enumerate(first)
        for split in (0, 1)
        for kind in second
    }
    assert {key: template.unpack(key) for key in template.keys()} == expected  # noqa: SIM118 - it is no dict


@pytest.mark.parametrize(
    ("changed", "by", "passes"),
    [(1000, 2**-11, True), (10, 2**-8, True), (11, 2**-8, False), (1, 0.02, False), (1, np.nan, False)],
)
def test_the_default_standard_lets_one_element_in_a_hundred_stray_but_none_far(changed, by, passes):
    golden = np.ones(1000, np.float32)
    actual = golden + np.where(np.arange(1000) < changed, by, 0).astype(np.float32)
    assert (compare(Errors(actual, golden), {}).problem == "") == passes


def test_integers_are_compared_exactly_where_a_double_could_not_tell():
    golden = np.array([2**60], np.int64)
    assert "fails binary_equal" in compare(Errors(golden + 1, golden), {}).problem


def sampled(file, rows, seed="", newline="\n", encoding="utf-8"):
    lines = [COLUMNS, *(f'{name},"(({size},),)",float32,"(({size},),)",float32' for name, size in rows), ""]
    file.write_bytes(newline.join(lines).encode(encoding))
    found = cases.sample([file], ONE_TO_ONE, "ascend950", count=5, seed=seed)
    return [case.name for case in found.cases], dict(found.left_out)


def test_the_sample_depends_on_the_seed_and_not_on_other_cases_or_how_the_file_was_saved(tmp_path):
    file, rows = tmp_path / "cases.csv", [(f"用例{number}", 8) for number in range(20)]
    names, left_out = sampled(file, [*rows, ("huge", 10**9)])
    assert left_out == {"they are too large for a CPU": 1}
    assert sampled(file, rows, newline="\r\n\r\n", encoding="utf-8-sig")[0] == names
    assert sampled(file, rows[1:])[0] == [name for name in names if name != "用例0"]
    assert sampled(file, rows, seed="1")[0] != names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_another_separator_and_full_width_punctuation_give_the_same_case(tmp_path, separator, encoding):
    cells = ["用例", '"((8，),)"', "float32", '"（(8,),）"', "float32", "{‘axis’： 1}"]
    lines = ["", f"{COLUMNS},attributes".replace(",", separator), separator.join(cells)]
    (tmp_path / "cases.csv").write_bytes("\r\n".join(lines).encode(encoding))
    (case,) = cases.sample([tmp_path / "cases.csv"], ONE_TO_ONE, "ascend950", count=5, seed="").cases
    assert (case.name, case.size, case.attributes["axis"]) == ("用例", 8, 1)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("{'axis' 1}", "the case odd has a cell that is not Python: {'axis' 1}"),
        ("{'axis': 1, 'b': 2}", "the case odd has a cell that is not Python: {'axis': 1"),
        ("dict(axis=1)", "a cell of the case odd in"),
    ],
)
def test_a_row_that_cannot_be_read_is_an_error_that_names_it(tmp_path, cell, words):
    (tmp_path / "cases.csv").write_text(f'{COLUMNS},attributes\nodd,"((8,),)",float32,"((8,),)",float32,{cell}\n')
    with pytest.raises(OpError) as error:
        cases.sample([tmp_path / "cases.csv"], ONE_TO_ONE, "ascend950", count=5, seed="")
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("cell", "size", "expected"), [("(0,)", 8, {0: 0}), ("(0,)", 4, {}), ("(None,)", 8, {}), ("()", 8, {}), ("", 8, {})]
)
def test_a_case_may_give_an_output_the_memory_of_a_like_input(tmp_path, cell, size, expected):
    row = f'a,"((8,),)",float32,"(({size},),)",float32,"{cell}"'
    (tmp_path / "cases.csv").write_text(f"{COLUMNS},output_inplace_indexes\n{row}\n")
    (case,) = cases.sample([tmp_path / "cases.csv"], ONE_TO_ONE, "ascend950", count=5, seed="").cases
    assert case.in_place == expected


def test_an_output_shape_of_elewise_is_that_of_the_inputs(tmp_path):
    (tmp_path / "cases.csv").write_text(f'{COLUMNS}\na,"((2, 1, 8),)",float32,ELEWISE,float32\n')
    (case,) = cases.sample([tmp_path / "cases.csv"], ONE_TO_ONE, "ascend950", count=5, seed="").cases
    assert case.outputs[0][0].shape == (2, 1, 8)


@pytest.mark.parametrize(("cell", "axis"), [("{'axes': 1}", 1), ("{'axes': 1, 'axis': 2}", 2), ("{}", None)])
def test_axes_in_a_case_is_the_ops_axis(tmp_path, cell, axis):
    (tmp_path / "cases.csv").write_text(f'{COLUMNS},attributes\na,"((8,),)",float32,"((8,),)",float32,"{cell}"\n')
    (case,) = cases.sample([tmp_path / "cases.csv"], ONE_TO_ONE, "ascend950", count=5, seed="").cases
    assert case.attributes.get("axis") == axis


def test_a_golden_that_never_ends_gives_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr("npuemu.registered.cann_ops.golden.MOST_CPU_SECONDS", 0.1)
    monkeypatch.setattr("sys.path", [])
    (tmp_path / "golden.py").write_text(
        "while True:\n    try:\n        sum(range(999))\n    except Exception:\n        pass\n"
    )
    with pytest.raises(cases.UnusableCaseError, match=r"it takes over 0\.1 CPU-seconds"):
        Assets(tmp_path, ONE_TO_ONE, "ascend950")


@pytest.mark.parametrize(
    ("cmake", "listed", "off"),
    [
        ("", {}, False),
        ("", {"auto_sync": False}, True),
        ("", {"auto_sync": {"ascend910b": True, "ascend950": False}}, True),
        ("", {"auto_sync": False, "compute_units": ["ascend910b"]}, False),
        ("add_kernel_sources(COMPUTE_UNITS ascend950 AUTO_SYNC false)", {}, True),
        ("add_kernel_sources(COMPUTE_UNITS ascend910b AUTO_SYNC false)", {}, False),
    ],
)
def test_a_kernel_is_built_without_automatic_sync_where_its_repo_says_so(tmp_path, cmake, listed, off):
    files = {
        "math/halve/op_kernel/CMakeLists.txt": cmake,
        "scripts/kernel/binary_config/ascendc_config.json": json.dumps([{"name": "Halve", **listed}]),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    folder = OpFolder(tmp_path, tmp_path / "math/halve", "ascend950")
    assert ("--cce-auto-sync=off" in folder.kernel_options(ONE_TO_ONE, Path("none"), tmp_path / "scratch")) == off
