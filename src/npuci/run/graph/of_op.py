"""Lays out the steps of an op's job. To give jobs another step, add a function to `STAGES`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from npuci.engine.base import Placement, StandIn
from npuci.execute.specs import AnySpec, CommandSpec, Comparison, StepResult, TestSpec
from npuci.execute.testing.shards import join_shards
from npuci.history.records import Series
from npuci.kinds import KINDS
from npuci.plan.model import Job
from npuci.results.model import JobResult, Role, Status
from npuci.run.commands import with_base
from npuci.run.graph.accepted import accepted_of
from npuci.run.graph.known_failures import known_failures_of
from npuci.run.graph.scrutiny import OwnCode, search_seconds, search_spec
from npuci.run.graph.shards import split
from npuci.run.graph.step import A_FAILURE, ALL_BUT_A_PASS, JobGraph, Need, Rule, Step, StepId, Use, known
from npuci.run.reading.reader import Reader
from npuci.run.reading.staging import Staged
from npuci.run.request import Request

_NO_GENERATOR = "Cases are generated only for torch extensions, and for cann-ops with csv cases."
_HOST_ONLY = "The change reaches only its host tests, so it took no card."
# What a step takes from an earlier one of each role, and which of that one's statuses stop it.
_EDGES = {
    Role.REQUIREMENT: (Use.NOTHING, ALL_BUT_A_PASS),
    Role.BUILD: (Use.ARTIFACTS, ALL_BUT_A_PASS),
    Role.TEST: (Use.NOTHING, ALL_BUT_A_PASS - {Status.UNTESTED}),
    Role.CHECK: (Use.NOTHING, A_FAILURE),
    Role.BASE: (Use.BASE, frozenset()),
}


@dataclass(frozen=True)
class JobLayout:
    """What the stages know of a job at one placement, with the steps that it has so far."""

    job: Job
    placement: Placement
    staged: Staged
    blank: JobResult
    request: Request
    reader: Reader
    test_seconds: Mapping[str, float]  # its tests' recorded times, if it has shards
    steps: list[Step] = field(default_factory=list)

    @property
    def is_gate(self) -> bool:
        return self.placement.stand_in is StandIn.GATE

    @property
    def uses_device(self) -> bool:
        """Whether the job is to run its tests on its device."""
        return not (self.blank.build_only or self.job.host_only)

    @property
    def host_tests_suffice(self) -> bool:
        op = self.job.op
        return bool(self.staged.host_test) and not self.is_gate and KINDS[op.builder.kind].host_tests_suffice(op)

    @property
    def tests(self) -> list[Step]:
        """The test steps that it has so far at this placement."""
        return [step for step in self.steps if step.role is Role.TEST and step.of_gate == self.is_gate]

    def step(self, name: str, role: Role, work: AnySpec | Rule, prefix: str = "") -> Step:
        """Make a step that comes after all those that the job has so far."""
        prefix = f"gate-{prefix}" if self.is_gate else prefix
        needs = tuple(self._need(earlier) for earlier in self.steps if earlier.role in _EDGES)
        return Step(StepId(self.job.id, prefix + name), role, work, self.placement, needs, log_prefix=prefix)

    def narrowed(self, spec: TestSpec) -> TestSpec:
        """Apply the run's options and the job's known failures to a test step."""
        options = self.request.options
        failures = tuple(entry for entry in self.blank.known_failures if not entry.expired)
        stops = options.fail_fast and not failures  # pytest would stop at a known failure too
        return replace(spec, keyword=options.keyword, stop_at_failure=stops, known_failures=failures)

    def _need(self, earlier: Step) -> Need:
        if earlier.of_gate and not self.is_gate:  # with no verdict on the emulator, the card gives one
            return Need(earlier.id, stops_at=A_FAILURE)
        return Need(earlier.id, *_EDGES[earlier.role])


def lint(layout: JobLayout) -> Iterator[Step]:
    """Yield the static checks, which the reader has done by then."""
    level = layout.job.op.builder.lint
    if level == "off":
        return
    linted = layout.reader.lint(layout.job)
    result = StepResult(status=Status.PASSED)
    if linted.errors and level == "error":
        result = StepResult(status=Status.FAILED, message="\n".join(["Lint found errors.", *linted.errors]))
    elif linted.errors or linted.warnings:
        result = replace(result, notes=("Lint has findings, which `npuci lint` lists.",))
    yield layout.step("lint", Role.REQUIREMENT, lambda _: result)


def gate(layout: JobLayout) -> Iterable[Step]:
    """Return the build and the tests on the emulator, where a target tries those before it takes a card."""
    if not (layout.placement.gate and layout.uses_device):
        return ()
    staged = layout.reader.stage(layout.job, layout.placement.gate)
    emulated = replace(layout, placement=layout.placement.gate, staged=staged, steps=[*layout.steps])
    return _laid_out(emulated, (build, test, generated_cases, coverage))[len(layout.steps) :]


def build(layout: JobLayout) -> Iterator[Step]:
    """Yield the build."""
    if obstacle := layout.placement.obstacle:
        yield layout.step("build", Role.BUILD, known(Status.UNTESTED, obstacle))
    else:
        yield _build_step(layout, layout.staged.build, Role.BUILD)


def host_test(layout: JobLayout) -> Iterator[Step]:
    """Yield the tests that need no card."""
    if layout.staged.host_test and not layout.blank.build_only:
        step = layout.step("test", Role.TEST, layout.narrowed(layout.staged.host_test), "host-")
        yield replace(step, shared=bool(layout.job.variant_name))


def test(layout: JobLayout) -> Iterator[Step]:
    """Yield the tests on the device: whole, in shards, or after the build of the base that they are compared with."""
    job, staged, options = layout.job, layout.staged, layout.request.options
    if not layout.uses_device or (staged.lacks and layout.host_tests_suffice):
        return
    if staged.lacks:
        yield layout.step("test", Role.TEST, known(Status.UNTESTED, staged.lacks))
        return
    spec = replace(layout.narrowed(staged.test), avoid=options.avoid.get(job.id, ()))
    if options.compare and staged.base and not layout.is_gate:
        base = _build_step(layout, staged.base.build, Role.BASE, "base-")
        yield replace(base, needs=tuple(replace(need, use=Use.NOTHING) for need in base.needs))  # none of the head's
        sensitivity = layout.request.config.pipeline.performance.sensitivity
        spec = replace(spec, comparison=Comparison(staged.base.test.files, (), sensitivity))
    step = replace(layout.step("test", Role.TEST, spec), optional=layout.host_tests_suffice)
    # A comparison needs one card. On the whole tree, as in the nightly, the tests also meet each other as by hand.
    if job.op.builder.test.shards == 1 or spec.comparison or options.whole_tree:
        yield step
        return
    parts = split(spec, job.op.builder.test.shards, layout.test_seconds, layout.reader.store)
    shards = [layout.step("test", Role.PART, part, f"shard{number}-") for number, part in enumerate(parts, 1)]
    yield from shards
    joined = (Need(shard.id, Use.RESULT, stops_at=frozenset()) for shard in shards)
    yield replace(step, work=partial(join_shards, spec), needs=(*step.needs, *joined))


def generated_cases(layout: JobLayout) -> Iterator[Step]:
    """Yield the search for faults that the tests miss, after the build of the base that it replays failures on."""
    job, staged, alone = layout.job, layout.staged, bool(layout.request.options.explore)
    seconds = search_seconds(job, staged.edits, layout.request) if layout.placement.device == "emulator" else 0
    if not seconds or layout.placement.obstacle or staged.lacks or not layout.uses_device:
        if alone:
            yield layout.step("generated-cases", Role.TEST, known(Status.UNTESTED, staged.lacks or _NO_GENERATOR))
        return
    spec = search_spec(job, staged, seconds, layout.request)
    step = layout.step("generated-cases", Role.TEST if alone else Role.CHECK, spec)
    passed = tuple(Need(test.id) for test in layout.tests)
    step = replace(step, needs=(*step.needs, *passed))
    if staged.base and spec.comparison and not any(need.use is Use.BASE for need in step.needs):
        base = _build_step(layout, staged.base.build, Role.PART, "base-")
        yield replace(base, needs=passed)
        step = replace(step, needs=(*step.needs, Need(base.id, Use.BASE, stops_at=frozenset())))
    yield step


def coverage(layout: JobLayout) -> Iterator[Step]:
    """Yield the check that the tests ran every changed line, where that is required."""
    is_required = layout.request.config.pipeline.coverage.changed_lines == "require"
    if is_required and layout.staged.edits.lines and layout.tests and not layout.blank.narrowed:
        rule = OwnCode(layout.job, layout.staged, layout.reader.store).require_changed_lines
        gate = [step for step in layout.steps if step.role is Role.TEST and step not in layout.tests]
        needs = [*(Need(t.id, Use.RESULT) for t in layout.tests), *(Need(t.id, Use.RESULT, A_FAILURE) for t in gate)]
        yield replace(layout.step("coverage", Role.CHECK, rule), needs=tuple(needs))


Stage = Callable[[JobLayout], Iterable[Step]]
STAGES: list[Stage] = [lint, gate, build, host_test, test, generated_cases, coverage]


def graph_of_op(
    job: Job,
    placement: Placement,
    blank: JobResult,
    request: Request,
    test_seconds: Mapping[Series, Mapping[str, float]],
    reader: Reader,
) -> JobGraph:
    """Copy the job's files into the store, and lay out its steps. This blocks."""
    options, pipeline = request.options, request.config.pipeline
    staged = reader.stage(job, placement)
    blank = replace(
        blank,
        emulated=placement.emulated,
        inputs=staged.inputs,
        build_only=options.build_only or job.target.build_only or (job.host_only and not staged.host_test),
        known_failures=known_failures_of(job, pipeline),
        accepted=accepted_of(job, pipeline, staged.accepted),
    )
    layout = JobLayout(job, placement, staged, blank, request, reader, test_seconds.get(Series.of(blank), {}))
    has_all_it_needs = job.target.build_only or bool(staged.lacks and layout.host_tests_suffice)
    only_built = options.build_only and not job.target.build_only
    narrowed = bool(options.keyword or options.explore) or only_built or (job.host_only and not has_all_it_needs)
    notes = [_HOST_ONLY] if job.host_only and not blank.build_only else []
    if options.compare and layout.uses_device and not staged.base:
        notes.append("Not compared with the base: the job is new.")
    blank = replace(blank, narrowed=narrowed, notes=tuple(notes))
    steps = _laid_out(replace(layout, blank=blank), (build, generated_cases) if options.explore else STAGES)
    if staged.edits.base and (options.explore or any(step.role is Role.CHECK for step in steps)):
        blank = replace(blank, rerun=with_base(blank.rerun, staged.edits.base, options))
    complete = OwnCode(job, staged, reader.store).completed
    return JobGraph(blank, steps, may_be_untested=job.op.name in pipeline.allow_untested, complete=complete)


def _laid_out(layout: JobLayout, stages: Sequence[Stage]) -> tuple[Step, ...]:
    """Add each step as it is yielded, so that the next one comes after it."""
    for stage in stages:
        for step in stage(layout):
            layout.steps.append(step)
    return tuple(layout.steps)


def _build_step(layout: JobLayout, spec: CommandSpec, role: Role, prefix: str = "") -> Step:
    is_shared = layout.job.op.builder.build.shared or bool(layout.job.variant_name)
    work = spec if spec.command or spec.outputs else known(Status.PASSED)
    return replace(layout.step("build", role, work, prefix), shared=is_shared)
