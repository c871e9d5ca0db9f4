"""A real Gitea on loopback, with SQLite."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import requests
from support import free_port, require
from support.repo import wait_until

SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Warn
"""


@dataclass
class Gitea:
    url: str
    token: str
    others: dict = field(default_factory=dict)  # the same server as each further user reaches it

    def call(self, method, path, **body):
        headers = {"Authorization": f"token {self.token}"}
        return requests.request(method, f"{self.url}/api/v1{path}", json=body or None, headers=headers, timeout=60)

    def json(self, method, path, **body):
        reply = self.call(method, path, **body)
        assert reply.ok, reply.text
        return reply.json()

    def is_up(self):
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/api/healthz", timeout=60).ok
        return False


@contextmanager
def gitea_server(*others):
    """Its users are `ci` and those named. Gitea refuses to run as root."""
    program = require("gitea")
    user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        (folder / "app.ini").write_text(SETTINGS.format(user=user.pw_name, folder=folder, port=port))
        options = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": name, "USER": user.pw_name}}
        if not os.getuid():
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            # Installed under root's home, the program is out of another user's reach.
            program = shutil.copy(program, folder)
            for path in (folder, folder / "app.ini", program):
                os.chown(path, user.pw_uid, user.pw_gid)
        command = [program, "--work-path", name, "--config", f"{name}/app.ini"]

        def gitea(words):
            done = subprocess.run([*command, *words.split()], capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        def add_user(login):
            account = f"--username {login} --email {login}@example.invalid"
            gitea(f"admin user create {account} --random-password --must-change-password=false")
            scopes = "write:repository,write:issue,write:user"
            token = gitea(f"admin user generate-access-token --username {login} --scopes {scopes} --raw").split()[-1]
            return Gitea(f"http://127.0.0.1:{port}", token)

        gitea("migrate")
        server = add_user("ci")
        server.others = {login: add_user(login) for login in others}
        with subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL, **options) as process:
            try:
                wait_until(server.is_up)
                yield server
            finally:
                process.kill()
