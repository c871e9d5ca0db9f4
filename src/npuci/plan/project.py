"""Applies the configuration to one tree, to give its ops, its full matrix, and who owns each file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache

from npuci.config.builder import Builder
from npuci.config.load import Config, cache_folder
from npuci.config.variants import op_in
from npuci.errors import UsageError, suggest
from npuci.kinds import KINDS
from npuci.kinds.base import Op, Sources
from npuci.kinds.generic import is_generic
from npuci.plan.calls import Calls
from npuci.plan.conclusions import Conclusions
from npuci.plan.host_tests import host_only_files, with_host_tests
from npuci.plan.linking import with_linked_ops
from npuci.plan.model import CONFIGURATION, Job
from npuci.plan.other_tests import other_tests
from npuci.plan.overrides import overridden, variants_on, written_variants
from npuci.plan.pairing import with_paired_tests
from npuci.plan.roots import Roots
from npuci.plan.sharing import Sharing
from npuci.plan.wildcards import with_tests_found
from npuci.repo.graph import Graph, Layout
from npuci.repo.patterns import holder_of, matcher
from npuci.repo.scans import Scans
from npuci.repo.tree import Tree


class Project:
    """Reads a tree under a configuration; by default, the working tree as it is now."""

    def __init__(self, config: Config, tree: Tree | None = None, scans: Scans | None = None) -> None:
        self.config = config
        self.tree = tree or Tree.working(config.root)
        self.scans = scans or Scans(cache_folder() / "scans", config.root)
        # A project that shares another's scans is its base, or a draft. An installed kind may change at any time.
        is_lasting = not scans and all(KINDS.is_built_in(builder.kind) for builder in config.pipeline.builders)
        self.conclusions = Conclusions(self, lasting=is_lasting)
        self._ignore = matcher(config.pipeline.ignore)
        claimed = frozenset(arch for target in config.pipeline.targets.values() for arch in target.archs)
        self.ignored, self.owner = cache(self._ignored), cache(self._owner)
        self.sources = Sources(self.tree, self.scans, self.ignored, claimed)
        self.jobs_of = cache(self._jobs_of)
        self.at = lru_cache(maxsize=1)(self._at)  # the plan and then the run ask for the base

    def _at(self, commit: str) -> Project:
        """Read another commit's files under today's configuration. The checkout is not touched."""
        tree = self.tree.committed if commit == self.tree.head else Tree.at(self.config.root, commit)
        return Project(self.config, tree, self.scans)

    def save(self) -> None:
        """Keep what has been read and worked out, so that the next plan need not do it again."""
        self.scans.save()
        self.conclusions.save()

    def _ignored(self, path: str) -> bool:
        """Tell whether `ignore` names the path. The configuration itself cannot be ignored."""
        return bool(self._ignore.match(path)) and not CONFIGURATION.match(path)

    @cached_property
    def builders(self) -> list[Builder]:
        """Return the builders of pipeline.yaml, with their kinds' defaults filled in."""
        builders = []
        for index, given in enumerate(self.config.pipeline.builders):
            if given.kind not in KINDS:
                where = self.config.document.where("builders", index, "kind")
                raise UsageError(f"{where}: there is no kind '{given.kind}'. {suggest(given.kind, KINDS)}")
            builders.append(KINDS[given.kind].complete(given, self.sources))
        return builders

    @cached_property
    def found(self) -> dict[tuple[int, str], list[Op]]:
        """Return the ops that each pattern of each builder finds, as their kind describes them.

        A generic op that has the name of an earlier builder's gets its top folder in front, as in `examples.add`.
        """
        found: dict[tuple[int, str], list[Op]] = {}
        for index, builder in enumerate(self.builders):
            earlier = {op.name: op.path for ops in found.values() for op in ops} if is_generic(builder) else {}
            for pattern in builder.ops:
                ops = KINDS[builder.kind].find_ops(builder, pattern, self.sources)
                found[index, pattern] = [
                    op if earlier.get(op.name, op.path) == op.path else replace(op, name=_with_top_folder(op))
                    for op in ops
                    if not matcher(builder.exclude).match(op.path)
                ]
        return found

    @cached_property
    def first_found(self) -> dict[str, Op]:
        """Return the ops by name, in order. Where two builders find the same op, it is the first one's."""
        ops: dict[str, Op] = {}
        for found in self.found.values():
            for op in found:
                ops.setdefault(op.name, op)
        return dict(sorted(ops.items()))

    @cached_property
    def ops(self) -> dict[str, Op]:
        """Return the ops by name, in order, with their own settings and their tests."""
        pipeline = self.config.pipeline
        paired = self.calls.with_needs(with_paired_tests(self.calls, kept=pipeline.ops))
        ops = with_host_tests(with_linked_ops(paired, self.sources, pipeline.include_dirs), self.sources)
        jobs = {op.name: self.jobs_of(op) for op in ops}
        others = (overridden(op, pipeline) for op in other_tests(self.builders, ops, jobs, self.sources))
        return {op.name: op for op in (*ops, *others)}

    @cached_property
    def calls(self) -> Calls:
        """Say what the code of the ops and their tests calls."""
        pipeline = self.config.pipeline
        ops = with_tests_found([overridden(op, pipeline) for op in self.first_found.values()], self.sources)
        return Calls(ops, self.sources, pipeline.include_dirs)

    @cached_property
    def host_only(self) -> frozenset[str]:
        """Return the files that only host tests read."""
        return host_only_files(self.ops.values(), self.builders, self.sources)

    @cached_property
    def matrix(self) -> list[Job]:
        return [job for op in self.ops.values() for job in self.jobs_of(op)]

    def _jobs_of(self, op: Op) -> Sequence[Job]:
        """List the op's job for each of its targets and variants. A target that runs no test has one job."""
        written, jobs = written_variants(op.name, self.config.pipeline), []
        for name, target in self.config.pipeline.targets.items():
            if op.runs_on(target) and (op.targets is None or name in op.targets):
                if target.build_only:
                    jobs.append(Job(op, name, target))
                else:
                    variants = variants_on(name, written, self.config.pipeline)
                    jobs += (Job(op, name, target, variant_name=key, variant=v) for key, v in variants.items())
        return jobs

    def runs_on(self, name: str, target: str) -> bool:
        """Tell whether the op has a job on the target."""
        return name in self.ops and any(job.target_name == target for job in self.jobs_of(self.ops[name]))

    def op_of(self, name: str) -> Op | None:
        """Return the op that a job's name stands for, which may go on with a variant's."""
        return self.ops.get(name) or self.ops.get(op_in(name))

    def job(self, name: str, target: str) -> Job | None:
        jobs = self.jobs_of(op) if (op := self.op_of(name)) else ()
        return next((job for job in jobs if job.id == (name, target)), None)

    def _owner(self, path: str) -> str | None:
        """Return the op whose sources or tests hold the file."""
        return holder_of(self._owners, path)

    @cached_property
    def _owners(self) -> dict[str, str]:
        return {path: op.name for op in self.ops.values() for path in (*op.sources, *op.tests)}

    @cached_property
    def graph(self) -> Graph:
        layout = Layout(self.owner, self.sources.arch_of, self.ignored, self.config.pipeline.include_dirs, self._needed)
        return Graph(self.tree, layout, self.scans)

    @cached_property
    def roots(self) -> Roots:
        return Roots(self)

    @cached_property
    def sharing(self) -> Sharing:
        return Sharing(self)

    def _needed(self, path: str) -> bool:
        return path in self.known_needs

    @cached_property
    def known_needs(self) -> set[str]:
        """Return the files of which it is known which ops build them."""
        return set().union(*(KINDS[op.builder.kind].built_only_for(op) for op in self.ops.values()))


def _with_top_folder(op: Op) -> str:
    return f"{op.path.partition('/')[0]}.{op.name}"
