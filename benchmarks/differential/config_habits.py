"""What teams put in pipeline.yaml: several versions, steps of their own, known failures and shards."""

from collections.abc import Iterator

from benchmarks.differential.edits import replace_in, rewrite
from benchmarks.differential.world import Edit, World


def several_versions(world: World) -> Iterator[Edit]:
    op, world.versions = world.some_op(), ["8.5.0", "9.1.0"]
    world.write({f"versions/{version}.cfg": "sound\n" for version in (*world.versions, "9.0.0")})
    world.repo.append("build.sh", 'case $TOOLKIT in [0-9]*) cat "versions/$TOOLKIT.cfg" >> "out/libop_$1.so";; esac')

    def add_version(version: str, variable: str = "{cann}") -> None:
        targets = world.repo.pipeline["targets"]
        targets["atlas-a2"] |= {"matrix": {"cann": [*world.versions, version]}, "env": {"TOOLKIT": variable}}
        world.repo.configure(targets=targets)

    yield rewrite(world, "a file that one version reads", op, f"versions/{world.chance.choice(world.versions)}.cfg")
    yield world.chance.choice(
        [
            Edit("a new version that builds", op, lambda: add_version("9.0.0")),
            Edit("a new version that does not build", op, lambda: add_version("9.2.0")),
            Edit("a new version behind a mistyped axis", op, lambda: add_version("9.2.0", "${cann}")),
        ]
    )


def steps_of_the_repo(world: World) -> Iterator[Edit]:
    op = world.some_op()
    world.write({"docs/guide.md": "text\n", "pack/VERSION": "1\n", "pack/verify.sh": "grep -q '^[0-9]' bundle.txt\n"})
    world.top_keys["steps"] = {
        "format": {"run": "! grep -rn 'TO[D]O' ."},
        "bundle": {"run": "cat pack/VERSION > bundle.txt", "artifacts": "bundle.txt", "inputs": "pack/VERSION"},
        "verify": {"run": "sh pack/verify.sh", "inputs": "pack/verify.sh", "needs": ["bundle", "ops"]},
    }
    yield rewrite(world, "an ignored file that a step checks", op, "docs/guide.md", "TODO\n")
    yield rewrite(world, "an ignored file that stays sound", op, "docs/guide.md", "more text\n")
    yield rewrite(world, "an artifact that a later step refuses", op, "pack/VERSION", "next\n")
    yield rewrite(world, "an artifact that a later step accepts", op, "pack/VERSION", "2\n")
    yield rewrite(world, "the script of a step that needs another", op, "pack/verify.sh", "grep -q 2 bundle.txt\n")


def known_failures(world: World) -> Iterator[Edit]:
    op = world.some_op()
    path = f"tests/{op}/test_{op}_edges.py"
    source = """
        import pytest

        @pytest.fixture(scope="session")
        def card():
            yield "sound"

        def test_other(card):
            assert card

        def test_listed(card):
            assert card == "mended"
    """
    world.write({path: source})
    world.top_keys["known_failures"] = [{"op": op, "test": "test_listed", "reason": "a bug of the driver"}]
    at_exit = "import atexit, os\natexit.register(os._exit, 1)\nimport pytest"
    edits = [
        replace_in(world, "a failure beside a known one", op, path, "assert card\n", "assert not card\n"),
        replace_in(world, "a known failure that is mended", op, path, '"mended"', '"sound"'),
        replace_in(world, "a teardown after a known failure", op, path, '"sound"', '"sound"\n    raise OSError'),
        replace_in(world, "an exit status after a known failure", op, path, "import pytest", at_exit),
        Edit("a known failure that is no longer listed", op, lambda: world.repo.configure(known_failures=[])),
    ]
    yield from world.chance.sample(edits, 3)


def shards(world: World) -> Iterator[Edit]:
    op = world.some_op()
    world.test_keys["shards"] = 2
    path = f"tests/{op}/test_{op}_sizes.py"
    source = "import pytest\n\n@pytest.mark.parametrize('size', [1, 2, 3])\ndef test_size(size):\n    assert size < 9\n"
    world.write({path: source})
    for name, size in {"a failing case among shards": 9, "a passing case among shards": 8}.items():
        sizes = world.chance.sample([1, 2, 3, size], 4)
        yield replace_in(world, name, op, path, "[1, 2, 3]", str(sizes))


CONFIG_HABITS = [several_versions, steps_of_the_repo]
PYTEST_CONFIG_HABITS = [known_failures, shards]
