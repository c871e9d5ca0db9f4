"""The sample ops, compiled and run on the emulator. `./inv ci` runs their full matrix."""

import re

import pytest
from support.samples import copy_samples


@pytest.fixture
def samples(tmp_path):
    return copy_samples(tmp_path / "samples")


def test_a_wrong_kernel_builds_one_library_and_fails_one_job(samples):
    kernel = samples.root / samples.kernel("abs")
    kernel.write_text(kernel.read_text().replace("AscendC::Abs(", "AscendC::Relu("))
    run = samples.npuci("ci", "--changed").expect(1)
    job = run.job
    assert (job["op"], job["arch"], job["build"], job["status"], job["emulated"]) == (
        "abs",
        "arch22",
        "built",
        "failed",
        True,
    )
    assert job["precision"]["mare"] > 0.5
    assert "falling back to the emulator" in run.stdout
    assert samples.git("status", "--porcelain", "--ignored").split() == ["M", samples.kernel("abs"), "!!", "reports/"]


def test_the_manuals_commands_build_and_time_an_op_by_hand(samples):
    samples.npuci("emulate", "--", "bash", "build.sh", "--soc=ascend910b", "--ops=abs").expect(0)
    samples.npuci("emulate", "--", "timeout", "300", "pytest", "tests/abs", "-k", "speed", "--junitxml=j.xml").expect(0)
    assert re.search(r'clock" value="(\w+)"', (samples.root / "j.xml").read_text())[1] == "emulator"


def test_a_product_with_the_wrong_columns_fails_the_matmul_op(samples):
    header = samples.root / "applications/llm/matmul_silu/matmul_silu.h"
    header.write_text(header.read_text().replace("right[firstColumn * tiling.Kb]", "right"))
    assert samples.selected() == {("matmul_silu", "arch22"), ("matmul_silu", "arch35")}
    job = samples.npuci("ci", "--changed", "--targets", "atlas-a2").expect(1).job
    assert (job["build"], job["status"], job["emulated"]) == ("built", "failed", True)
    assert job["tests"]["failed"]
    assert job["tests"]["passed"]  # those that need one core's columns only


def test_an_edit_of_the_python_op_selects_it_on_every_target(samples):
    samples.append("applications/llm/layer_norm.py", "# edited")
    assert samples.selected() == {("layer_norm", "arch22"), ("layer_norm", "arch35")}


def own_code(samples, job):
    """A job's kernel, and the headers that its op's archs share."""
    kernel = samples.root / samples.kernel(*job)
    return "".join(path.read_text() for path in [*kernel.parent.glob("*.asc"), *kernel.parents[1].glob("*.h")])


def test_each_shared_header_selects_exactly_its_users(samples):
    everything = samples.selected("--ops", ",".join(path.name for path in (samples.root / "tests").iterdir()))
    sizes = []
    for header in sorted(samples.root.glob("applications/llm/common/*.h")):
        names = {header.name}
        for _ in range(3):
            names |= {
                other.name for other in header.parent.iterdir() if any(f'{n}"' in other.read_text() for n in names)
            }
        users = {job for job in everything if any(f'{n}"' in own_code(samples, job) for n in names)}
        samples.append(header)
        assert samples.selected() == users
        samples.commit()
        sizes.append(len(users))
    assert 0 < min(sizes) < len(everything)
