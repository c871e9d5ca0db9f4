"""Drafts the pipeline.yaml for a repo as it is now. The planner reads it before anything is written."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from npuci.config.load import PIPELINE, RUNNERS, cache_folder, load_config
from npuci.errors import UsageError, some
from npuci.kinds import KINDS
from npuci.kinds.base import Prerequisite, Sources
from npuci.kinds.chips import KNOWN_ARCHS
from npuci.plan.checks import check
from npuci.plan.other_tests import advice, unpaired
from npuci.plan.project import Project
from npuci.repo.patterns import matcher
from npuci.repo.references import C_SUFFIXES
from npuci.repo.scans import Scans
from npuci.repo.tree import Tree
from npuci.scaffold.ci_files import CiCommand, read_ci
from npuci.scaffold.ignores import propose_ignores
from npuci.scaffold.known_layouts import propose, recognise
from npuci.scaffold.other_layouts import places_of, propose_for_tests, propose_others
from npuci.scaffold.proposal import Proposal, comment, inline
from npuci.scaffold.steps import Steps
from npuci.scaffold.targets import Targets

_FEW_FILES = 20
_FEW_GAPS = 3
_STARTS_RANKS = rb"\binit_process_group\(|\.spawn\(|\btorchrun\b"
_DOWNLOADS = rb"(?im)^[ \t]*(file\s*\(\s*DOWNLOAD|FetchContent_Declare)\b"


class Draft:
    """Finds the repo's ops and tests, or raises UsageError. `coming` are other files that `init` will write."""

    def __init__(self, root: Path, coming: tuple[str, ...] = ()) -> None:
        tree, scans = Tree.working(root), Scans(cache_folder() / "scans", root)
        self._ignores, self._spared = propose_ignores(tree, coming)
        ignored = matcher(self._ignores).match
        self._sources = sources = Sources(tree, scans, lambda path: bool(ignored(path)), frozenset())
        found = recognise(sources)
        known = [op for one in found for op in one.ops]
        ci = read_ci(sources)
        self._steps = Steps(sources, ci)
        proposals = [propose(one, sources) for one in found]
        taken = [place for one in proposals for place in one.unpaired_tests]
        proposals += propose_others(replace(sources, claimed_archs=KNOWN_ARCHS), known, taken, ci)
        archs = {arch for op in known for arch in op.archs or ()}.union(*(one.archs for one in proposals))
        self._targets = Targets([socs for one in proposals for socs in one.socs], known, archs, sources)
        self._proposals: list[Proposal] = []
        self._planned: Project | None = None
        for proposal in proposals:
            self._add(proposal)
        self._add_unpaired_tests(ci)
        scans.save()
        if not self._planned and self._proposals:
            raise UsageError(f"Found ops, but no {PIPELINE} that plans them. {self._proposals[0].doubts[-1]}")
        if not self._planned:
            expected = "".join(f"\n  {kind.name}: {kind.expects}" for kind in KINDS.values())
            raise UsageError(
                f"Found no op and no test in {root}. Run this at the root of an op repo, or write {PIPELINE} by hand, "
                f"with the kind 'generic' for any other layout. Each kind looks for:{expected}"
            )
        self._project: Project = self._planned

    def text(self) -> str:
        """Return the text of pipeline.yaml."""
        lines = list(self._lines(self._proposals))
        if names := self._on_several_cards:
            lines += comment("DRAFT. The tests of these ops start several ranks. Say how many cards each needs.")
            lines += ["# ops:", *(f"#   {inline(name)}: {{cards: 2}}" for name in names)]
        return "\n".join(lines) + "\n"

    def remarks(self) -> Iterator[str]:
        """Say what was found, and what the user must look at."""
        active = (proposal for proposal in self._proposals if not proposal.commented_out)
        for proposal, builder in zip(active, self._project.builders, strict=True):
            ops = [op for op in self._project.ops.values() if op.builder is builder and not op.stands_for_all]
            untested = [op.name for op in ops if builder.tests and not self._sources.files(*op.tests)]
            yield f"{proposal.kind}: {len(ops)} {'op' if len(ops) == 1 else 'ops'}" if ops else "generic: other tests"
            if proposal.origin:
                yield f"  {proposal.origin}"
            if untested:
                yield f"  No tests for {some(untested)}. Such ops fail a run, unless 'allow_untested' lists them."
            if proposal.left_out:
                yield f"  Not built, since other ops have the same names: {some(proposal.left_out)}."
            yield from (f"  This builder is a draft. {doubt}" for doubt in proposal.doubts)
        ops = list(self._project.ops.values())
        yield from (advice(op, ops, self._sources) for op in ops if op.stands_for_all)
        yield from self._steps.remarks()
        for proposal in self._proposals:
            if proposal.commented_out:
                yield f"Not built yet: {some(proposal.patterns)}. A draft of their builder is commented out."
        code = [file for file in self._sources.files("") if file.endswith((*C_SUFFIXES, ".py"))]
        loose = [file for file in code if not self._project.owner(file) and not self._sources.tree.submodule_of(file)]
        if 2 * len(loose) > len(code) > _FEW_FILES:
            yield f"{len(loose)} of {len(code)} source files belong to no op. A change of one may select every job."
        yield from self._obstacles()
        if archs := self._targets.unknown_archs:
            yield f"The chip of {some(archs)} is unknown, so its target is a draft."
        if names := self._on_several_cards:
            yield f"The tests of {some(names)} may need several cards. A draft of that setting is commented out."

    def _obstacles(self) -> Iterator[str]:
        """Say what would stop the first run."""
        tree = self._sources.tree
        gaps = [(path, why) for path, why in tree.gaps.items() if not self._sources.ignored(path)]
        yield from (f"{path} is {why}." for path, why in gaps[:_FEW_GAPS])
        projects = {op.values["project"][0] for op in self._project.ops.values() if op.values.get("subfolder")}
        lists = (file for project in projects for file in tree.glob(f"{project}/**/CMakeLists.txt".removeprefix("./")))
        shared = [file for file in lists if not self._project.owner(file)]
        if fetching := sorted(self._sources.containing(shared, _DOWNLOADS)):
            yield (
                f"Each build configures {some(fetching)}, which downloads, and containers have no network. "
                "If no op needs that folder, add it to 'ignore'."
            )

    def _add(self, proposal: Proposal) -> None:
        """Add the builder in a form that plans beside those before it, or else comment it out."""
        try:
            project = self._read([*self._proposals, proposal])
            if (mended := _without_namesakes(proposal, project)) != proposal:
                proposal, project = mended, self._read([*self._proposals, mended])
            check(project)
            self._planned = project
        except UsageError as error:
            problem = re.sub(rf"^{PIPELINE}:\d+: ", "", str(error).splitlines()[0])
            proposal = replace(proposal, commented_out=True, doubts=(*proposal.doubts, f"It does not plan: {problem}"))
        self._proposals.append(proposal)

    def _add_unpaired_tests(self, ci: Sequence[CiCommand]) -> None:
        """Give the tests that no op has to a builder that can run them, or else to one of their own."""
        project = self._planned
        ops, builders = (list(project.ops.values()), project.builders) if project else ([], [])
        tests = unpaired(self._sources.files(""), ops, builders, self._sources)
        in_python = all(test.endswith((".py", ".sh")) for test in tests)
        able = [one for one in self._proposals if one.runs_any_test and not one.commented_out]
        chosen = next((one for one in able if in_python or (one.kind == "generic" and len(self._proposals) == 1)), None)
        paired_there = chosen.settings.get("tests_by_use", []) if chosen else []
        if chosen and isinstance(paired_there, list) and (tests or paired_there):
            places = sorted({*paired_there, *places_of(tests)})  # so that a test which is added later has a job too
            taking = replace(chosen, settings={"unpaired_tests": places, **chosen.settings})
            self._proposals[self._proposals.index(chosen)] = taking
            self._planned = self._read(self._proposals)
        elif tests or not project:
            for proposal in propose_for_tests(tests, self._sources, ci):
                self._add(proposal)

    def _read(self, proposals: Sequence[Proposal]) -> Project:
        tree = self._sources.tree
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, PIPELINE).write_text("\n".join(self._lines(proposals)), encoding="utf-8")
            Path(folder, RUNNERS).symlink_to(tree.root.absolute() / RUNNERS)
            config = replace(load_config(Path(folder)), root=tree.root)
        return Project(config, tree, self._sources.scans)

    def _lines(self, proposals: Sequence[Proposal]) -> Iterator[str]:
        yield "version: 1"
        yield from self._targets.lines()
        yield "builders:"
        yield from (line for proposal in proposals for line in proposal.lines())
        yield from self._steps.lines()
        yield from ("precision:", "  small_values: true # judges values near zero by their absolute error")
        yield "ignore:"
        yield from (f"  - {inline(pattern)}" for pattern in self._ignores)
        for pattern, source in self._spared.items():
            yield from comment(f"This has code, such as {source}. Add it if no build or test needs it.", "  ")
            yield f"  # - {inline(pattern)}"

    @cached_property
    def _on_several_cards(self) -> list[str]:
        """Return the ops whose Python tests start a process group."""
        ops = (op for op in self._project.ops.values() if Prerequisite.TORCH in KINDS[op.builder.kind].prerequisites)
        tests = {op.name: [file for file in self._sources.files(*op.tests) if file.endswith(".py")] for op in ops}
        return [name for name, files in tests.items() if self._sources.containing(files, _STARTS_RANKS)]


def _without_namesakes(proposal: Proposal, project: Project) -> Proposal:
    """Return the last builder, less the ops whose names are taken and the patterns that then find none."""
    found = {pattern: project.found[len(project.builders) - 1, pattern] for pattern in proposal.patterns}
    clashing = {op.path for ops in found.values() for op in ops if project.first_found[op.name].path != op.path}
    patterns = tuple(pattern for pattern, ops in found.items() if any(op.path not in clashing for op in ops))
    return (
        replace(proposal, patterns=patterns, left_out=tuple(sorted(clashing)))
        if patterns and all(clashing)
        else proposal
    )
