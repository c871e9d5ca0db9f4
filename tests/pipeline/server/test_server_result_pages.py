"""What a reviewer sees behind a check, on one server: failures, old checks and releases, in Chromium and Firefox."""

import pytest
from busy_forge import JOINS, armed, busy_forge
from hosted import ENVIRON
from support.browser import firefox
from support.server import TOKEN, Server, eventually

pytestmark = pytest.mark.xdist_group("server-result-pages")
MARKUP = '<img src=x onerror="window.ran=1">算子'
# A kernel with the word MANY fails seven tests, and no test runs a kernel's second line.
CHECK = r"""
printf 'SF:applications/llm/%s/arch22/%s.asc\nDA:1,1\nDA:2,0\nend_of_record\n' "$1" "$1" > ops.info
if grep -q MANY "out/lib$1.so"; then
    { echo '<testsuite>'; for n in 1 2 3 4 5 6 7; do
        echo "<testcase classname='op' name='test_$n'>"
        echo "<failure message='common/tile.h:$n: off by $n'>$(seq 200)</failure></testcase>"
    done; echo '</testsuite>'; } > "$2"
    echo "7 failed"; exit 1
fi
"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    def set_up(repo):
        repo.write({"check.sh": CHECK + (repo.root / "check.sh").read_text()})
        wheel = {"run": "mkdir dist; echo whole > dist/ops-$NPUCI_TAG.whl", "artifacts": "dist/*.whl", "when": "tag"}
        repo.configure(steps={"wheel": wheel})

    folder = tmp_path_factory.mktemp("results")
    with busy_forge(folder) as forge:
        forge.push(set_up)
        with Server(folder / "server", {"ops": forge.settings(poll=1, tags="v*")}, ENVIRON) as server:
            server.ended()
            yield server, forge


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(f"{selector} >> visible=true").all_inner_texts()]


def test_a_red_check_leads_to_its_failures_and_a_refresh_keeps_the_readers_place(page, team):
    server, forge = team
    forge.held.touch()
    number = forge.open({"add": f"MANY {MARKUP}", "mul": "HOLD"})
    run, blob = server.reaches("running", pr=number), f"{forge.url}/acme/ops/blob/{forge.head_of(number)}"
    page.goto(f"{server.url}/runs/{run.id}")
    page.click("#failures summary:text('Traceback') >> nth=0")
    traceback = page.locator("#failures details details pre").first
    traceback.evaluate("box => box.scrollTo(0, 300)")
    page.focus("[data-job='mul on a2'] a")
    top = page.evaluate("scrollY")
    forge.held.unlink()
    page.wait_for_selector("#run h1 .chip.failed")
    assert (traceback.is_visible(), traceback.evaluate("box => box.scrollTop")) == (True, 300)
    assert page.evaluate("document.activeElement.closest('li')?.dataset.job") == "mul on a2"
    assert abs(page.evaluate("scrollY") - top) < 100  # the browser makes up for what has grown above
    assert " · took " in page.inner_text("#run")
    assert page.inner_text("#summary") == "1 failed (add), 1 passed"

    forge.shows(number, "failure")
    page.goto(forge.check(number)["target_url"])
    parts = ".failed-test", ".unreached", ".steps", ".command", ".counts"
    shown = [texts(page, part) for part in parts]
    assert all(f"test_{n} common/tile.h:{n}: off by {n}" in shown[0][n - 1] for n in range(1, 8))
    assert texts(page, ".unreached .missed") == [f"2 +✕ MANY {MARKUP}"]
    assert page.get_attribute(".unreached .missed a", "href") == f"{blob}/{forge.repo.kernel('add')}#L2"
    assert page.get_attribute(".failed-test pre a", "href") == f"{blob}/common/tile.h#L1"
    assert texts(page, ".steps th") == ["✓lint", "✓build", "✕test"]
    assert "--ops add" in shown[3][0]
    assert server.get("/" + page.get_attribute(".steps a:text('test')", "href").removeprefix("../")).ok

    page.click("#failures h2 a")
    assert [texts(page, part) for part in parts] == shown
    page.click("text=Precision, speed and earlier results")
    page.wait_for_url("**/ops/add.html")
    assert texts(page, ".failed-test") == shown[0]
    assert page.get_attribute(".origin code a", "href") == f"{forge.url}/acme/ops/commit/{run.commit}"
    page.click("dt a:text('Run') >> visible=true")
    page.wait_for_url(f"**/runs/{run.id}")


def test_a_green_run_says_when_it_is_out_of_date_and_when_there_is_a_newer(page, team):
    server, forge = team
    forge.held.touch()
    number = forge.open({"mul": JOINS})
    run = server.ended(pr=number)
    server.reaches("running", pr=forge.open({"add": "HOLD"}))  # so that the cards are not idle
    forge.push(armed("nothing"))
    forge.shows(number, "pending", "Out of date")
    page.goto(server.url)
    assert texts(page, f"[data-run='{run.id}'] .tag") == ["out of date"]
    page.click(f"[data-run='{run.id}'] a.title")
    assert "npuci is now pending. Out of date" in page.inner_text("#check")
    forge.held.unlink()
    newer = server.ended(pr=number, after=run)
    page.reload()
    page.click("#successor")
    page.wait_for_url(f"**/runs/{newer.id}")
    assert page.locator("#check").count() == 0


def test_a_tags_run_is_a_release_with_its_artifacts(page, team):
    server, forge = team
    forge.origin.git("tag", "v1.0", "main")
    release = server.ended(event="tag")
    page.goto(server.url)
    page.click("nav.links >> text=Releases")
    assert page.get_attribute(".tag-name a", "href") == f"{forge.url}/acme/ops/tree/v1.0"
    with page.expect_download() as download:
        page.click(".artifacts a >> nth=0")
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("ops-v1.0.whl", "whole\n")
    page.click(f"[data-run='{release.id}'] a.title")
    assert texts(page, "#artifacts h2") == ["Artifacts 4"]
    assert texts(page, "[data-job=wheel] .label") == ["step"]


def test_a_result_that_the_history_lacks_still_shows_its_failures(page, team):
    server, forge = team
    run = server.ended(pr=forge.open({"relu": "MANY"}))
    eventually(lambda: not any(each.is_open for each in server.runs()))
    history = server.home / "repos/ops/reports/history.sqlite3"
    moved = history.rename(history.with_name("moved"))
    try:
        page.goto(f"{server.url}/runs/{run.id}/jobs/a2/relu")
        assert (len(texts(page, ".failed-test")), texts(page, ".counts")) == (7, ["7 failed"])
        assert texts(page, ".steps th") == ["✓lint", "✓build", "✕test"]
    finally:
        moved.rename(history)


def test_in_firefox_someone_signs_in_follows_a_run_to_its_failure_and_reruns_it(team, tmp_path):
    server, forge = team
    forge.held.touch()
    run = server.reaches("running", pr=forge.open({"add": "HOLD WRONG"}))
    with firefox(tmp_path) as browser:

        def find(selector):
            return browser.find_element("css selector", selector)

        browser.navigate(server.url)
        find("#sign-in").click()
        find("[name=token]").send_keys(TOKEN)
        find("#with-token button").click()
        find(f"[data-run='{run.id}'] a.title").click()
        find("[data-job='add on a2'] a").click()
        eventually(lambda: "tick" in find("[data-log=test] pre").text)
        forge.held.unlink()
        assert find("#job .failed-test pre").text == "the kernel is wrong"
        server.ended(pr=run.pr)
        find("header .place a:last-child").click()
        find("form[action$=rerun] button").click()
        find("#failures .failed-test")
        server.ended(pr=run.pr, after=run)
        find("nav.links a:last-child").click()
        assert find(".timeline .bar rect").rect["width"] > 0
