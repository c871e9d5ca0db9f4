"""`python -m benchmarks [NAME [ARGUMENT ...]]`. With no name, all that take no more than minutes."""

import sys
from importlib import import_module

ALL = (
    "one_op",
    "samples",
    "edit_loop",
    "push_to_verdict",
    "throughput",
    "packing",
    "scale",
    "history",
    "regressions",
    "faults",
    "race_check",
    "shards",
    "reuse",
    "server_load",
)
NAMES = (*ALL, "differential", "histories", "merge_queue", "pods", "real_fixes", "replay", "replay_tests", "workspace")

if sys.argv[1:] and sys.argv[1] not in NAMES:
    sys.exit(f"{__doc__}\nNames: {', '.join(NAMES)}")
missed = False
for name in sys.argv[1:2] or ALL:
    module = import_module(f"benchmarks.{name}")
    print(f"== {name}: {module.__doc__.splitlines()[0]}", flush=True)
    missed |= bool(module.main(sys.argv[2:]))
sys.exit(missed)
