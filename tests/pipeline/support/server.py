"""A real `npuci serve` on loopback.

with Server(tmp_path / "server", {"ops": {"clone": str(repo.root)}}) as server:  # a team's
    run = server.ended(commit=repo.commit())
    page = server.get(f"/runs/{run.id}")

with Server.of_checkout(repo) as server:  # with no settings
    ...
"""

import time
from contextlib import closing
from pathlib import Path

import requests
import yaml

from npuci.server.database import open_database
from npuci.server.home import DATABASE_FILE
from npuci.server.queue.changes import Changes
from npuci.server.queue.store import RunStore
from support import free_port
from support.hub import Service
from support.repo import Repo, wait_until

TOKEN = "api-token-0123456789"  # of `tests`, which may act
BEARER = {"Authorization": f"Bearer {TOKEN}"}
QUICK_POLL = 0.5


def eventually(condition):
    """`wait_until`, for a condition that costs something to try. It is tried ever less often."""
    started = time.monotonic()
    return wait_until(lambda: condition() or time.sleep(min((time.monotonic() - started) / 4, 1)), 180)


class Server:
    def __init__(self, folder, repos, environ=None, **settings):
        """`repos` and `settings` are keys of server.yaml. `environ` adds to the process's variables."""
        self.host = Repo(Path(folder))
        self.host.env |= {"API_TOKEN": TOKEN} | (environ or {})
        self.home = self.host.root / "home"
        self.listen = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.listen}"
        self.service = None
        self._options = {}
        self._arguments = ["--dir", self.home]
        if repos:
            del self.host.env["NPUCI_CACHE"]
            self.settings = {"version": 1, "listen": self.listen, "tokens": {"tests": {"env": "API_TOKEN"}}}
            self.configure(repos={name: {"poll": QUICK_POLL} | repo for name, repo in repos.items()}, **settings)

    @classmethod
    def of_checkout(cls, repo):
        server = cls(repo.root.with_name(f"{repo.root.name}-server"), None, repo.env)
        server.home = repo.root / "reports/server"
        server._options, server._arguments = {"cwd": repo.root}, ["--listen", server.listen]
        return server

    def configure(self, **keys):
        """Replace top-level keys of server.yaml. The next start reads them."""
        self.settings |= keys
        self.host.write({"home/server.yaml": yaml.safe_dump(self.settings)})

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, error, *_):
        self.stop()
        if error:
            print(self.log)
        else:
            assert "Traceback" not in self.log, self.log

    def start(self):
        self.service = Service(self.host, "serve", *self._arguments, **self._options)
        self.service.wait_for("Serving")
        return self

    def stop(self):
        """Returns its exit status."""
        return self.service and self.service.stop()

    def kill(self):
        self.service.process.kill()
        self.service.process.wait()

    @property
    def log(self):
        return self.service.log

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=60, **options)

    def post(self, path, *, headers=BEARER, **options):
        return requests.post(self.url + path, headers=headers, timeout=60, **options)

    def read(self, ask):
        """What `ask` makes of the server's store."""
        with closing(open_database(self.home / DATABASE_FILE)) as database:
            return ask(RunStore(database, Changes()))

    def runs(self, **tests):
        """The stored runs, oldest first. `tests` are as for `RunStore.runs`."""
        return self.read(lambda store: store.runs(**tests, limit=None))[::-1]

    def jobs(self, run):
        """The run's jobs, by op and target."""
        return {tuple(job.id): job for job in self.read(lambda store: store.jobs(run.id))}

    def reaches(self, *states, after=None, **tests):
        """Waits until the newest such run, later than the run `after`, is in one of the states."""

        def found():
            assert self.service.process.poll() is None, self.log
            newest = self.read(lambda store: store.runs(**tests, limit=1))
            return next((run for run in newest if run.state in states and run.id > getattr(after, "id", 0)), None)

        return eventually(found)

    def ended(self, **tests):
        return self.reaches("finished", "cancelled", **tests)
