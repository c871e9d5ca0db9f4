"""The cube unit, cross-core flags and Matmul against NumPy. Inputs are small whole numbers, so results are exact."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest

from npuemu import UNSUPPORTED

ARCH22, ARCH35 = "dav-2201", "dav-3510"
PROGRAMS = Path(__file__).parent / "programs"
FAULTS = re.findall(r"// (\w+): ([a-z-]+)$", (PROGRAMS / "cube.asc").read_text(), re.MULTILINE)
DTYPES = ["float16", "float32", "int8"]

both_archs = pytest.mark.parametrize("arch", [ARCH22, ARCH35])


def matrix(rows, columns, dtype, seed=0):
    return np.random.default_rng([rows, columns, seed]).integers(-8, 9, (rows, columns)).astype(dtype)


def product(a, b):
    return (a.astype(np.int64) @ b.astype(np.int64)).astype(np.int32 if a.dtype == np.int8 else np.float32)


def fractals(plain, *, by_column):
    """A matrix padded with zeros and cut into pieces of 16 rows of 32 bytes."""
    width = 32 // plain.itemsize
    padded = np.pad(plain, [(0, -plain.shape[0] % 16), (0, -plain.shape[1] % width)])
    pieces = padded.reshape(padded.shape[0] // 16, 16, -1, width)
    return pieces.transpose((2, 0, 1, 3) if by_column else (0, 2, 1, 3))


def for_l0(a, b, arch):
    """L0A holds Zz on arch22 and Nz on arch35. L0B holds Zn, which is the Nz of the transposed matrix."""
    return [fractals(a, by_column=arch == ARCH35), fractals(b.T, by_column=True)]


def line_of(name, words):
    lines = (PROGRAMS / name).read_text().splitlines()
    return f"{name}:{next(number for number, line in enumerate(lines, 1) if words in line)}"


@pytest.fixture
def run(shell, program):
    """Runs a case of a program that includes matrix_job.h. With a shape, the first input's type chooses the kernel."""

    def run(name, arch, case, out_bytes, inputs, shape=()):
        stdin = b"".join(np.uint32(array.nbytes).tobytes() + array.tobytes() for array in inputs)
        variables = {"ELEMENT": inputs[0].dtype.name} if shape else {}
        result = shell.run(program(name, arch), case, *map(str, (out_bytes, *shape)), stdin=stdin, **variables)
        result.stderr = result.stderr.decode()
        return result

    return run


@pytest.fixture
def expect(run):
    def expect(expected, name, arch, case, inputs, shape=()):
        result = run(name, arch, case, expected.nbytes, inputs, shape)
        assert (result.returncode, result.stderr) == (0, "")
        np.testing.assert_array_equal(np.frombuffer(result.stdout, expected.dtype).reshape(expected.shape), expected)

    return expect


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("rows", "columns"), [(16, 32), (48, 45)])
def test_a_plain_matrix_reaches_l1_as_fractals_with_zeroed_tails(expect, dtype, rows, columns):
    a = matrix(rows, columns, dtype)
    expect(fractals(a, by_column=True), "cube", ARCH22, "nd_to_nz", [a], (rows, 0, columns))


@both_archs
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("m", "n", "k"), [(16, 16, 32), (35, 50, 70)])
def test_mmad_reads_each_archs_layouts(expect, arch, dtype, m, n, k):
    a, b = matrix(m, k, dtype), matrix(k, n, dtype)
    expect(product(a, b), "cube", arch, "given", for_l0(a, b, arch), (m, n, k))


@both_archs
@pytest.mark.parametrize(("dtype", "m", "n", "k"), [("float16", 35, 50, 70), ("int8", 40, 96, 64)])
def test_load_data_reorders_and_transposes(expect, arch, dtype, m, n, k):
    a, b = matrix(m, k, dtype), matrix(k, n, dtype)
    expect(product(a, b), "cube", arch, "plain", [a, b], (m, n, k))


@both_archs
def test_load_data_gathers_an_images_patches(expect, arch):
    side, planes, n = 6, 2, 20
    image = matrix(planes * side * side, 16, "float16").reshape(planes, side, side, 16)
    framed = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
    patches = np.array([framed[:, y : y + 3, x : x + 3].ravel() for y in range(side) for x in range(side)])
    m, k = patches.shape
    weights = matrix(k, n, "float16")
    inputs = [image, fractals(weights.T, by_column=True)]
    expect(product(patches, weights), "cube", arch, "convolve", inputs, (m, n, k, side))


@both_archs
def test_a_single_row_is_read_flat(expect, arch):
    a, b = matrix(1, 48, "float16"), matrix(48, 20, "float16")
    inputs = [np.pad(a, [(0, 15), (0, 0)]), fractals(b.T, by_column=True)]
    expect(product(a, b), "cube", arch, "given", inputs, (1, 20, 48))


@both_archs
@pytest.mark.parametrize("dtype", DTYPES)
def test_mmad_adds_to_its_last_result_or_to_a_bias(expect, arch, dtype):
    shape = m, n, k = 20, 32, 40
    a, b = matrix(m, k, dtype), matrix(k, n, dtype)
    sums = product(a, b)
    bias = matrix(1, n, sums.dtype)
    expect(2 * sums, "cube", arch, "twice", for_l0(a, b, arch), shape)
    expect(sums + bias, "cube", arch, "bias", [*for_l0(a, b, arch), bias], shape)


@both_archs
def test_fixpipe_writes_fractals_or_halves_after_a_relu(expect, arch):
    shape = m, n, k = 20, 48, 40
    a, b = matrix(m, k, "float16"), matrix(k, n, "float16")
    sums, inputs = product(a, b), for_l0(a, b, arch)
    expect(sums.reshape(m, -1, 16).transpose(1, 0, 2), "cube", arch, "fractal_result", inputs, shape)
    expect(sums.clip(0).astype("float16"), "cube", arch, "relu_half", inputs, shape)


@both_archs
def test_fixpipe_dequantises_by_one_scale_or_one_for_each_column(expect, arch):
    shape = m, n, k = 20, 32, 64
    a, b = matrix(m, k, "int8"), matrix(k, n, "int8")
    sums, inputs = product(a, b), for_l0(a, b, arch)
    scales = np.arange(1, n + 1, dtype="float32") / 8
    expect((sums / 4).astype("float16"), "cube", arch, "one_scale", inputs, shape)
    table = scales.view("uint32").astype("uint64")
    for case in ("column_scales", "scales_set_before"):
        expect((sums * scales).astype("float16"), "cube", arch, case, [*inputs, table], shape)


@both_archs
@pytest.mark.parametrize(("case", "check"), FAULTS)
def test_a_planted_fault_stops_a_cube_core_at_its_line(run, arch, case, check):
    result = run("cube", arch, case, 1024, [matrix(16, 16, "float16")])
    assert (result.returncode, result.stdout) == (1, b"")
    assert result.stderr.startswith(f"{line_of('cube.asc', f'// {case}:')}: error: kernel planted, cube block 0: ")
    assert f"[{check}]" in result.stderr
    assert (UNSUPPORTED in result.stderr) == (check == "unsupported")


@pytest.mark.parametrize("case", ["sound", "runs_into_free_memory"])
def test_the_same_kernel_passes_without_a_fault(expect, case):
    a = matrix(16, 16, "float16")
    expect(product(a, a.T), "cube", ARCH22, case, [a])


NO_INPUT = [np.zeros(1, "int32")]
SLOTS_BYTES = 9 * 32


@both_archs
def test_cross_core_flags_order_a_pair_a_block_and_all_cores(expect, arch):
    slots = np.zeros((9, 8), "int32")
    vectors = np.array([101, 102, 201, 202, 301, 302])
    slots[:3, 0], slots[:3, 1] = [100, 200, 300], vectors.reshape(3, 2).sum(axis=1)
    slots[3:, 0], slots[3:, 1] = vectors, [-1, 7] * 3
    slots[3:, 2], slots[3:, 3] = vectors.reshape(3, 2)[:, ::-1].ravel(), np.roll(vectors, -2)
    expect(slots, "mixed", arch, "relay", NO_INPUT)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other CPUs do not trap")
@pytest.mark.parametrize("use", ["ignores", "stores", "indexes", "loops"])
def test_a_division_by_zero_on_a_cube_core_fails_if_its_result_is_used(run, use):
    result = run("mixed", ARCH22, f"{use}_by_zero", SLOTS_BYTES, NO_INPUT)
    if use == "ignores":
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout == run("mixed", ARCH22, "relay", SLOTS_BYTES, NO_INPUT).stdout
    else:
        assert result.returncode == 1
        assert result.stderr.startswith(f"{line_of('mixed.asc', '100 * (core + 1)')}: error: ")
        assert "division by zero after this line, whose result is used [crash]" in result.stderr


def test_a_flag_that_no_core_sets_is_named_at_its_wait(run):
    result = run("mixed", ARCH22, "never_set", SLOTS_BYTES, NO_INPUT)
    assert result.returncode == 1
    assert re.match(r"mixed.asc:\d+: error: .* CrossCoreWaitFlag .*must set flag [01].*\[sync\]", result.stderr)


def test_writes_that_no_flag_orders_overlap(run):
    result = run("mixed", ARCH22, "never_waits", SLOTS_BYTES, NO_INPUT)
    assert result.returncode == 1
    assert "[overlap]" in result.stderr
    assert line_of("mixed.asc", "over the vector core's own value") in result.stderr


def test_only_arch35_signals_a_single_vector_core(run, expect):
    expect(np.array([51], "int32"), "mixed", ARCH35, "one_partner", NO_INPUT)
    assert "has no mode 4 on arch22" in run("mixed", ARCH22, "one_partner", 4, NO_INPUT).stderr


@both_archs
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", ["at_once", "by_tiles"])
def test_matmul_and_its_tiling_cover_any_shape(expect, arch, dtype, case):
    random = np.random.default_rng(list(f"{arch}{dtype}{case}".encode()))
    for option in range(8):  # whether A is transposed, B is, and there is a bias
        m, n, k = (int(2 ** random.uniform(0, 8)) for _ in range(3))
        a, b = matrix(m, k, dtype), matrix(k, n, dtype, seed=1)
        sums = product(a, b)
        bias = matrix(1, n, sums.dtype)
        inputs = [a.T if option & 1 else a, b.T if option & 2 else b, bias]
        expect(sums + bias if option & 4 else sums, "mixed", arch, case, inputs, (m, n, k, option))


@pytest.mark.parametrize("a_in_ub", [0, 1])
def test_the_core_with_the_last_columns_pads_an_aligned_result(expect, a_in_ub):
    a, b = matrix(20, 31, "float16"), matrix(31, 27, "float16")
    expect(np.pad(product(a, b), [(0, 0), (0, 5)]), "mixed", ARCH22, "padded_rows", [a, b], (20, 27, 31, a_in_ub))


def test_an_asynchronous_matmul_gives_each_tile_alone(expect):
    a, b = matrix(48, 32, "float16"), matrix(32, 32, "float16")
    expect(np.vstack(np.hsplit(product(a, b), 2)), "mixed", ARCH22, "tiles_in_ub", [a, b], (48, 32, 32))


def test_matmul_without_its_tail_is_stopped(run):
    inputs = [matrix(90, 32, "float16"), matrix(32, 16, "float16")]
    result = run("mixed", ARCH22, "no_tail", 90 * 16 * 4, inputs, (90, 16, 32))
    assert result.stderr.startswith(f"{line_of('mixed.asc', 'the whole share at once')}: error: ")
    assert "[gm-bounds]" in result.stderr


def test_no_tiling_has_tiles_larger_than_l0c(run):
    result = run("mixed", ARCH22, "huge_tiles", 4, [matrix(1, 1, "float16")], (512, 512, 16))
    assert (result.returncode, result.stderr) == (2, "no tiling fits\n")


def test_a_program_in_catlasss_manner_passes(shell, program):
    assert shell.check(program("lenient", ARCH22), "sound") == "Compare success.\n"


@pytest.mark.parametrize("case", ["no_launch", "empty_kernel", "half_the_output", "no_input"])
def test_output_that_nothing_wrote_fails_though_the_comparison_accepts_nan(shell, program, case):
    path = program("lenient", ARCH22)
    assert shell.check(path, case, NPUEMU_WARN="unwritten") == "Compare success.\n"
    result = shell.run(path, case)
    assert (result.returncode, result.stdout) == (1, "")
    assert "[unwritten]" in result.stderr
