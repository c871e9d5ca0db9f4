"""Where builds look for CANN's parts, and how a failure for want of one is told from a mistake."""

import pytest

from npuemu import UNSUPPORTED, cmake, gaps
from npuemu.driver import dialect

SEEKS = "echo 'project(a NONE)\n{}(IT {} PATHS /none NO_DEFAULT_PATH REQUIRED)' > CMakeLists.txt; cmake ."
TWICE = (
    "echo '{} int one() {{ return 1; }}\n{} int one() {{ return 1; }}' > a.asc; bisheng --npu-arch=dav-2201 -c a.asc"
)


@pytest.mark.parametrize("folder", ["", "tools/", "compiler/", "aarch64-linux/", "x86_64-linux/"])
def test_the_kernel_cmake_is_wherever_a_cann_has_it(shell, folder):
    assert (shell.toolchain.root / f"{folder}tikcpp/ascendc_kernel_cmake/ascendc.cmake").is_file()


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("atc --model=a.onnx", "the program atc"),
        (". /usr/local/Ascend/ascend-toolkit/set_env.sh", "/usr/local/Ascend/ascend-toolkit/set_env.sh"),
        ("$ASCEND_HOME_PATH/toolkit/bin/opc", "/toolkit/bin/opc"),
        ("echo 'project(a NONE)\ninclude(/usr/local/Ascend/a.cmake)' > CMakeLists.txt; cmake .", "/Ascend/a.cmake"),
        ("echo '#include <hccl/hccl.h>' | g++ -xc++ -", "the header hccl/hccl.h"),
        ("echo 'int main() {}' | g++ -xc++ - -lopapi", "the library opapi"),
        ("python -c 'import acl'", "the Python package acl"),
        ("bisheng --npu-arch=dav-2002 a.asc", "--npu-arch=dav-2002"),
        (SEEKS.format("find_library", "ascendcl"), "CANN's ascendcl"),
        (SEEKS.format("find_path", "acl/acl.h"), "CANN's acl/acl.h"),
        (SEEKS.format("find_library", "own"), None),
        (TWICE.format("__aicore__", "static"), "one body for the host"),
        (TWICE.format("__aicore__", "__aicore__"), None),
        (TWICE.format("static", "static"), None),
        ("make_it", None),
        ("python -c 'import helpers'", None),
        ("echo '#include \"own.h\"' | g++ -xc++ -", None),
        (". /usr/local/Ascend/set_env.sh; echo 'int main() { 1 }' | g++ -xc++ -", None),
    ],
)
def test_a_step_that_fails_for_want_of_a_part_of_cann_names_a_gap(shell, tmp_path, command, named):
    result = shell.run("bash", "-c", command, cwd=tmp_path)
    assert result.returncode != 0
    gap = gaps.find(result.stdout + result.stderr)
    assert (named in gap and UNSUPPORTED in gap) if named else gap == ""


def test_any_kernel_finds_the_headers_of_opbase_where_the_user_has_put_it(shell, tmp_path):
    (tmp_path / "op.asc").write_text('#include "op_kernel/platform_util.h"\n#include "lib/matrix/matmul/matmul.h"\n')
    command = ("bisheng", "--npu-arch=dav-2201", "-E", "op.asc")
    assert f"op_kernel/platform_util.h is {UNSUPPORTED}" in shell.run(*command, cwd=tmp_path).stderr
    header = tmp_path / "given/opbase/include/op_common/op_kernel/platform_util.h"
    header.parent.mkdir(parents=True)
    header.write_text("int fromOpbase;\n")
    text = shell.check(*command, cwd=tmp_path, NPUCI_THIRD_PARTY=str(tmp_path / "given"))
    assert "int fromOpbase;" in text
    assert "MatmulImpl" in text


def test_host_code_of_older_trees_knows_the_module_that_it_logs_under(shell, tmp_path):
    (tmp_path / "log.cpp").write_text('#include "base/err_msg.h"\nstatic_assert(static_cast<int>(OP) == 63);\n')
    shell.check("bisheng", "-fsyntax-only", "log.cpp", cwd=tmp_path)


def test_names_are_found_as_bisheng_finds_them(shell, tmp_path):
    (tmp_path / "op.asc").write_text("""
        #include "adv_api/math/philox.h"
        struct int4 {};
        int64_t bits(uint64_t value) { return clz(value) + bcnt1(value); }
        void sum(AscendC::Reg::RegTensor<float>& to, AscendC::Reg::RegTensor<float>& from, AscendC::Reg::MaskReg mask)
        {
            Reduce<AscendC::Reg::ReduceType::SUM>(to, from, mask);
        }
    """)
    shell.check("bisheng", "--npu-arch=dav-3510", "-c", "op.asc", cwd=tmp_path)


def test_an_ops_own_reduce_stays_its_own():
    text = '# 1 "op.asc"\ntemplate <ReduceType> void Reduce(int);\nvoid run() { Reduce<ReduceType::SUM>(1); }\n'
    assert dialect.rewrite(text) == text
    assert "Reg::Reduce<" in dialect.rewrite(text.replace("void Reduce", "void Other"))


def test_an_ops_cmake_is_read_through_comments_quotes_and_lists():
    text = """
        set(SOCS "ascend910b" ascend950)  # a bracket ) and DEPENDENCIES ghost
        SET(FOLDERS "arch22;arch35" CACHE STRING "where the tiling is")
        #[[ add_modules_sources(DEPENDENCIES ghost)
        ]]
        set(USED first)
        set(a_depends math/add CACHE STRING "host code only")
        list(APPEND a_depends "math/mul")
        list(APPEND USED index/second)
        add_all_modules_sources(OPTYPE a DEPENDENCIES ${USED} "third" A_NEW_KEYWORD x
                                COMPUTE_UNIT ${SOCS} TILING_DIR ${FOLDERS})
    """
    assert cmake.dependencies(text) == ["first", "index/second", "third"]
    assert cmake.host_dependencies(text) == ["math/add", "math/mul"]
    assert cmake.arch_folders(text) == [("ascend910b", "arch22"), ("ascend950", "arch35")]
