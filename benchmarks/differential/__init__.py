"""Random changes to random op repos: `ci --changed` with a warm cache, beside typing every command.

npuci must never be green where the typed commands fail, and never red where they pass and show no failure.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import count, islice
from pathlib import Path

from benchmarks.differential.config_habits import CONFIG_HABITS, PYTEST_CONFIG_HABITS
from benchmarks.differential.edits import harmless_edit
from benchmarks.differential.file_habits import FILE_HABITS
from benchmarks.differential.host_habits import HOST_HABITS
from benchmarks.differential.linked_ops import LinkedOps, calls_between_ops
from benchmarks.differential.process_habits import PROCESS_HABITS
from benchmarks.differential.pytest_habits import PYTEST_HABITS
from benchmarks.differential.python_ops import PythonOps, plain_scripts, registries
from benchmarks.differential.releases import Release, release
from benchmarks.differential.text_ops import TextOps
from benchmarks.differential.world import Edit, Typed, World
from benchmarks.measure import scratch


@dataclass(frozen=True)
class Recipe:
    """A sort of repo: its layout, and how many habits it draws from each list."""

    layout: type[World]
    draws: tuple[tuple[list, int], ...]
    uses_pytest: bool = False  # which is slow to start
    by_init: bool = False  # whether `npuci init` writes its builders


_FILES = Recipe(TextOps, ((FILE_HABITS, 6), (HOST_HABITS, 1), (PROCESS_HABITS, 2)))
_LINKED = Recipe(LinkedOps, (([calls_between_ops], 1),))
_PYTHON = Recipe(PythonOps, (([registries], 1),))
RECIPES = (  # a seed takes them in turn
    _FILES,
    _LINKED,
    _PYTHON,
    Recipe(TextOps, ((CONFIG_HABITS, 1), (FILE_HABITS, 3), (PROCESS_HABITS, 1))),
    Recipe(TextOps, ((PYTEST_CONFIG_HABITS, 1), (PYTEST_HABITS, 1)), uses_pytest=True),
    Recipe(PythonOps, (([plain_scripts], 1),), uses_pytest=True),
    Recipe(TextOps, ((FILE_HABITS, 2), (PROCESS_HABITS, 1)), uses_pytest=True, by_init=True),
    _FILES,
    Recipe(TextOps, ((CONFIG_HABITS, 2), (HOST_HABITS, 2))),
    Recipe(PythonOps, (([registries], 1),), uses_pytest=True, by_init=True),
    _FILES,
)


@dataclass(frozen=True)
class Outcome:
    """One change, and what each way of testing it said."""

    seed: int
    edit: str
    by_hand: Typed
    green: bool

    @property
    def is_wrong(self) -> bool:
        return self.green != (self.by_hand == "passes")


def new_world(folder: Path, seed: int, npuci: Release) -> tuple[World, list[Edit]]:
    """Make a repo that passes, with a few habits, and the edits that those habits make possible."""
    chance, recipe = random.Random(seed), RECIPES[seed % len(RECIPES)]
    world = recipe.layout(folder, chance, npuci.python, uses_pytest=recipe.uses_pytest)
    habits = [habit for habits, number in recipe.draws for habit in chance.sample(habits, number)]
    edits = [edit for habit in habits for edit in habit(world)]
    if recipe.by_init and world.suits_init:
        world.repo.commit()
        assert npuci.run(world.repo, "init") == 0 or npuci.commit, npuci.last_output
    if not (world.repo.root / "pipeline.yaml").exists():  # also where an earlier release's `init` finds no op
        world.write_pipeline()
    world.commit_main()
    edits.append(harmless_edit(world))
    chance.shuffle(edits)
    return world, edits


def try_edits(world: World, edits: list[Edit], seed: int, npuci: Release) -> Iterator[Outcome]:
    """Fill the cache on main, then try each edit alone on a branch."""
    if npuci.run(world.repo, "ci"):
        assert world.type_by_hand() == "passes", f"the repo of seed {seed} fails by hand before any edit"
        yield Outcome(seed, "no edit", "passes", green=False)
        return
    for edit in edits:
        with world.branch():
            if edit.outside_repo:  # the job must be selected, and its pass be in the cache
                harmless_edit(world, edit.op).apply()
                npuci.run(world.repo, "ci", "--changed")
            elif world.chance.random() < 0.25:  # few changes touch only one file
                harmless_edit(world).apply()
            edit.apply()
            world.leave_as_developers_do()
            by_hand = world.type_by_hand(first=edit.op)
            edit.then_in_checkout()
            green = npuci.run(world.repo, "ci", "--changed") == 0
        yield Outcome(seed, edit.name, by_hand, green)


def outcomes(folder: Path, first_seed: int, npuci: Release) -> Iterator[Outcome]:
    """Yield an endless series, from one repo after another."""
    for seed in count(first_seed):
        world, edits = new_world(folder / str(seed), seed, npuci)
        if not npuci.commit or "steps" not in world.top_keys:
            yield from try_edits(world, edits, seed, npuci)
        world.remove()


def main(argv: list[str]) -> bool:
    parser = argparse.ArgumentParser(prog="differential")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="of the first repo")
    parser.add_argument("--commit", help="test this commit of npuci, on the repos that have no `steps`")
    parser.add_argument("--log", type=Path, help="keep each outcome in this file, and go on where it ends")
    arguments = parser.parse_args(argv)
    with (
        scratch() as folder,
        release(folder, arguments.commit) as npuci,
        (arguments.log or folder / "log").open("a+", buffering=1) as log,
    ):
        log.seek(0)
        done = [Outcome(**json.loads(line)) for line in log]
        first_seed = done[-1].seed + 1 if done else arguments.seed
        series = outcomes(folder, first_seed, npuci)
        for outcome in islice(series, max(0, arguments.cases - len(done))):
            done.append(outcome)
            print(json.dumps(asdict(outcome)), file=log)
            if outcome.is_wrong:
                print(outcome, npuci.last_output, sep="\n", flush=True)
    return _report(done)


def _report(done: list[Outcome]) -> bool:
    kinds, repos = {outcome.edit for outcome in done}, {outcome.seed for outcome in done}
    print(f"{len(done)} changes of {len(kinds)} kinds, in {len(repos)} repos")
    for by_hand, sentence in {
        "fails": "Green for {} of {} changes that fail by hand",
        "hides": "Green for {} of {} changes that exit 0 by hand and show a failure",
        "passes": "Not green for {} of {} changes that pass by hand",
    }.items():
        alike = [outcome for outcome in done if outcome.by_hand == by_hand]
        wrong = Counter(outcome.edit for outcome in alike if outcome.is_wrong)
        print(sentence.format(wrong.total(), len(alike)), "(goal: 0)")
        for edit, times in wrong.most_common():
            print(f"  {times:4}  {edit}")
    return any(outcome.is_wrong for outcome in done)
