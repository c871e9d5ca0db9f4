"""Connects a client, a runner or the hub's own worker to a hub."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RetryConfig, TLSConfig

from npuci import __version__
from npuci.errors import InfrastructureError
from npuci.hub.credentials import SERVER_NAME, Credentials
from npuci.hub.files import Files, unreachable
from npuci.hub.protocol import PROTOCOL, ROSTER, Greeting, Roster, SharedSettings
from npuci.serialise import load


@dataclass(frozen=True)
class Hub:
    """Gives access to a hub that has answered, and that speaks this host's protocol."""

    credentials: Credentials
    files: Files  # sits out an outage
    quick_files: Files  # tries once, and never waits behind a large blob
    settings: SharedSettings

    @classmethod
    def greet(cls, credentials: Credentials) -> Hub:
        """Read the hub's settings. Fails at once if it is down."""
        files = Files(credentials)
        answer = files.read("/hub.json") or b""
        try:
            if problem := mismatch(f"The hub at {credentials.address}", load(Greeting, answer)):
                raise InfrastructureError(problem)
            settings = load(SharedSettings, answer)
        except ValueError:
            raise InfrastructureError(f"The hub at {credentials.address} has a damaged hub.json. Restart it.") from None
        return cls(credentials, Files(credentials, settings.patience), files, settings)

    def roster(self) -> Roster:
        """Read the list of live runners. Raises InfrastructureError at once if the hub is down."""
        try:
            return load(Roster, self.quick_files.read(f"/{ROSTER}") or b"")
        except ValueError:
            raise unreachable(self.credentials.address, "it is starting, or has lost its Temporal server") from None

    async def connect(self, identity: str, *, beating: bool = False) -> Client:
        """Open a connection to Temporal. If it is `beating`, its workers put this host on the roster."""
        credentials = self.credentials
        tls = TLSConfig(
            server_root_ca_cert=credentials.ca.encode(),
            domain=SERVER_NAME,
            client_cert=credentials.certificate.encode(),
            client_private_key=credentials.key.encode(),
        )
        retry = RetryConfig(
            max_interval_millis=1000, max_elapsed_time_millis=int(self.settings.patience * 1000), max_retries=0
        )
        try:
            return await Client.connect(
                credentials.address,
                namespace=self.settings.namespace,
                tls=tls,
                retry_config=retry,
                identity=identity,
                runtime=_runtime(self.settings.beat if beating else None),
            )
        except RuntimeError as error:
            raise unreachable(credentials.address, f"its Temporal server: {error}") from None


@cache
def _runtime(beat: float | None) -> Runtime:
    """Start the SDK's threads, which all runs of a process share. Its log is off: it would repeat every retry."""
    interval = timedelta(seconds=beat) if beat else None
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=interval)


def mismatch(who: str, theirs: Greeting, us: str = "this host") -> str:
    """Say why that hub or runner cannot be used, or return "" if it speaks our protocol."""
    if theirs.protocol == PROTOCOL:
        return ""
    return (
        f"{who} speaks protocol {theirs.protocol} (npuci {theirs.version}), and {us} speaks protocol {PROTOCOL} "
        f"(npuci {__version__}). Install the same npuci on the hub, its runners and its clients."
    )
