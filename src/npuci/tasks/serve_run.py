"""Carries out `serve` and `server.check`. Both first take the secrets out of the variables."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from npuci.config.load import find_root
from npuci.errors import Exit, UsageError
from npuci.files import ignore_in_git
from npuci.forge.context import TOKEN_VARIABLES
from npuci.hub.credentials import split_address
from npuci.hub.service import hide_from_jobs, log_to_stdout
from npuci.server.core import log
from npuci.server.home import ServerHome
from npuci.server.serve import serve
from npuci.server.upkeep.checkup import check_server
from npuci.tasks.credentials import hub_credentials
from npuci.tasks.process import history_file, resources, run_until_signal
from npuci.tasks.stdout import print_lines

# Of git's variables, only those that say how to reach a remote are kept.
_GIT_TRANSPORT = ("GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_EXEC_PATH")


def run_server(folder: Path | None, listen: str) -> None:
    home = ServerHome.of_team(folder) if folder else ServerHome.of_checkout(find_root(), history_file())
    if listen:
        try:
            split_address(listen)
        except ValueError as error:
            raise UsageError(f"--listen: {error}.") from None
        home = replace(home, settings=home.settings.model_copy(update={"listen": listen}))
    secrets = take_secrets(home)
    if complaint := home.settings.lack_of(secrets):
        raise UsageError(complaint)
    if home.checkout:
        ignore_in_git(home.folder.parent)
    else:
        isolate(home)
    log_to_stdout(log)
    run_until_signal(partial(serve, home, resources(), secrets))


def run_check(folder: Path) -> Exit:
    home = ServerHome.of_team(folder)
    secrets = take_secrets(home)
    isolate(home)
    checkup = check_server(home, secrets, hub_credentials)
    print_lines(checkup.lines())
    return checkup.exit_status


def take_secrets(home: ServerHome) -> dict[str, str]:
    """Return the secrets that the settings name. Afterwards no child inherits them, or finds them in /proc."""
    names = home.settings.secret_variables()
    secrets = {name: os.environ.get(name, "").strip() for name in names}
    _erase({*names, *TOKEN_VARIABLES})
    hide_from_jobs()
    return secrets


def isolate(home: ServerHome) -> None:
    """Keep the cache in the server's folder, and let git read no configuration but `gitconfig` there."""
    os.environ.setdefault("NPUCI_CACHE", str(home.folder / "cache"))
    os.environ.pop("NPUCI_HISTORY", None)
    for name in [name for name in os.environ if name.startswith("GIT_") and not name.startswith(_GIT_TRANSPORT)]:
        del os.environ[name]
    os.environ.update(
        GIT_CONFIG_GLOBAL=str(home.folder / "gitconfig"), GIT_CONFIG_NOSYSTEM="1", GIT_TERMINAL_PROMPT="0"
    )


def _erase(names: Iterable[str]) -> None:
    """Unset variables. /proc shows the memory in which the process received them, so that is overwritten first."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    for name in names:
        if address := getenv(name.encode()):
            ctypes.memset(address, 0, len(ctypes.string_at(address)))
            os.environ.pop(name, None)
