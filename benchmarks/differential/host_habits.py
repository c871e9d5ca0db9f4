"""What real builds and tests take from their host. These edits change no file of the repo, so they try reuse."""

from collections.abc import Iterator
from functools import partial

from benchmarks.differential.world import Edit, World


def compiler_on_the_host(world: World) -> Iterator[Edit]:
    name = world.chance.choice(["ascend-cc", "cc", "my-clang-15"])
    variable = world.chance.choice(["CC", "CXX", ""])
    program = world.write_outside(f"{'opt' if variable else 'bin'}/{name}", "#!/bin/sh\necho sound\n")
    if variable:
        world.env[variable] = str(program)
    world.repo.append("build.sh", f'{f"${variable}" if variable else name} >> "out/libop_$1.so"')
    swap = partial(world.write_outside, program, "#!/bin/sh\necho WRONG\n")
    yield Edit("a compiler that was replaced", world.some_op(), swap, outside_repo=True)


def package_on_the_host(world: World) -> Iterator[Edit]:
    op = world.some_op()
    module = world.write_outside("site/golden_lib/__init__.py", "VALUE = 1\n")
    world.write_outside("site/golden_lib-1.0.dist-info/METADATA", "Name: golden_lib\nVersion: 1.0\n")
    world.env["PYTHONPATH"] = str(module.parents[1])
    check = "import golden_lib; assert golden_lib.VALUE == 1"
    in_child = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', '{check}'], check=True)"
    world.add_test(op, "package", world.chance.choice([check, in_child]))
    # Of another length, or Python would keep its bytecode when the file is put back within the same second.
    reinstall = partial(world.write_outside, module, "VALUE = 22\n")
    yield Edit("a package that was reinstalled under its version", op, reinstall, outside_repo=True)


def programs_on_the_path(world: World) -> Iterator[Edit]:
    """The build runs a tool through a link, as update-alternatives installs it."""
    for name, word in {"tiler-1": "sound", "tiler-2": "WRONG"}.items():
        world.write_outside(f"opt/{name}", f"#!/bin/sh\necho {word}\n")
    link = world.outside / "bin/tiler"
    link.symlink_to("../opt/tiler-1")
    world.env["PATH"] = f"{world.outside}/local:{world.env['PATH']}"
    world.repo.append("build.sh", 'tiler >> "out/libop_$1.so"')

    def relink() -> None:
        world.link(link, "../opt/tiler-2")
        world.undo.append(partial(world.link, link, "../opt/tiler-1"))

    shadow = partial(world.write_outside, "local/tiler", "#!/bin/sh\necho WRONG\n")
    yield Edit("a link to another version of a tool", world.some_op(), relink, outside_repo=True)
    yield Edit("a new program that comes first on PATH", world.some_op(), shadow, outside_repo=True)


def files_of_a_toolkit(world: World) -> Iterator[Edit]:
    """A tool reads files of its own, which nothing in the repo names."""
    world.write_outside("toolkit/conf.d/base.conf", "sound\n")
    world.write_outside("bin/stamp", f"#!/bin/sh\ncat {world.outside}/toolkit/conf.d/*\n")
    world.repo.append("build.sh", 'stamp >> "out/libop_$1.so"')
    for name, file in {"a file that a tool reads": "base", "a new file that a tool finds": "site"}.items():
        write = partial(world.write_outside, f"toolkit/conf.d/{file}.conf", "WRONG\n")
        yield Edit(name, world.some_op(), write, outside_repo=True)


def optional_package(world: World) -> Iterator[Edit]:
    op = world.some_op()
    world.env["PYTHONPATH"] = str(world.write_outside("site/other_lib.py", "").parent)
    body = "try:\n    from fast_lib import VALUE\nexcept ImportError:\n    VALUE = 1\nassert VALUE == 1"
    world.add_test(op, "accelerated", body)
    install = partial(world.write_outside, world.chance.choice(["site/fast_lib.py", "site/fast_lib/__init__.py"]))
    yield Edit("an optional package that was installed", op, partial(install, "VALUE = 2\n"), outside_repo=True)


def compiler_flags(world: World) -> Iterator[Edit]:
    name = world.chance.choice(["CXXFLAGS", "LDFLAGS", "ASCEND_OPP_PATH"])
    world.repo.append("build.sh", f'echo "${name}" >> "out/libop_$1.so"')

    def export() -> None:
        world.env[name] = "WRONG"
        world.undo.append(partial(world.env.pop, name))

    yield Edit("a variable of the toolchain", world.some_op(), export, outside_repo=True)


HOST_HABITS = [
    compiler_on_the_host,
    package_on_the_host,
    programs_on_the_path,
    files_of_a_toolkit,
    optional_package,
    compiler_flags,
]
