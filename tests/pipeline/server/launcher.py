"""Starts `npuci serve` many times for the price of one import, as forks of a process that has loaded it."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

_STORED = {"Candidate", "JobRecord", "JobResult", "Proof", "Run", "RunEnding", "StepResult", "StoredTests", "Synopsis"}


class Launcher:
    def __init__(self, process, is_earlier):
        self._process = process
        self.is_earlier = is_earlier  # a release that has neither steps nor variants
        self._lock = threading.Lock()

    def start(self, home, environ, log):
        """Returns the server's process id."""
        return self._ask(home=str(home), environ=environ, log=str(log))

    def kill(self, pid):
        self._ask(pid=pid)

    def _ask(self, **order):
        with self._lock:
            print(json.dumps(order), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())


@contextmanager
def launcher(source=None):
    """`source` is the src/ of another version of npuci. Servers that are left end with it."""
    environ = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environ}
    with subprocess.Popen([sys.executable, "-P", __file__, "cold" if source else "warm"], **options) as process:
        yield Launcher(process, bool(source))


def _obey():
    import npuci.cli
    import npuci.tasks.serve_run

    if sys.argv[1:] == ["warm"]:
        _warm_up()
    gc.freeze()
    running = set()
    for order in map(json.loads, sys.stdin):
        if pid := order.get("pid"):
            running.remove(pid)
            _kill(pid)
        elif pid := os.fork():
            running.add(pid)
        else:
            _become_server(**order)
            npuci.cli.main()
            os._exit(0)
        print(pid, flush=True)
    for pid in running:
        _kill(pid)


def _warm_up():
    """Load what each server would load for its first run, and spare its steps the stamping of this host's software.

    That would be half of a history's cost, and no history changes it.
    """
    import anyio._backends._asyncio  # noqa: F401

    import npuci.execute.cards.ascend
    import npuci.run.batch
    from npuci.config.pipeline import Pipeline
    from npuci.execute.environments.host import Host
    from npuci.report.files import Reports

    Reports.warm_up()
    Pipeline.model_rebuild()
    for module in [module for name, module in sys.modules.items() if name.startswith("npuci.")]:
        for name in _STORED & vars(module).keys():
            npuci.serialise._adapter(getattr(module, name))
    Host._record_reach = Host._record_opened = lambda *_: None


def _become_server(home, environ, log):
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for number, file in enumerate((os.open(os.devnull, os.O_RDONLY), output, output)):
        os.dup2(file, number)
    source = {name: value for name, value in os.environ.items() if name == "PYTHONPATH"}
    os.environ.clear()
    os.environ.update(environ | source)
    sys.argv = ["npuci", "serve", "--dir", home]


def _kill(pid):
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


if __name__ == "__main__":
    _obey()
