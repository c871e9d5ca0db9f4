"""The seam between npuci and a kind of op project."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from npuci.config.builder import Build as Build
from npuci.config.builder import Builder as Builder
from npuci.config.builder import Test as Test
from npuci.kinds.chips import soc_of_folder
from npuci.lint import Linter
from npuci.placeholders import Values, fill
from npuci.repo.ops import Op as Op
from npuci.repo.ops import Sources as Sources
from npuci.results.model import Case

ANYWHERE = (".", "**/{op}")  # the `ops` of a kind whose projects stand on their own


class Kind(ABC):
    """Knows one layout of op project: how its ops are found, built and tested.

    A package adds one through the entry point group `npuci.kinds`.
    """

    name: str
    expects: str  # what makes an op, for the message when a pattern finds none
    placeholders: tuple[str, ...] = ()  # beyond the common ones; each Op gives their values
    builds_only_with_cann = False  # so that a failed build on a host without CANN is the host's fault
    downloads = False  # whether its builds fetch what a pool's `third_party` folder would give them
    knows_all_needs = False  # whether a file in some ops' `needs` is built only for them, whatever script names it
    needs_torch = False  # on the emulator
    traces_calls = False  # whether an edit of a Python op selects those that use it, rather than all that load it
    tests_read_sources = False  # whether its tests need the build's inputs even with `test.sources: false`
    has_one_root = False  # whether its defaults start at one build.sh, and so move with a builder's `root`
    finds_ops_from_root = False  # whether even finding its ops depends on that
    linter = Linter()  # the static checks of its ops

    @abstractmethod
    def defaults(self, sources: Sources) -> Builder:
        """The value of each key that pipeline.yaml leaves out."""

    def fitted(self, default: Builder, given: Builder) -> Builder:
        """The defaults, where they depend on what pipeline.yaml says."""
        return default

    @abstractmethod
    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterable[Op]:
        """The ops that one of the builder's `ops` patterns finds."""

    def recognise(self, sources: Sources) -> dict[str, list[Op]]:
        """For `init`: the ops of this kind in a repo that has no configuration, by the pattern that finds them."""
        builder = self.defaults(sources)
        return {pattern: ops for pattern in builder.ops if (ops := list(self.find_ops(builder, pattern, sources)))}

    def wanted_socs(self, op: Op, sources: Sources) -> frozenset[str]:
        """For `init`: the SoCs that the op is written for. Empty if nothing tells."""
        return op.socs or frozenset(filter(None, map(soc_of_folder, op.archs or ())))

    def definitions_changed_by(self, path: str, before: Sources, after: Sources) -> set[str]:
        """For a changed table with an entry for each op: the files that define the ops whose entries differ.

        Empty for any other file, and where more than such entries changed.
        """
        return set()

    def test_values(self, op: Op, files: Sequence[str], sources: Sources) -> Values:
        """The values of the placeholders that depend on `files`: the op's test files for one target."""
        return {}

    def tests_passed_over(self, op: Op, files: Sequence[str], sources: Sources) -> list[str]:
        """Those of the op's test files that the builder's command is known not to run."""
        return []

    def has_host_tests(self, op: Op, arch: str, files: Sequence[str]) -> bool:
        """Whether the host test's command would find anything to run among these files of the op's."""
        return True

    def emulates_host_tests(self, op: Op) -> bool:
        """Whether the host test's command can run where the emulator stands in for CANN."""
        return True

    def host_tests_suffice(self, op: Op) -> bool:
        """Whether the op passes by its host tests alone if it has nothing to run on a card."""
        return not op.builder.test.run

    def lacks_for_card(self, op: Op, arch: str, files: Sequence[str]) -> str:
        """Why the test command would find nothing to run on a card among these files of the op's, or ""."""
        return ""

    def read_scripts(self, output: str) -> list[Case]:
        """Cases of the scripts that the test command ran beside pytest. A skipped one leaves the job untested."""
        return []

    def read_output(self, output: str, exit_status: int) -> list[Case]:
        """Cases from what the test command printed. Asked only where the command left no JUnit report."""
        return []


def places_of_tests(builder: Builder, name: str, path: str, **more: str) -> tuple[str, ...]:
    """The builder's `tests`, for one op."""
    values = {key: [value or "."] for key, value in {"op": name, "path": path, **more}.items()}
    return tuple(fill(where, values).removeprefix("./") for where in builder.tests)


def in_root(command: str, sources: Sources) -> str:
    """The command, to be run in the project's folder."""
    return f'cd "$NPUCI_ROOT" && {command}' if sources.root else command


@cache
def script(*names: str) -> str:
    """A default command, joined from the files in scripts/. It travels as text, since npuci is absent where it runs."""
    return "\n".join((Path(__file__).with_name("scripts") / f"{name}.sh").read_text("utf-8") for name in names)
