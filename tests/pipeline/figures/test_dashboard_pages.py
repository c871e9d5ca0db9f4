import functools
import random
import shutil
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from figures_support import PLACE, accurate, job, open_history, record, run, spans, timed
from support.browser import firefox

from npuci.evidence.coverage import Coverage
from npuci.evidence.coverage_files import FileCoverage
from npuci.evidence.generated import GeneratedCases, GeneratedFailure
from npuci.execute.logs import excerpt
from npuci.report.dashboard import draw
from npuci.report.dashboard.charts import Extent
from npuci.report.dashboard.formats import percent
from npuci.report.dashboard.names import page_name
from npuci.results.diagnosis import Cause, Commit, Diagnosis
from npuci.results.links import Links
from npuci.results.model import NO_TARGET, Case, Cell, HostPlace, Outcome, Role, Status, StepRecord
from npuci.serialise import dump

MARKUP = '</script><img src=x onerror="window.ran=1"><b>算子</b>{{7*7}}'
ODD_OP = "融合 #1?<i>"
NIGHTS = 20
STEP_NIGHT = 12


def night(day):
    last = day == NIGHTS - 1
    wrong = Case("t", MARKUP, Outcome.FAILED, message=MARKUP, detail=MARKUP)
    level = 118 if day >= STEP_NIGHT else 140 if day == 8 else 100 if day >= 4 else 60
    jobs = (
        job(
            timed(50, name="test_steady", seed=day),
            timed(level, seed=day),
            accurate(0.25),
            accurate(0.5, name="test_wide", dtype="float32", shape="4x4096"),
            place=replace(PLACE, cann="8.5.0" if day >= 4 else "8.3.0"),
            spans=spans(day),
            reasons=("common/tiles.h changed",),
        ),
        job(timed(70, seed=day), accurate(0.125), target="ascend-950"),
        job(
            *([wrong] if last else []),
            timed(9, name=f"{MARKUP} speed"),
            accurate(0.1, dtype=MARKUP, shape=MARKUP),
            op=ODD_OP,
            spans=tuple(replace(span, runner=MARKUP) for span in spans(day)),
            logs=(("test", f"runs/run-{day}/测试 1.log"), ("plog", f"runs/run-{day}/absent.log")),
            rerun="npuci ci --ops odd --fresh",
        ),
        job(op="mended", status=None if last else "blocked"),
        job(timed(130 if last else 100, seed=day), op="slow"),
        job(accurate(0.7 if last else 0.2), op="drifting"),
        job(op="shaky", retried=last),
        job(op="skipping", status="untested"),
        job(op="simulated", emulated=True),
    )
    result = run(day, *jobs, kind="nightly")
    matrix = (*result.matrix, Cell("new", "arch22", "atlas-a2"))
    return replace(result, info=replace(result.info, subject=MARKUP), matrix=matrix)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    reports = tmp_path_factory.mktemp("repo") / "reports"
    log = reports / f"runs/run-{NIGHTS - 1}/测试 1.log"
    log.parent.mkdir(parents=True)
    log.write_text("early line\n" * 2000 + f"{MARKUP} the last line\n")
    with open_history(reports) as history:
        for day in range(NIGHTS):
            record(history, night(day))
        broken = job(op="simulated", status="blocked", emulated=True, spans=spans(NIGHTS, 5, 5))
        record(history, run(NIGHTS, broken, pull_request="7", matrix=night(0).matrix))
        draw(reports, history)
    return reports


@pytest.fixture
def page(browser):
    """Offline. Any script error, failed request or markup that ran fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 900})
    context.set_default_timeout(180_000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    # Leaving a page aborts what it was still loading.
    page.on("requestfailed", lambda request: "ABORTED" in request.failure or faults.append(request.url))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    yield page
    assert (faults, page.evaluate("window.ran")) == ([], None)
    context.close()


def texts(page, selector):
    return [text.strip() for text in page.locator(f"{selector} >> visible=true").all_text_contents()]


def values_of_dots(page, chart):
    """Reads them off the vertical axis, as a person would."""
    ticks = page.locator(f"{chart} .left text").evaluate_all(
        "all => all.map(e => [+e.getAttribute('y'), parseFloat(e.textContent)])"
    )
    (top, most), *_, (bottom, least) = sorted(ticks)
    heights = page.locator(f"{chart} circle").evaluate_all("all => all.map(dot => dot.cy.baseVal.value)")
    return [least + (most - least) * (bottom - y) / (bottom - top) for y in heights]


def follow(page, selector):
    with page.expect_navigation():
        page.locator(selector).first.click()


def test_the_index_leads_with_what_changed_and_filters(page, site):
    page.goto((site / "index.html").as_uri())
    assert list(zip(texts(page, "#attention .tag"), texts(page, "#attention th"), strict=True)) == [
        ("✕ Newly failing", "simulated"),
        ("✕ Newly failing", ODD_OP),
        ("○ Untested", "skipping"),
        ("▲ Slower", "slow"),
        ("◔ Precision margin shrinking", "drifting"),
        ("≈ Flaky", "shaky"),
        ("✓ Fixed", "mended"),
    ]
    assert texts(page, "[data-op=new] .cell") == ["not run yet"]
    assert texts(page, "#matrix [data-op=add] time")[0].endswith("days ago")
    assert page.locator("#usage-chart .used rect").count() == 15  # the last 14 days

    page.fill("#search", "融合")
    assert texts(page, "#matrix tbody th") == [ODD_OP]
    page.fill("#search", "")
    page.click(".tile[data-filter=newly-failing] >> visible=true")
    assert texts(page, "#matrix tbody th") == ["simulated", ODD_OP]
    page.click("[data-set-view=main]")
    assert texts(page, "#matrix tbody th") == [ODD_OP]
    assert texts(page, ".timeline .runner text") == [MARKUP, "host/a2/3", "host/build/0"]
    page.select_option("#filter", "passed")
    assert "emulated" in texts(page, "#matrix [data-op=simulated] .cell")[0]

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light

    follow(page, "#matrix [data-op=add] a")
    assert page.evaluate("document.documentElement.dataset.theme") == "dark"
    assert texts(page, ".result h2") == ["atlas-a2 arch22", "ascend-950 arch35"]
    assert "common/tiles.h changed" in texts(page, ".result")[0]
    assert texts(page, ".heatmap td[title]")[:2] == ["25%", "50%"]
    # The one slow night and the change of CANN version are no steps.
    (step,) = texts(page, ".change")
    assert f"test_speed on atlas-a2, since c{STEP_NIGHT:06}" in step
    assert texts(page, "[data-latency='0'] .moment text") == [step.split()[1], "CANN 8.5.0"]
    page.click("#tests [data-test='t::test_steady']")
    assert values_of_dots(page, "[data-latency='0']") == pytest.approx([50] * NIGHTS, rel=0.04)
    assert texts(page, "[data-latency='1'] .latest") == ["This test has no timings here."]
    page.fill("#search", "WIDE")
    assert texts(page, "#tests tbody th") == ["test_wide"]


def test_a_failure_shows_its_log_card_and_rerun_command_as_text(page, site, tmp_path):
    reports = shutil.copytree(site, tmp_path / "moved")
    page.goto((reports / "index.html").as_uri())
    follow(page, "#attention a:has-text('融合')")
    assert texts(page, "header h1") == [ODD_OP]
    assert "card 3 · 910B3" in texts(page, ".result")[0]
    assert texts(page, ".command") == ["npuci ci --ops odd --fresh"]
    assert texts(page, ".failure pre") == texts(page, ".heatmap tbody th") == [MARKUP]
    assert page.locator("main img").count() == 0
    page.click("summary:has-text('test log')")
    assert texts(page, ".failure pre")[-1].endswith(f"{MARKUP} the last line")
    (link,) = page.locator("a.log").all()
    assert link.evaluate("link => link.href") == (reports / "runs/run-19/测试 1.log").as_uri()

    (reports / "assets/kept-runs.js").write_text('const keptRuns = ["run-18"];')  # as a browser may have cached it
    page.reload()
    assert page.locator("a.log").count() == 1

    shutil.rmtree(reports / "runs")
    with open_history(reports) as history:
        draw(reports, history, [])
    page.reload()
    assert (texts(page, ".log"), page.locator("a.log").count()) == (["test (removed)"], 0)


def draw_runs(reports, *runs):
    with open_history(reports) as history:
        for each in runs:
            record(history, each)
        draw(reports, history)
    return (reports / "index.html").as_uri(), (reports / "ops/add.html").as_uri()


def on_branch(result, branch):
    return replace(result, info=replace(result.info, branch=branch, baseline=False))


def boxes(page, selector):
    return page.locator(f"{selector} >> visible=true").evaluate_all(
        "elements => elements.map(element => element.getBoundingClientRect().toJSON())"
    )


def test_the_worst_change_comes_first_and_all_can_be_reached(page, tmp_path):
    def tests(day):
        faster = [timed(93 if day >= 9 else 100, name=f"test_{number}", seed=day) for number in range(7)]
        return *faster, timed(130 if day >= 5 else 100, name="test_slow", seed=day)

    _, op_page = draw_runs(tmp_path, *(run(day, job(*tests(day)), kind="nightly") for day in range(16)))
    page.goto(op_page)
    assert "test_slow on atlas-a2, since c000005" in texts(page, ".change")[0]
    assert page.input_value("#test") == "t::test_slow"
    page.click("#changes summary")
    assert len(texts(page, ".change")) == 8


def test_each_step_in_speed_is_marked_at_its_own_commit_and_stays(page, tmp_path):
    cases = {(100, 100, 100, 130, 170, 170, 170): {"c000003": 30, "c000004": 31}, (100, 131, 131): {"c000001": 31}}
    for levels, wanted in cases.items():
        nights = [run(day, job(timed(level)), kind="nightly") for day, level in enumerate(levels)]
        page.goto(draw_runs(tmp_path / str(len(levels)), *nights)[1])
        sizes = [int(text.strip("▲ %")) for text in texts(page, ".change .tag")]
        assert dict(zip(texts(page, ".change code"), sizes, strict=True)) == pytest.approx(wanted, abs=3)
        assert len(texts(page, ".moment.bad text")) == len(wanted)


def test_every_failure_reason_and_test_can_be_reached(page, tmp_path):
    failed = [
        Case("t", f"test_{number}", Outcome.FAILED, message=f"wrong {number}", output=f"tile {number}")
        for number in range(260)
    ]
    reasons = tuple(f"{number}.h changed" for number in range(12))
    index, op_page = draw_runs(tmp_path, run(0, job(*failed, reasons=reasons, deselected=200), notes=reasons))
    page.goto(op_page)
    assert texts(page, ".failure pre") == ["wrong 0", "tile 0"]
    assert texts(page, ".counts") == ["260 failed, 200 deselected"]
    page.click(".failure .rest > summary")
    page.click(".failed-test > summary:has-text('test_259')")
    assert texts(page, ".failure pre")[2:] == ["wrong 259", "tile 259"]
    page.click(".result .rest > summary")
    assert "11.h changed" in page.inner_text(".result")

    assert len(texts(page, "#tests tbody th")) == 200
    page.fill("#search", "_259")
    assert texts(page, "#tests tbody th") == ["test_259"]
    page.fill("#search", "")
    page.click("#all-tests")
    assert len(texts(page, "#tests tbody th")) == 260

    page.goto(index)
    page.click(".run .rest > summary")
    assert texts(page, ".note") == list(reasons)


def test_the_address_holds_every_choice(page, site):
    page.goto((site / "index.html").as_uri())
    page.click("[data-set-view=main]")
    page.click(".tile[data-filter=passed] >> visible=true")
    page.fill("#search", "a")
    chosen, address = texts(page, "#matrix tbody th"), page.url
    assert sorted(chosen) == ["add", "shaky", "simulated"]
    page.reload()
    assert texts(page, "#matrix tbody th") == chosen

    follow(page, "#matrix [data-op=add] a")
    page.click("#tests [data-test='t::test_steady']")
    page.fill("#search", "wide")
    page.reload()
    assert (page.input_value("#test"), texts(page, "#tests tbody th")) == ("t::test_steady", ["test_wide"])
    assert texts(page, "[data-latency='1'] .latest") == ["This test has no timings here."]
    while "index.html" not in page.url:
        page.go_back()
    assert (page.input_value("#search"), texts(page, "#matrix tbody th")) == ("a", chosen)

    page.evaluate("localStorage.clear()")
    page.goto(address)
    assert texts(page, "#matrix tbody th") == chosen
    page.goto(f"{(site / 'index.html').as_uri()}?filter=unknown&view=unknown&timeline=unknown")
    assert len(texts(page, "#matrix tbody th")) == 9


def test_tests_of_one_name_are_told_apart(page, tmp_path):
    half, single = (replace(timed(9, name="Basic"), classname=name) for name in ("ut.AddFp16", "ut.AddFp32"))
    _, op_page = draw_runs(tmp_path, run(0, job(half, single, Case("ut.AddFp16", "Basic", Outcome.SKIPPED))))
    page.goto(op_page)
    assert texts(page, "#tests tbody th") == ["AddFp16::Basic", "AddFp32::Basic", "AddFp16::Basic #2"]
    assert page.locator("#test option").all_text_contents() == ["AddFp16::Basic", "AddFp32::Basic"]


def test_the_pages_can_be_read_on_a_phone(page, site, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((site / "index.html").as_uri())
    assert all(box["right"] <= 390 for box in boxes(page, "#attention td"))
    assert boxes(page, ".timeline .plot")[0]["width"] > 280
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    dtypes = ["float16", "bfloat16", "float32", "int8", "int32", "float8_e4m3", "float8_e5m2", "hifloat8"]
    cases = [accurate(0.996, name=f"test_{dtype}", dtype=dtype) for dtype in dtypes]
    page.goto(draw_runs(tmp_path, run(0, job(*cases)))[1])
    cells = page.locator(".heatmap td")
    assert cells.all_text_contents() == ["99.6%"] * 8
    assert cells.evaluate_all("cells => cells.every(cell => cell.scrollWidth <= cell.clientWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_targets_share_a_unit_and_show_their_ratio(page, tmp_path):
    _, op_page = draw_runs(tmp_path, run(0, job(timed(1600)), job(timed(800), target="ascend-950")))
    page.goto(op_page)
    assert texts(page, "[data-latency='0'] .left text") == texts(page, "[data-latency='1'] .left text")
    assert values_of_dots(page, "[data-latency='1']") == pytest.approx([800], rel=0.03)
    ratio, reference = texts(page, "[data-latency='1'] .latest")[0].split(", ")[1].split(" × the time on ")
    assert (float(ratio), reference) == (pytest.approx(0.5, rel=0.05), "atlas-a2")


def test_a_share_shows_which_side_of_the_limit_it_is_on():
    shares = {0.25: "25%", 0.99: "99%", 0.996: "99.6%", 0.99999: "99.9%", 1: "100%", 1.00001: "100.1%", 1.004: "100.4%"}
    assert [percent(share) for share in shares] == list(shares.values())


def test_results_from_a_branch_or_without_a_card_are_labelled(page, tmp_path):
    on_host = job(target="ascend-950", place=replace(PLACE, card="", chip=""))
    index, op_page = draw_runs(tmp_path, on_branch(run(0, job(), on_host, kind="nightly"), "release-1"))
    page.goto(op_page)
    assert texts(page, ".result .label") == ["nightly on release-1", "no card", "nightly on release-1"]
    page.goto(index)
    assert texts(page, "#matrix .label") == ["nightly on release-1", "no card", "nightly on release-1"]


def test_a_run_on_an_older_branch_leaves_mains_newer_ops_in_view(page, tmp_path):
    index, _ = draw_runs(tmp_path, run(0, job(), job(op="newer")), on_branch(run(1, job()), "release-1"))
    page.goto(index)
    assert texts(page, "#matrix tbody th") == ["add", "newer"]
    assert texts(page, "#matrix .label") == ["release-1"]


def test_the_nights_news_and_its_culprit_outlast_a_run_of_main(page, tmp_path):
    blamed = Diagnosis(Cause.COMMIT, "Broken by it.", (Commit("b" * 40, "", "Unroll the tail"),))
    stopped, new_op = job(accurate(2.0), gate=Status.FAILED), job(op="new", status="blocked")
    nights = run(0, job(), kind="nightly"), run(1, replace(stopped, diagnosis=blamed), new_op, kind="nightly")
    index, _ = draw_runs(tmp_path, *nights, run(2, stopped, new_op))
    page.goto(index)
    assert texts(page, ".tile[data-filter=newly-failing] b") == ["2"]
    assert texts(page, "#attention .tag") == ["✕ Newly failing"] * 2
    assert texts(page, "#attention .when")[0].startswith("on main since bbbbbbbbbb Unroll the tail")

    draw_runs(tmp_path, run(3, job(gate=Status.PASSED), new_op, kind="nightly"))
    page.reload()
    assert texts(page, "#attention .tag") == ["✕ Failing", "✓ Fixed"]


def test_each_attempt_is_drawn_as_it_ended_and_its_card_time_counts(page, tmp_path):
    build, test = spans(0)
    attempts = (
        replace(build, status=Status.PASSED),
        replace(test, status=Status.FAILED, card="3"),
        replace(test, start=test.end, end=test.end + 30, status=Status.PASSED, card="5", runner="host/a2/5"),
    )
    other = replace(test, start=test.end, end=test.end + 15, status=Status.PASSED, card="3")
    index, _ = draw_runs(tmp_path, run(0, job(spans=attempts, retried=True), job(op="mul", spans=(other,))))
    page.goto(index)
    second = boxes(page, ".bar.build rect")[0]["width"] / 20
    drawn = [
        sorted(round(box["width"] / second) for box in boxes(page, f".bar.{css} rect")) for css in ("failed", "test")
    ]
    assert drawn == [[40], [15, 30]]
    assert texts(page, "#usage .figures b")[0] == "85 s"
    assert texts(page, "#usage-by-op :is(th, .amount)") == ["add", "70 s", "mul", "15 s"]
    assert texts(page, "#usage-by-card :is(th, .amount)") == ["host card 3", "55 s", "host card 5", "30 s"]


def test_a_reload_and_back_keep_the_place_among_300_ops_and_a_long_name_hides_no_column(page, tmp_path):
    names = ["quant_batch_matmul_" * 8, *(f"op{number:03}" for number in range(300))]
    with open_history(tmp_path) as history:
        record(history, run(0, *(job(op=op, target=target) for op in names for target in ("atlas-a2", "ascend-950"))))
        draw(tmp_path, history)
    page.goto((tmp_path / "index.html").as_uri())
    box = page.locator("#matrix .scroll")
    assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
    page.locator("[data-op=op200] th a").scroll_into_view_if_needed()
    page.wait_for_function("history.state?.places?.some(Boolean)")
    place = box.evaluate("box => box.scrollTop")
    page.reload()
    assert box.evaluate("box => box.scrollTop") == place
    follow(page, "[data-op=op200] th a")
    page.go_back()
    assert box.evaluate("box => box.scrollTop") == place


def test_long_names_hide_nothing_and_long_messages_are_cut_after_a_word(page, tmp_path):
    long, chinese = "quant_batch_matmul_" * 8, "修复 " + "尾块的越界读取" * 30
    error = excerpt("ops/k.h:7:3: error: no matching function for " + "AscendC::DataCopyPad " * 40)
    steps = StepRecord("build", Role.BUILD, Status.BLOCKED, seconds=3), StepRecord("test", Role.TEST, Status.BLOCKED)
    case = replace(accurate(2.0, name=long), message=chinese, timings=timed(9).timings)
    jobs = job(op=long, status="blocked", message=error, steps=steps), job(case), job(case, target="ascend-950")
    first = run(0, job(), job(target="ascend-950"))
    second = run(1, *jobs)
    second = replace(second, info=replace(second.info, subject=chinese))
    index, op_page = draw_runs(tmp_path, first, second, on_branch(run(2, jobs[2], matrix=second.matrix), long))
    hidden = "all('html, #attention .scroll, #matrix .scroll, .wide').filter(box => box.scrollWidth > box.clientWidth)"
    for address in (op_page, index):
        page.goto(address)
        assert page.evaluate(f"{hidden}.map(box => box.parentElement?.id)") == []
    assert any(text.endswith(" AscendC::DataCopyPad…") for text in texts(page, ".what"))
    assert all(len(text) == 70 for text in page.locator(".culprit").all_text_contents())
    follow(page, f"#matrix [data-op={long}] a")
    assert texts(page, ".message")[0].endswith(" AscendC::DataCopyPad…")
    assert texts(page, ".steps :is(th, td)") == ["⊘build", "blocked", "3.0 s", "○test", "not run"]

    page.set_viewport_size({"width": 390, "height": 800})
    for address in (page.url, op_page, index):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def drag(page, chart, start, end):
    page.locator(chart).first.scroll_into_view_if_needed()
    box = boxes(page, f"{chart} .plot")[0]
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + 30)
    page.mouse.up()


def test_a_chart_explains_its_marks_zooms_and_follows_the_theme(page, site):
    page.goto((site / "index.html").as_uri() + "?view=latest")
    before = boxes(page, ".bar rect")[0]
    labels = texts(page, ".timeline .bottom text")
    drag(page, ".timeline", 0.25, 0.75)
    assert boxes(page, ".bar rect")[0]["width"] == pytest.approx(2 * before["width"], rel=0.02)
    seconds = sorted(float(label.removesuffix(" s")) for label in texts(page, ".timeline .bottom text"))
    assert (len(seconds), seconds[0], seconds[-1]) == pytest.approx((len(labels), 2.5, 7.5), rel=0.02)  # of 10 s
    page.click(".zoom-out >> visible=true")
    assert texts(page, ".timeline .bottom text") == labels

    page.goto((site / "ops/add.html").as_uri())
    page.locator("#margin-chart .trend-0 circle").last.hover()
    assert texts(page, ".tip") == [f"50% test_wide on atlas-a2\nnightly c000019 {MARKUP}\n2025-07-04 15:06 UTC"]
    drag(page, "[data-latency='0'] .chart", 0.7, 1)  # the nights since the step
    assert 100 <= min(float(label.split()[0]) for label in texts(page, "[data-latency='0'] .left text")) < 118
    assert values_of_dots(page, "[data-latency='0']")[-1] == pytest.approx(118, rel=0.04)

    fill = "getComputedStyle(document.querySelector('#margin-chart circle')).fill"
    light = page.evaluate(fill)
    page.click("#theme")
    assert page.evaluate(fill) != light


def test_charts_show_where_scripts_are_forbidden(browser, site):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((site / "ops/add.html").as_uri())
        assert page.locator("#margin-chart circle >> visible=true").count() == 2 * NIGHTS


def test_any_stretch_of_time_gets_an_axis_with_ticks_that_differ():
    rng = random.Random(1)
    for _ in range(300):
        seconds, start = 10 ** rng.uniform(-4, 8.5), rng.uniform(1e9, 2e9)
        for axis, first in ((Extent.of_duration(seconds), 0), (Extent.of_dates([start, start + seconds]), start)):
            assert axis.low <= first and first + seconds <= axis.high + 1e-9  # noqa: PT018
            assert len({axis.label(tick) for tick in axis.marks}) == len(axis.marks) >= 2, (start, seconds)


def test_the_main_paths_in_firefox(site, tmp_path):
    with firefox(tmp_path) as browser:

        def find(selector):
            return browser.find_element("css selector", selector)

        browser.navigate((site / "index.html").as_uri())
        find("#search").send_keys("ad")
        assert find("#shown").text == "1"
        bar, plot = find(".timeline .bar rect"), find(".timeline .plot")
        width = bar.rect["width"]
        browser.execute_script("arguments[0].scrollIntoView()", [plot])
        mouse = browser.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        half = int(plot.rect["width"] / 2)
        mouse.pointer_move(1 - half, 0, origin=plot).pointer_down().pointer_move(
            0, 0, origin=plot
        ).pointer_up().perform()
        assert bar.rect["width"] == pytest.approx(2 * width, rel=0.02)

        light = find("body").value_of_css_property("background-color")
        find("#theme").click()
        assert find("body").value_of_css_property("background-color") != light
        find("#matrix [data-op=add] a").click()
        dot = find("[data-latency='0'] circle")
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", [dot])
        browser.actions.sequence("pointer", "mouse", {"pointerType": "mouse"}).pointer_move(0, 0, origin=dot).perform()
        assert f"30 samples, device clock\nnightly c000000 {MARKUP}" in find("[data-latency='0'] .tip").text
        assert browser.execute_script("return document.querySelectorAll('main img').length") == 0


def push(day, *jobs, base=None, **fields):
    result = run(day, *jobs, **fields)
    return replace(result, info=replace(result.info, base=f"c{day - 1 if base is None else base:06}"))


def test_only_a_commit_that_changed_the_jobs_files_is_named_and_else_a_range(page, tmp_path):
    wrong = Case("t", "test_tail", Outcome.FAILED, message="wrong")

    def jobs(day, inputs):
        """Day 9 slows add and breaks mul, in a way that only a night sees. Day 10 changes a document."""
        cases = [wrong] if day > 9 else []
        return job(timed(130 if day >= 9 else 100, seed=day), inputs=inputs), job(*cases, op="mul", inputs=inputs)

    matrix = run(0, *jobs(0, "")).matrix
    nights = [run(day, *jobs(day, f"tree {day}"), kind="nightly") for day in range(8)]
    days = push(8, matrix=matrix), push(9, *jobs(9, "edited")), push(10, matrix=matrix)
    night = run(10.5, *jobs(10, "tree 10"), kind="nightly")
    night = replace(night, info=replace(night.info, commit="c000010", parent="c000009"))
    index, op_page = draw_runs(tmp_path, *nights, *days, night)
    page.goto(index)
    assert [text.partition(" ·")[0] for text in texts(page, "#attention .when")] == [
        "on main since one of the commits c000009..c000010, none of which changed its files",
        "since c000009 Change 9",
    ]
    page.goto(op_page)
    assert "since c000009 Change 9" in texts(page, ".change")[0]

    blamed = Diagnosis(Cause.COMMIT, "Broken by it.", (Commit("b" * 40, "", "Unroll the tail"),))
    failing = job(wrong, diagnosis=blamed), job(wrong, op="mul")
    draw_runs(tmp_path / "later", run(0, job(), job(op="mul")), run(5, *failing), run(6, *failing))
    for op, words in {"add": "bbbbbbbbbb Unroll the tail", "mul": "one of the commits c000000..c000005"}.items():
        page.goto((tmp_path / f"later/ops/{op}.html").as_uri())
        assert [text.partition("since ")[2].partition(" ·")[0] for text in texts(page, ".onset")] == [words] * 2


def test_a_branchs_time_is_set_only_against_the_same_branchs(page, tmp_path):
    on_main = run(0, job(timed(100)), job(timed(50), target="ascend-950"))
    _, op_page = draw_runs(
        tmp_path, on_main, run(1, job(timed(200), target="ascend-950"), pull_request="7", matrix=on_main.matrix)
    )
    page.goto(op_page)
    assert [text.partition(" µs ")[2] for text in texts(page, ".latest")] == ["(main)", "(pull request 7)"]
    page.click("[data-set-view=main]")
    assert "(main), 0." in texts(page, ".latest")[1]


def test_a_red_result_has_all_that_a_reviewer_needs_and_links_to_the_forge(page, tmp_path):
    kernel, head, forge = "ops/算子 a/k.cpp", "h" * 40, "https://forge.example/team/ops"
    source = "".join(f"line{number}({MARKUP});\n" for number in range(1, 30)).encode()
    coverage = Coverage({kernel: FileCoverage((3,), (4, 20))}).located([kernel], {kernel: [3, 4]}, lambda _: source)
    case = GeneratedFailure(
        "regression", "differs", 3, "float32 [1]", "tests/t.py", f"def test_it():\n    {MARKUP}", "npuci ci"
    )
    evidence = {"coverage": dump(coverage).decode(), "generated": dump(GeneratedCases(9, 1, (case,))).decode()}
    failed = [Case("t", f"test_{n}", Outcome.FAILED, message=f"ops/k.h:{n}:2: <b> in /usr/x/y.h:3") for n in range(7)]
    for name in ("host0-test", "host1-test"):
        (tmp_path / f"{name}.log").write_text(name)
    red = job(
        *failed,
        op="ep:wide",
        evidence=evidence,
        rerun="npuci ci --ops ep:wide",
        steps=(
            StepRecord("build", Role.BUILD, Status.PASSED, reused=True),
            StepRecord("test", Role.TEST, Status.FAILED, seconds=42),
        ),
        place=replace(
            PLACE, hosts=(HostPlace("host0", "node-a", "0,1", "910B3"), HostPlace("host1", "node-b", "4,5", "910B3"))
        ),
        logs=tuple((name, f"{name}.log") for name in ("host0-test", "host1-test")),
    )
    step = replace(job(op="format", status="passed", of_repo=True), target=NO_TARGET, arch="")
    result = run(0, red, job(op="ep:normal"), step, pull_request="7")
    links = Links("gitlab", forge, head, "javascript:window.ran=1")
    index, _ = draw_runs(tmp_path, replace(result, info=replace(result.info, links=links)))

    def addresses(selector):
        return page.locator(f"{selector} a >> visible=true").evaluate_all("all => all.map(a => decodeURI(a.href))")

    page.goto(index)
    assert addresses(".run") == [f"{forge}/-/merge_requests/7", f"{forge}/-/commit/{head}"]
    assert (texts(page, "#matrix thead th"), texts(page, "[data-op=format] .label")[0]) == (
        ["Op", "atlas-a2 arch22"],
        "step",
    )
    follow(page, "#attention a:text('ep:wide')")
    assert all(f"ops/k.h:{n}:2: <b>" in page.inner_text(".failure.failed") for n in range(7))
    assert addresses(".failure.failed") == [f"{forge}/-/blob/{head}/ops/k.h#L0"]
    assert texts(page, ".unreached .missed") == [f"4 +✕ line4({MARKUP});"]
    assert addresses(".unreached .missed") == [f"{forge}/-/blob/{head}/{kernel}#L4"]
    assert texts(page, ".steps:not(.hosts) :is(th, td)") == ["✓build", "passed", "reused", "✕test", "failed", "42 s"]
    assert texts(page, ".hosts :is(th, td)")[3:] == ["1: node-b", "card 4,5 · 910B3", "host1-test"]
    assert texts(page, ".command") == [red.rerun]
    page.click(".paste + .copy")
    assert page.evaluate("getSelection().toString()").strip() == case.text
    follow(page, ".variants a:text('normal')")
    assert texts(page, "header h1") == ["ep:normal"]


def test_a_generated_failure_is_told_once_with_the_log_of_its_own_step(page, tmp_path):
    case = GeneratedFailure("regression", "differs", 3, "float32 [1]", "tests/t.py", "def test_it(): ...", "npuci ci")
    ended = {"build": Status.PASSED, "generated-cases": Status.FAILED}
    for name in ended:
        (tmp_path / name).write_text(name)
    red = job(
        status="failed",
        message=f"A generated case fails: {case}",
        evidence={"generated": dump(GeneratedCases(9, 1, (case,))).decode()},
        steps=tuple(StepRecord(name, Role.PART, status) for name, status in ended.items()),
        logs=tuple((name, name) for name in ended),
    )
    page.goto(draw_runs(tmp_path, run(0, red))[1])
    assert texts(page, ".failure pre") == [str(case), case.text]
    assert texts(page, ".excerpt summary") == ["The end of the generated-cases log"]


def test_an_op_that_the_gate_stopped_shows_its_precision_and_tests_are_counted_as_tests(page, tmp_path):
    twice = accurate(2.0)
    twice = replace(twice, accuracies=tuple(replace(twice.accuracies[0], name=name) for name in "yz"))
    page.goto(draw_runs(tmp_path, run(0, job(twice, gate=Status.FAILED)))[1])
    assert texts(page, "#precision .heatmap td") == ["✕ 200%"]
    assert texts(page, "#tests h2") == ["Tests 1, with 2 rows of figures"]


class StrictHandler(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Content-Security-Policy", "default-src 'self'")
        super().end_headers()


def test_the_pages_work_below_any_path_under_a_strict_security_policy(browser, site):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(StrictHandler, directory=site.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with browser.new_context() as context:
            context.set_default_timeout(180_000)
            page, faults = context.new_page(), []
            page.on("console", lambda message: faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(error))
            page.goto(f"http://127.0.0.1:{server.server_port}/reports/index.html")
            assert page.locator(".timeline .bar >> visible=true").count() == 2
            follow(page, "#matrix [data-op=add] a")
            page.locator("[data-latency='0'] circle").first.hover(force=True)
            assert "30 samples" in texts(page, ".tip")[0]
        server.shutdown()
    assert faults == []


def test_only_stale_pages_are_written_again(tmp_path):
    def inodes():
        return {path.name: path.stat().st_ino for path in [*tmp_path.glob("ops/*"), tmp_path / "assets/charts.js"]}

    with open_history(tmp_path) as history:
        draw(tmp_path, history)
        assert "No runs yet" in (tmp_path / "index.html").read_text()
        first = run(0, job(op="a"), job(op="b"), job(op="c"), job(op="gone"))
        record(history, first)
        draw(tmp_path, history, [])
        before = inodes()
        record(history, run(1, job(op="b", status="failed"), matrix=first.matrix[:3]))  # killed before it drew
        draw(tmp_path, history, ["a"])
    assert {name for name, inode in inodes().items() if inode != before[name]} == {"a.html", "b.html"}
    assert 'data-op="gone"' not in (tmp_path / "index.html").read_text()


def test_an_op_whose_folder_name_is_not_utf8(tmp_path):
    (tmp_path / "a\udcb2.log").write_text("log")
    with open_history(tmp_path) as history:
        record(history, run(0, job(op="a\udcb2", logs=(("test", "a\udcb2.log"),))))
        draw(tmp_path, history)
    (page,) = tmp_path.glob("ops/*")
    assert 'href="../a%B2.log"' in page.read_text()


def test_an_import_leaves_the_index_after_a_month(tmp_path):
    with open_history(tmp_path) as history:
        record(history, run(0, job(op="junit"), kind="import", matrix=()))
        for day, listed in ((29, True), (31, False)):
            record(history, run(day, job()))
            draw(tmp_path, history)
            assert ('data-op="junit"' in (tmp_path / "index.html").read_text()) == listed


def test_every_op_name_gets_a_file_of_its_own_inside_the_folder():
    ops = ["a/b", "a%2Fb", "../x", "..", "算" * 100, "算" * 101]
    names = {page_name(op) for op in ops}
    assert len(names) == len(ops)
    assert all("/" not in name and name[0] != "." and len(name.encode()) < 256 for name in names)
