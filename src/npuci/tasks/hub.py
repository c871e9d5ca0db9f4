"""Defines the tasks `hub.init`, `hub.serve`, `hub.enroll`, `hub.revoke`, `runner` and `pools`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from invoke.collection import Collection
from invoke.context import Context

from npuci.extras import require_extra
from npuci.hub import VARIABLE
from npuci.tasks.base import need, npuci_task
from npuci.tasks.credentials import required_hub_credentials
from npuci.tasks.stdout import print_json, print_lines

if TYPE_CHECKING:
    from npuci.hub.server.home import Home

# ruff: noqa: A002 - a parameter's name is its flag's

_DIR = {"dir": "The hub's folder, which holds its settings, keys, queue and blobs."}


def _init(
    _: Context,
    dir: str = "",
    address: str = "",
    listen: str | None = None,
    temporal: str | None = None,
    namespace: str = "",
) -> None:
    """Set up the server of the hardware pools in a folder: hub.yaml, and a certificate authority of its own."""
    need(dir=dir, address=address)
    require_extra("pools")
    from npuci.hub.server.home import Home

    existing = {key: value for key, value in {"address": temporal, "namespace": namespace}.items() if value}
    settings = {"version": 1, "address": address, "listen": listen, "temporal": existing}
    Home.create(Path(dir), {key: value for key, value in settings.items() if value})
    print(f"Made a hub for {address}. Next:\n  npuci hub.serve --dir {shlex.quote(dir)}")
    print(f"  npuci hub.enroll --dir {shlex.quote(dir)} --name NAME --out FILE")


def _serve(_: Context, dir: str = "") -> None:
    """Run the hub until SIGTERM or Ctrl-C. Needs `nginx` and `temporal` on PATH."""
    home = _home(dir)
    from npuci.hub.server.serve import serve

    serve(home)


def _enroll(_: Context, dir: str = "", name: str = "", out: str = "", guest: bool = False) -> None:
    """Write the credentials file of a runner or a client. It works at once."""
    need(name=name, out=out)
    _home(dir).enroll(name, "guest" if guest else "member", Path(out).expanduser())
    print(f"Wrote {out}. It holds a private key: copy it to that host alone, and set {VARIABLE} to its path there.")


def _revoke(_: Context, dir: str = "", name: str = "") -> None:
    """Shut out, at once, every credentials file that was issued under a name."""
    need(name=name)
    print(f"Revoked the credentials of '{name}' ({_home(dir).revoke(name)} issued).")


def _home(folder: str) -> Home:
    need(dir=folder)
    require_extra("pools")
    from npuci.hub.server.home import Home

    return Home(Path(folder))


_INIT = {
    "address": "HOST:PORT at which runners and clients reach the hub.",
    "listen": "HOST:PORT to listen on. Default: the address if it is loopback, else its port on every interface.",
    "temporal": "HOST:PORT of an existing Temporal server to use. Default: the hub runs its own.",
    "namespace": "The namespace on that server. Default: default.",
}
_ENROLL = {
    "name": "Whose they are, for the log and for hub.revoke.",
    "out": "The file to write.",
    "guest": "May run jobs and read the cache, but neither write cached results nor be a runner.",
}
hub = Collection("hub")
hub.add_task(npuci_task(name="init", help=_DIR | _INIT)(_init))
hub.add_task(npuci_task(name="serve", help=dict(_DIR))(_serve))
hub.add_task(npuci_task(name="enroll", help=_DIR | _ENROLL)(_enroll))
hub.add_task(npuci_task(name="revoke", help=_DIR | {"name": "The name given to hub.enroll."})(_revoke))


@npuci_task(
    help={
        "pool": "The pool to serve: runners/POOL.yaml here, else that pool of this repo's pipeline.yaml.",
        "file": "The pool's file, if it is elsewhere.",
        "name": "This runner's name in results and in `pools`. Default: the host's name.",
    }
)
def runner(_: Context, pool: str = "", file: str | None = None, name: str | None = None) -> None:
    """Serve this host's cards to the hub that NPUCI_HUB names, one job per card.

    SIGTERM or Ctrl-C lets the running jobs finish. A second one hands them back to the hub.
    """
    need(pool=pool)
    require_extra("pools")
    from npuci.host.pools import find_pool, serve_pool

    configured = find_pool(pool, Path(file).expanduser() if file else None)
    serve_pool(required_hub_credentials(), pool, configured, name)


@npuci_task(help={"json": "Print JSON, for programs."})
def pools(_: Context, json: bool = False) -> None:
    """Show the runners, cards and queues of the hub that NPUCI_HUB names."""
    credentials = required_hub_credentials()
    import asyncio

    from npuci.host.pools import expected_pools, pools_json, pools_lines
    from npuci.hub.client.health import hub_status

    found, expected = asyncio.run(hub_status(credentials)), expected_pools()
    if json:
        print_json(pools_json(found, expected))
    else:
        print_lines(pools_lines(found, expected))
