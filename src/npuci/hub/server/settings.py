"""Defines hub.yaml, in the hub's folder."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import ByteSize, Field, model_validator

from npuci import __version__
from npuci.config.base import Name, Section
from npuci.hub.credentials import Address, split_address
from npuci.hub.protocol import PROTOCOL, SharedSettings

OWN_PRIORITY_LEVELS = 64


class ExistingTemporal(Section):
    """Names a Temporal server that is run apart from the hub. Only the hub connects to it."""

    address: Address
    """Its frontend."""
    namespace: Name = "default"
    """A namespace that exists, and that only npuci uses."""
    priority_levels: int = Field(default=5, ge=2)
    """Its `matching.priorityLevels`."""
    ca: str | None = None
    """The PEM file of the CA that signed its certificate. Default: no TLS."""
    certificate: str | None = None
    """The PEM file of the client certificate that it asks for."""
    key: str | None = None
    """The PEM file of that certificate's key."""

    @model_validator(mode="after")
    def _whole_identity(self) -> Self:
        if (self.certificate or self.key) and not (self.certificate and self.key and self.ca):
            raise ValueError("a client certificate needs all of 'ca', 'certificate' and 'key'")
        return self


class Settings(Section):
    """Holds a hub's hub.yaml."""

    version: Literal[1]
    """The format of this file."""
    address: Address
    """Where runners and clients reach the hub."""
    listen: Address | None = None
    """Where nginx listens. Default: the address if it is a loopback one, else its port on every interface."""
    heartbeat_timeout: float = Field(default=15, ge=3, le=300)
    """Seconds of silence after which a runner counts as lost."""
    keep_days: float = Field(default=14, gt=0)
    """Blobs and cached results expire when they have not been used for this long."""
    max_size: ByteSize = ByteSize(50 * 10**9)
    """Past this size the least recently used expire sooner."""
    temporal: ExistingTemporal | None = None
    """Default: the hub runs a server of its own."""

    @property
    def bound(self) -> tuple[str, int]:
        host, port = split_address(self.listen or self.address)
        if host == "localhost":
            return "127.0.0.1", port
        return host if self.listen or host == "[::1]" or host.startswith("127.") else "0.0.0.0", port

    @property
    def own_address(self) -> str:
        """Return the address at which the hub reaches itself. From behind NAT it may not reach its public one."""
        host, port = self.bound
        return f"{ {'0.0.0.0': '127.0.0.1', '[::]': '[::1]'}.get(host, host) }:{port}"

    @property
    def shared(self) -> SharedSettings:
        namespace = self.temporal.namespace if self.temporal else "default"
        levels = self.temporal.priority_levels if self.temporal else OWN_PRIORITY_LEVELS
        return SharedSettings(PROTOCOL, __version__, namespace, self.heartbeat_timeout, levels)
