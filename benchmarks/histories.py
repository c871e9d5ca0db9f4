"""Random histories of pushes, pull requests, commands, lost cards and kills, through this server or an earlier one."""

import argparse
import resource
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks import ROOT
from benchmarks.earlier import source_at
from benchmarks.measure import scratch

sys.path.insert(0, str(ROOT / "tests/pipeline/server"))  # as pytest does for the tests there


def main(argv: list[str]) -> bool:
    from histories import Outcome, live_through
    from launcher import launcher

    parser = argparse.ArgumentParser(prog="histories", description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=4, help="histories at a time; each mostly waits")
    parser.add_argument("--against", metavar="COMMIT", help="drive that version, whose faults are only counted")
    parser.add_argument("--keep", metavar="FOLDER", help="where to keep the files of histories with a fault")
    options = parser.parse_args(argv)

    with scratch() as folder, launcher(options.against and source_at(options.against, folder)) as servers:

        def live(seed: int) -> Outcome:
            outcome = live_through(seed, folder / str(seed), servers)
            print(outcome if outcome.faults and (options.keep or not options.against) else _line(outcome), flush=True)
            if outcome.faults and options.keep:
                shutil.rmtree(folder / str(seed) / "host/dev")  # a copy of a simulated card's node would have no end
                shutil.move(folder / str(seed), f"{options.keep}/{seed}")
            shutil.rmtree(folder / str(seed), ignore_errors=True)
            return outcome

        with ThreadPoolExecutor(options.jobs) as pool:
            outcomes = list(pool.map(live, range(options.first, options.first + options.count)))

    seconds = sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    totals = (f"{sum(getattr(each, name) for each in outcomes)} {name}" for name in ("runs", "merges", "greens"))
    faulty = sum(bool(each.faults) for each in outcomes)
    print(f"{len(outcomes)} histories, {', '.join(totals)}; {seconds / len(outcomes):.1f} CPU-seconds a history")
    print(f"{faulty} with a fault")
    for kind, count in Counter(kind for each in outcomes for kind in {f.kind for f in each.faults}).most_common():
        print(f"  {count} {kind}")
    judged_little = sum(each.greens for each in outcomes) < len(outcomes)  # as when every job ends in an error
    return not faulty if options.against else bool(faulty) or judged_little


def _line(outcome) -> str:
    faults = ", ".join(sorted({fault.kind for fault in outcome.faults})) or "no fault"
    return f"Seed {outcome.seed}: {faults} ({outcome.runs} runs, {outcome.merges} merges, {outcome.greens} greens)"
