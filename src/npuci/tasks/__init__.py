"""Gathers the tasks. An op repo's tasks.py needs only `from npuci.tasks import namespace`.

Each task imports what it needs only when it runs, so that every command starts quickly.
"""

from __future__ import annotations

from invoke.collection import Collection
from invoke.tasks import Task

from npuci.tasks import ci, emulate, explore, host, hub, nightly, ops, report, serve
from npuci.tasks.base import mend_flag_parsing

mend_flag_parsing()
namespace = Collection()
for _module in (ci, emulate, explore, host, hub, nightly, ops, report, serve):
    for _item in vars(_module).values():
        if isinstance(_item, Task):
            namespace.add_task(_item)
        elif isinstance(_item, Collection):
            namespace.add_collection(_item)
