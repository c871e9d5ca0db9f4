"""Defines the tasks `serve`, `server.init`, `server.check` and `server.backup`."""

from __future__ import annotations

import shlex
from pathlib import Path

from invoke.collection import Collection
from invoke.context import Context

from npuci.errors import Exit
from npuci.extras import require_extra
from npuci.tasks.base import need, npuci_task
from npuci.tasks.stdout import print_lines

# ruff: noqa: A002 - a parameter's name is its flag's

_DIR = {"dir": "The server's folder, which holds server.yaml and all of its state."}


@npuci_task(help=_DIR | {"listen": "HOST:PORT to listen on. Default: as server.yaml says, else 127.0.0.1:8010."})
def serve(_: Context, dir: str = "", listen: str = "") -> None:
    """Show this checkout's runs in the browser, live. With --dir, be a team's server, which starts runs itself.

    It runs until SIGTERM or Ctrl-C. Runs that are going then are taken up at the next start.
    """
    require_extra("server")
    from npuci.tasks.serve_run import run_server

    run_server(Path(dir) if dir else None, listen)


def _init(
    _: Context,
    dir: str = "",
    clone: str = "",
    forge: str = "",
    listen: str = "",
    url: str = "",
    nightly: str = "",
    timezone: str = "",
) -> None:
    """Write server.yaml for a team's server that watches one repo. It overwrites nothing."""
    need(dir=dir, clone=clone)
    require_extra("server")
    from npuci.server.upkeep.draft import Wishes, write_settings

    settings = write_settings(Path(dir).expanduser(), Wishes(clone, forge, listen, url, nightly, timezone))
    print(f"Wrote {Path(dir, 'server.yaml')}. Next:")
    for repo in (repo for repo in settings.repos.values() if repo.forge):
        print(f"  set {repo.token_env} to a token of an account that may push to {repo.repo}")
        print(f"  set {repo.webhook_secret_env} to a long random text, which is the webhook's secret")
    print(f"  npuci server.check --dir {shlex.quote(dir)}\n  npuci serve --dir {shlex.quote(dir)}")


def _check(_: Context, dir: str = "") -> Exit:
    """Check server.yaml, its variables, the hub, and that each repo can be fetched, planned and posted to.

    Exit status: 0 ready, perhaps with warnings; 2 the settings are wrong; 3 a repo or the hub cannot be reached.
    """
    need(dir=dir)
    require_extra("server")
    from npuci.tasks.serve_run import run_check

    return run_check(Path(dir))


def _backup(_: Context, dir: str = "", out: str = "", logs: bool = True) -> None:
    """Copy a server's settings, runs and history to a new folder, while it runs. To restore, serve that folder."""
    need(dir=dir, out=out)
    require_extra("server")
    from npuci.server.home import ServerHome
    from npuci.server.upkeep.backup import back_up

    foreign = back_up(ServerHome.of_team(Path(dir)), Path(out), logs=logs)
    print(f"Wrote {out}.")
    if names := sorted({str(Path(*path.parts[:2])) for path in foreign}):
        print_lines([f"Left out, as they may hold secrets: {', '.join(names)}. Put them back when you restore it."])


_INIT = {
    "clone": "The repo's git URL or path.",
    "forge": "github, gitlab, gitea, forgejo, gitee or gitcode. Default: known for their public services, else none.",
    "listen": "HOST:PORT to listen on. Default: 127.0.0.1:8010.",
    "url": "The address at which people reach the server. Default: from --listen.",
    "nightly": 'When the nightly starts, as for cron: "17 2 * * *". Default: never.',
    "timezone": "The nightly's time zone, such as Asia/Shanghai. Default: UTC.",
}
_BACKUP = {"out": "The folder to make.", "logs": "Copy the runs' logs and artifacts too, as by default."}
server = Collection("server")
server.add_task(npuci_task(name="init", help=_DIR | _INIT)(_init))
server.add_task(npuci_task(name="check", help=dict(_DIR))(_check))
server.add_task(npuci_task(name="backup", help=_DIR | _BACKUP)(_backup))
