"""Runs commands in a pod that has started: the workspace goes in, the output streams, and the results come back."""

from __future__ import annotations

import shlex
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
from npuci.cluster.states import PodLostError, has_hung_up, node_of, ran_out_of_memory, why_lost
from npuci.cluster.watch import PodWatch
from npuci.execute.environments.process import Ending
from npuci.execute.logs import Log
from npuci.execute.specs import Control

KILLED = 137
_EXPLANATION = 10  # seconds to wait for the cluster's reason, once a connection has broken

# A mark is printed after an @, which stands apart in the scripts: a step may print those, as `ps` does.
# An archive ends in an empty file, which is there only if all before it arrived.
_RECEIVE = "cd {top} && tar -xof - && [ -f {mark}.end ] && echo @''{mark} && read -r _ </proc/1/fd/0"
# When npuci hangs up or dies, the read ends, and with it the pod.
# A step may signal its own process group. `setsid` keeps this script out of that, and without it the traps help.
_RUN = """\
trap : TERM INT; exec 9<&0; (trap '' TERM INT; read -r _ <&9; kill -HUP 1) >/dev/null 2>&1 &
exec 9<&-; : >{top}/{mark}.began
$(command -v setsid) /bin/sh {top}/{mark}.sh </dev/null 2>&1
echo @''{mark}"$?"@''{mark}"""
_HAND_BACK = """\
kill -9 -1 2>/dev/null
cd {root} || exit
{choose}
chmod -R u+rX "$@" 2>/dev/null
tar -cf - "$@" && echo @''{mark}. && read -r _"""
_EVERYTHING = "set -- ."
# Nothing runs after the tests, so their home stays behind, and so do their inputs unless they wrote very many files.
_RESULTS = """\
set --; folders=1 folder1=./work
while [ $folders -gt 0 ] && [ $# -le 500 ]; do
    eval "folder=\\$folder$folders"; folders=$((folders - 1))
    for path in "$folder"/* "$folder"/.[!.]* "$folder"/..?*; do
        if [ -L "$path" ] || [ $# -gt 500 ]; then continue
        elif [ -d "$path" ]; then folders=$((folders + 1)); eval "folder$folders=\\$path"
        elif [ -f "$path" ] && ! [ "$path" -ot {top}/{mark}.began ]; then set -- "$@" "$path"; fi
    done
done
[ $# -le 500 ] || set -- ./work
for part in ./*; do case $part in ./work | ./home) ;; *) set -- "$@" "$part" ;; esac; done"""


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
        words = {"top": shlex.quote(str(self.top)), "root": shlex.quote(str(root)), "mark": mark}
        hand_back = _HAND_BACK.format(choose=_EVERYTHING if whole else _RESULTS.format(**words), **words)
        try:
            with self._explained(control):
                self._send(root, script, mark, _RECEIVE.format(**words), control)
                deadline = time.monotonic() + timeout
                with self._open(f"{_RUN.format(**words)}\n{hand_back}", control) as channel:
                    finished = channel.read(f"@{mark}", log.write, partial(self._must_end, deadline))
                    self.ended = time.monotonic()
                    if finished:
                        status = int(channel.text(f"@{mark}\n"))
                        self._fetch(channel, root, mark, whole=whole)
                        return Ending(status)
                    self.was_stopped = self.ended <= deadline
                    with self._open(hand_back, control) as second:
                        self._fetch(second, root, mark, whole=whole)
                    return Ending(KILLED, timed_out=not self.was_stopped)
        except PodLostError:
            self.ended = time.monotonic()
            if ran_out_of_memory(self.document):
                return None
            raise

    def _must_end(self, deadline: float) -> bool:
        return self.stop.is_set() or time.monotonic() > deadline

    def _send(self, root: Path, script: str, mark: str, receiver: str, control: Control) -> None:
        with tempfile.TemporaryFile(dir=self.top) as archive:
            last = {f"{mark}.sh": script.encode(errors="surrogateescape"), f"{mark}.end": b""}
            archives.pack(root, self.top, self._has.get(root, {}), last, archive)
            with self._open(receiver, control) as channel:
                channel.send(archive)
                channel.text(f"@{mark}")

    def _fetch(self, channel: Channel, root: Path, mark: str, *, whole: bool) -> None:
        with tempfile.TemporaryFile(dir=self.top) as archive:
            channel.read(f"@{mark}.", archive.write)
            for path in list(root.iterdir()) if whole else ():
                archives.remove(path)
            try:
                archives.unpack(archive, root)
            except (tarfile.TarError, OverflowError) as error:
                raise PodLostError(self.node, f"its files came back damaged ({error})") from None
        if not whole:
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
                if has_hung_up(self.document):
                    break
                self._check(control)
                self.watch.wait(0.1)
            raise PodLostError(self.node, str(error)) from None
