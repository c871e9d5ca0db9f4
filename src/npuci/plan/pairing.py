"""Pairs the tests of `tests_by_use` with ops: by where a test lies, by its name, and by what it calls."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from posixpath import dirname

from npuci.kinds.base import Op
from npuci.placeholders import OF_TESTS, names_in
from npuci.plan.calls import Calls
from npuci.plan.other_tests import helpers_among
from npuci.repo.naming import folders_of_test, is_test, plain, subject_of, word_runs

_MOST_SUBJECTS = 3  # a test of more ops than this, none of them in its name, is rather a test of the whole


def with_paired_tests(calls: Calls, kept: Collection[str]) -> list[Op]:
    """Return the ops with the tests that their builders' `tests_by_use` give them.

    A file that tests use only through other ops becomes part of those, unless it is one of `kept`.
    """
    ops, sources = dict(calls.ops), calls.sources
    for patterns in dict.fromkeys(op.builder.tests_by_use for op in ops.values() if op.builder.tests_by_use):
        own = {name: op for name, op in ops.items() if op.builder.tests_by_use == patterns}
        taken = set(sources.files(*(place for op in ops.values() for place in op.tests)))
        files = {file for pattern in patterns for file in sources.tree.glob(pattern) if is_test(file)} - taken
        files -= helpers_among(files, sources)
        pairing = _Pairing(calls, own, sorted(file for file in files if not sources.ignored(file)))
        ops = {name: op for name, op in ops.items() if name not in own} | pairing.ops(kept)
    return sorted(ops.values(), key=lambda op: op.name)


class _Pairing:
    """Pairs the ops of one builder with the tests that no op has yet."""

    def __init__(self, calls: Calls, ops: Mapping[str, Op], tests: list[str]) -> None:
        self._calls = calls
        self._ops = ops
        self._tests = tests
        self._builder = next(iter(ops.values())).builder
        self._used_by = cache(self._used_by_op)
        self._by_name = defaultdict(list)
        for name, op in ops.items():
            self._by_name[plain(op.bare_name)].append(name)
        self._subjects = {test: [name] for name, op in ops.items() for test in calls.python_in(*op.tests)}
        self._folders_of_tests = set(map(dirname, (*tests, *self._subjects)))

    def ops(self, kept: Collection[str]) -> dict[str, Op]:
        """Return the ops with their tests, less those that have become parts of others."""
        sources, places = self._calls.sources, self._pair()
        untested = [name for name, op in self._ops.items() if not places[name] and not sources.files(*op.tests)]
        parts: dict[str, list[str]] = defaultdict(list)
        merged = set()
        for name, tests in self._tests_reaching(untested).items():
            hosts = {op for test in tests for op in self._subjects[test] if name in self._used_by(op)}
            if hosts and sources.tree.is_file(self._ops[name].path) and name not in kept:
                merged.add(name)
                for host in hosts:
                    parts[host] += self._ops[name].sources
            else:
                places[name] = tests or self._tests_of_its_family(name)
        merged |= self._only_in_unpaired({name for name in untested if not places[name]} - merged - {*kept})
        return {
            name: replace(op, tests=(*op.tests, *places[name]), sources=(*op.sources, *parts[name]))
            for name, op in self._ops.items()
            if name not in merged
        }

    def _pair(self) -> dict[str, list[str]]:
        """Find the places of each op's tests. A folder of the op's name goes to it whole, with its data."""
        named = {test: self._by_place_or_name(test) for test in self._tests}
        unclear = {test: [test] for test, names in named.items() if len(names) != 1}
        direct = self._calls.ops_used(unclear, lambda path: bool(self._calls.owner(path)) or not self._is_helper(path))
        places: dict[str, list[str]] = defaultdict(list)
        for test, names in named.items():
            used = self._ops.keys() & direct.get(test, ())
            self._subjects[test] = sorted(used.intersection(names)) or names or self._by_use(test, used)
        for test in self._tests:
            for name in self._subjects[test]:
                if (place := self._place(test, name)) not in places[name]:
                    places[name].append(place)
        return places

    def _by_place_or_name(self, test: str) -> list[str]:
        """Find the op in whose folder the test lies, or else those that it or one of its folders is named after."""
        if (holder := self._calls.owner(test)) and holder in self._ops:
            return [holder]
        names = [subject_of(test), *(folder.rpartition("/")[2] for folder in folders_of_test(test))]
        alike = next((self._by_name[name] for name in map(plain, names) if name in self._by_name), [])
        return [name for name in alike if self._ops[name].bare_name in names] or alike

    def _by_use(self, test: str, used: set[str]) -> list[str]:
        """Choose among the ops that a test calls: those in its name, or else the outermost ones.

        If it is seen to call none, it goes to an op only if no other one's name is part of its own.
        """
        if self._finds_its_own_tests:
            return []
        runs = word_runs(subject_of(test))
        if not used:
            named = {run for run in runs if run in self._by_name}
            longest = max(named, key=len, default="")
            fits = all(run in longest for run in named)
            return self._by_name[longest] if longest and fits else self._ending_in(plain(subject_of(test)))
        lengths = {name: len(word) for name in used if (word := plain(self._ops[name].bare_name)) in runs}
        if lengths:
            return sorted(name for name, length in lengths.items() if length == max(lengths.values()))
        outermost = [name for name in sorted(used) if not any(self._lies_below(name, other) for other in used)]
        is_too_wide = len(outermost) > _MOST_SUBJECTS and self._builder.unpaired_tests
        return [] if is_too_wide else outermost

    @cached_property
    def _finds_its_own_tests(self) -> bool:
        """Tell whether the test command gets only an op's name, and so would not run a test of another name."""
        names = names_in(self._builder.test.run)
        return "op" in names and set(OF_TESTS).isdisjoint(names)

    def _ending_in(self, subject: str) -> list[str]:
        """Find the op that has this name but for a prefix or a suffix, if there is only one."""
        found = self._by_word_run.get(subject, [])
        return found if len(found) == 1 else []

    @cached_property
    def _by_word_run(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for name, op in self._ops.items():
            for run in word_runs(op.bare_name):
                if 2 * len(run) >= len(plain(op.bare_name)) or plain(op.bare_name).endswith(run):
                    found[run].append(name)
        return found

    def _place(self, test: str, name: str) -> str:
        wanted = plain(self._ops[name].bare_name)
        for folder in reversed(folders_of_test(test)):
            if plain(folder.rpartition("/")[2]) == wanted:
                inside = filter(is_test, self._calls.sources.files(folder))
                if all(self._subjects.get(other) == [name] for other in inside):
                    return folder
        return test

    def _tests_reaching(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Find the paired tests that call each of these ops: themselves, through helpers, or through other ops."""
        reaching: dict[str, list[str]] = {name: [] for name in names}
        tests = {test: [test] for test, subjects in self._subjects.items() if reaching and subjects and is_test(test)}
        used = self._calls.ops_used(tests, lambda path: not self._calls.owner(path) and not self._is_helper(path))
        for test, ops in used.items():
            for name in reaching.keys() & ops:
                reaching[name].append(test)
        return reaching

    def _tests_of_its_family(self, name: str) -> list[str]:
        """Find the tests that have part of an op's name and mention all of it, as test_mish.py does `mish_backward`."""
        bare = self._ops[name].bare_name
        near = (test for run in word_runs(bare) for test in self._paired_by_subject.get(run, ()))
        return sorted(self._calls.sources.containing(near, rb"\b_?%b\b" % re.escape(bare.lstrip("_")).encode()))

    @cached_property
    def _paired_by_subject(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for test, subjects in self._subjects.items():
            if subjects and is_test(test) and not self._finds_its_own_tests:
                found[plain(subject_of(test))].append(test)
        return found

    def _only_in_unpaired(self, names: set[str]) -> set[str]:
        """Find the files among these ops that unpaired tests call. They are shared code, which those tests prove."""
        files = {name for name in names if self._ops[name].path.endswith(".py")}
        if not files or not self._builder.unpaired_tests:
            return set()
        tests = {test: [test] for test in self._tests if not self._subjects[test]}
        return files.intersection(set().union(*self._calls.ops_used(tests, lambda _: False).values()))

    def _is_helper(self, path: str) -> bool:
        return dirname(path) in self._folders_of_tests

    def _lies_below(self, name: str, other: str) -> bool:
        return name in self._used_by(other) and other not in self._used_by(name)

    def _used_by_op(self, name: str) -> set[str]:
        """Find the ops that an op calls, itself or through other ops."""
        files = self._calls.python_in(*self._ops[name].sources)
        return self._calls.ops_used({name: files}, lambda path: not self._calls.owner(path))[name] - {name}
