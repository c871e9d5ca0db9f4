"""Keeps the hub's folder: its settings, its keys, and who may come in."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import yaml

from npuci.config.document import Document
from npuci.errors import UsageError, suggest
from npuci.files import write_atomic
from npuci.hub.credentials import Credentials, Role
from npuci.hub.server.certificates import Pair, issue_client, issue_server, new_authority
from npuci.hub.server.settings import Settings

SETTINGS = "hub.yaml"
OWN_NAME = "(hub)"  # nobody can enroll under it


class Home:
    """Admits and revokes by the files `access/<role>/<fingerprint>`, which nginx looks for at each request."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()
        if not (self.folder / SETTINGS).exists():
            raise UsageError(f"{folder} holds no {SETTINGS}. Make a hub there with `npuci hub.init`.")
        self.settings = Document.read(self.folder / SETTINGS, str(folder / SETTINGS)).validate(Settings)
        self.store = self.folder / "store"

    @classmethod
    def create(cls, folder: Path, settings: Mapping[str, object]) -> Home:
        folder = folder.expanduser()
        flags = Document("hub.init", settings, {})
        try:
            flags.validate(Settings)
        except UsageError as error:
            raise UsageError(str(error).replace(f"{flags.where()}: ", "")) from None
        if (folder / SETTINGS).exists():
            raise UsageError(f"{folder} is a hub already. Edit its {SETTINGS} to change it, or choose another folder.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "keys").mkdir(mode=0o700, exist_ok=True)
        authority = new_authority()
        for name, pair in {"ca": authority, "server": issue_server(authority)}.items():
            write_atomic(folder / f"keys/{name}.pem", pair.certificate)
            write_secret(folder / f"keys/{name}.key", pair.key)
        write_atomic(folder / SETTINGS, yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True))
        return cls(folder)

    def enroll(self, name: str, role: Role, out: Path) -> None:
        if not re.fullmatch(r"\w[\w.+@-]*", name) or len(name.encode()) > 64:
            raise UsageError(f"--name cannot be '{name}'. Use up to 64 letters, digits and . _ + @ -")
        if out.exists() and (out.is_dir() or out.stat().st_size):
            raise UsageError(f"{out} exists. Remove it, or give --out another file.")
        write_secret(out, self._admit(name, role, self.settings.address).model_dump_json(indent=1) + "\n")

    def own_credentials(self) -> Credentials:
        """Make the hub's own credentials, which are new at each start and never stored."""
        for entry in self._entries().get(OWN_NAME, []):
            entry.unlink()
        return self._admit(OWN_NAME, "member", self.settings.own_address)

    def revoke(self, name: str) -> int:
        """Returns how many credentials files had that name."""
        entries = self._entries()
        entries.pop(OWN_NAME, None)
        if name not in entries:
            raise UsageError(f"Nobody is enrolled as '{name}'. {suggest(name, entries)}")
        for entry in entries[name]:
            entry.unlink()
        return len(entries[name])

    def _admit(self, name: str, role: Role, address: str) -> Credentials:
        authority = Pair((self.folder / "keys/ca.pem").read_text(), (self.folder / "keys/ca.key").read_text())
        pair = issue_client(authority, name)
        write_atomic(self.folder / "access" / role / pair.fingerprint, name)
        return Credentials(
            address=address, name=name, role=role, ca=authority.certificate, certificate=pair.certificate, key=pair.key
        )

    def _entries(self) -> dict[str, list[Path]]:
        entries: dict[str, list[Path]] = {}
        for role in get_args(Role):
            for path in self.folder.glob(f"access/{role}/[!.]*"):
                entries.setdefault(path.read_text(encoding="utf-8"), []).append(path)
        return entries


def write_secret(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as stream:
        os.fchmod(stream.fileno(), 0o600)
        stream.write(text)
