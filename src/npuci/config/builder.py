"""A builder: where one kind of op lives, and the commands that build and test it."""

from __future__ import annotations

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from npuci.config.base import Count, Name, Pattern, Patterns, Seconds, Section, Words
from npuci.config.variants import Variant, expand_variants


def _compiles(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"'{pattern}' is not a regular expression ({error}); escape its brackets") from None
    return patterns


Expressions = Annotated[Words, AfterValidator(_compiles)]


class StepSettings(Section):
    """One command of a job, with its inputs, variables and time limit."""

    run: str = ""
    """A command for `sh`, with placeholders such as `{op}`."""
    inputs: Patterns = ()
    """Files that the step needs beyond those that npuci finds, added to the kind's own."""
    timeout: Seconds = 3600
    """Seconds before the step is killed."""
    env: dict[str, str] = {}
    """Variables set for the step."""

    @property
    def commands(self) -> tuple[str, ...]:
        return (self.run,)


class Build(StepSettings):
    """How one op is built for one target."""

    artifacts: Patterns = ()
    """What the build must make. Each pattern must match. They are laid at the same paths for the tests."""
    shared: bool = False
    """Build once for each target, for all of the builder's ops."""


class JudgedStep(StepSettings):
    """A step that runs tests."""

    timeout: Seconds = 600
    """Seconds before the test process is killed."""
    max_skipped: float = Field(default=0.5, ge=0, le=1)
    """A job that skips more than this share of its tests is untested."""
    allow_skipped: Words = ()
    """Test files, folders or ids that may be skipped whole, or drop out. `*` is a wildcard."""
    require: Expressions = ()
    """Regular expressions that the output must match."""
    forbid: Expressions = ()
    """Regular expressions that the output must not match."""


class HostTest(JudgedStep):
    """How those of an op's tests are run that need no card. They come first, and a failure there takes none."""

    tests: Patterns = ()
    """What only the host tests read. `test` does not get it, so a change there takes no card."""


class Test(JudgedStep):
    """How one op is tested."""

    prepare: str = ""
    """A command that runs in the tests' workspace before a card is leased, to install and compile what they need."""
    sources: bool = True
    """Whether the tests also get the build's inputs. Without them, a pass holds for any build that makes the same."""
    cards: Count = 1
    """How many cards of one host the tests need at once."""
    hosts: Count = 1
    """On how many hosts the tests run at once, each with `cards`. More than one needs a pool with `kubernetes`."""
    shards: Count = 1
    """Into how many parts the tests are split, to run side by side."""

    @property
    def commands(self) -> tuple[str, ...]:
        return self.prepare, self.run


class Builder(Section):
    """One entry of `builders`. Its kind gives the default of every key."""

    kind: str
    """The kind of op project, such as `torch-extension` or `generic`."""
    ops: Patterns = ()
    """Where the ops are; `{op}` stands for an op's name."""
    root: Pattern | None = None
    """The folder of the project's build.sh. Default: the outermost folder above the ops that has one."""
    exclude: Patterns = ()
    """Files and folders that `ops` would find, and that are shared code rather than ops."""
    tests: Patterns = ()
    """Where an op's tests are. Wildcards are allowed."""
    tests_by_use: Patterns = ()
    """Tests that npuci pairs with ops itself: by their place, their name, and what they call."""
    unpaired_tests: Patterns = ()
    """The tests here that no op has make the job `other-tests`, which a change of any op selects."""
    workspace: Literal["inputs", "tree", "tree-on-cards"] = "inputs"
    """A step gets the job's `inputs`, or every file that is not ignored: always (`tree`) or `tree-on-cards`."""
    lint: Literal["off", "warn", "error"] = "warn"
    """Lint is `off`, adds a note (`warn`), or blocks a job that has an error (`error`)."""
    lint_ignore: Words = ()
    """Lint rules that do not apply to these ops."""
    build: Build = Build()
    host_test: HostTest = HostTest()
    test: Test = Test()

    @property
    def steps(self) -> tuple[StepSettings, ...]:
        return (self.build, self.host_test, self.test) if self.host_test.run else (self.build, self.test)

    @property
    def tests_only_artifacts(self) -> bool:
        """Whether artifacts stand for the sources in the tests' key."""
        return not self.test.sources and bool(self.build.artifacts)


class OpSettings(Section):
    """One entry of `ops`: what differs from the builder for the ops that it names."""

    tests: Patterns | None = None
    """Where its tests are, in place of the builder's `tests`."""
    cards: Count | None = None
    """In place of the builder's `test.cards`."""
    hosts: Count | None = None
    """In place of the builder's `test.hosts`."""
    shards: Count | None = None
    """In place of the builder's `test.shards`."""
    timeout: Seconds | None = None
    """In place of the builder's `test.timeout`."""
    targets: Words | None = None
    """The only targets that it runs on. The name of a matrix stands for all of its targets."""
    inputs: Patterns = ()
    """Files that its steps need, beside the builder's `inputs`. Those of several entries add up."""
    variants: Annotated[dict[Name, Variant], AfterValidator(expand_variants)] | None = None
    """Ways to run its tests, by name. Each is a job, and all use the op's one build."""
