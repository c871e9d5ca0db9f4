"""How real op repos keep and find their files."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from support.repo import Repo

from benchmarks.differential.edits import rewrite, some_folder
from benchmarks.differential.text_ops import OPS
from benchmarks.differential.world import Edit, World


def included_headers(world: World) -> Iterator[Edit]:
    op = world.some_op()
    outer = f"{some_folder(world, op, 'include')}/outer.h"
    inner = world.chance.choice([f"applications/llm/{world.some_op()}", some_folder(world, op, "include")]) + "/inner.h"
    kernel = world.repo.kernel(op)
    world.repo.append(kernel, f'#include "{os.path.relpath(outer, Path(kernel).parent)}"')
    world.write({outer: f'#include "{os.path.relpath(inner, Path(outer).parent)}"\n', inner: "// sound\n"})
    yield rewrite(world, "a header of a header", op, inner)
    yield Edit("a deleted header", op, (world.repo.root / inner).unlink)
    yield rewrite(world, "a kernel", op, kernel)


def globbed_data(world: World) -> Iterator[Edit]:
    op = world.some_op()
    folder = some_folder(world, op, "golden")
    world.write({f"{folder}/small.json": "[1]\n"})
    listing = world.chance.choice(
        [
            f"__import__('glob').glob('{folder}/*.json')",
            f"__import__('pathlib').Path('{folder}').glob('*.json')",
            f"__import__('pathlib').Path(__file__).parents[2].joinpath(*{folder.split('/')}).rglob('*')",
        ]
    )
    world.add_test(op, "golden", f"for path in {listing}:\n    assert 'WRONG' not in open(path).read()")
    yield rewrite(world, "a new file that a test's glob finds", op, f"{folder}/large.json")
    yield rewrite(world, "a file that a test's glob finds", op, f"{folder}/small.json")


def computed_name(world: World) -> Iterator[Edit]:
    op = world.some_op()
    folder = some_folder(world, op, "limits")
    body = f"""
        import os
        path = os.path.join(*{folder.split("/")}, os.environ["NPUCI_OP"] + ".txt")
        assert not os.path.exists(path) or "WRONG" not in open(path).read()
    """
    world.add_test(op, "limits", body)
    yield rewrite(world, "an optional file with a computed name", op, f"{folder}/{op}.txt")


def python_helper(world: World) -> Iterator[Edit]:
    op = world.some_op()
    world.write({"helpers/__init__.py": "", "helpers/reference.py": "from helpers.scale import SCALE\n"})
    world.write({"helpers/scale.py": "SCALE = 1\n"})
    loading = world.chance.choice(
        [
            "from helpers import reference",
            "reference = __import__('importlib').import_module('helpers.' + 'reference')",
            "import sys; sys.path.append('helpers'); import reference",
        ]
    )
    world.add_test(op, "reference", f"{loading}\nassert reference.SCALE == 1")
    yield rewrite(world, "a module of a helper", op, "helpers/scale.py", "SCALE = 2\n")
    yield rewrite(world, "a package's __init__.py", op, "helpers/__init__.py", "raise ImportError\n")


def shared_with_one_known_user(world: World) -> Iterator[Edit]:
    """One op names the file outright, which must not hide that the other computes its name."""
    known, hidden = world.chance.sample(OPS, 2)
    world.write({"shapes/table.py": "ROWS = 1\n"})
    world.add_test(known, "table", "import shapes.table")
    body = "import glob, runpy\nfor path in glob.glob('shapes/*.py'):\n    assert runpy.run_path(path)['ROWS'] == 1"
    world.add_test(hidden, "tables", body)
    yield rewrite(world, "a file that one op imports and another globs", hidden, "shapes/table.py", "ROWS = 2\n")


def build_reads_a_folder(world: World) -> Iterator[Edit]:
    folder = world.chance.choice(["cmake/flags", "options", "applications/flags"])
    world.write({f"{folder}/base.txt": "-O2\n"})
    world.repo.append(
        "build.sh", f'for file in {folder}/*; do [ ! -f "$file" ] || cat "$file" >> "out/libop_$1.so"; done'
    )
    yield rewrite(world, "a new file that the build's glob finds", world.some_op(), f"{folder}/extra.txt")


def executable_script(world: World) -> Iterator[Edit]:
    world.write({"tools/stamp.sh": "#!/bin/sh\n"})
    script = world.repo.root / "tools/stamp.sh"
    script.chmod(0o755)
    world.build_lines.append("tools/stamp.sh")
    yield Edit("a script that is no longer executable", world.some_op(), partial(script.chmod, 0o644))
    yield Edit("a renamed script", world.some_op(), partial(script.rename, script.with_name("mark.sh")))


def links(world: World) -> Iterator[Edit]:
    op = world.some_op()
    world.write({"store/v1/case.txt": "sound\n", "store/v2/case.txt": "WRONG\n"})
    world.link(f"tests/{op}/cases", "../../store/v1")
    world.add_test(op, "linked", f"assert 'WRONG' not in open('tests/{op}/cases/case.txt').read()")
    yield rewrite(world, "a file behind a link", op, "store/v1/case.txt")
    yield Edit("a link that leads elsewhere", op, partial(world.link, f"tests/{op}/cases", "../../store/v2"))


def link_to_outside(world: World) -> Iterator[Edit]:
    op = world.some_op()
    wrong = world.write_outside("data/wrong.txt", "WRONG\n")
    path = f"tests/{op}/optional.txt"
    body = f"import os\nassert not os.path.exists('{path}') or 'WRONG' not in open('{path}').read()"
    world.add_test(op, "optional", body)
    yield Edit("a new link out of the repo", op, partial(world.link, path, wrong))


def ops_that_no_job_covers(world: World) -> Iterator[Edit]:
    failing = "def test_new():\n    assert False\n"
    without_arch = {"applications/llm/new/new.asc": "// new\n", "tests/new/test_new.py": failing}
    yield Edit("a new op with no arch folder", "new", partial(world.write, without_arch))
    yield rewrite(world, "a test that no op owns", "stray", "tests/stray/test_stray.py", failing)


def python_op_that_no_job_covers(world: World) -> Iterator[Edit]:
    world.write({"pyops/__init__.py": "", "pyops/query.py": "ANSWER = 1\n"})
    world.add_test("query", "answer", "from pyops.query import ANSWER\nassert ANSWER == 1")
    yield rewrite(world, "a module that only unowned tests use", "query", "pyops/query.py", "ANSWER = 2\n")


def command_of_two_lines(world: World) -> Iterator[Edit]:
    world.write({"checks/style.sh": "true\n"})
    world.chance.choice([world.build_lines, world.test_lines]).insert(0, "sh checks/style.sh")
    yield rewrite(world, "the first line of a command", world.some_op(), "checks/style.sh", "false\n")


def sparse_checkout(world: World) -> Iterator[Edit]:
    op = world.some_op()

    def leave_out() -> None:
        world.repo.commit()
        left_out = [f"!/applications/llm/{op}/", f"!/tests/{op}/"]
        world.repo.git("sparse-checkout", "set", "--no-cone", "/*", *left_out)
        world.undo.append(partial(world.repo.git, "sparse-checkout", "disable"))

    breaking = partial(world.repo.append, world.repo.kernel(op), "WRONG")
    yield Edit("an op that a sparse checkout lacks", op, breaking, then_in_checkout=leave_out)


def helper_of_another_op(world: World) -> Iterator[Edit]:
    user, owner = world.chance.sample(OPS, 2)
    world.write({f"tests/{owner}/tolerances.py": "LIMIT = 1\n", f"tests/{owner}/形状 1.txt": "sound\n"})
    loading = world.chance.choice(
        [
            f"from tests.{owner}.tolerances import LIMIT",
            f"import sys; sys.path.append('tests/{owner}'); import tolerances",
        ]
    )
    world.add_test(user, "borrowed", loading)
    world.add_test(owner, "shapes", f"assert 'WRONG' not in open('tests/{owner}/形状 1.txt').read()")
    yield rewrite(world, "a helper among another op's tests", user, f"tests/{owner}/tolerances.py", "raise OSError\n")
    yield rewrite(world, "a file with a space and Chinese in its name", owner, f"tests/{owner}/形状 1.txt")


def module_that_can_be_shadowed(world: World) -> Iterator[Edit]:
    op = world.some_op()
    world.add_test(op, "colours", "import colorsys\nassert colorsys.ONE_THIRD")
    path = world.chance.choice(["colorsys.py", "colorsys/__init__.py"])
    yield rewrite(world, "a new module that shadows the standard library's", op, path, "ONE_THIRD = 0\n")


def file_that_overrides_another(world: World) -> Iterator[Edit]:
    op = world.some_op()
    override = f"{some_folder(world, op, 'local')}/tiling.cfg"
    world.write({override: "sound\n", "defaults/tiling.cfg": "WRONG\n"})
    body = f"""
        import os
        folder = next(filter(os.path.isdir, [os.path.dirname("{override}"), "defaults"]))
        assert "WRONG" not in open(os.path.join(folder, "tiling" + os.extsep + "cfg")).read()
    """
    world.add_test(op, "override", body)
    yield Edit("a deleted file that hid another", op, partial(shutil.rmtree, (world.repo.root / override).parent))


def settings_that_the_build_computes(world: World) -> Iterator[Edit]:
    """The build finds each op's file by a variable, and the other op's test names it outright."""
    op, other = world.chance.sample(OPS, 2)
    world.write({f"tuning/{name}.cfg": "sound\n" for name in OPS})
    world.add_test(other, "tuning", f"open('tuning/{op}.cfg')")
    world.repo.append("build.sh", "settings=tuning")
    place = world.chance.choice(['"$settings/$1".*', '"$(pwd)/tuning/${1}.cfg"', '$(find tuning -name "$1.*")'])
    world.repo.append("build.sh", f'cat /dev/null {place} >> "out/libop_$1.so" || true')
    yield rewrite(world, "a file whose name the build computes", op, f"tuning/{op}.cfg")


def list_of_cases(world: World) -> Iterator[Edit]:
    """One op's test names a file outright, and the other's reads its name from a list."""
    op, other = world.chance.sample(OPS, 2)
    listing = f"tests/{op}/listed.{world.chance.choice(['txt', 'csv', 'yaml'])}"
    world.write({"corpus/large.npy": "sound\n", listing: "corpus/large.npy\n"})
    world.add_test(other, "corpus", "open('corpus/large.npy')")
    body = f"""
        import os
        for path in filter(os.path.exists, open("{listing}").read().split()):
            assert "WRONG" not in open(path).read()
    """
    world.add_test(op, "listed", body)
    yield rewrite(world, "a file that a list of cases names", op, "corpus/large.npy")


def files_that_git_overlooks(world: World) -> Iterator[Edit]:
    op = world.some_op()
    path = f"{some_folder(world, op, 'vectors')}/inputs.dat"
    world.write({path: "sound\n"})
    world.repo.git("add", path)
    world.repo.append(".gitignore", "*.dat")
    world.add_test(op, "vectors", f"assert 'WRONG' not in open('{path}').read()")
    flag = world.chance.choice(["assume-unchanged", "skip-worktree"])

    def edit_unseen() -> None:
        world.repo.git("update-index", f"--{flag}", path)
        world.undo.append(partial(world.repo.git, "update-index", f"--no-{flag}", path))
        world.write({path: "WRONG\n"})

    yield rewrite(world, "a tracked file that .gitignore names", op, path)
    yield Edit("a file that git is told not to look at", op, edit_unseen)


def document_that_the_build_reads(world: World) -> Iterator[Edit]:
    path, place = world.chance.choice([("docs/tables/sizes.csv", "docs/tables/*.csv"), ("LIMITS.md", "LIMITS.md")])
    world.repo.append("build.sh", f'cat {place} >> "out/libop_$1.so" || true')
    if world.chance.random() < 0.5:
        world.write({path: "sound\n"})
    yield rewrite(world, "an ignored file that the build can do without", world.some_op(), path)


def files_that_git_lists(world: World) -> Iterator[Edit]:
    op, world.asks_git = world.some_op(), True
    body = """
        import subprocess
        for path in subprocess.run(["git", "ls-files", "-z"], capture_output=True, text=True).stdout.split("\\0"):
            assert not path.endswith("lock") or "WRONG" not in open(path).read()
    """
    world.add_test(op, "locks", body)
    folder = world.chance.choice(["docs", "tests", *(f"applications/llm/{name}" for name in OPS)])
    yield rewrite(world, "a file that a test has git list", op, f"{folder}/versions.lock")


def name_in_compiled_code(world: World) -> Iterator[Edit]:
    """One op's test names a file outright, and a program of the other's puts its name together."""
    op, other = world.chance.sample(OPS, 2)
    program = f"""
        int sprintf(char*, const char*, ...), open(const char*, int, ...), read(int, char*, long);
        int main() {{
            char name[99], first = 0;
            sprintf(name, "blocks/%s.bin", "{op}");
            read(open(name, 0), &first, 1);
            return first == 'W';
        }}
    """
    world.write({f"tests/{op}/blocks.c": program, f"blocks/{op}.bin": "sound\n"})
    world.add_test(other, "block", f"open('blocks/{op}.bin')")
    world.add_test(op, "program", f"import os\nassert not os.system('gcc tests/{op}/blocks.c -o out/run && out/run')")
    yield rewrite(world, "a file whose name compiled code puts together", op, f"blocks/{op}.bin")


def submodule(world: World) -> Iterator[Edit]:
    op = world.some_op()
    library = Repo(world.folder / "library")
    library.git("init", "-q", "-b", "main")
    for text in ("WRONG\n", "sound\n"):
        library.write({"tables/gemm.txt": text})
        library.commit()
    world.repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.root, "third_party/lib")
    body = "import glob\nassert not any('WRONG' in open(path).read() for path in glob.glob('third_party/*/tables/*'))"
    world.add_test(op, "library", body)

    def move_pointer() -> None:
        world.repo.git("-C", "third_party/lib", "checkout", "-q", "main~")
        world.undo.append(partial(world.repo.git, "-C", "third_party/lib", "checkout", "-q", "main"))

    def leave_out() -> None:
        world.repo.commit()
        world.repo.git("submodule", "--quiet", "deinit", "-f", "third_party/lib")
        world.undo.append(partial(world.repo.git, "submodule", "--quiet", "update", "--init"))

    yield Edit("a submodule's pointer", op, move_pointer)
    yield Edit("a submodule that is not checked out", op, move_pointer, then_in_checkout=leave_out)


FILE_HABITS = [
    included_headers,
    globbed_data,
    computed_name,
    python_helper,
    shared_with_one_known_user,
    build_reads_a_folder,
    executable_script,
    links,
    link_to_outside,
    ops_that_no_job_covers,
    python_op_that_no_job_covers,
    command_of_two_lines,
    sparse_checkout,
    helper_of_another_op,
    module_that_can_be_shadowed,
    file_that_overrides_another,
    settings_that_the_build_computes,
    list_of_cases,
    files_that_git_overlooks,
    document_that_the_build_reads,
    files_that_git_lists,
    name_in_compiled_code,
    submodule,
]
