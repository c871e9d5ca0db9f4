import re
import shutil

import pytest
from support.samples import ROOT

from npuemu import UNSUPPORTED, gaps, host
from npuemu.driver import diagnosis, launches
from npuemu.driver.own_names import OwnCode

HELLO = """#include "kernel_operator.h"
#include "launch.h"
template <int N> __global__ __vector__ void hello(int base)
{
    AscendC::printf("%d %.1f <<<1>>>(%s)\\n", base + AscendC::GetBlockIdx(), half(N), WORD);
}
int main() { int calls = 0; LAUNCH(hello<(3 > 2)>, ++calls); return calls - 1; }
"""
LAUNCH_H = '#define WORD "你好"\n#define LAUNCH(kernel, value) kernel<<<2, nullptr, 0>>>(value)\n'
HELLO_OUTPUT = "1 1.0 <<<1>>>(你好)\n2 1.0 <<<1>>>(你好)\n"


@pytest.mark.parametrize(
    ("text", "name", "callee"),
    [
        ("k<<<1, 0, s>>>(a);", "k", "k"),
        ("return ns::k<T, A<B<1>>>\n<<<n >> 1,\nnullptr>>>\n(a);", "ns::k", "ns::k<T, A<B<1>>>"),
        ("if (x) ::k<(1 > 0), p->q> << <f(a, b)>> >(c);", "::k", "::k<(1 > 0), p->q>"),
        ('char c = \'"\'; k<<<static_cast<A<B<int>>>(n)>>>("x");', "k", "k"),
    ],
)
def test_a_launch_is_rewritten_on_its_own_lines(text, name, callee):
    result = launches.rewrite(text)
    assert f'Launch("{name}"' in result
    assert re.search(rf"{{\s*{re.escape(callee)}\s*\(npuemuArguments", result)
    assert result.count("\n") == text.count("\n")
    assert result.count("(") == result.count(")")
    assert re.search(r"\)\s*\((a|c|\"x\")\);$", result)


@pytest.mark.parametrize(
    "text", ['puts("k<<<1>>>(a)");', 'R"x(\nk<<<1>>>(a))x";', "friend S& operator<< <A<B<T>>>(S&);", "a << b < c;"]
)
def test_what_only_looks_like_a_launch_is_left_alone(text):
    assert launches.rewrite(text) == text


def test_a_cmake_project_builds_runs_and_rebuilds_only_when_a_header_changes(shell, tmp_path):
    source = tmp_path / "算子 源码"
    source.mkdir()
    (source / "hello.asc").write_bytes(HELLO.replace("\n", "\r\n").encode("utf-8-sig"))
    (source / "launch.h").write_text(LAUNCH_H, encoding="utf-8")
    (source / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nfind_package(ASC REQUIRED)\nproject(demo LANGUAGES ASC CXX)\n"
        "add_executable(demo hello.asc)\ntarget_link_libraries(demo PRIVATE tiling_api register platform m)\n"
        "target_compile_options(demo PRIVATE $<$<COMPILE_LANGUAGE:ASC>:--npu-arch=dav-2201>)\n"
    )
    shell.check("cmake", "-G", "Ninja", "-S", source, "-B", "build", cwd=tmp_path)
    shell.check("cmake", "--build", "build", cwd=tmp_path)
    assert shell.check(tmp_path / "build/demo") == HELLO_OUTPUT
    assert "no work to do" in shell.check("cmake", "--build", "build", cwd=tmp_path)
    (source / "launch.h").write_text(LAUNCH_H.replace("你好", "again"))
    shell.check("cmake", "--build", "build", cwd=tmp_path)
    assert "again" in shell.check(tmp_path / "build/demo")


def test_bisheng_serves_as_the_cxx_compiler_and_linker(shell, tmp_path):
    (tmp_path / "hello.cpp").write_text(HELLO)
    (tmp_path / "launch.h").write_text(LAUNCH_H, encoding="utf-8")
    flags = "--npu-arch=dav-3510 -xasc --cce-aicore-only -mllvm -cce-x -O3 -std=c++14 -Werror -MD -x c++"
    shell.check("bisheng", *flags.split(), "-c", "hello.cpp", cwd=tmp_path)
    shell.check("bisheng", "hello.o", "-lascendcl", "-o", "demo", cwd=tmp_path)
    assert shell.check(tmp_path / "demo") == HELLO_OUTPUT
    assert (tmp_path / "hello.d").read_text().startswith("hello.o: hello.cpp")


def compile_errors(shell, folder, text, npu_arch="dav-3510"):
    (folder / "op.asc").write_text(f'#include "kernel_operator.h"\n#include "acl/acl.h"\n{text}\n')
    result = shell.run("bisheng", f"--npu-arch={npu_arch}", "-fsyntax-only", "-c", "op.asc", cwd=folder)
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ('#include "hccl/hccl.h"', "the header hccl/hccl.h"),
        ("template <class T> void f(T t) { AscendC::TopK(t, t, t, 1); }", "AscendC::TopK"),
        ("using namespace AscendC; void f() { TopKInfo p; p.outter = 1; }", "TopKInfo"),
        ("AscendC::SliceInfo slices[2];", "AscendC::SliceInfo"),
        ("void f() { AscendC::Simt::GetThreadIdx(); }", "AscendC::Simt"),
        ("__global__ __future_bounds__(64) void f() {}", "__future_bounds__"),
        ("BEGIN_FUTURE_DEF(Tiling)\nint x;", "BEGIN_FUTURE_DEF"),
        ("void f(GM_ADDR tiling) { GET_FUTURE_DATA(data, tiling); }", "GET_FUTURE_DATA"),
        ("#define KERNEL __global__ __future__\nKERNEL void f() {}", "__future__"),
        ("int f() { return aclrtFutureCall(0, 0); }", "aclrtFutureCall"),
        ("int f(int size) { return size * FUTURE_SIZE; }", "FUTURE_SIZE"),
        ("void f() { FutureInfo<2> futureInfo; }", "FutureInfo"),
        ("template <int id> void f() { using T = typename FutureType<id>::type; }", "FutureType"),
        ("float f(int dim) { return dim3(dim).x; }", "dim3"),
        ("std::bitset<8> bits;", "std::bitset"),
    ],
)
def test_what_cann_may_have_and_we_lack_is_unsupported(shell, tmp_path, text, what):
    line = 4 if text.startswith("#define") else 3
    said = f"op.asc:{line}: error: {what} is {UNSUPPORTED}; if CANN lacks it too, it is a mistake in the op"
    assert gaps.find(compile_errors(shell, tmp_path, text)) == said


@pytest.mark.parametrize(
    ("statement", "what"),
    [
        ("Add(t, t)", "AscendC::Add"),
        ("Exp<float, 1, 2, 3>(t, t, 1)", "AscendC::Exp"),
        ("Reg::MaskReg mask; Reg::Add(mask, t)", "AscendC::Reg::Add"),
        ("GetBlockIdx(1)", "AscendC::GetBlockIdx"),
        ("GetBlockIdx<int>()", "GetBlockIdx"),
        ("aclrtSetDevice()", "aclrtSetDevice"),
        ("t.GetValue(t)", "AscendC::LocalTensor::GetValue"),
        ("Muls(t, t, &t, 1)", "AscendC::Muls"),
        ("TPipe pipe; pipe.Reset<true>()", "Reset"),
        ("LocalTensor<float, 1> other", "AscendC::LocalTensor"),
        ("TPipe<1> pipe", "AscendC::TPipe"),
        ("TQue<int, 1> queue", "AscendC::TQue"),
        ("t.Shuffle()", "AscendC::LocalTensor"),
        ("t = t & t", "AscendC::LocalTensor"),
        ("using Tensor = LocalTensor<half>; Tensor other; other.Shuffle()", "AscendC::LocalTensor"),
        ("auto mode = RoundMode::CAST_OTHER", "AscendC::RoundMode"),
        ("DataCopyParams sizes{1, 2, 3, 4, 5}", "AscendC::DataCopyParams::DataCopyParams"),
        ("Reg::CastTrait trait{{}, {}, {}, {}, {}}", "AscendC::Reg::CastTrait"),
    ],
)
def test_a_form_that_we_lack_of_what_we_cover_gets_no_verdict(shell, tmp_path, statement, what):
    text = f"using namespace AscendC; void f(LocalTensor<float> t) {{ {statement}; }}"
    first, *rest = compile_errors(shell, tmp_path, text).splitlines()
    assert first == f"op.asc:3: error: this use of {what} is {UNSUPPORTED}; it may also be a mistake in the call"
    assert any(" error: " in line for line in rest)


@pytest.mark.parametrize(
    "text",
    [
        '#include "my_tiling.h"',
        "int f(int tileLength) { return tileLenght; }",
        "struct Op { void CopyIn(); void Process() { CopyIm(); } };",
        "template <class T> void Compute(T); template <class T> void f(T t) { Comptue(t); } void g() { f(1); }",
        "constexpr int BUFFER_NUM = 2; int f() { return BUFFER_NUN; }",
        "namespace AscendC { struct Mine {}; } AscendC::Minee mine;",
        "int f() { { int inner = 1; } return inner; }",
        "int f() { return std::nothing(); }",
        "void g(AscendC::LocalTensor<float>); void f(AscendC::LocalTensor<float> t) { g(t, t); }",
        "template <class T> void g(T, T); void f(AscendC::LocalTensor<float> t) { g(t, 1); }",
        "void g(); void f() { g<int>(); }",
        "int f() { return std::max(AscendC::GetBlockIdx(), 1); }",
        "void f(AscendC::LocalTensor<float> t) { AscendC::LocalTensor<half> other = t; }",
        "void f(AscendC::LocalTensor<float> t) { AscendC::Abs<float>(t, AscendC::LocalTensor<float>(), ); }",
        "void f(AscendC::GlobalTensor<float> t) { AscendC::DataCopy(t, t, 8); }",
        "namespace AscendC { struct Mine {}; } void f(AscendC::Mine mine) { mine.Run(); }",
        "template <class T> struct Mine {}; void f(Mine<AscendC::TPipe> mine) { mine.Run(); }",
        "__global__ __vector__ void k(int) {} void f() { k<<<1, nullptr, 0>>>(1, 2); }",
        "__simd_vf__ void g(int) {} void f() { asc_vf_call<g>(1, 2); }",
        "namespace mine {} void f() { mine::TopK(); }",
        "void f() { int x = 1 }\nvoid g() { AscendC::TopK(); }",
    ],
)
def test_a_mistake_stays_the_ops(shell, tmp_path, text):
    errors = compile_errors(shell, tmp_path, text)
    assert re.search(r"^op.asc:3:\d+: +((fatal )?error|required from here)", errors, re.MULTILINE)
    assert UNSUPPORTED not in errors


def test_a_macro_that_breaks_a_header_of_ours_gets_no_verdict(shell, tmp_path):
    errors = compile_errors(shell, tmp_path, '#define DT_FLOAT16 1\n#include "graph/types.h"')
    assert errors.startswith(f"op.asc:4: error: this use of a header is {UNSUPPORTED}")


def test_the_register_api_on_arch22_is_the_ops_mistake(shell, tmp_path):
    errors = compile_errors(shell, tmp_path, "void f() { AscendC::Reg::MaskReg mask; }", "dav-2201")
    assert errors.startswith("op.asc:3: error: the register API does not exist on arch22")
    assert UNSUPPORTED not in errors


@pytest.mark.parametrize(("npu_arch", "real"), [("dav-2002", True), ("dav-2210", False)])
def test_another_architecture_is_unsupported_only_if_it_exists(shell, tmp_path, npu_arch, real):
    assert (UNSUPPORTED in compile_errors(shell, tmp_path, "", npu_arch)) == real


def test_a_cmake_command_that_we_lack_is_unsupported(shell, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "project(demo NONE)\nfind_package(ASC REQUIRED)\nascendc_library(k a.cpp)\n"
    )
    assert f"ascendc_library() is {UNSUPPORTED}" in shell.run("cmake", ".", cwd=tmp_path).stderr


def test_what_real_ops_take_for_granted_compiles(shell, tmp_path):
    (tmp_path / "op.asc").write_text("""#include "kernel_operator.h"
#include "acl/acl_prof.h"
typedef int32_t Four __attribute__((ext_vector_type(4)));
static_assert(sizeof(Four{1, 2, 3, 4}) == 16 && __builtin_bit_cast(float, AscendC::F32_NEG_INF) == -INFINITY);
__host_aicore__ int lines(int bytes) { return unlikely(bytes == 0) ? 1 : bytes / AscendC::CACHE_LINE_SIZE; }
int main()
{
    uint32_t device = 0;
    aclprofConfig* config = aclprofCreateConfig(&device, 1, ACL_AICORE_PIPE_UTILIZATION, nullptr, ACL_PROF_TASK_TIME);
    printf("%d %d", lines(128), config != nullptr && aclprofStart(config) == ACL_SUCCESS);
}
""")
    shell.check("bisheng", "--npu-arch=dav-2201", "op.asc", "-o", "op", cwd=tmp_path)
    assert shell.check(tmp_path / "op") == "2 1"


@pytest.mark.parametrize(
    ("statement", "is_gap"), [("return aclrtFutureCall(0);", True), ("int length = 1; return lenght;", False)]
)
def test_an_unknown_name_in_host_code_is_judged_as_in_a_kernel(shell, tmp_path, statement, is_gap):
    (tmp_path / "main.cpp").write_text(f'#include "acl/acl.h"\nint main() {{ {statement} }}\n')
    result = shell.run("bisheng", "-MD", "-c", "main.cpp", "-o", "main.o", cwd=tmp_path)
    assert (result.returncode, UNSUPPORTED in result.stderr) == (1, is_gap)


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_gdb_stops_at_a_line_of_a_kernel_and_shows_its_variables(shell, tmp_path):
    (tmp_path / "hello.asc").write_text(HELLO)
    (tmp_path / "launch.h").write_text(LAUNCH_H, encoding="utf-8")
    shell.check("bisheng", "--npu-arch=dav-2201", "-g", "-O0", "hello.asc", "-o", "hello", cwd=tmp_path)
    session = shell.run("gdb", "-batch", "-ex", "break hello.asc:5", "-ex", "run", "hello", cwd=tmp_path)
    if "ptrace" in session.stderr:
        pytest.skip("processes may not be traced here")
    assert "hello<1> (base=1) at hello.asc:5" in session.stdout


def test_a_torch_op_keeps_its_lines_for_the_debugger(torch_shell, tmp_path):
    (tmp_path / "op.asc").write_text("int answer() { return 42; }\n")
    flags = ("--npu-arch=dav-2201", "-g1", "-c", *host.find_torch().include_flags)
    torch_shell.check("bisheng", *flags, "op.asc", cwd=tmp_path)
    assert re.search(r"^op.asc +1 ", torch_shell.check("readelf", "-wL", "op.o", cwd=tmp_path), re.MULTILINE)


def test_build_sh_keeps_nothing_of_another_soc(torch_shell, tmp_path):
    for name in ("build.sh", "CMakeLists.txt"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "cmake", tmp_path / "cmake")
    for folder in ("both/arch22", "both/arch35", "old/arch22"):
        path = tmp_path / "applications/llm" / folder
        path.mkdir(parents=True)
        (path / "CMakeLists.txt").write_text("add_sources()\n")
        (path / "op.asc").write_text(
            f'#define TEXT(x) #x\n#define OF(x) TEXT(x)\nconst char* mark = "{path.name} as " OF(__NPU_ARCH__);\n'
        )

    def marks(*arguments):
        torch_shell.check("bash", "build.sh", *arguments, cwd=tmp_path)
        libraries = (tmp_path / "ops_multimodal_fusion").glob("*.so")
        return {path.stem.rpartition("_")[2]: re.findall(rb"arch\d+ as \d+", path.read_bytes()) for path in libraries}

    assert marks("--soc=ascend910b") == {"both": [b"arch22 as 2201"], "old": [b"arch22 as 2201"]}
    assert marks() == {"both": [b"arch35 as 3510"]}
    refused = torch_shell.run("bash", "build.sh", "--ops=old", cwd=tmp_path)
    assert refused.returncode != 0
    assert "old/arch35" in refused.stderr


def test_a_crash_of_the_compiler_is_not_the_ops_fault(tmp_path):
    messages = "load.h:221:6: internal compiler error: Segmentation fault\n"
    assert UNSUPPORTED in diagnosis.explain(messages, "dav-2201", OwnCode("", tmp_path))


def test_a_templates_own_static_config_is_taken_as_a_template_argument(shell, tmp_path):
    """g++ 12 crashes on both calls as they stand."""
    (tmp_path / "op.asc").write_text("""\
#include <cstdio>
struct PrintConfig { int first, second; };
template <typename T, const PrintConfig& config> void print(T) { printf("%d%d", config.first, config.second); }
template <typename> struct Op {
    static constexpr PrintConfig member = {1,
                                           2,};
    void Run() { constexpr static PrintConfig local{3, 4}; print<int, member>(0); print<int, local>(0); }
};
int main() { Op<int>().Run(); printf(" at %d", __builtin_LINE()); }
""")
    shell.check("bisheng", "op.asc", "--npu-arch=dav-2201", "-o", "op", cwd=tmp_path)
    assert shell.check(tmp_path / "op") == "1234 at 9"
