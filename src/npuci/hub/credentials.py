"""Reads the credentials file, which is all that a runner or a client needs to reach a hub."""

from __future__ import annotations

import hashlib
import os
import re
import ssl
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from npuci.errors import UsageError
from npuci.files import read_user_text

# Every hub's certificate bears this name. A hub is told apart by its own CA, so it may be reached under any address.
SERVER_NAME = "npuci-hub"
MAX_BYTES = 64 << 10
_ENROLL = "Get a new one with `npuci hub.enroll` on the hub."

Role = Literal["member", "guest"]


def split_address(address: str) -> tuple[str, int]:
    found = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9._-]*|\[[0-9A-Fa-f:]+\]):([0-9]{1,5})", address)
    if not found or not 0 < int(found[2]) < 65536:
        raise ValueError(f"'{address}' is not HOST:PORT, such as ci.example.org:7443")
    return found[1], int(found[2])


def _address(address: str) -> str:
    split_address(address)
    return address


Address = Annotated[str, AfterValidator(_address)]


class Credentials(BaseModel):
    """Holds a hub's address, and the certificate with which one runner or client is let in."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    address: Address
    name: str
    role: Role
    ca: str
    certificate: str
    key: str = Field(repr=False)
    file_digest: str = Field(default="", exclude=True)  # of the file that they were read from, which no job may get

    def ssl_context(self) -> ssl.SSLContext:
        """Make a context that trusts this hub alone, and presents this certificate."""
        context = ssl.create_default_context(cadata=self.ca)
        with os.fdopen(os.memfd_create("identity"), "w") as identity:  # ssl reads keys only from files
            identity.write(self.certificate + self.key)
            identity.flush()
            context.load_cert_chain(f"/proc/self/fd/{identity.fileno()}")
        return context


def read_credentials(path: Path, *, name: str | None = None) -> Credentials:
    """Read a file that `hub.enroll` wrote. Errors call it `name`."""
    credentials = parse_credentials(read_user_text(path, MAX_BYTES, name=name), name or str(path))
    digest = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""  # a pipe can be read only once
    return credentials.model_copy(update={"file_digest": digest})


def parse_credentials(text: str, name: str) -> Credentials:
    """Check the text of a credentials file. Errors call it `name`."""
    try:
        credentials = Credentials.model_validate_json(text)
        credentials.ssl_context()
    except (ValidationError, ssl.SSLError, ValueError, TypeError):  # their messages could quote the key
        raise UsageError(f"{name}: not a hub's credentials file, or a damaged one. {_ENROLL}") from None
    return credentials
