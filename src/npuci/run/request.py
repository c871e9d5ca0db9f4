"""What a run is asked to do, and what it may use to do it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from npuci.config.load import Config
from npuci.engine.resources import Resources
from npuci.plan.project import Project
from npuci.plan.requirement import Requirement
from npuci.plan.select import Selection
from npuci.results.links import Links
from npuci.results.model import JobId

HISTORY_FILE = "history.sqlite3"


@dataclass(frozen=True)
class Options:
    """How the jobs of a run are carried out."""

    fresh: bool = False  # reuse no test result
    no_cache: bool = False  # nor any build
    compare: bool = False  # also time the base commit's benchmarks
    whole_tree: bool = False  # give each step every file of the repo, and not only its inputs
    keyword: str = ""  # run only the tests that match it, as pytest's -k does
    fail_fast: bool = False  # stop at the first failure
    build_only: bool = False  # test nothing
    export: Path | None = None  # the folder that gets each job's artifacts
    export_shared: Path | None = None  # where the files of several exports are kept once
    quick: bool = False  # generate no cases, as under --watch
    explore: float = 0  # only generate cases, for so many CPU-seconds a job
    night: int | None = None  # the nightly's day, which chooses the ops that get generated cases
    cards_withheld: str = ""  # why no step may take a card, if that is so
    low_priority: bool = False
    supersedes: str = ""  # names the pull request, so that its newer run cancels its older one
    avoid: Mapping[JobId, tuple[str, ...]] = field(default_factory=dict)  # the `Place.runner`s to pass over

    @property
    def reuses_tests(self) -> bool:
        """Whether a stored pass may stand in for tests, or for one of the repo's own steps."""
        return not (self.fresh or self.no_cache)

    @property
    def leaves_out_tests(self) -> bool:
        """Whether a job may end without having run all its tests."""
        return bool(self.keyword) or self.fail_fast or self.build_only or bool(self.explore)


@dataclass(frozen=True)
class Origin:
    """What the forge or the CI system says of the checkout. A field that is not known is empty."""

    branch: str = ""  # for a detached checkout
    pull_request: str = ""
    base: str = ""  # the branch or commit that the pull request is to be merged into
    repo: str = ""  # its name
    tag: str = ""
    links: Links = field(default_factory=Links)


@dataclass(frozen=True)
class Request:
    """All that a run depends on. Nothing is taken from the working folder."""

    config: Config
    resources: Resources
    selection: Selection = field(default_factory=Selection)
    options: Options = field(default_factory=Options)
    origin: Origin = field(default_factory=Origin)
    also: Mapping[JobId, str] = field(default_factory=dict)  # jobs to run besides those selected, each with why
    proven: frozenset[JobId] = frozenset()  # selected jobs that need not run, as there is evidence for them
    proven_on_device: frozenset[JobId] = frozenset()  # selected jobs that lack only their build and host tests
    project: Project | None = None  # the checkout, where the caller has read it already
    requirement: Requirement | None = None  # what that must pass, where the caller has worked it out
    only_failed: bool = False  # of the selected jobs, only those whose last result in this checkout is no pass
    drop_old_runs: bool = True  # whether the reports folder keeps only the latest runs
    reports_folder: Path | None = None  # default: reports/ in the repo
    history_file: Path | None = None  # default: in the reports folder
    once_folder: Path | None = None  # marks the steps with secrets that have begun; default: the run's own folder
    sandbox: tuple[str, ...] = ()  # the words that start a confined process, in which the checkout is then read
    program: tuple[str, ...] = ("npuci",)  # how the user starts npuci, for the commands that results suggest

    @property
    def reports(self) -> Path:
        return self.reports_folder or self.config.reports

    @property
    def history(self) -> Path:
        return self.history_file or self.reports / HISTORY_FILE
