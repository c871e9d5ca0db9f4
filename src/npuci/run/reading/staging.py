"""From a job to the specs of its steps. Its files are copied into the store, so later edits cannot reach the run."""

from __future__ import annotations

import io
import json
import os
import zipfile
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from npuci.config.builder import HostTest, JudgedStep, StepSettings
from npuci.engine.base import Placement
from npuci.errors import InfrastructureError
from npuci.execute.cache.store import FileEntry, Store, key_of
from npuci.execute.specs import CommandSpec, TestSpec
from npuci.execute.testing.evidence import PLUGIN
from npuci.kinds import KINDS
from npuci.kinds.base import Prerequisite
from npuci.placeholders import OF_TESTS, fill, names_in
from npuci.plan.edits import Edits
from npuci.plan.inputs import Inputs
from npuci.plan.model import Job, StepJob
from npuci.plan.project import Project
from npuci.plan.steps import files_of
from npuci.repo.contents import open_all
from npuci.repo.patterns import is_within

# Compilers, wheel and Python's bytecode take the time from the first. It is 1980, the earliest that a zip file holds.
_REPRODUCIBLE = {"SOURCE_DATE_EPOCH": "315532800", "PYTHONHASHSEED": "0"}


@dataclass(frozen=True)
class Staged:
    """The steps of one job, ready for an engine."""

    build: CommandSpec
    host_test: TestSpec | None
    test: TestSpec  # both still without artifacts
    lacks: str  # why `test` has nothing to run, or ""
    inputs: str  # digest of the files of all the steps
    base: Staged | None = None  # the same at the base commit, if that has the job and a step needs it
    edits: Edits = field(default_factory=Edits)  # of the files of its build and its tests, but for the tests themselves
    accepted: tuple[int, ...] = ()  # the positions of the entries of `performance.accept` that the change adds


def _varied(job: Job) -> JudgedStep:
    """Return the builder's `test` with the settings of the job's variant."""
    test, variant = job.op.builder.test, job.variant
    if not job.variant_name:
        return test
    run = f"{test.run.rstrip()} {{args}}" if variant.args and "args" not in names_in(test.run) else test.run
    varied = {"run": run, "env": test.env | variant.env, "timeout": variant.timeout or test.timeout}
    return test.model_copy(update=varied)


class Stager:
    """Makes the specs of a project's jobs. With `whole_tree`, each step gets every file, the ignored ones too."""

    def __init__(self, project: Project, store: Store, *, whole_tree: bool = False) -> None:
        self.project = project
        self._whole_tree = whole_tree
        self.inputs = Inputs(project)
        self._store = store
        self._entries: dict[str, FileEntry] = {}
        self._manifest = lru_cache(maxsize=6)(self._store_manifest)  # jobs that get the whole tree share theirs
        self._all_paths = frozenset(project.tree.entries)

    def stage(self, job: Job, placement: Placement, *, reuse_build: bool = True, reuse_test: bool = True) -> Staged:
        """Copy the job's inputs into the store, and describe its steps."""
        builder = job.op.builder
        if placement.emulated and builder.workspace == "tree-on-cards":
            job = replace(job, op=replace(job.op, builder=builder.model_copy(update={"workspace": "inputs"})))
        for_build, for_host_test, for_test = self._files(job, placement)
        self._refuse_gaps(for_build | for_host_test | for_test, own=(*job.op.sources, *job.op.tests))
        build_job = job.of_shared_build() if builder.build.shared else job
        of_build = self.inputs.values(build_job)
        build = CommandSpec(
            **self._common(build_job, placement, builder.build),
            files=self._manifest(for_build, with_plugin=False),
            with_git=self.inputs.asks_git(for_build, builder.build),
            reuse=reuse_build,
            env=(_REPRODUCIBLE if builder.tests_only_artifacts else {}) | job.target.env | builder.build.env,
            outputs=tuple(fill(pattern, of_build).removeprefix("./") for pattern in builder.build.artifacts),
            cpu=placement.cpu,
        )
        test = replace(
            self._test_spec(job, placement, _varied(job), for_test, reuse=reuse_test),
            cards=job.cards,
            hosts=job.hosts,
            prepare=builder.test.prepare,
            by_contents=builder.tests_only_artifacts,
        )
        host_test = None
        if for_host_test:
            spec = self._test_spec(job, placement, builder.host_test, for_host_test, reuse=reuse_test)
            host_test = replace(spec, cards=0, cpu=placement.cpu, by_contents=test.by_contents)
        inputs = test.files
        if host_test or not builder.test.sources:
            inputs = key_of(build.files, host_test and host_test.files, test.files)
        return Staged(build, host_test, test, self._lacks(job, placement, test), inputs)

    def stage_step(self, job: StepJob, placement: Placement, *, reuse: bool) -> CommandSpec:
        """Copy the files of one of the repo's own steps into the store, and describe it."""
        step, pipeline = job.settings, self.project.config.pipeline
        paths = self._all_paths if self._whole_tree else frozenset(files_of(job, self.project))
        self._refuse_gaps(paths, own=())
        chip = job.target or next((target for target in pipeline.targets.values() if target.pool == job.pool), None)
        kinds = [builder.kind for builder in pipeline.builders]  # the emulator gets torch if any op needs it
        return CommandSpec(
            op=job.name,
            arch=chip.arch if chip else "",
            soc=chip.soc if chip else "",
            npu_arch=chip.compiler_arch if chip else "",
            kind=max(kinds, key=lambda kind: Prerequisite.TORCH in KINDS[kind].prerequisites),
            device=placement.device,
            image=placement.image,
            files=self._manifest(paths, with_plugin=False, with_links=paths == self._all_paths),
            command=step.run,
            values={name: list(words) for name, words in job.values.items()},
            env=(job.target.env if job.target else {}) | step.env,
            timeout=step.timeout,
            reuse=reuse,
            cpu=placement.cpu,
            cards=step.cards,
            outputs=tuple(fill(pattern, job.values) for pattern in step.artifacts),
            of_repo=True,
            with_git=True,
            secrets=step.secrets,
        )

    def _files(self, job: Job, placement: Placement) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
        """The files of the build, of the host test if one is to run, and of the test."""
        inputs = self.inputs
        can_run = not placement.emulated or KINDS[job.op.builder.kind].emulates_host_tests(job.op)
        with_host_test = can_run and inputs.has_host_tests(job)
        if self._whole_tree:
            return self._all_paths, self._all_paths if with_host_test else frozenset(), self._all_but_host_tests
        for_host_test = inputs.for_host_test(job) if with_host_test else ()
        return frozenset(inputs.for_build(job)), frozenset(for_host_test), frozenset(inputs.for_test(job))

    @cached_property
    def _all_but_host_tests(self) -> frozenset[str]:
        return self._all_paths - self.project.host_only

    def _test_spec(
        self, job: Job, placement: Placement, step: JudgedStep, files: frozenset[str], *, reuse: bool
    ) -> TestSpec:
        precision = json.dumps(self.project.config.pipeline.precision.for_op(job.op.name), sort_keys=True)
        return TestSpec(
            **self._common(job, placement, step),
            files=self._manifest(files, with_plugin=True),
            with_git=self.inputs.asks_git(files, step),
            reuse=reuse,
            env={"NPUCI_PRECISION": precision, **job.target.env, **step.env},
            max_skipped=step.max_skipped,
            allow_skipped=tuple(fill(pattern, self.inputs.values(job)) for pattern in step.allow_skipped),
            shell_variables=tuple(sorted(self.inputs.variables_read_by(files).intersection(os.environ))),
            require=step.require,
            forbid=step.forbid,
        )

    def _lacks(self, job: Job, placement: Placement, test: TestSpec) -> str:
        """Why the test step could not prove the job, or ""."""
        named = [test.values[name] for name in OF_TESTS if name in test.values]
        if not test.command or (named and not any(named)):
            return f"It has no tests at {' or '.join(job.op.tests) or 'all'}."
        if passed_over := self.inputs.tests_passed_over(job):
            return f"{passed_over[0]}, or name the file in 'test.allow_skipped'."
        return "" if placement.emulated else self.inputs.lacks_for_card(job)

    def _common(self, job: Job, placement: Placement, step: StepSettings) -> dict[str, Any]:
        templates = (*step.commands, *step.env.values(), *job.target.env.values())
        used = {name for template in templates for name in names_in(template)}
        values = self.inputs.values(job, of_host_test=isinstance(step, HostTest))
        return {
            "op": job.op.name,
            "arch": job.arch,
            "soc": job.target.soc,
            "npu_arch": job.target.compiler_arch,
            "kind": job.op.builder.kind,
            "device": placement.device,
            "image": placement.image,
            "command": step.run,
            "values": {name: list(words) for name, words in values.items() if name in used},
            "timeout": step.timeout,
        }

    def _refuse_gaps(self, paths: frozenset[str], own: tuple[str, ...]) -> None:
        """Raise if the checkout lacks one of the job's inputs, since a step would take that for absent.

        What a sparse checkout leaves out comes from git, unless it lies in one of the op's `own` places.
        """
        tree = self.project.tree
        for path in sorted(paths.intersection(tree.gaps)):
            from_git = tree.is_file(path) and not is_within(path, own)
            if not from_git and not self.project.ignored(path):
                raise InfrastructureError(f"{path} is {tree.gaps[path]}. If no job needs it, add it to 'ignore'.")

    def _store_manifest(self, paths: frozenset[str], *, with_plugin: bool, with_links: bool = False) -> str:
        """Store the files, each once in a run, and return the digest of their list.

        `with_links` keeps every link a link, as in a checkout. That is sound only where the paths are the whole tree.
        """
        tree = self.project.tree
        links = tree.listing.links if with_links else tree.bare_links
        files = [path for path in paths if tree.is_file(path) and not (with_links and path in tree.aliases)]
        for path, stream in open_all(tree, sorted(path for path in files if path not in self._entries)):
            self._entries[path] = FileEntry(self._store.put_stream(stream), tree.is_program(path))
        manifest = {path: self._entries[path] for path in files}
        for link in (links.keys() if with_links else paths & links.keys()) - tree.gaps.keys():
            manifest[link] = FileEntry(self._store.put(os.fsencode(links[link])), kind="link")
        return self._store.put_manifest(manifest | self._plugin if with_plugin else manifest)

    @cached_property
    def _plugin(self) -> dict[str, FileEntry]:
        """The pytest plugin as a zip file. It travels with the tests, since npuci is not installed where they run."""
        package = find_spec("npuci_pytest")
        assert package and package.origin  # noqa: PT018
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for file in sorted((folder := Path(package.origin).parent).rglob("*.py")):
                archive.writestr(
                    zipfile.ZipInfo(str(file.relative_to(folder.parent))), file.read_bytes()
                )  # with no date
        return {PLUGIN: FileEntry(self._store.put(content.getvalue()))}
