"""The index of patterns may find too many, but never too few."""

import random

from npuci.repo.pattern_index import PatternIndex
from npuci.repo.patterns import matcher
from npuci.repo.searches import Haystack

PIECES = ("a", "b", "ab", "数据", "_", ".", "-", "/")


def test_every_pattern_that_fits_a_path_is_found():
    draw = random.Random(0)

    def text(pieces):
        return "".join(draw.choices(pieces, k=draw.randint(1, 5)))

    patterns = {text((*PIECES, "*", "**", "**/", "?")) for _ in range(1000)}
    index, fits, found = PatternIndex({pattern: [pattern] for pattern in patterns}), 0, 0
    for path in sorted({text(PIECES).strip("/") for _ in range(100)}):
        haystack = Haystack([path])
        fitting = {each for each in patterns if matcher((each,)).match(path) or haystack.matching([each])}
        suspects = index.sources_for(path)
        assert fitting <= set(suspects), path
        fits, found = fits + len(fitting), found + len(suspects)
    assert 1000 < fits < found < 100 * len(patterns) / 2


def test_a_pattern_with_a_word_that_the_path_lacks_is_left_out():
    index = PatternIndex(
        {"reads": ["data/*.csv"], "builds": ["src/*.cpp", "dat/*.csv"], "own": ["OP/*.csv"]}, str.lower
    )
    assert index.sources_for("op/data/cases.csv") == ["own", "reads"]
    assert index.sources_for("op/data/cases.csv", lambda pattern: "OP" in pattern) == ["own"]
