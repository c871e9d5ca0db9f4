"""The top level of pipeline.yaml."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from npuci.config.base import Name, Patterns, Section, Words
from npuci.config.builder import Builder, OpSettings
from npuci.config.figures import Performance, Precision
from npuci.config.known_failures import KnownFailureEntry
from npuci.config.nightly import Nightly
from npuci.config.pool import Pool
from npuci.config.publish import Publish
from npuci.config.scrutiny import CoverageSettings, GeneratedCasesSettings
from npuci.config.steps import RepoStep, in_order
from npuci.config.target import NPU_ARCHS as NPU_ARCHS
from npuci.config.target import Target as Target
from npuci.config.target import expand


class Pipeline(Section):
    """npuci's pipeline.yaml."""

    version: Literal[1]
    """The format of this file."""
    targets: Annotated[dict[Name, Target], Field(min_length=1), AfterValidator(expand)]
    """The chips to build for. An arch folder goes to every target that names it, and must have one."""
    pools: dict[Name, Pool] = {}
    """Pools, beside those in `runners/<pool>.yaml`."""
    builders: tuple[Builder, ...] = Field(min_length=1)
    """One for each kind of op in the repo. The kind gives defaults: `inputs` and `env` add to them, others replace."""
    ops: dict[str, OpSettings] = {}
    """Settings of single ops, by name or wildcard. They override the builder's."""
    steps: Annotated[dict[Name, RepoStep], AfterValidator(in_order)] = {}
    """The repo's own work beside its ops, such as a format check or a wheel."""
    ignore: Patterns = ()
    """Files that affect no op's job."""
    include_dirs: Patterns | None = None
    """The folders where `#include` looks after the including file's own. Default: any folder that fits."""
    allow_untested: Words = ()
    """Ops whose `untested` jobs do not fail the run."""
    known_failures: tuple[KnownFailureEntry, ...] = ()
    """Tests that are known to fail, and do not fail the run."""
    main_branch: str | None = None
    """What changes are compared with, and whose runs are the baseline. Default: `main`, `master` or the remote's."""
    precision: Precision = Precision()
    performance: Performance = Performance()
    coverage: CoverageSettings = CoverageSettings()
    generated_cases: GeneratedCasesSettings = GeneratedCasesSettings()
    publish: Publish = Publish()
    nightly: Nightly = Nightly()

    def targets_named(self, name: str) -> list[str]:
        """The target of this name, or all those that the matrix of this name makes."""
        return [key for key, target in self.targets.items() if name in (key, target.family)]
