"""Writes a first server.yaml."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import yaml
from pydantic import ValidationError

from npuci.errors import UsageError
from npuci.files import write_atomic
from npuci.server.home import SETTINGS_FILE, name_for
from npuci.server.settings import DEFAULT_LISTEN, ServerSettings

_PUBLIC_FORGES = ("github.com", "gitlab.com", "gitee.com", "gitcode.com", "atomgit.com")
_ADDRESS = re.compile(r"(?:(?P<scheme>\w+)://)?(?:[^/@]+@)?(?P<host>[^/:]+)(?P<port>:\d+(?=/))?[:/]/?(?P<path>.+)")
_HEAD = "# A team's npuci server. It holds no secret, only the names of the variables that do.\n"
_MORE = """\

# To let programs start and cancel runs:
# tokens:
#   release-script: {{env: NPUCI_API_TOKEN}}

# To let people who may push sign in, through an OAuth application on the forge:
# login: {{repo: {name}, client_id: ITS_ID, client_secret_env: NPUCI_LOGIN_SECRET}}

# The pools. With none here or in runners/ beside this file, those of each repo's main branch are used.
# pools:
#   atlas-a2: {{device: ascend, images: ["npuci-cann:*"]}}
"""


@dataclass(frozen=True)
class Wishes:
    """Holds the flags of `server.init`. One that was not given is empty."""

    clone: str
    forge: str = ""
    listen: str = ""
    url: str = ""
    nightly: str = ""
    timezone: str = ""


def write_settings(folder: Path, wishes: Wishes) -> ServerSettings:
    """Make the server's folder, for its owner alone. Nothing is written unless the settings are valid."""
    if (folder / SETTINGS_FILE).exists():
        raise UsageError(f"{folder / SETTINGS_FILE} is there already. Edit it, then run `npuci server.check`.")
    name = name_for(re.split("[/:]", wishes.clone.rstrip("/"))[-1].removesuffix(".git"))
    top = {"version": 1, "listen": wishes.listen or DEFAULT_LISTEN, "url": wishes.url, "timezone": wishes.timezone}
    values = _given(top) | {"repos": {name: _given(_repo_entry(name, wishes))}}
    try:
        settings = ServerSettings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        flag = first["loc"][-1] if first["loc"] and hasattr(wishes, str(first["loc"][-1])) else "clone"
        raise UsageError(f"--{flag}: {first['msg'].removeprefix('Value error, ')}.") from None
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True)
    write_atomic(folder / SETTINGS_FILE, _HEAD + text + _MORE.format(name=name))
    return settings


def _repo_entry(name: str, wishes: Wishes) -> dict[str, object]:
    """Make the repo's settings. The forge's address and the repo's name there are read from the clone's address."""
    address = _ADDRESS.fullmatch(wishes.clone) if re.match("[^/]+:", wishes.clone) else None
    clone = wishes.clone if address or "://" in wishes.clone else str(Path(wishes.clone).expanduser().resolve())
    entry: dict[str, object] = {"clone": clone, "poll": 60, "nightly": wishes.nightly}
    public = bool(address and address["host"] in _PUBLIC_FORGES)
    forge = wishes.forge or (address["host"].removesuffix(".com") if address and public else "")
    if not forge:
        return entry
    if not address:
        raise UsageError("--forge needs the repo's address on that forge. Give it with --clone, in place of a path.")
    over_http = address["scheme"] in ("http", "https")
    host = (
        f"{address['scheme']}://{address['host']}{address['port'] or ''}" if over_http else f"https://{address['host']}"
    )
    prefix = re.sub("[^A-Z0-9]|^(?=[0-9])", "_", name.upper())
    return entry | {
        "forge": forge,
        "api_url": f"{host}/api/v3" if forge == "github" and not public else host,
        "repo": address["path"].rstrip("/").removesuffix(".git"),
        "token_env": f"{prefix}_TOKEN",
        "webhook_secret_env": f"{prefix}_SECRET",
    }


def _given(values: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in values.items() if value}
