"""The merge queue's page and buttons, the links to the forge, and the filters of the list of runs."""

import pytest
from busy_forge import busy_forge
from hosted import ENVIRON
from support.browser import watched_page
from support.server import TOKEN, Server

pytestmark = pytest.mark.xdist_group("server-merge-pages")


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("merges")
    with busy_forge(folder) as forge, Server(folder / "server", {"ops": forge.settings(poll=1)}, ENVIRON) as server:
        server.ended()
        yield server, forge


def test_a_button_queues_a_pull_request_and_the_queues_page_follows_it(browser, team):
    server, forge = team
    first, second = forge.open({"add": "HOLD"}), forge.open({"add.md": "words"}, onto=forge.head_of(len(forge.pulls)))
    runs = [server.reaches("running", pr=number) for number in (first, second)]
    with watched_page(browser, width=390) as page:
        page.goto(f"{server.url}/login?next=runs/{runs[0].id}#{TOKEN}")
        assert page.get_attribute(".pull a", "href") == f"{forge.url}/acme/ops/pull/{first}"
        assert page.get_attribute(".commit a", "href") == f"{forge.url}/acme/ops/commit/{runs[0].commit}"
        page.click(f"button >> text=Merge {runs[0].commit[:10]} into main")
        assert server.post(f"/api/v1/runs/{runs[1].id}/merge").ok
        page.click("#entry a")
        page.wait_for_selector(f"[data-pr='{second}'] >> text=Waits for its own run")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        entries = server.get("/api/v1/merges").json()["entries"]
        assert [(entry["pr"], entry["commit"], entry["by"]) for entry in entries] == [
            (run.pr, run.commit, "tests") for run in runs
        ]

        page.click(f"[data-pr='{second}'] >> text=Take out")
        page.click("nav.links >> text=Merges")
        page.wait_for_selector(f"[data-pr='{first}']")
        assert page.locator("[data-pr]").count() == 1
        forge.held.unlink()
        page.wait_for_selector("text=It is empty")
    assert forge.merged == [first]


def test_only_the_commit_on_the_page_is_merged_and_a_superseded_run_leads_to_the_next(browser, team):
    server, forge = team
    forge.held.touch()
    number = forge.open({"mul": "HOLD"})
    old = server.reaches("running", pr=number)
    new = server.reaches("running", commit=forge.update(number, {"mul": "WRONG"}))
    forge.held.unlink()
    assert "is now" in server.post(f"/api/v1/runs/{old.id}/merge").json()["error"]
    assert server.post("/api/v1/runs/1/merge").status_code == 409
    assert server.post(f"/api/v1/runs/{new.id}/merge", headers={}).status_code == 401
    assert f'id="successor" href="../runs/{new.id}"' in server.get(f"/runs/{old.id}").text

    server.ended(commit=new.commit)
    with watched_page(browser) as page:

        def listed(query="", **typed):
            page.goto(f"{server.url}/?{query}")
            for name, text in typed.items():
                page.fill(f"input[name={name}]", text)
            with page.expect_navigation():
                page.click("button >> text=Filter")
            return page.locator("[data-run]").evaluate_all("rows => rows.map(row => Number(row.dataset.run))")

        assert listed("verdict=failed&utm_source=chat") == [new.id]
        assert listed(commit=old.commit[:10].upper()) == [old.id]
        assert listed(branch=f"topic-{number}") == [new.id, old.id]
    assert "data-run=" not in server.get("/?commit=*").text
    assert server.get("/api/v1/runs?verdikt=failed").status_code == 400


def test_a_double_click_starts_one_run_and_a_nightly_takes_no_choice_of_ops(browser, team):
    server, _ = team
    with watched_page(browser) as page:
        page.goto(server.url)
        assert page.locator("#start").count() == 0
        page.goto(f"{server.url}/login#{TOKEN}")
        assert page.locator("#start").bounding_box()["y"] < page.locator("#runs").bounding_box()["y"]
        page.fill("#start [name=ops]", "relu")
        # A browser may drop the first click's request for the second's, so both are sent by a script.
        send = "fetch(form.action, {method: 'POST', body: new URLSearchParams(new FormData(form))}).then(r => r.url)"
        led_to = page.eval_on_selector("#start", f"form => Promise.all([{send}, {send}])")
        (run,) = server.runs(event="manual")
        assert led_to == [f"{server.url}/runs/{run.id}"] * 2

        page.goto(server.url)
        page.fill("#start [name=ops]", "relu")
        page.check("#start [name=nightly]")
        page.click("#start button")
        assert "A nightly runs every op" in page.inner_text("#error")
