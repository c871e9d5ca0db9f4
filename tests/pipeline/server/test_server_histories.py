"""The short form of `python -m benchmarks histories`."""

from concurrent.futures import ThreadPoolExecutor

from histories import live_through
from launcher import launcher
from support import released_source


def live(seeds, folder, source=None):
    with launcher(source) as servers, ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda seed: live_through(seed, folder / str(seed), servers), seeds))


def test_after_random_histories_nothing_is_green_that_fails_by_hand_and_nothing_hangs(tmp_path):
    outcomes = live(range(6), tmp_path)
    assert not (faulty := [str(outcome) for outcome in outcomes if outcome.faults]), "\n\n".join(faulty)
    assert sum(outcome.greens for outcome in outcomes) > 10
    assert sum(outcome.merges for outcome in outcomes) > 0


def test_the_histories_catch_the_release_that_tested_heads_and_not_merges(tmp_path):
    outcomes = live([1], tmp_path, released_source(tmp_path, "a40902c"))
    assert "false green on a pull request" in {fault.kind for outcome in outcomes for fault in outcome.faults}
