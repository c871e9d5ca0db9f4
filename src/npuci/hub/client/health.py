"""Asks for the hub's state, for `doctor`, `pools` and the server."""

from __future__ import annotations

import asyncio
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import get_args

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError

from npuci.hub.connection import Hub
from npuci.hub.credentials import Credentials
from npuci.hub.files import unreachable
from npuci.hub.protocol import RunnerStatus, StepKind

_CALL_TIMEOUT = timedelta(seconds=10)


@dataclass(frozen=True)
class HubStatus:
    """Describes a hub's live runners with their cards, and what waits for them."""

    address: str
    runners: tuple[RunnerStatus, ...]
    strangers: dict[str, str]  # by pool, why a live runner of it cannot be used
    queued: dict[tuple[str, StepKind], int]  # by pool and kind of step


def check_hub(credentials: Credentials) -> str:
    """Describe the hub in one line. Raises NpuciError, with the remedy, if it cannot be used."""
    status = asyncio.run(hub_status(credentials))
    pools = ", ".join(sorted({runner.pool for runner in status.runners}))
    runners = f"live runners: {len(status.runners)}, in {pools}" if pools else "no live runner"
    return f"{status.address}, as '{credentials.name}'; {runners}"


async def hub_status(credentials: Credentials) -> HubStatus:
    """Ask the hub for its runners and queues. Raises InfrastructureError at once if it is down."""
    hub = await asyncio.to_thread(Hub.greet, credentials)
    roster = await asyncio.to_thread(hub.roster)
    client = await hub.connect(credentials.name)
    queues = {runner.queue(kind): (runner.pool, kind) for runner in roster.runners for kind in get_args(StepKind)}
    queued: Counter[tuple[str, StepKind]] = Counter()
    try:
        for queue, pool_and_kind in queues.items():
            queued[pool_and_kind] += await _backlog(client, queue)
    except RPCError as error:
        raise unreachable(credentials.address, error.message) from None
    return HubStatus(credentials.address, roster.runners, roster.strangers, dict(queued))


async def _backlog(client: Client, queue: str) -> int:
    """Return Temporal's estimate of the steps that wait in a queue."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        report_stats=True,
    )
    answer = await client.workflow_service.describe_task_queue(request, timeout=_CALL_TIMEOUT)
    return answer.stats.approximate_backlog_count
