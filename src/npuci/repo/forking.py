"""Shares the reading of many files among the host's cores."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from npuci.errors import InfrastructureError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Found = TypeVar("Found")
Work = Callable[[Sequence[str]], Iterator[Found]]

_LEAST_SHARE = 150  # files, which take longer to read than a process takes to start
_MOST_PROCESSES = 8


def in_processes(work: Work[Found], paths: Sequence[str]) -> Iterator[Found]:
    """Yield what `work` finds in the paths, in any order. Forked processes each take a share of a long list."""
    count = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES, len(paths) // _LEAST_SHARE)
    if count < 2 or threading.active_count() > 1:  # a fork would copy the locks that another thread holds
        yield from work(paths)
        return
    import multiprocessing

    context, helpers = multiprocessing.get_context("fork"), []
    try:
        for number in range(1, count):
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=_send_all, args=(work, paths[number::count], receiver, sender))
            process.start()
            sender.close()
            helpers.append((process, receiver))
        yield from work(paths[::count])
        for _, receiver in helpers:
            yield from _received(receiver)
    finally:
        for process, receiver in helpers:
            process.kill()
            process.join()
            receiver.close()


def _send_all(work: Work[Found], paths: Sequence[str], receiver: Connection, sender: Connection) -> None:
    """Do a share of the work in a forked process, which ends silently if its parent has gone."""
    receiver.close()
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    try:
        sender.send(list(work(paths)))
    except Exception as error:  # the parent raises it
        sender.send(error)


def _received(receiver: Connection) -> list[Found]:
    try:
        answer: list[Found] | Exception = receiver.recv()
    except EOFError:
        raise InfrastructureError("A process that read the repo's files was killed. Run again.") from None
    if isinstance(answer, Exception):
        raise answer
    return answer
