"""Defines what npuci asks of a kind of op project."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cache
from pathlib import Path

from npuci.config.builder import Build as Build
from npuci.config.builder import Builder as Builder
from npuci.config.builder import Test as Test
from npuci.kinds.chips import soc_of_folder
from npuci.kinds.defaults import with_defaults
from npuci.lint import Linter
from npuci.placeholders import Values, fill
from npuci.repo.ops import Op as Op
from npuci.repo.ops import Sources as Sources
from npuci.results.model import Case

ANYWHERE = (".", "**/{op}")  # the `ops` of a kind whose projects stand on their own


class Prerequisite(Enum):
    """Names something that a host must have for the ops of a kind."""

    CANN = auto()  # without it, a build for a card that fails is the host's fault
    TORCH = auto()  # on the emulator
    THIRD_PARTY = auto()  # a folder with what the builds would otherwise download


class Kind(ABC):
    """Knows one layout of op project: how its ops are found, built and tested.

    A package adds one through the entry point group `npuci.kinds`.
    """

    name: str
    expects: str  # what makes an op, for the message when a pattern finds none
    placeholders: tuple[str, ...] = ()  # beyond the common ones; each Op gives their values
    prerequisites: tuple[Prerequisite, ...] = ()
    packing = ("", "")  # its own commands that put one op into a package, and all ops
    linter = Linter()  # the static checks of its ops

    @abstractmethod
    def defaults(self, sources: Sources) -> Builder:
        """Returns the value of each key that pipeline.yaml leaves out."""

    def complete(self, given: Builder, sources: Sources) -> Builder:
        """Returns a builder of pipeline.yaml with this kind's defaults filled in."""
        return with_defaults(given, self.defaults(sources))

    @abstractmethod
    def find_ops(self, builder: Builder, pattern: str, sources: Sources) -> Iterable[Op]:
        """Returns the ops that one of the builder's `ops` patterns finds."""

    def recognise(self, sources: Sources) -> dict[str, list[Op]]:
        """Returns, for `init`, this kind's ops in a repo that has no configuration, by the pattern that finds them."""
        builder = self.defaults(sources)
        return {pattern: ops for pattern in builder.ops if (ops := list(self.find_ops(builder, pattern, sources)))}

    def wanted_socs(self, op: Op, sources: Sources) -> frozenset[str]:
        """Returns, for `init`, the SoCs that the op is written for, if anything tells."""
        return op.socs or frozenset(filter(None, map(soc_of_folder, op.archs or ())))

    def definitions_changed_by(self, path: str, before: Sources, after: Sources) -> set[str]:
        """Returns the files that define the ops whose entries differ, for a table that has an entry for each op.

        Empty for any other file, and where more than such entries changed.
        """
        return set()

    def card_users_of(self, path: str, builders: Sequence[Builder], before: Sources, after: Sources) -> set[str] | None:
        """Returns a file of each op whose tests on a card can feel a change in or behind a file that all ops build.

        Ops whose sources include the file need not be named. None means that the kind cannot tell, so all take a card.
        """
        return None

    def built_only_for(self, op: Op) -> Iterable[str]:
        """Returns the shared files that are built only for the ops that need them, whatever script names them."""
        return ()

    def test_values(self, op: Op, files: Sequence[str], sources: Sources) -> Values:
        """Returns the values of the placeholders that depend on `files`: the op's test files for one target."""
        return {}

    def tests_passed_over(self, op: Op, files: Sequence[str], sources: Sources) -> dict[str, str]:
        """Returns those of the op's test files that the builder's command is known not to run.

        Each has the rest of a sentence that starts with its name, and gives the cause and a remedy.
        """
        return {}

    def shared_host_tests(self, builder: Builder, files: Sequence[str]) -> tuple[list[str], str] | None:
        """Chooses the host tests of shared code among files that no op has, and gives the command that runs them.

        None means that the kind knows no such tests.
        """
        return None

    def has_host_tests(self, op: Op, arch: str, files: Sequence[str]) -> bool:
        """Tells whether the host test's command would find anything to run among these files of the op's."""
        return True

    def emulates_host_tests(self, op: Op) -> bool:
        """Tells whether the host test's command can run where the emulator stands in for CANN."""
        return True

    def host_tests_suffice(self, op: Op) -> bool:
        """Tells whether the op passes by its host tests alone if it has nothing to run on a card."""
        return not op.builder.test.run

    def lacks_for_card(self, op: Op, arch: str, files: Sequence[str]) -> str:
        """Says why the test command would find nothing to run on a card among these files of the op's, or ""."""
        return ""

    def generates_cases(self, op: Op) -> bool:
        """Tell whether the emulator can turn the op's test command into a search with generated cases."""
        return False

    def read_scripts(self, output: str) -> list[Case]:
        """Reads the cases of the scripts that ran beside pytest. A skipped one leaves the job untested."""
        return []

    def read_output(self, output: str, exit_status: int) -> list[Case]:
        """Reads cases from what the test command printed. It is asked only where the command left no JUnit report."""
        return []


def places_of_tests(patterns: Iterable[str], name: str, path: str, more: Values | None = None) -> tuple[str, ...]:
    """Fills in one op's name, path and other values in patterns such as `tests/{op}`."""
    values = {"op": [name], "path": [path or "."], **(more or {})}
    return tuple(fill(pattern, values).removeprefix("./") for pattern in patterns)


@cache
def script(*names: str) -> str:
    """Joins a default command from the files in scripts/. It travels as text, since npuci is absent where it runs."""
    return "\n".join((Path(__file__).with_name("scripts") / f"{name}.sh").read_text("utf-8") for name in names)
