"""Runs a kind's checks on an op."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from weakref import WeakKeyDictionary

from npuci.lint.rules import Rule, Violation
from npuci.lint.subject import Check, Subject
from npuci.repo.ops import Op, Sources


class Linter:
    """Runs the checks of one kind of op. `test_file` names the test that each op must have, if the kind knows one."""

    def __init__(self, checks: Sequence[Check] = (), *, test_file: str = "") -> None:
        self._checks = checks
        self._test_file = test_file
        self._found: WeakKeyDictionary[Op, dict[tuple[str, ...], list[Violation]]] = WeakKeyDictionary()

    def check_sources(self, sources: Sources, op: Op, archs: Collection[str]) -> list[Violation]:
        """Returns the violations in the op's files, less those in the folders of other archs than `archs`."""
        subject = Subject(sources, op, archs)
        by_files = self._found.setdefault(op, {})  # targets that share all their files share the work
        if subject.paths not in by_files:
            violations = [violation for check in self._checks for violation in check(subject)]
            by_files[subject.paths] = _not_suppressed(subject, violations)
        return list(by_files[subject.paths])

    def check_tests(self, sources: Sources, op: Op) -> list[Violation]:
        """Returns a violation if the op has no test. Only `npuci lint` asks: a run calls such an op untested."""
        files = [file for path in op.tests for file in sources.files(path)]
        if not self._test_file or any("test" in file.rpartition("/")[2] for file in files):
            return []
        subject = Subject(sources, op, op.archs or ())
        path = next((path for path in subject.paths if path.endswith((".asc", "_def.cpp"))), op.path)
        where = op.tests[0] if op.tests else "the repo"
        text = f"There is no {self._test_file.format(op=op.name)} in {where}."
        return _not_suppressed(subject, [Violation(path, 1, Rule.TEST_FILE, text)])


def _not_suppressed(subject: Subject, violations: Iterable[Violation]) -> list[Violation]:
    ignored = subject.op.builder.lint_ignore
    kept = {each for each in violations if str(each.rule) not in ignored}
    return sorted(each for each in kept if not subject.file(each.path).suppresses(each))
