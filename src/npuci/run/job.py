"""One job's way through a run: lint, emulator gate, build, host test, test."""

from __future__ import annotations

import asyncio
import re
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from npuci.engine.base import Placement, StandIn
from npuci.errors import CancelledError, NpuciError, describe
from npuci.execute.specs import Comparison, StepResult, StepSpec, TestSpec
from npuci.history.records import Series
from npuci.kinds import KINDS
from npuci.plan.model import Job
from npuci.results.figures import timings
from npuci.results.model import Built, JobResult, Status
from npuci.run.export import export
from npuci.run.host_tests import joined
from npuci.run.known_failures import known_failures_of
from npuci.run.shared import Shared
from npuci.run.staging import Staged
from npuci.run.steps import Steps

INTERRUPTED = "The run was interrupted."
_BASE_DOES_NOT_BUILD = (
    "Its tests passed, but its speed was not compared: the base does not build. "
    "Name another with --base, or leave out --compare."
)
_NO_MATCH = "None of its tests matches -k."
_HOST_ONLY = "The change reaches only its host tests, so it took no card."
_NOT_FOUND = re.compile(r"No such file|not exist|not find|not found")
_FILE_WORD = re.compile(r"[\w./+-]+")


def unstarted_result(job: Job, rerun: str) -> JobResult:
    """The result of a job for which nothing has run yet. It stands if the run is interrupted."""
    return JobResult(
        job.op.name,
        job.arch,
        job.target_name,
        Status.CANCELLED,
        message=INTERRUPTED,
        soc=job.target.soc,
        reasons=job.reasons,
        rerun=rerun,
    )


class JobRun:
    """Takes one job through its steps. What each step leaves is kept, even if a later one breaks or is cancelled."""

    def __init__(self, shared: Shared, job: Job, placement: Placement, rank: int, rerun: str) -> None:
        self._shared = shared
        self._job = job
        self._placement = placement
        self._options = options = shared.request.options
        self._pipeline = shared.request.config.pipeline
        self._steps = Steps(shared, job, rank)
        self._result = replace(
            unstarted_result(job, rerun),
            emulated=placement.emulated,
            build_only=options.build_only or job.target.build_only,
            known_failures=known_failures_of(job.id, self._pipeline),
        )
        self._spared_device = False  # whether the change reached only host tests, so that others were left out
        self._notes: list[str] = []

    async def run(self) -> JobResult:
        """Run the job. It always gives a result, since a fault here must not cost the other jobs theirs."""
        try:
            await self._require_cards()
            if await self._passes_lint() and await self._passes_gate():
                await self._build_and_test(self._placement)
        except (asyncio.CancelledError, CancelledError) as error:
            self._end(Status.CANCELLED, str(error) or INTERRUPTED)
        except (NpuciError, OSError) as error:
            self._end(Status.ERROR, describe(error))
        except Exception as error:
            with suppress(OSError):
                self._steps.logs.append("npuci", traceback.format_exc())
            self._end(Status.ERROR, f"npuci itself failed ({type(error).__name__}). Please report it with the log.")
        may_be_untested = self._job.op.name in self._pipeline.allow_untested
        if self._matches_no_test():
            self._end(Status.UNTESTED, _NO_MATCH)
            may_be_untested = True
        return replace(
            self._result,
            excused=may_be_untested and self._result.status is Status.UNTESTED,
            narrowed=self._is_narrowed(),
            spans=self._steps.spans,
            notes=tuple(self._notes),
            logs=self._steps.logs.listed(),
        )

    def _is_narrowed(self) -> bool:
        """Whether the job was to do less than it does in a full run."""
        only_built = self._options.build_only and not self._job.target.build_only
        return bool(self._options.keyword) or only_built or self._spared_device

    def _matches_no_test(self) -> bool:
        result = self._result
        left_out_all = result.status is Status.UNTESTED and result.deselected > 0 and not result.cases
        return left_out_all and bool(self._options.keyword)

    def _end(self, status: Status, message: str) -> None:
        self._result = replace(self._result, status=status, message=message)

    async def _require_cards(self) -> None:
        """Raise before anything is built if the job needs more cards than any host has."""
        cards = self._job.op.builder.test.cards
        if cards > 1 and not (self._result.build_only or self._job.host_only):
            await self._shared.engines.main.require_cards(self._placement, self._job.target.soc, cards)

    async def _passes_lint(self) -> bool:
        op = self._job.op
        if op.builder.lint == "off":
            return True
        linted = await self._shared.read(lambda reader: reader.lint(self._job))
        if linted.errors and op.builder.lint == "error":
            self._end(Status.BLOCKED, "\n".join(["Lint found errors.", *linted.errors]))
            return False
        if linted.errors or linted.warnings:
            self._notes.append("Lint has findings, which `npuci lint` lists.")
        return True

    async def _passes_gate(self) -> bool:
        """Try the job on the emulator first. Only a failure stops it; with no verdict there, the card gives one."""
        if not self._placement.gate or self._result.build_only or self._job.host_only:
            return True
        before, notes_before = self._result, len(self._notes)
        await self._build_and_test(self._placement.gate)
        tried = replace(self._result, gate=self._result.status)
        if tried.stopped_by_gate:
            self._result = replace(tried, message=f"{tried.message}\nThe emulator gate stopped it; it took no card.")
            return False
        self._result = replace(before, gate=tried.status)
        del self._notes[notes_before:]
        if tried.status is not Status.PASSED:
            self._notes.append(f"The emulator gate had no verdict: {tried.message}")
        return True

    async def _build_and_test(self, placement: Placement) -> None:
        if placement.obstacle:
            self._end(Status.UNTESTED, placement.obstacle)
            return
        is_gate = placement.stand_in is StandIn.GATE
        prefix = "gate-" if is_gate else ""
        staged = await self._shared.read(lambda reader: reader.stage(self._job, placement))
        self._result = replace(self._result, inputs=staged.inputs)

        build = await self._steps.build(staged.build, placement, prefix)
        self._result = replace(self._result, place=build.place)
        self._notes += build.notes
        if build.status is not Status.PASSED:
            self._end(
                Status.BLOCKED if build.status is Status.FAILED else build.status,
                await self._with_remedy(build, staged.build),
            )
            return
        self._result = replace(self._result, build=Built.CACHED if build.reused else Built.BUILT)
        if self._options.export and not is_gate:
            await self._export(build.artifacts, self._options.export)
        if self._job.host_only and not staged.host_test:
            self._result = replace(self._result, build_only=True)
            self._spared_device = True
        if self._result.build_only:
            self._end(Status.PASSED, "")
            return
        host = None
        if staged.host_test and not is_gate:
            host = await self._host_test(staged, replace(staged.host_test, artifacts=(build.artifacts,)), placement)
            if not host:
                return
        if staged.lacks:
            self._end(Status.UNTESTED, staged.lacks)
            return

        comparison, obstacle = (None, "") if is_gate else await self._prepare_comparison()
        avoid = self._options.avoid.get(self._job.id, ())
        spec = replace(staged.test, artifacts=(build.artifacts,), comparison=comparison, avoid=avoid)
        test = await self._test(spec, placement, prefix, shards=self._job.op.builder.test.shards)
        if host:
            test = joined(host, test, narrowed=bool(self._options.keyword), host_suffices=self._host_suffices)
        await self._take(test, spec)
        if obstacle and test.status is Status.PASSED and timings(test.cases, test.profile):
            self._end(Status.ERROR, obstacle)

    async def _host_test(self, staged: Staged, spec: TestSpec, placement: Placement) -> StepResult | None:
        """Run the host tests. Gives their result if the job goes on to its device, and else ends the job with it."""
        host = await self._test(spec, placement, "host-")
        if host.status not in (Status.PASSED, Status.UNTESTED):
            await self._take(replace(host, stopped_early=True), spec)
        elif self._job.host_only:
            await self._take(replace(host, notes=(*host.notes, _HOST_ONLY)), spec)
            self._spared_device = not (staged.lacks and self._host_suffices)
        elif staged.lacks:
            await self._take(host, spec)
            if not self._host_suffices:
                self._end(Status.UNTESTED, staged.lacks)
        else:
            return host
        return None

    @property
    def _host_suffices(self) -> bool:
        op = self._job.op
        return KINDS[op.builder.kind].host_tests_suffice(op)

    async def _take(self, test: StepResult, spec: TestSpec) -> None:
        """Make a test step's result the job's."""
        self._notes += test.notes
        self._result = replace(
            self._result,
            status=test.status,
            message=await self._with_remedy(test, spec),
            place=test.place,
            cases=test.cases,
            base_cases=test.base_cases,
            profile=test.profile,
            base_profile=test.base_profile,
            reused=test.reused,
            retried=test.retried,
            deselected=test.deselected,
            stopped_early=test.stopped_early,
            saved_seconds=_time_saved(test) if test.reused else 0.0,
        )

    async def _test(self, spec: TestSpec, placement: Placement, log_prefix: str, shards: int = 1) -> StepResult:
        """Run a test step, narrowed as the options say. A comparison is not split, since it needs one card."""
        options = self._options
        known = tuple(entry for entry in self._result.known_failures if not entry.expired)
        stops = options.fail_fast and not known  # pytest would stop at a known failure too
        spec = replace(spec, keyword=options.keyword, stop_at_failure=stops, known_failures=known)
        if shards == 1 or spec.comparison:
            return await self._steps.test(spec, placement, log_prefix)
        seconds = self._shared.test_seconds.get(Series.of(self._result), {})
        return await self._steps.test_in_shards(spec, placement, log_prefix, shards, seconds)

    async def _export(self, artifacts: str, folder: Path) -> None:
        await self._shared.engines.main.fetch(artifacts)
        await asyncio.to_thread(export, artifacts, self._shared.reader.store, self._job.id, folder)

    async def _prepare_comparison(self) -> tuple[Comparison | None, str]:
        """Build the base commit's side of --compare. Gives that, or why the job's timings cannot be compared."""
        if not self._options.compare:
            return None, ""
        staged = await self._shared.read(lambda reader: reader.stage_base(self._job, self._placement))
        if staged is None:
            self._notes.append("Not compared with the base: the job is new.")
            return None, ""
        build = await self._steps.build(staged.build, self._placement, "base-")
        if build.status is not Status.PASSED:
            return None, f"{_BASE_DOES_NOT_BUILD}\n{build.message}"
        return Comparison(staged.test.files, (build.artifacts,), self._pipeline.performance.rounds), ""

    async def _with_remedy(self, step: StepResult, spec: StepSpec) -> str:
        """The step's message, with a remedy where it missed a file that the repo has and its inputs lack."""
        complaints = filter(_NOT_FOUND.search, step.message.splitlines())
        names = {word.rstrip(".").removeprefix("./") for line in complaints for word in _FILE_WORD.findall(line)}
        in_repo = set(await self._shared.read(lambda reader: reader.files_among(names))) if names else set()
        absent = in_repo - self._shared.reader.store.manifest(spec.files).keys() if in_repo else set()
        if not absent:
            return step.message
        return f"{step.message}\n{min(absent)} is not among this step's inputs. Add it to 'inputs' in pipeline.yaml."


def _time_saved(step: StepResult) -> float:
    """What reusing the step saves. Attempts that a faulty card spoiled would not have been made again."""
    return sum(span.seconds for span in step.spans if span.status in (Status.PASSED, None))
