"""A long list of files is read by several processes, with the same result as by one."""

import subprocess
import sys
import textwrap

import pytest


def in_a_fresh_process(code):
    """Run as on a host with three cores, and without the thread that pytest-xdist has."""
    start = "import multiprocessing, os\nfrom npuci.repo.forking import in_processes\n"
    start += "os.sched_getaffinity = lambda _: {0, 1, 2}\n"
    start += "paths, parent = [str(n) for n in range(1000)], os.getpid()\n"
    return subprocess.run([sys.executable, "-c", start + textwrap.dedent(code)], capture_output=True, text=True)


def test_each_path_is_read_once_and_not_all_by_one_process():
    run = in_a_fresh_process("""
        found = list(in_processes(lambda share: ((path, os.getpid()) for path in share), paths))
        print(sorted(path for path, _ in found) == sorted(paths), len({pid for _, pid in found}) > 1)
    """)
    assert run.stdout == "True True\n", run.stderr


@pytest.mark.parametrize(
    ("mishap", "message"),
    [("raise InfrastructureError('a.h changed')", "a.h changed"), ("os.kill(os.getpid(), 9)", "was killed")],
)
def test_a_share_that_was_not_read_is_an_error_and_leaves_no_process(mishap, message):
    run = in_a_fresh_process(f"""
        from npuci.errors import InfrastructureError
        def work(share):
            if os.getpid() != parent:
                {mishap}
            yield from share
        try:
            list(in_processes(work, paths))
        except InfrastructureError as error:
            print(error, multiprocessing.active_children())
    """)
    assert message in run.stdout
    assert run.stdout.endswith("[]\n")
    assert not run.stderr


def test_a_process_with_another_thread_does_not_fork():
    run = in_a_fresh_process("""
        import threading
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        print(set(in_processes(lambda share: (os.getpid() for _ in share), paths)) == {parent})
    """)
    assert run.stdout == "True\n", run.stderr
