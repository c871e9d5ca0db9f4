"""Keeps what all npuci processes of a host know of its cards, whatever their user and cache.

For card N, `N.lock` is held with flock during a lease, so the lease ends with its holder. `N.holder` says what the
lease may have left on the card, and outlives a holder that dies. `N.quarantine` stays until someone releases the card.
A lease takes each of its chips by itself: that is a seat, and the second of card N is `N.1`.
"""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from npuci.errors import InfrastructureError
from npuci.files import locked, replacing

FORMAT = 1
_WAITER_LIFE = 3  # seconds; a waiter that died or froze loses its place after this


@dataclass(frozen=True)
class Holder:
    """Names the job that has leased a card, with enough to end what it leaves behind."""

    job: str = ""
    pid: int = 0
    mark: str = ""  # of the workspace whose command started last
    daemon: str = ""  # the id of the Docker daemon, if that command ran in a container


def state_folder() -> Path:
    """Return the folder of this host's shared state. Only /var/tmp is open to every user and survives a reboot."""
    return Path(os.environ.get("NPUCI_STATE") or "/var/tmp/npuci").expanduser().absolute()


class Ledger:
    """Reads and writes the host's records of its cards, which all npuci processes share."""

    def __init__(self) -> None:
        self.folder = state_folder() / "cards"

    def open(self) -> None:
        """Create the folder, without the sticky bit, since any user must be able to replace another's record."""
        for folder in (self.folder.parent, self.folder):
            with suppress(FileExistsError, PermissionError):
                folder.mkdir(parents=True)
                folder.chmod(0o777)
        if not os.access(self.folder, os.R_OK | os.W_OK | os.X_OK):
            raise InfrastructureError(
                f"{self.folder} holds this host's leases, and is not writable. Run `chmod -R a+rwX "
                f"{self.folder.parent}` as its owner, or set the same NPUCI_STATE for every user of the cards."
            )

    def lock(self, seat: str) -> AbstractContextManager[bool]:
        """Hold the seat's lock and yield True, or yield False if another has it."""
        path = self.folder / f"{seat}.lock"
        if not path.exists():
            self.open()
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                path.chmod(0o644)
        return locked(path, wait=False)

    def holder(self, seat: str) -> Holder | None:
        record = self._read(f"{seat}.holder")
        if record is None:
            return None
        return Holder(**{field.name: record[field.name] for field in fields(Holder) if field.name in record})  # type: ignore[arg-type]

    def hold(self, seat: str, holder: Holder) -> None:
        self._write(f"{seat}.holder", asdict(holder))

    def seats_held(self, card: int) -> list[str]:
        return [path.stem for path in self.folder.glob(f"{card}.*holder")]

    def vacate(self, seat: str) -> None:
        (self.folder / f"{seat}.holder").unlink(missing_ok=True)

    def quarantined(self, card: int) -> str:
        """Return since when and why the card is in quarantine, or ""."""
        record = self._read(f"{card}.quarantine")
        return "" if record is None else f"{record.get('since', 'some time ago')}: {record.get('reason', 'unknown')}"

    def quarantine(self, card: int, reason: str) -> None:
        self._write(f"{card}.quarantine", {"since": time.strftime("%Y-%m-%d %H:%M"), "reason": reason})

    def release(self, card: int) -> None:
        (self.folder / f"{card}.quarantine").unlink(missing_ok=True)

    @contextmanager
    def waiter(self) -> Iterator[Waiter]:
        waiter = Waiter(self.folder, f"{time.monotonic_ns():020}-{uuid.uuid4().hex[:8]}")
        try:
            yield waiter
        finally:
            waiter.leave()

    def _read(self, name: str) -> dict[str, object] | None:
        """Read a record. A damaged one still counts, so that a power cut cannot end a quarantine."""
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            return {}

    def _write(self, name: str, record: dict[str, object]) -> None:
        self.open()
        with replacing(self.folder / name) as stream:
            os.fchmod(stream.fileno(), 0o644)
            stream.write(json.dumps({"format": FORMAT, **record}).encode())


class Waiter:
    """Holds a place in the queue for cards, or a run that hands its card from job to job would starve the rest.

    It is an empty file, `<arrival>-<id>.<cards wanted>.waiting`. It only orders waiters; the locks exclude.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._name = name
        self._path: Path | None = None

    def wait_for(self, cards: Collection[int]) -> None:
        path = self._folder / f"{self._name}.{','.join(map(str, sorted(cards)))}.waiting"
        path.touch()
        if path != self._path:
            self.leave()
            self._path = path

    def promised(self) -> set[str]:
        """Return the ids of the cards that earlier arrivals wait for."""
        cards = set()
        for path in self._folder.glob("*.*.waiting"):
            name, wanted, *_ = path.name.split(".")
            with suppress(FileNotFoundError):
                if abs(time.time() - path.stat().st_mtime) > _WAITER_LIFE:
                    path.unlink()
                elif name < self._name:
                    cards.update(wanted.split(","))
        return cards

    def leave(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
