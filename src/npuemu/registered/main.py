"""The `npuemu-op` command. CMake's npu_op_ functions call its first four actions, and cann-ops jobs the others."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from npuemu.driver.opbase import third_party_folder
from npuemu.explore.exchange import Request
from npuemu.registered import package
from npuemu.registered.cann_ops import build
from npuemu.registered.cann_ops.layout import OpFolder
from npuemu.registered.errors import GapError, OpError
from npuemu.registered.tools import Tools


def main(root: Path, argv: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="npuemu-") as scratch:
        try:
            return 0 if _act(Tools(root, Path(scratch)), argv) else 1
        except OpError as error:
            print(error, file=sys.stderr)
            return 1


def _act(tools: Tools, argv: list[str]) -> bool:
    if argv[:1] == ["compile"]:  # as CMake's compiler launcher, it is given the compiler's name too
        tools.bisheng(*argv[2:], *tools.host_flags())
        return True
    own, compiler_options = (argv[: argv.index("--")], argv[argv.index("--") + 1 :]) if "--" in argv else (argv, [])
    options = _parser().parse_args(own)
    if options.action == "generate":
        package.generate(tools, options.state, options.output, options.sources, compiler_options)
    elif options.action == "kernels":
        package.build_kernels(tools, options.state)
    elif options.action == "pack":
        package.pack(options.state)
    elif options.action == "build":
        build.build(tools, _op_folder(options), third_party_folder(), options.library)
    else:
        return _test(tools, options)
    return True


def _test(tools: Tools, options: argparse.Namespace) -> bool:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # cases are small, and other jobs have the other cores
    try:
        from npuemu.registered.cann_ops import system_test
        from npuemu.registered.cann_ops.generated import subject
    except ModuleNotFoundError as error:
        remedy = f"Install npuci's 'emulator' extra for {sys.executable}."
        raise GapError(f"running system tests without {error.name}", remedy) from None
    os.environ["NPUEMU_SOC"] = options.soc
    built = tools, _op_folder(options), third_party_folder(), options.library
    if request := Request.given():
        subject.explore(*built, request).write(Path(request.report))
        return True
    return system_test.test(*built, options.junit)


def _op_folder(options: argparse.Namespace) -> OpFolder:
    if not options.op.is_dir():
        raise OpError(
            f"npuemu: error: {options.op} is no folder. Run this in the repo's root, and name an op's folder."
        )
    return OpFolder(Path(), options.op, options.soc)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="npuemu-op", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    generate = actions.add_parser("generate", help="write a project's aclnn functions; compiler options follow --")
    kernels = actions.add_parser("kernels", help="compile a project's kernels")
    pack = actions.add_parser("pack", help="write a project's installer")
    for action in (generate, kernels, pack):
        action.add_argument("state", type=Path)
    generate.add_argument("output", type=Path)
    generate.add_argument("sources", type=Path, nargs="*")
    host = actions.add_parser("build", help="in one of CANN's op repos, build an op's host library")
    test = actions.add_parser("test", help="run a sample of that op's system-test cases")
    for action in (host, test):
        action.add_argument("op", type=Path, help="its folder, such as math/abs")
        action.add_argument("--soc", required=True)
        action.add_argument("--library", type=Path, default=Path("build_out/libhost.so"))
    test.add_argument("--junit", type=Path, default=Path("build_out/junit.xml"))
    return parser
