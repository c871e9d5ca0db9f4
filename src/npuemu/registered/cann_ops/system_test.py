"""Runs a sample of an op's system-test cases, and reports each as a JUnit test with precision figures."""

import ctypes
import math
import os
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree import ElementTree

from npuemu import UNSUPPORTED
from npuemu.registered import definitions
from npuemu.registered.cann_ops import cases, launch
from npuemu.registered.cann_ops.arrays import Array
from npuemu.registered.cann_ops.cases import Case, Tensor, UnusableCaseError
from npuemu.registered.cann_ops.compare import Comparison, Errors, compare
from npuemu.registered.cann_ops.golden import Assets, Inputs, TooSlowError
from npuemu.registered.cann_ops.layout import OpFolder
from npuemu.registered.definitions import KERNEL_SHAPES_FLAG, Definition, Registry
from npuemu.registered.errors import GapError
from npuemu.registered.kernels import Kernel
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
    loaded = definitions.load(library)
    registry = definitions.describe(loaded)
    op = _definition(registry, folder)
    seed = os.environ.get("NPUEMU_SEED", "")
    sample = cases.sample(_case_files(folder), op, folder.soc, count=_wanted_count(), seed=seed)
    options = folder.kernel_options(op, third_party, tools.scratch)
    kernel = Kernel(tools, registry, op, folder.kernel_source(op), folder.architecture, options)
    results: list[Result] = []
    left_out = sample.left_out
    try:
        if sample.cases:
            runner = _Runner(loaded, kernel, Assets(folder.path / "tests/assets", op, folder.soc), seed)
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


def _definition(registry: Registry, folder: OpFolder) -> Definition:
    ops = [registry.definition(name, folder.soc) for name in registry.ops if folder.soc in registry.socs(name)]
    if not ops:
        raise GapError(f"an op that is not defined for {folder.soc}")
    op = next((op for op in ops if op.kernel_name == folder.path.name), ops[0])
    if op.type not in registry.tiled:
        raise GapError(f"an op whose tiling is not in its folder or its dependencies' ({op.type})")
    if not folder.kernel_source(op).is_file():
        raise GapError(f"an op whose kernel is not in its folder ({folder.kernel_source(op)})")
    return op


def _case_files(folder: OpFolder) -> list[Path]:
    """A folder for another architecture is left out."""
    return [
        file for part in ("", folder.arch_folder) for file in sorted((folder.path / "tests/st" / part).glob("*.csv"))
    ]


def _wanted_count() -> int:
    given = os.environ.get("NPUEMU_CASES") or str(USUAL_COUNT)
    if not (given.isdecimal() and int(given) > 0):
        raise GapError(f"NPUEMU_CASES={given}", "Set it to the number of cases to run.")
    return int(given)


@dataclass(frozen=True)
class _Runner:
    library: ctypes.CDLL
    kernel: Kernel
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
        inputs = self.assets.inputs(case, self.seed)
        try:
            golden, promoted = self.assets.expected(case, inputs, promote=False), False
        except TooSlowError:
            raise
        except UnusableCaseError:
            golden, promoted = self.assets.expected(case, inputs, promote=True), True
        outputs = self._outputs(case, golden)
        run = launch.run(self.library, self.kernel, case, inputs, outputs, drop_block=False)
        # The pipeline takes the phrase for a verdict on the whole op, so one case's gap is put in other words.
        result.log = _real_paths(run.log)[:_LONGEST_LOG].replace(UNSUPPORTED, "beyond the emulator")
        if run.outputs is None:
            lines = result.log.splitlines() or ["it ended without a message"]
            if UNSUPPORTED in run.log:
                result.skipped = next((line for line in lines if "beyond the emulator" in line), lines[0])
            else:
                result.failure = next((line for line in lines if "error" in line), lines[-1])
            return
        self._judge(case, run.outputs, golden, result)
        if result.failure and not promoted:  # the golden's own rounding may be the larger error
            with suppress(UnusableCaseError):
                golden = self.assets.expected(case, inputs, promote=True)
                self._judge(case, run.outputs, golden, wider := replace(result))
                if not wider.failure:
                    result.failure, result.notes, result.properties = "", wider.notes, wider.properties
        if not result.failure and os.environ.get("NPUEMU_CONTROL") == "1":
            self._run_control(case, inputs, outputs, golden, result)

    def _run_control(
        self, case: Case, inputs: Inputs, outputs: launch.Outputs, golden: list[Array | None], result: Result
    ) -> None:
        """Runs a case that passed again without its first block, to learn whether it can fail."""
        run = launch.run(self.library, self.kernel, case, inputs, outputs, drop_block=True)
        control = replace(result)
        if run.outputs is not None:
            self._judge(case, run.outputs, golden, control)
        noticed = run.outputs is None or bool(control.failure)
        result.properties["npu.control"] = "failed" if noticed else "passed"
        if not noticed:
            result.notes.append(f"{case.name} passes even with the kernel's first block dropped")

    def _outputs(self, case: Case, golden: list[Array | None]) -> launch.Outputs:
        """As in the test kit, the golden's shapes override the case's. A shape that the kernel reports is a bound."""
        arrays = iter(golden)
        groups: list[list[Tensor]] = []
        counts = []
        for operand, tensors in zip(self.kernel.op.outputs, case.outputs, strict=True):
            groups.append([])
            for tensor in tensors:
                array, size = next(arrays, None), math.prod(tensor.shape)
                fits = array is None or array.size == size or (operand.flags & KERNEL_SHAPES_FLAG and array.size < size)
                groups[-1].append(tensor if fits or array is None else replace(tensor, shape=array.shape))
                counts.append(0 if array is None else array.size)
        if max(math.prod(tensor.shape) for group in groups for tensor in group) > cases.LARGEST:
            raise UnusableCaseError("its outputs are too large for a CPU")
        return launch.Outputs(groups, counts)

    def _judge(self, case: Case, outputs: list[Array], golden: list[Array | None], result: Result) -> None:
        result.failure, result.notes, result.properties = "", [], {}
        names = [
            f"{operand.name}[{member}]" if operand.is_list else operand.name
            for operand, group in zip(self.kernel.op.outputs, case.outputs, strict=True)
            for member in range(len(group))
        ]
        judged: dict[str, tuple[Comparison, Array]] = {}
        for index, (name, actual, wanted) in enumerate(zip(names, outputs, golden, strict=False)):
            if wanted is None or not 0 < wanted.size <= actual.size:
                continue
            errors = Errors(actual[: wanted.size], wanted)
            comparison = compare(errors, self.assets.tolerance(case, actual.dtype.name))
            operand = name.partition("[")[0]
            if operand not in judged or comparison.share > judged[operand][0].share:  # a list's worst stands for it
                judged[operand] = comparison, actual[: wanted.size].reshape(wanted.shape)
            if comparison.problem:
                result.failure = result.failure or f"{name} {comparison.problem}"
            elif case.tolerances and errors.is_float:
                rtol, allowed = case.tolerances[min(index, len(case.tolerances) - 1)]
                if (outside := errors.share_outside(rtol, case.absolute_tolerance)) > allowed:
                    result.notes.append(
                        f"{case.name}: {name} passes {comparison.standard}, but not the case's own tolerance: "
                        f"{outside:.2%} of its elements are beyond {rtol:g}, where {allowed:.2%} may be"
                    )
        if not judged:
            raise UnusableCaseError("the golden gives nothing to compare")
        for operand, (comparison, output) in judged.items():
            result.properties |= _properties(comparison, output, f":{operand}" if len(judged) > 1 else "")


def _properties(comparison: Comparison, output: Array, suffix: str) -> dict[str, str]:
    numbers = {**comparison.figures, "share": comparison.share}
    facts = {name: f"{value:.6g}" for name, value in numbers.items() if math.isfinite(value)}
    facts |= {"standard": comparison.standard, "dtype": output.dtype.name, "shape": "x".join(map(str, output.shape))}
    return {f"npu.precision.{name}{suffix}": value for name, value in facts.items()}


def _real_paths(log: str) -> str:
    """Names a header of another op by its place in the repo, and not by the link that found it."""
    return re.sub(r"/\S*/kernels/[^\s:]+", lambda path: os.path.relpath(os.path.realpath(path[0])), log)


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
