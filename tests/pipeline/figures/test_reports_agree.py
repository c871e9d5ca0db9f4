"""Over random histories, every report of a run says the same of each job."""

import json
import random
import re
from collections import defaultdict
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from figures_support import ARCHS, accurate, assessor_of, job, run, timed

from npuci.analysis.verdict import judge, proofs_from
from npuci.forge import comment
from npuci.forge.checks import Scope
from npuci.nightly.summary import NightlySummary
from npuci.plan.requirement import NeededJob, Requirement
from npuci.report.files import Reports
from npuci.report.text import result_lines
from npuci.results.findings import FindingKind
from npuci.results.known_failures import KnownFailure
from npuci.results.model import Cell, Status

MATRIX = tuple(Cell(op, arch, target) for op in ("add", "mul") for target, arch in ARCHS.items())
RUNS = 25
LISTED = KnownFailure("*", "test_error", "a driver's bug")
GROUPS = {
    "newly_failing": "newly-failing",
    "no_verdict": "error",
    "flaky": "flaky",
    "slower": "slower",
    "less_precise": "margin",
    "fewer_tests": "fewer-tests",
    "fixed": "fixed",
    "expired": "expired",
    "passes_again": "passes-again",
    "known_failures": "known-failure",
}


class Op:
    """One job, whose code changes at random and whose runs meet accidents."""

    def __init__(self, cell, rng):
        self.names = {"op": cell.op, "target": cell.target}
        self.rng = rng
        self.version, self.level, self.share, self.fault, self.has_spare_test = 0, 100, 0.2, "", True
        self.entries = ()

    def result(self):
        rng = self.rng
        if rng.random() < 0.4:
            self.version += 1
            self.level = rng.choice([self.level] * 3 + [100, 140])
            self.share = rng.choice([self.share] * 3 + [0.2, 0.6])
            self.fault = rng.choice([""] * 7 + ["test", "gate", "blocked", "untested", "excused"])
            self.has_spare_test = rng.random() < 0.8
            self.entries = rng.choice([(), (), (), (LISTED,), (LISTED._replace(until="2020-01-01", expired=True),)])
        fault = rng.choice([self.fault] * 20 + ["error", "test"])
        fields = {**self.names, "inputs": str(self.version), "known_failures": self.entries}
        if fault in ("blocked", "untested", "error"):
            return job(status=fault, message="It did not run.", **fields)
        if fault == "excused":
            return job(status="untested", excused=True, **fields)
        cases = [timed(self.level, seed=rng.random()), accurate(2.0 if fault else self.share)]
        cases += [accurate(0.1, name="test_spare")] if self.has_spare_test else []
        if fault and LISTED in self.entries:
            cases[1], fault = replace(cases[1], known=LISTED.excuse), ""
        gate = Status.FAILED if fault == "gate" else None
        return job(*cases, gate=gate, retried=not fault and rng.random() < 0.05, **fields)


def random_runs(rng):
    ops = [Op(cell, rng) for cell in MATRIX]
    for day in range(RUNS):
        sort = rng.choice(["nightly", "nightly", "main", "pull request"])
        jobs = [op.result() for op in ops if sort == "nightly" or rng.random() < 0.7]
        interrupted = bool(jobs) and rng.random() < 0.1
        if interrupted:
            jobs[-1] = replace(jobs[-1], status=Status.CANCELLED, cases=(), gate=None)
        kind, number = "nightly" if sort == "nightly" else "ci", "7" if sort == "pull request" else ""
        yield run(day, *jobs, kind=kind, pull_request=number, matrix=MATRIX, interrupted=interrupted)


def on_index(page):
    """By job, the status and the kinds of finding that the Latest view of the matrix shows."""
    targets = re.findall(r'<th>([\w-]+) <span class="quiet">', page)
    shown = {}
    for op, row in re.findall(r'<tr class="[^"]*" data-op="(\w+)"><th(.*?)</tr>', page, re.DOTALL):
        for target, cell in zip(targets, row.split("<td>")[1:], strict=True):
            if found := re.search(
                r'class="cell(?: only-latest)?" [^>]*data-kinds="(.*?)"><span class="chip (\w+)', cell
            ):
                shown[op, target] = found[2], set(found[1].split()) - {"passed"}
    return shown


def on_op_page(page, target):
    """The status, the kinds of this result's own findings, and the kinds that last from the night before."""
    panels = re.findall(r'<section class="card result(?: only-latest)?">(.*?)</section>', page, re.DOTALL)
    (panel,) = (panel for panel in panels if target in panel.partition("</h2>")[0])
    findings = re.findall(r'<p class="finding" data-kinds="(.*?)">(.*?)</p>', panel)
    lasting = {kind for kind, text in findings if "(nightly, " in text}
    return re.search(r'class="chip (\w+)', panel)[1], {kind for kind, _ in findings} - lasting, lasting


def check_verdict(result, summary, reports, text, lines, of_main):
    verdict = summary["verdict"]
    faults = [each for each in summary["jobs"] if each["status"] in ("failed", "blocked", "untested")]
    if result.interrupted:
        expected = "error", 130
    elif any(not each["excused"] for each in faults):
        expected = "failed", 1
    else:
        expected = ("error", 3) if any(each["status"] == "error" for each in summary["jobs"]) else ("passed", 0)
    assert (verdict, result.exit_status) == expected
    of_tree = of_main.verdict if result.info.baseline and not result.interrupted and of_main.proofs else verdict
    assert re.search(r'<h1><span class="chip (\w+)', (reports / "index.html").read_text())[1] == of_tree
    assert text.splitlines()[0].endswith(verdict.replace("error", "no verdict"))
    assert Scope("npuci").verdicts(result)[-1].state == verdict
    assert lines[-2].startswith(("PASSED", "Nothing to do")) == (verdict == "passed")
    junit = ElementTree.parse(reports / "latest/junit.xml").getroot()
    assert (junit.get("failures") == junit.get("errors") == "0") == (verdict == "passed")


def check_job(entry, reports, text, lines, *, decides):
    op, target, status = entry["op"], entry["target"], entry["status"]
    kinds = {finding["kind"] for finding in entry["findings"]}
    assert (entry["flaky"], bool(entry["known_failures"])) == ("flaky" in kinds, "known-failure" in kinds)

    page_status, own, lasting = on_op_page((reports / f"ops/{op}.html").read_text(), target)
    assert not decides or (page_status, own) == (status, kinds - {"failing"} if "newly-failing" in lasting else kinds)
    assert on_index((reports / "index.html").read_text())[op, target] == (page_status, own | lasting)

    rows = "\n".join(line for line in text.splitlines() if line.startswith(f"| `{op}` | `{target}` |"))
    told = "\n".join(line for line in text.splitlines() if f"`{op}` on `{target}`" in line)
    assert f"| {status}" in rows
    in_comment = {
        "newly-failing": "Newly failing" in told,
        "fewer-tests": "Fewer tests" in told,
        "expired": "No longer excused" in told,
        "passes-again": "Passes again" in told,
        "known-failure": "Known failure" in told and ", known failures" in rows,
        "slower": "**slower**" in rows,
        "margin": "**less precise**" in rows,
        "flaky": ", flaky" in rows,
        "fixed": ", fixed" in rows,
    }
    assert in_comment == {kind: kind in kinds for kind in in_comment}
    (row,) = (line for line in lines if line.split()[:2] == [op, target])
    assert (row.split()[3], "flaky" in row) == (status, entry["flaky"])


def check_night(result, summary):
    night = NightlySummary(result, "").as_json()
    assert night["verdict"] == summary["verdict"]
    jobs_with = defaultdict(set)
    for entry in summary["jobs"]:
        for finding in entry["findings"]:
            jobs_with[finding["kind"]].add((entry["op"], entry["target"]))
    listed = {group: {(each["op"], each["target"]) for each in night[group]} for group in [*GROUPS, "still_failing"]}
    assert listed.pop("still_failing") == (jobs_with["failing"] | jobs_with["untested"]) - jobs_with["newly-failing"]
    assert listed == {group: jobs_with[kind] for group, kind in GROUPS.items()}


@pytest.mark.parametrize("gate", ["compare", "history"])
@pytest.mark.parametrize("seed", range(2))
def test_exit_status_json_pages_comment_and_nightly_summary_agree(history, tmp_path, seed, gate):
    """The index must show what `judge` makes of all of main's results, as a server's badge does."""
    seen, evidence, needs = set(), [], {}
    for planned in random_runs(random.Random(f"{seed} {gate}")):
        assessor = assessor_of(history, planned, gate=gate)
        result = assessor.record_run(planned)
        Reports.begin(tmp_path).write(result, assessor)
        for each in result.jobs if result.info.baseline else ():
            for proof in proofs_from(each, assessor.needs[each.id], whole_tree=assessor.whole_tree, had_base=False):
                evidence.append(replace(proof, source=result.info.started))
                needs[each.id] = NeededJob(each.id, each.inputs)
        of_main = judge(Requirement("", tuple(needs.values())), evidence)
        outweighed = {
            proof.job for proof in of_main.proofs if result.info.baseline and proof.source != result.info.started
        }
        summary = json.loads((tmp_path / "latest/summary.json").read_text())
        text = comment.render(result, name="npuci", commit=result.info.commit, url="")
        lines = [line for line, _ in result_lines(result, tmp_path)]
        check_verdict(result, summary, tmp_path, text, lines, of_main)
        for entry in summary["jobs"]:
            if entry["status"] != "cancelled":
                check_job(entry, tmp_path, text, lines, decides=(entry["op"], entry["target"]) not in outweighed)
            seen |= {finding["kind"] for finding in entry["findings"]}
        if result.info.kind == "nightly":
            check_night(result, summary)
        assert [each.assessment for each in history.load(result.info.id).jobs] == [
            each.assessment for each in result.jobs
        ]
    assert len(seen) >= len(FindingKind) * 2 // 3, "the history was too dull to prove much"
