"""A one-op change in the sample repo, beside `bash build.sh && pytest tests/` from clean. Both are emulated."""

from statistics import median

from support.repo import Repo
from support.samples import copy_samples

from benchmarks.measure import NPUCI, rounds_in, scratch, timed

OPS = ("add", "abs", "softmax")


def main(argv: list[str]) -> bool:
    ops = OPS[: rounds_in(argv, len(OPS))]  # a round is one op
    with scratch() as folder:
        clean, repo = copy_samples(folder / "clean"), copy_samples(folder / "repo")
        timed([*NPUCI, "emulate", "--", "true"], repo)  # neither side pays for setting up the toolchain
        whole = timed([*NPUCI, "emulate", "--", "sh", "-c", "bash build.sh && pytest tests/"], clean).seconds
        changed, builds, tests = [], [], []
        for op in ops:
            repo.append(repo.kernel(op, "arch35"))
            changed.append(timed([*NPUCI, "ci", "--changed"], repo).seconds)
            repo.commit()
            build, test = _by_hand(op, copy_samples(folder / op))
            builds.append(build)
            tests.append(test)
    each = ", ".join(f"{op} {seconds:.1f} s" for op, seconds in zip(ops, changed, strict=True))
    least = median(builds) + median(tests)
    print(f"everything, for one SoC: {whole:.1f} s; npuci: {each}")
    print(
        f"one op by hand: build {median(builds):.1f} s, pytest {median(tests):.1f} s, so {whole / least:.2f}x at best"
    )
    print(f"speed-up, of the median: {whole / median(changed):.2f}x")
    return False


def _by_hand(op: str, repo: Repo) -> tuple[float, float]:
    """The op's own build and tests, which no selection can spare. Entering the emulator is not counted."""
    commands = ("true", f"bash build.sh --ops={op}", f"pytest tests/{op}")
    entry, build, test = (timed([*NPUCI, "emulate", "--", "sh", "-c", command], repo).seconds for command in commands)
    return build - entry, test - entry
