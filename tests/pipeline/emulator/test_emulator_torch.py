import sys
from pathlib import Path

import pytest

from npuemu import host
from npuemu.driver import diagnosis

PROGRAMS = Path(__file__).parent / "programs"


def test_torch_npu(torch_shell, tmp_path):
    library = tmp_path / "libtrial.so"
    flags = ("--npu-arch=dav-2201", "-shared", "-H", *host.find_torch().include_flags)
    built = torch_shell.run("bisheng", "torch_op.asc", *flags, "-o", library, cwd=PROGRAMS)
    assert built.returncode == 0, built.stderr
    assert built.stderr.startswith("! "), "g++ did not use the precompiled header"
    checks = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--noconftest", "torch_checks.py")
    assert "16 passed" in torch_shell.check(*checks, cwd=PROGRAMS, TRIAL_LIBRARY=str(library))


@pytest.mark.parametrize("imports", ["torch", "torch_npu, torch"])
def test_importing_torch_alone_gives_it_the_device(torch_shell, imports):
    code = f"import {imports}; print(torch.npu.is_available(), torch.ones(1).npu().device)"
    assert torch_shell.check(sys.executable, "-c", code) == "True npu:0\n"


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("'torch::nn' has not been declared", True),
        ("'autograd' is not a member of 'torch'", True),
        ("expected constructor before '(' token\n    9 | PYBIND11_MODULE(m, m)", True),
        ("'Absolute' is not a member of 'AscendC'", False),
        ("no match for 'operator=' (operand types are 'at::Tensor' and 'int')", False),
    ],
)
def test_only_a_name_missing_from_torch_costs_a_second_compilation(error, expected):
    assert diagnosis.needs_whole_torch(f"op.asc:9:1: error: {error}\n") == expected
