"""Runs commands in a pod that has started: the workspace goes in, the output streams, and the results come back."""

from __future__ import annotations

import tarfile
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from npuci.cluster import archives
from npuci.cluster.api import Api, JsonObject
from npuci.cluster.channel import Channel, ChannelError, open_channel
from npuci.cluster.scripts import Scripts
from npuci.cluster.states import PodLostError, node_of, ran_out_of_memory, why_lost
from npuci.cluster.watch import PodWatch
from npuci.execute.environments.process import Ending
from npuci.execute.logs import Log
from npuci.execute.specs import Control

KILLED = 137
_EXPLANATION = 10  # seconds to wait for the cluster's reason, once a connection has broken


@dataclass
class Pod:
    """Stands for one running pod."""

    name: str
    api: Api
    watch: PodWatch
    top: Path  # its empty volume, at the path of this host's cache
    variables: Mapping[str, str] = field(default_factory=dict)  # for each of its commands
    stop: threading.Event = field(default_factory=threading.Event)  # ends a command, and keeps what it has left
    was_stopped: bool = False
    ended: float = 0  # when its last command did, by the monotonic clock
    _has: dict[Path, archives.FileStamps] = field(default_factory=dict)  # by workspace

    @property
    def document(self) -> JsonObject:
        document = self.watch.latest(self.name)
        assert document
        return document

    @property
    def node(self) -> str:
        return node_of(self.document)

    def ask(self, script: str, control: Control) -> str:
        """Return the output of a short script."""
        mark = uuid.uuid4().hex
        with self._explained(control), self._open(f"({script}); echo @''{mark}; read -r _", control) as channel:
            return channel.text(f"@{mark}")

    def run(self, script: str, root: Path, timeout: float, log: Log, control: Control, *, whole: bool) -> Ending | None:
        """Run a script with the workspace at `root`, and bring that back: `whole`, or else only its results.

        Returns None if the pod ran out of memory, which takes its files with it.
        """
        mark = uuid.uuid4().hex
        scripts = Scripts(self.top, root, mark, whole)
        try:
            with self._explained(control), self._open(scripts.from_start_to_end, control) as channel:
                self._send(channel, scripts, script.encode(errors="surrogateescape"))
                deadline = time.monotonic() + timeout
                finished = channel.read(f"@{mark}", log.write, partial(self._must_end, deadline))
                self.ended = time.monotonic()
                if finished:
                    status = int(channel.text(f"@{mark}\n"))
                    self._fetch(channel, scripts)
                    return Ending(status)
                self.was_stopped = self.ended <= deadline
                with self._open(scripts.stop_and_hand_back, control) as second:
                    self._fetch(second, scripts)
                return Ending(KILLED, timed_out=not self.was_stopped)
        except PodLostError:
            self.ended = time.monotonic()
            if ran_out_of_memory(self.document):
                return None
            raise

    def _must_end(self, deadline: float) -> bool:
        return self.stop.is_set() or time.monotonic() > deadline

    def _send(self, channel: Channel, scripts: Scripts, command: bytes) -> None:
        with tempfile.TemporaryFile(dir=self.top) as archive:
            archives.pack(scripts.root, self.top, self._has.get(scripts.root, {}), command, scripts.mark, archive)
            channel.send(archive)
        channel.text(f"@{scripts.mark}\n")

    def _fetch(self, channel: Channel, scripts: Scripts) -> None:
        root, mark = scripts.root, scripts.mark
        with tempfile.TemporaryFile(dir=self.top) as archive:
            channel.text(f"@{mark}:\n")  # what the step left running may have printed more
            channel.read(f"@{mark}.", archive.write)
            for path in list(root.iterdir()) if scripts.whole else ():
                archives.remove(path)
            try:
                archives.unpack(archive, mark, root)
            except (tarfile.TarError, OverflowError) as error:
                raise PodLostError(self.node, f"its files came back damaged ({error})") from None
        if not scripts.whole:
            self._has[root] = archives.listing(root)

    def _open(self, script: str, control: Control) -> AbstractContextManager[Channel]:
        self._check(control)
        return open_channel(self.api, self.name, script, lambda: self._check(control))

    def _check(self, control: Control) -> None:
        control.check()
        if reason := why_lost(self.document):
            raise PodLostError(self.node, reason)

    @contextmanager
    def _explained(self, control: Control) -> Iterator[None]:
        """Turn a broken channel into the loss of the pod, with the cluster's reason if one comes."""
        try:
            yield
        except ChannelError as error:
            deadline = time.monotonic() + _EXPLANATION
            while time.monotonic() < deadline:
                self._check(control)
                self.watch.wait(0.1)
            raise PodLostError(self.node, str(error)) from None
