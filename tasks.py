"""npuci's tasks, plus this repo's own `check`."""

import shlex
import sys

from invoke import task

from npuci.tasks import namespace


@task(
    help={
        "tests": "Arguments for pytest, such as a folder or `-k name`.",
        "quick": "Only the tests in tests/pipeline/quick.txt, which need no server or compiler: about two minutes.",
    }
)
def check(context, tests="", quick=False):
    """Lint, types, import layers and npuci's own tests."""
    python = shlex.quote(sys.executable)
    if quick:
        tests = f"-n auto @tests/pipeline/quick.txt {tests}"
    elif not tests:
        tests = "-n 4 --dist loadgroup"  # many tests wait on servers, so this keeps two cores busy
    imports = "-c 'from importlinter.cli import lint_imports_command as main; main()' --no-logo"
    for command in (
        "-m ruff check",
        "-m ruff format --check",
        "-m mypy",
        imports,
        f"-m pytest {tests}",
    ):
        context.run(f"{python} {command}", echo=True, in_stream=False)


@task(help={"only": "One benchmark's name, with its arguments."})
def bench(context, only=""):
    """Run the benchmarks. Each prints its ratio beside its goal."""
    context.run(f"{shlex.quote(sys.executable)} -u -m benchmarks {only}", in_stream=False)


@task
def schemas(_):
    """Write the generated files: the schemas and the tables of keys and flags in docs/, and the example workflows."""
    from docs.generate import generated_files

    for path, text in generated_files().items():
        path.write_text(text)


namespace.add_task(check)
namespace.add_task(bench)
namespace.add_task(schemas)
