"""How real builds and tests use signals, background jobs and their home folder."""

from collections.abc import Iterator
from functools import partial

from benchmarks.differential.edits import rewrite
from benchmarks.differential.world import Edit, World

_BUSY_SHELL = """
    for round in $(seq 25); do
        true & true &
        for look in 1 2 3 4 5 6 7 8 9 10 11 12; do [ -f build.sh ] || exit 1; done
    done
    wait
"""
_TIMER = """
    import os, signal

    def test_under_a_timer():
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        found = all(os.path.exists(__file__) for _ in range(2000))
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert found
"""


def background_jobs(world: World) -> Iterator[Edit]:
    world.write({"tools/jobs.sh": "true & wait $!\n"})
    world.repo.append("build.sh", "sh tools/jobs.sh")
    scripts = {
        "a build that looks for files while its jobs end": _BUSY_SHELL,
        "a background job that fails": "false & wait $!\n",
        "a background job that outlives the build": "sleep 0.3 >/dev/null 2>&1 &\n",
        "a pipe whose reader leaves early": '[ "$( (yes; echo $? >&3) 3>&2 2>&1 | head -1)" = y ] 2>/dev/null\n',
        "a build that a signal ends": "kill -TERM $$\n",
        "a build that traps a signal": "trap 'exit 0' INT USR1\nkill -USR1 $$\nexit 1\n",
    }
    for name in world.chance.sample(sorted(scripts), 3):
        yield rewrite(world, name, world.some_op(), "tools/jobs.sh", scripts[name])


def signals_in_tests(world: World) -> Iterator[Edit]:
    op = world.some_op()
    path = f"tests/{op}/test_{op}_signals.py"
    yield rewrite(world, "a test under a timer's signals", op, path, _TIMER)
    killed = f"import os\n\ndef test_dies():\n    os.kill(os.getpid(), {world.chance.choice([6, 9, 11, 15])})\n"
    yield rewrite(world, "a test that a signal ends", op, path, killed)


def compiled_into_the_home(world: World) -> Iterator[Edit]:
    """A test compiles a helper once and keeps it, as torch's JIT does."""
    op = world.some_op()
    world.write({f"tests/{op}/helper.cpp": "// sound\n"})
    body = f"""
        import os
        library = os.path.expanduser("~/helper.so")
        if not os.path.exists(library):
            with open(library, "w") as made:
                made.write(open("tests/{op}/helper.cpp").read())
        assert "WRONG" not in open(library).read()
    """
    world.add_test(op, "jit", body)
    yield rewrite(world, "a source that a JIT has compiled before", op, f"tests/{op}/helper.cpp")


def sources_that_a_test_reads(world: World) -> Iterator[Edit]:
    op = world.some_op()
    folder = world.source(op).rpartition("/")[0]
    world.write({f"{folder}/tiling.h": "// sound\n"})
    body = f"import glob\nfor path in glob.glob('{folder}/*.h'):\n    assert 'WRONG' not in open(path).read()"
    world.add_test(op, "headers", body)
    yield rewrite(world, "a header that a test's glob finds", op, f"{folder}/tiling.h")
    yield Edit("a comment in such a header", op, partial(world.repo.append, f"{folder}/tiling.h"))


PROCESS_HABITS = [background_jobs, signals_in_tests, compiled_into_the_home, sources_that_a_test_reads]
