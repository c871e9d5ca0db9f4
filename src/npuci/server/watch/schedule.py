"""Works out when a cron schedule is next due."""

from __future__ import annotations

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim


def next_due(schedule: str, timezone: str, after: float) -> float:
    """Return the first time of the schedule that is later than `after`. Both are seconds since the epoch.

    In the hour that comes twice in autumn, a later time on the clock may lie in the past.
    """
    times = (due.timestamp() for due in CronSim(schedule, datetime.fromtimestamp(after, ZoneInfo(timezone))))
    return next(due for due in times if due > after)
