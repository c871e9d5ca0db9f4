import json
import os
import random
import re
import tracemalloc
from collections import Counter
from dataclasses import asdict

import junitparser
import pytest
from figures_support import accurate, job, run, timed
from support import captured

from npuci.errors import ReportError
from npuci.evidence.junit import read_junit
from npuci.evidence.junit_writer import write_junit
from npuci.evidence.precision import worst_error
from npuci.evidence.properties import properties_of, with_measurements
from npuci.evidence.timings import timings, with_rounds
from npuci.results.inputs import MAX_BYTES
from npuci.results.measurements import WorstError
from npuci.results.model import Case, Outcome


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "结果.xml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_junit(tmp_path / "结果.xml")

    return read


def suite(body):
    return f'<testsuite name="s" tests="99" failures="0">{body}</testsuite>'


def test_samples_have_their_documented_counts():
    samples = captured("junit")
    rows = re.findall(
        r"^\| `(\S+\.xml)` \| (\d+) \| (\d+) \| (\d+) \| (\d+)", (samples / "SOURCES.md").read_text(), re.M
    )
    assert len(rows) == len(list(samples.glob("*.xml")))
    for name, *counts in rows:
        seen = Counter(case.outcome for case in read_junit(samples / name))
        assert [seen[key] for key in ("passed", "failed", "error", "skipped")] == list(map(int, counts)), name


@pytest.mark.parametrize(
    ("body", "outcome", "flaky"),
    [
        ('<testcase name="a"/><testcase name="a"/><testcase name="a"><failure/></testcase>', "failed", False),
        ('<testcase name="a"/><testcase name="a"/>', "passed", True),
        ('<testcase name="a"><failure/></testcase><testcase name="a"/>', "failed", False),
        ('<testcase name="a"><flakyError><stackTrace>x</stackTrace></flakyError></testcase>', "passed", True),
        ('<testcase name="a"><failure/><rerunFailure/></testcase>', "failed", False),
        ('<testcase name="a"><error/><skipped/></testcase>', "error", False),
        ('<testcase name="a" status="notrun"/>', "skipped", False),
        ('<testcase name="a" status="disabled"/>', "skipped", False),
        ('<testcase name="a" status="run" result="skipped"/>', "skipped", False),
        ('<testcase name="a" status="fail"/>', "failed", False),
        (
            '<testcase name="a" status="notrun"><skipped message="Unable to find executable"/></testcase>',
            "error",
            False,
        ),
        ('<testcase name="a"><skipped message="Unable to find executable msprof"/></testcase>', "skipped", False),
        ('<error message="could not start"/>', "error", False),
        ('<testcase name="a"><skipped/></testcase><testcase time="0.0"/>', "skipped", False),
    ],
)
def test_one_result_for_each_logical_test(read, body, outcome, flaky):
    assert [(case.outcome, case.flaky) for case in read(suite(body))] == [(outcome, flaky)]


def test_a_teardown_error_keeps_both_messages(read):
    (case,) = read(
        suite(
            '<testcase name="a"><failure message="wrong">one</failure></testcase>'
            '<testcase name="a"><error message="teardown">two</error></testcase>'
        )
    )
    assert (case.outcome, case.message, case.detail) == ("error", "wrong\nteardown", "one\ntwo")


def test_only_a_failed_test_keeps_its_output(read):
    printed = "<system-out>tiling 8</system-out><system-err>bad block</system-err>"
    failed, passed = read(
        suite(f'<testcase name="a"><failure>trace</failure>{printed}</testcase><testcase name="b">{printed}</testcase>')
    )
    assert (failed.detail, failed.output, passed.output) == ("trace", "tiling 8\nbad block", "")


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (b"\x1b[31mred\x1b[0m", "red"),
        (b"&#27;[1;31mred&#x1b;[m", "red"),
        (b"<![CDATA[a\x00\x07]]>", "a#x00#x07"),
        (b"&#0;&#xFFFF;&#10;&#x7B97;&amp;#27;", "#x00#xFFFF\n算&#27;"),
        (b"\xff\xfe", r"\xff\xfe"),
    ],
)
def test_characters_that_xml_forbids_do_not_cost_the_report(read, printed, shown):
    text = suite('<testcase name="算子"><failure/><system-out>PRINTED</system-out></testcase><testcase name="b"/>')
    failed, passed = read(b"\xef\xbb\xbf\r\n" + text.encode().replace(b"PRINTED", printed))
    assert (failed.name, failed.output, passed.outcome) == ("算子", shown, "passed")


def test_tests_outside_any_suite_are_counted(read):
    failing = '<testcase name="a"><failure/></testcase>'
    found = read(f"<testsuites>{failing}<testsuites><group>{failing}</group></testsuites></testsuites>")
    assert [case.outcome for case in found] == ["failed", "failed"]


def test_suites_nest_and_are_never_combined(read):
    passing, failing = '<testcase name="a"/>', '<testcase name="a"><failure/></testcase>'
    found = read(f"<testsuites>{suite(suite(failing) + passing)}{suite(passing)}</testsuites>")
    assert [(case.outcome, case.flaky) for case in found] == [("failed", False), ("passed", False), ("passed", False)]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1,024.12", 1024.12), ("0,250", 0.25), ("0.", 0), ("", 0), ("soon", 0), ("nan", 0), ("-1", 0)],
)
def test_durations(read, text, seconds):
    assert read(suite(f'<testcase name="a" time="{text}"/>'))[0].seconds == seconds


@pytest.mark.parametrize(("lead", "encoding"), [("\ufeff", "utf-8"), ("\r\n\r\n", "utf-8"), ("", "utf-16")])
def test_files_as_people_save_them(read, lead, encoding):
    text = f'{lead}<?xml version="1.0" encoding="{encoding}"?>\r\n' + suite('\r\n<testcase name="算子"/>') + "\r\n\r\n"
    assert [case.name for case in read(text.encode(encoding))] == ["算子"]


def test_a_file_cut_anywhere_is_refused_by_name(read):
    whole = suite('<testcase name="算子"/><testcase name="b"><failure>x</failure></testcase>').encode()
    for length in range(len(whole)):
        with pytest.raises(ReportError, match=r"结果\.xml"):
            read(whole[:length])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('<!DOCTYPE t [<!ENTITY a "aaaa">]>' + suite('<testcase name="&a;"/>'), "entities"),
        ("<html><body>502</body></html>", "not JUnit"),
        ("<testsuite>" * 200, "100 levels"),
        ('<?xml version="1.0" encoding="GBK"?><testsuite/>', "UTF-8"),
    ],
)
def test_other_files_are_refused(read, content, words):
    with pytest.raises(ReportError, match=words):
        read(content)


def test_an_oversized_file_a_pipe_and_a_missing_file_are_refused(tmp_path):
    with (tmp_path / "big.xml").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    os.mkfifo(tmp_path / "pipe.xml")
    for name, words in {"big.xml": "128 MiB", "pipe.xml": "not a regular file", "gone.xml": "cannot be read"}.items():
        with pytest.raises(ReportError, match=f"{name}: .*{words}"):
            read_junit(tmp_path / name)


def test_long_output_is_cut_in_bounded_memory(tmp_path):
    path = tmp_path / "loud.xml"
    path.write_text(
        suite(f'<testcase name="a"><failure>first{("x" * 999 + chr(10)) * 40_000}last</failure></testcase>')
    )
    tracemalloc.start()
    (case,) = read_junit(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (case.detail[:5], case.detail[-4:], case.detail.count("[... cut ...]")) == ("first", "last", 1)
    assert peak < 20e6


def test_what_is_written_reads_back_the_same(tmp_path):
    rng = random.Random(5)

    def text():
        return "x" + "".join(rng.choices("<>&\"'\n\t 算😀]", k=8)) + "x"

    def case(number):
        outcome = rng.choice(list(Outcome))
        said = ("", "") if outcome is Outcome.PASSED else (text(), text())
        flaky = outcome is Outcome.PASSED and rng.random() < 0.5
        output = text() if outcome in (Outcome.FAILED, Outcome.ERROR) else ""
        return Case("c", f"{number}{text()}", outcome, 0.25, *said, flaky, ((text(), text()),), output=output)

    cases = [case(number) for number in range(100)]
    write_junit(run(0, job(*cases), kind="import"), tmp_path / "out.xml")
    assert read_junit(tmp_path / "out.xml") == cases


def test_the_merged_file_is_red_whenever_the_run_is(tmp_path):
    jobs = (
        job(accurate(0.5), Case("t", "bell\x07\x1b[0m\udc80", Outcome.PASSED)),
        job(accurate(2.0), target="ascend-950"),
        job(op="blocked", status="blocked", message="a.asc:1:1: error: no"),
        job(Case("t", "a", Outcome.PASSED), op="crashed_at_exit", status="failed"),
        job(Case("t", "a", Outcome.SKIPPED), op="untested", status="untested"),
        job(op="no_card", status="error"),
        job(op="excused", status="untested", excused=True),
    )
    write_junit(run(0, *jobs, errors=("the hub went away",)), tmp_path / "out.xml")
    merged = junitparser.JUnitXml.fromfile(str(tmp_path / "out.xml"))
    assert [each.failures + each.errors for each in merged] == [0, 1, 1, 1, 1, 1, 0, 1]
    assert (merged.tests, merged.failures, merged.errors, merged.skipped) == (11, 4, 2, 2)
    assert len({(case.classname, case.name) for each in merged for case in each}) == 11
    assert worst_error(read_junit(tmp_path / "out.xml")) == WorstError(2 / 1024, 2 / 512)


def test_a_change_that_no_job_covers_is_a_failing_test(tmp_path):
    write_junit(run(0, job(accurate(0.5)), uncovered=("No job covers query.py.",)), tmp_path / "out.xml")
    assert [case.message for case in read_junit(tmp_path / "out.xml") if case.bad] == ["No job covers query.py."]


def test_worst_precision_is_always_valid_json():
    odd = Case("t", "a", Outcome.FAILED, properties=(("npu.precision.mere", "nan"), ("npu.precision.mare", "much")))
    found = json.loads(json.dumps(asdict(worst_error([with_measurements(odd)])), allow_nan=False))
    assert (found["mere"] > 1e300, found["mare"]) == (True, None)
    assert worst_error([]) == WorstError(None, None)
    assert sorted(properties_of(with_measurements(odd))) == sorted(odd.properties)


def test_pooling_keeps_the_first_rounds_tests_and_each_rounds_samples():
    processes = [[timed(100), accurate(2.0)], [timed(200), timed(1, name="other")], [timed(200)]]
    pooled = with_rounds(processes[0], processes)
    (timing,) = timings(pooled).values()
    assert pooled[1:] == (accurate(2.0),)
    assert [round(sum(samples) / 3000) for samples in timing.rounds] == [1, 2, 2]
    assert float(dict(properties_of(pooled[0]))["npu.timing.median_us"]) == pytest.approx(200, rel=0.05)
    assert with_rounds([], []) == ()
