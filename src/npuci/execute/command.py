"""Runs a step that is judged by its exit status and by what it makes: a build, or one of the repo's own steps."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from npuci.errors import ReportError, UsageError
from npuci.evidence.junit import read_junit
from npuci.evidence.sorts import Remains, read_all
from npuci.execute.artifacts import collect, laid_together
from npuci.execute.cache.footprint import Footprint
from npuci.execute.cache.store import Manifest, Store, key_of
from npuci.execute.environments.base import CommandRequest, Lease, read_plog
from npuci.execute.environments.emulator import gap_in
from npuci.execute.environments.process import Ending
from npuci.execute.lasting import keep_caches, lend_caches
from npuci.execute.local_pool import LocalPool
from npuci.execute.logs import Log, excerpt
from npuci.execute.secrets import MaskedLog, masker
from npuci.execute.specs import CommandSpec, Control, NotPreparedError, StepResult, StepSpec
from npuci.execute.workspace import Workspace, named_workspace
from npuci.kinds import KINDS
from npuci.kinds.base import Prerequisite
from npuci.repo.git import Git
from npuci.repo.patterns import matcher
from npuci.results.model import Outcome, Status

DISK_FULL = "No space left on device"
_NO_NETWORK = re.compile(r"Temporary failure in name resolution|Could(?: no|n')t resolve host|Network is unreachable")
# A shell's pipe hides git's exit status, and a check of "the files that differ from main" would then pass on none.
_NO_SUCH_COMMIT = re.compile(r"(?m)^fatal: (?:ambiguous argument|bad revision|bad object|[Nn]ot a valid \w+ name).*")


@dataclass(frozen=True)
class CommandWork:
    """One command, to run on whichever cards or seat are found for it."""

    spec: CommandSpec
    pool: LocalPool
    session: Path
    control: Control
    footprint: Footprint

    @contextmanager
    def prepare(self) -> Iterator[Callable[[Lease | None], StepResult]]:
        """Lay the workspace, and yield what then runs the command."""
        spec, store = self.spec, self.pool.store
        # An old artifact among the inputs must not pass for this step's.
        is_output = matcher(spec.outputs).match
        inputs = {path: entry for path, entry in store.manifest(spec.files).items() if not is_output(path)}
        name = key_of(spec.op, spec.soc, spec.image, spec.device, spec.env)[:10]
        with named_workspace(self.session, store, name) as workspace:
            try:
                built = laid_together(spec.artifacts, store)
            except UsageError as error:
                raise NotPreparedError(StepResult(status=Status.FAILED, message=str(error))) from None
            lay_files(workspace, inputs, built, store, with_git=spec.with_git)
            lend_caches(spec, self.pool.pool, store, workspace)
            yield partial(self._run, workspace)

    def _run(self, workspace: Workspace, lease: Lease | None) -> StepResult:
        spec = self.spec
        ending, output = run_command(spec, self.pool, workspace, self.footprint, self.control, lease)
        result = self._judge(workspace, ending, output)
        if result.status is Status.FAILED:
            excused = not_its_fault(result, spec, output) or self._for_want_of_network(result, output)
            result = excused or self._for_want_of_cann(result)
        texts = {spec.activity: output, "plog": read_plog(workspace)}
        logs = tuple((name, self.pool.store.put(text.encode())) for name, text in texts.items() if text)
        if spec.secrets:  # its files may hold them too, so none of those is kept
            return replace(result, message=masker(self.control.secrets.values())(result.message), cases=(), logs=logs)
        if result.status is Status.PASSED:
            keep_caches(spec, self.pool.pool, self.pool.store, workspace)
        return replace(result, logs=logs, evidence=read_all(Remains(workspace.left, output)))

    def _judge(self, workspace: Workspace, ending: Ending, output: str) -> StepResult:
        spec, store = self.spec, self.pool.store
        subject = "The step" if spec.of_repo else "The build"
        reported = _by_report(workspace, output) if spec.of_repo else StepResult(status=Status.PASSED)
        if ending.status or ending.timed_out:
            problem = f"{subject} {ending.describe(spec.timeout)}."
            return replace(reported, status=Status.FAILED, message=f"{problem}\n{excerpt(output)}".strip())
        if reported.status is not Status.PASSED:
            return reported
        made = {pattern: collect(workspace, pattern, store) for pattern in spec.outputs}
        if missing := [pattern for pattern in made if not any(e.kind == "file" for e in made[pattern].values())]:
            owner = "its" if spec.of_repo else "the builder's"
            problem = f"{subject} exited 0 without making {', '.join(missing)}. Check {owner} 'artifacts'."
            return replace(reported, status=Status.FAILED, message=f"{problem}\n{excerpt(output)}".strip())
        artifacts = {path: entry for entries in made.values() for path, entry in entries.items()}
        return replace(reported, artifacts=store.put_manifest(artifacts))

    def _for_want_of_network(self, failure: StepResult, output: str) -> StepResult | None:
        """Blame the host for a build that could not download, unless a source is at fault or a container forbade it."""
        if self.spec.image or self.spec.of_repo or ": error: " in output or not _NO_NETWORK.search(output):
            return None
        message = (
            "The build could not download what it needs. Connect this host, or add the variables of its proxy or "
            f"mirror, such as PIP_INDEX_URL, to the pool's 'pass_env'.\n{failure.message}"
        )
        return replace(failure, status=Status.ERROR, message=message)

    def _for_want_of_cann(self, failure: StepResult) -> StepResult:
        """Blame the host for a failed build that needs CANN, if it has none."""
        spec = self.spec
        needs_cann = (
            spec.device == "ascend" and Prerequisite.CANN in KINDS[spec.kind].prerequisites and not spec.of_repo
        )
        if needs_cann and not (spec.image or self.pool.environment(spec).identity(self.control).cann):
            message = (
                f"A {spec.kind} op needs CANN to build and a card to test, and ASCEND_HOME_PATH is not set on this "
                f"host. Source CANN's set_env.sh, or give the target an 'image'.\n{failure.message}"
            )
            return replace(failure, status=Status.ERROR, message=message)
        return failure


def run_command(
    spec: StepSpec, pool: LocalPool, workspace: Workspace, footprint: Footprint, control: Control, lease: Lease | None
) -> tuple[Ending, str]:
    """Run the spec's command, and return how it ended and what it printed."""

    def show(text: str) -> None:
        control.show(workspace.tidy(text))

    log = MaskedLog(show, masker(control.secrets.values())) if spec.secrets else Log(show)
    request = CommandRequest.of(spec, workspace, workspace.root, control.secrets)
    request = replace(request, lease=lease, footprint=None if spec.secrets else footprint)
    return pool.environment(spec).run(request, log, control), workspace.tidy(log.text())


def not_its_fault(failure: StepResult, spec: StepSpec, output: str) -> StepResult | None:
    """Give a failed command another result if the disk or the emulator is to blame."""
    if DISK_FULL in output:
        return replace(failure, status=Status.ERROR, message=f"The disk is full. Free some space.\n{failure.message}")
    if spec.device == "emulator" and (gap := gap_in(output)):
        return replace(failure, status=Status.UNTESTED, message=gap, unsupported=True, cases=())
    return None


def lay_files(workspace: Workspace, tracked: Manifest, others: Manifest, store: Store, *, with_git: bool) -> None:
    """Write the repo's files, and the others over them."""
    # No step may hand git settings to the next one, since this host's git would obey them.
    files = {path: entry for path, entry in {**tracked, **others}.items() if path.partition("/")[0] != ".git"}
    workspace.lay(files, store)
    if with_git:
        _make_repository(workspace.work, tracked)


def _make_repository(folder: Path, paths: Iterable[str]) -> None:
    """Commit the files in a new repository. The commit depends on nothing else, as a cached result must not."""
    identity = {"NAME": "npuci", "EMAIL": "npuci@localhost", "DATE": "1980-01-01T00:00:00Z"}
    env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in identity.items()}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    git = Git(folder, ("-c", "core.compression=0", "-c", "gc.auto=0", "-c", "init.defaultBranch=step"))
    git.run("init", "--quiet", "--template=", env=env)
    git.run("update-index", "--add", "-z", "--stdin", stdin=b"\0".join(map(os.fsencode, paths)), env=env)
    git.run("commit", "--quiet", "--allow-empty", "--message=The step's files", env=env)


def _by_report(workspace: Workspace, output: str) -> StepResult:
    """Judge one of the repo's steps by all but its exit status."""
    reports = workspace.find(workspace.root, "junit.xml") + workspace.find(workspace.root, "junit.xml/**/*.xml")
    try:
        cases = tuple(case for report in reports for case in read_junit(report))
    except ReportError as error:
        return StepResult(status=Status.FAILED, message=str(error).replace(f"{workspace.root}/", ""))
    status, message = Status.PASSED, ""
    if bad := next((case for case in cases if case.bad), None):
        status, message = Status.FAILED, f"{bad.id}: {bad.message}"
    elif reports and not any(case.outcome is Outcome.PASSED for case in cases):
        status, message = Status.UNTESTED, "Its JUnit report holds no test that passed."
    elif asked := _NO_SUCH_COMMIT.search(output):
        status = Status.FAILED
        message = f"{asked[0][:300]}\nA step's repository has one commit and no history. Run it on all files."
    return StepResult(status=status, message=message, cases=cases)
