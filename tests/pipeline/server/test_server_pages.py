"""The server's pages, in a real browser."""

import re

from support.browser import watched_page
from support.cards import FakeHost
from support.repo import Repo
from support.server import TOKEN, Server

MARKUP = '<img src=x onerror="window.ran=1">算子'
ODD_OP = "融合 #1?<i>%41"


def held_repo(folder, *ops):
    """Its tests print a line, and wait for the file `second`, then print another and wait for `end`."""
    repo = Repo.create(folder / "repo", {op: ["arch22"] for op in ops})
    script = f"""
        printf '\\033[31mfirst\\033[0m %s\\n' '{MARKUP}'
        while [ ! -e {folder}/second ]; do sleep 0.1; done; echo second
        while [ ! -e {folder}/end ]; do sleep 0.1; done
    """
    repo.write({"hold.sh": script})
    repo.set_step("test", run="sh hold.sh; sh check.sh {op} {junit}")
    repo.commit(MARKUP)
    return repo


def sign_in(page):
    page.click("#sign-in")
    page.fill("[name=token]", TOKEN)
    page.click("#with-token button")
    page.wait_for_selector("text=Sign out")


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_run_is_followed_on_a_phone_from_the_list_to_its_log_and_dashboard(browser, tmp_path):
    repo = held_repo(tmp_path, ODD_OP)
    repos = {"ops": {"clone": str(repo.root)}}
    with Server(tmp_path / "server", repos) as server, watched_page(browser, width=390) as page:
        page.goto(server.url)
        page.wait_for_selector("#runs >> text=1 testing")
        assert fits_the_screen(page)
        page.click("#runs a.title")
        assert MARKUP in page.inner_text("h1")
        assert page.locator("#run button").count() == 0, "a stranger gets no buttons"
        assert fits_the_screen(page)
        page.click("#jobs a.title")
        assert page.inner_text(".reasons")
        page.wait_for_selector("[data-log=test] >> text=first")
        (tmp_path / "second").touch()
        page.wait_for_selector("[data-log=test] >> text=second")
        assert fits_the_screen(page)
        (tmp_path / "end").touch()
        page.wait_for_selector("#job .chip.passed")
        assert page.inner_text("[data-log=test] pre") == f"first {MARKUP}\nsecond\n"
        with page.expect_download() as download:
            page.click("#artifacts a")
        assert download.value.path().read_text() == f"// {ODD_OP} on arch22\n"
        server.ended()
        page.click("text=Precision, speed and earlier results")
        assert ODD_OP in page.inner_text("h1")
        page.click("nav.links >> text=Ops")
        assert page.inner_text("nav.place").strip() == "ops"
        page.click("nav.links >> text=Runs")
        page.wait_for_selector("#runs .chip.passed")


def test_someone_signed_in_cancels_reruns_and_starts_and_the_queue_says_who_waits(page, tmp_path):
    repo = held_repo(tmp_path, "add", "mul")
    repo.configure(pools={"cpu": {"device": "none", "slots": 1}})
    repo.commit()
    with Server(tmp_path / "server", {"ops": {"clone": str(repo.root)}}, max_runs=1) as server:
        server.reaches("running")
        server.post("/api/v1/runs", json={"repo": "ops", "ops": ["add"]})  # a branch's first run takes no place
        page.goto(f"{server.url}/runs/1")
        sign_in(page)
        assert page.url == f"{server.url}/runs/1"
        page.click("nav.links >> text=Runs")
        page.fill("#start [name=ops]", "mul")
        page.click("#start button")
        page.wait_for_url("**/runs/3")
        page.click("nav.links >> text=Queue")
        page.wait_for_selector("#queued [data-run='3'] >> text=Waits for a place")
        page.wait_for_selector("#running >> text=1 testing")
        assert re.search(r"on atlas-a2: waiting for .*, for [\d.]+ m?s", page.inner_text("#running .waits"))
        assert "testing on" in page.inner_text("#running .holds")

        page.goto(f"{server.url}/runs/1")
        page.click("button >> text=Cancel")
        page.wait_for_selector("text=Cancelled by tests")
        for name in ("second", "end"):
            (tmp_path / name).touch()
        page.click("button >> text=Rerun")
        page.wait_for_url("**/runs/4")
        page.wait_for_selector("#run .chip.passed")
        page.fill("#search", "mu")
        page.keyboard.press("Enter")
        page.wait_for_url("**search=mu")
        assert page.locator("[data-job]").count() == 1


def test_a_card_is_put_in_quarantine_and_released(page, repo, tmp_path):
    host = FakeHost(tmp_path / "host")
    host.health = {0: "Warning"}
    host.update()
    repo.configure(pools={"cpu": {"device": "ascend", "cards": {"health": ["OK", "Warning"]}}})
    repo.commit()
    with Server(tmp_path / "server", {"ops": {"clone": str(repo.root)}}, host.env) as server:
        server.ended()
        page.goto(f"{server.url}/runners")
        sign_in(page)
        page.click("[data-card='1'] button")
        page.wait_for_selector("[data-card='1'] >> text=by tests")
        (runner,) = server.get("/api/v1/runners").json()["runners"]
        assert [(card["usable"], card["quarantined"]) for card in runner["cards"]] == [(True, False), (False, True)]
        warnings = []
        page.once("dialog", lambda dialog: warnings.append(dialog.message) or dialog.dismiss())
        page.click("[data-card='0'] button")
        assert "the last usable card" in warnings[0]
        page.click("button >> text=Release")
        page.wait_for_selector("[data-card='1'] .chip.passed")
        assert page.locator(".chip.passed").count() == 2

        server.stop()
        page.wait_for_selector("#stale >> text=does not answer")
        server.start()
        page.wait_for_selector("#stale >> text=Your session is over")


def test_without_settings_it_shows_a_terminals_run_and_its_owner_signs_in_by_a_link(page, tmp_path):
    repo = held_repo(tmp_path, "add")
    with Server.of_checkout(repo) as server:
        page.goto(re.search(r"http://\S+/login#\S+", server.log)[0])
        page.wait_for_selector("text=Sign out")
        process = repo.start("ci")
        try:
            page.click("#runs a.title")
            page.click("#jobs a.title")
            page.wait_for_selector("[data-log=test] >> text=first")
        finally:
            for name in ("second", "end"):
                (tmp_path / name).touch()
        repo.finish(process).expect(0)
        page.wait_for_selector("#job .chip.passed")
