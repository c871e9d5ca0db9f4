"""Runs a sample of an op's system-test cases, and reports each as a JUnit test with precision figures."""

import math
import os
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from npuemu import UNSUPPORTED
from npuemu.explore.worker import Worker, WorkerTooSlowError
from npuemu.registered.cann_ops import cases
from npuemu.registered.cann_ops.cases import MOST_CPU_SECONDS, Case, UnusableCaseError
from npuemu.registered.cann_ops.expectation import Expectation, Judged
from npuemu.registered.cann_ops.golden import Assets
from npuemu.registered.cann_ops.launch import BuiltOp, Run, Variables
from npuemu.registered.cann_ops.layout import OpFolder
from npuemu.registered.errors import GapError
from npuemu.registered.tools import Tools

USUAL_COUNT = 5
_LONGEST_LOG = 20_000
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd]")


@dataclass
class Result:
    name: str
    classname: str
    failure: str = ""
    skipped: str = ""
    log: str = ""
    notes: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)
    seconds: float = 0


def test(tools: Tools, folder: OpFolder, third_party: Path, library: Path, junit: Path) -> bool:
    """Whether the op passed. If no case gave a verdict, it raises GapError."""
    built = BuiltOp(tools, folder, third_party, library, {})
    seed = os.environ.get("NPUEMU_SEED", "")
    sample = cases.sample(cases.files_of(folder), built.op, folder.soc, count=_wanted_count(), seed=seed)
    results: list[Result] = []
    left_out = sample.left_out
    try:
        if sample.cases:
            runner = _Runner(built, Assets(folder.path / "tests/assets", built.op, folder.soc), seed)
            results = runner.run_all(sample)
        left_out += Counter({"they are not in the sample": len(sample.cases) - len(results)})
    except UnusableCaseError as reason:
        left_out += Counter({str(reason): len(sample.cases)})
    reasons = "; ".join(f"{count} because {reason}" for reason, count in left_out.most_common())
    summary = f"{left_out.total()} of {left_out.total() + len(results)} cases were left out: {reasons}"
    if results and left_out:
        results[0].notes.append(summary)
    _write_junit(results, junit)
    if all(result.skipped for result in results):
        cause = results[0].skipped if results else summary if left_out else "it has no kernel cases in tests/st"
        raise GapError(f"testing {folder.path.name}", f"No case gave a verdict: {cause}")
    if left_out:
        print(summary)
    return not any(result.failure for result in results)


def _wanted_count() -> int:
    given = os.environ.get("NPUEMU_CASES") or str(USUAL_COUNT)
    if not (given.isdecimal() and int(given) > 0):
        raise GapError(f"NPUEMU_CASES={given}", "Set it to the number of cases to run.")
    return int(given)


@dataclass(frozen=True)
class _Runner:
    built: BuiltOp
    assets: Assets
    seed: str

    def run_all(self, sample: cases.Sample) -> list[Result]:
        results, names = [], Counter[str]()
        for case in sample.cases[: sample.wanted]:
            names[case.name] += 1
            result = Result(case.name + (f" ({names[case.name]})" if names[case.name] > 1 else ""), case.file.stem)
            started = time.monotonic()
            try:
                self._run(case, result)
            except UnusableCaseError as reason:
                result.skipped = f"no verdict, because {reason}"
            result.seconds = time.monotonic() - started
            outcome = "FAILED" if result.failure else "SKIPPED" if result.skipped else "PASSED"
            print(f"{outcome} {result.name}", result.failure, result.skipped, *result.notes, flush=True)
            print(result.log, end="", flush=True)
            results.append(result)
        return results

    def _run(self, case: Case, result: Result) -> None:
        expected = Expectation(self.built.op, self.assets, case, self.seed)
        run = self._launch(expected, ())
        # The pipeline takes the phrase for a verdict on the whole op, so one case's gap is put in other words.
        result.log = run.log[:_LONGEST_LOG].replace(UNSUPPORTED, "beyond the emulator")
        if run.outputs is None:
            lines = result.log.splitlines() or ["it ended without a message"]
            if UNSUPPORTED in run.log:
                result.skipped = next((line for line in lines if "beyond the emulator" in line), lines[0])
            else:
                result.failure = next((line for line in lines if "error" in line), lines[-1])
            return
        _record(case, expected.judge(run.outputs), result)
        if not result.failure and os.environ.get("NPUEMU_CONTROL") == "1":
            self._run_control(expected, result)

    def _run_control(self, expected: Expectation, result: Result) -> None:
        """Runs a case that passed again without its first block, to learn whether it can fail."""
        outputs = self._launch(expected, (("NPUEMU_DROP_BLOCK", "1"),)).outputs
        noticed = outputs is None or any(judged.problem for judged in expected.judge(outputs))
        result.properties["npu.control"] = "failed" if noticed else "passed"
        if not noticed:
            result.notes.append(f"{expected.loaded.case.name} passes even with the kernel's first block dropped")

    def _launch(self, expected: Expectation, variables: Variables) -> Run:
        """Each case has a process of its own, so that it gets its own warnings."""
        try:
            run = self.built.run(expected.loaded, variables, seconds=MOST_CPU_SECONDS)
        except WorkerTooSlowError:
            raise UnusableCaseError(f"they take over {MOST_CPU_SECONDS} CPU-seconds") from None
        finally:
            Worker.stop_all()
        assert run
        return run


def _record(case: Case, outputs: list[Judged], result: Result) -> None:
    worst: dict[str, Judged] = {}
    for judged in outputs:
        if judged.operand not in worst or judged.comparison.share > worst[judged.operand].comparison.share:
            worst[judged.operand] = judged  # a list's worst stands for it
        if judged.problem:
            result.failure = result.failure or judged.problem
        elif case.tolerances and judged.errors.is_float:
            rtol, allowed = case.tolerances[min(judged.place, len(case.tolerances) - 1)]
            if (outside := judged.errors.share_outside(rtol, case.absolute_tolerance)) > allowed:
                result.notes.append(
                    f"{case.name}: {judged.name} passes {judged.comparison.standard}, but not the case's own "
                    f"tolerance: {outside:.2%} of its elements are beyond {rtol:g}, where {allowed:.2%} may be"
                )
    for operand, judged in worst.items():
        result.properties |= _properties(judged, f":{operand}" if len(worst) > 1 else "")


def _properties(judged: Judged, suffix: str) -> dict[str, str]:
    comparison, output = judged.comparison, judged.output
    numbers = {**comparison.figures, "share": comparison.share}
    facts = {name: f"{value:.6g}" for name, value in numbers.items() if math.isfinite(value)}
    facts |= {"standard": comparison.standard, "dtype": output.dtype.name, "shape": "x".join(map(str, output.shape))}
    return {f"npu.precision.{name}{suffix}": value for name, value in facts.items()}


def _write_junit(results: list[Result], file: Path) -> None:
    suite = ElementTree.Element("testsuite", name="system tests", tests=str(len(results)))
    for result in results:
        test = ElementTree.SubElement(suite, "testcase", classname=result.classname, name=result.name)
        test.set("time", f"{result.seconds:.3f}")
        properties = ElementTree.SubElement(test, "properties")
        for name, value in (*result.properties.items(), *(("npu.note", note) for note in result.notes)):
            ElementTree.SubElement(properties, "property", name=name, value=value)
        if result.failure or result.skipped:
            kind = "failure" if result.failure else "skipped"
            ElementTree.SubElement(test, kind, message=result.failure or result.skipped).text = result.log
        ElementTree.SubElement(test, "system-out").text = result.log
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(_NOT_XML.sub("?", ElementTree.tostring(suite, encoding="unicode")), encoding="utf-8")
