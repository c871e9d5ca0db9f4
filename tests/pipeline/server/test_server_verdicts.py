"""A verdict belongs to the tree that would be merged, whichever runs there have been."""

import re
from contextlib import contextmanager

import pytest
from busy_forge import JOINS, armed, busy_forge
from forge.fake_forge import Reply, serving
from hosted import ENVIRON
from support.server import BEARER, Server, eventually
from support.timed import ACCEPTED, SCRIPT


@pytest.fixture
def forge(tmp_path):
    with busy_forge(tmp_path) as forge:
        yield forge


@contextmanager
def serve(forge, folder, environ=None, **settings):
    repos = {"ops": forge.settings(branches=["release/*"])}
    with Server(folder / "server", repos, ENVIRON | (environ or {}), **settings) as server:
        forge.shows(forge.tip(), "success")
        yield server


@pytest.fixture
def server(forge, tmp_path):
    with serve(forge, tmp_path) as server:
        yield server


def badge(server):
    return re.search("passed|failed|no verdict|no run", server.get("/repos/ops/badge.svg", headers=BEARER).text)[0]


def start(server, **run):
    return server.post("/api/v1/runs", json={"repo": "ops", **run})


def rerun(server, run):
    return server.post(f"/api/v1/runs/{run.id}/rerun").json()["id"]


def quiet(server):
    """Waits until no run is going and the forge has been told all."""
    eventually(lambda: not server.runs(states=["queued", "running"]))
    eventually(lambda: not server.read(lambda store: store.outbox.letters("ops")))


def test_the_merge_is_tested_and_a_push_outdates_only_what_it_reaches(forge, tmp_path):
    with serve(forge, tmp_path) as server:
        branched = forge.tip()
        uses_it, apart = forge.open({"mul": JOINS}), forge.open({"add": "// faster"})
        forge.shows(uses_it, "success")
        forge.shows(apart, "success")
        busy = forge.open({"relu": "HOLD"})
        server.reaches("running", pr=busy)
        eventually(lambda: "Running" in forge.check(busy).get("description", ""))

        asked = len(forge.requests)
        moved = forge.push(armed("WRONG") | {"relu": "// another end"})
        forge.shows(uses_it, "pending", "Out of date")
        assert forge.check(uses_it, "npuci/a2")["state"] == "pending"
        assert len(server.runs(pr=uses_it)) == 1

        forge.held.unlink()
        forge.shows(uses_it, "failure", "mul")
        run = server.runs(pr=uses_it)[-1]
        assert (run.commit, run.onto, run.idle) == (forge.head_of(uses_it), moved, True)
        assert server.get(f"/api/v1/runs/{run.id}", headers=BEARER).json()["tested"] not in ("", run.commit, moved)
        assert moved[:10] in forge.said(uses_it, "npuci: failed")

        forge.shows(busy, "failure", f"Conflicts with its base in {forge.repo.kernel('relu')}")
        assert not server.jobs(server.runs(pr=busy)[-1])
        assert len(server.runs(pr=apart)) == 1
        assert not any(forge.head_of(apart) in request.path for request in forge.requests[asked:])

        late = forge.open({"add": JOINS}, onto=branched)
        forge.shows(late, "failure", "add")


def test_a_pull_request_that_brings_back_what_a_forced_push_dropped_turns_red(forge, server):
    sound = forge.tip()
    forge.shows(forge.push({"add": "WRONG"}), "failure")
    number = forge.open({"mul": "// sound"})
    forge.shows(number, "success")
    forge.push({"relu": "// instead"}, onto=sound)
    forge.shows(number, "failure", "add")


def test_a_pull_request_that_repeats_a_change_of_its_base_turns_red_when_the_base_takes_that_back(forge, server):
    sound = forge.tip()
    number = forge.open({"add": "WRONG", "mul": "// sound"})
    forge.shows(forge.push({"add": "WRONG"}), "failure")  # as a squash or a cherry-pick would
    forge.update(number, {"mul": "// more"})
    forge.shows(number, "success")
    forge.push(lambda repo: repo.git("checkout", sound, "--", repo.kernel("add")))
    forge.shows(number, "failure", "add")


def test_a_pull_request_from_before_the_pipeline_is_tested_with_it(forge, tmp_path):
    pipeline = (forge.repo.root / "pipeline.yaml").read_text()
    before = forge.push(lambda repo: repo.git("rm", "-q", "pipeline.yaml"))
    forge.push(lambda repo: repo.write({"pipeline.yaml": pipeline}))
    with serve(forge, tmp_path):
        forge.shows(forge.open({"mul": "// faster"}, onto=before), "success", "1 passed")


def test_a_run_that_proves_something_else_leaves_a_check_as_it_is(forge, server):
    stray = forge.open({"tests/other/test_other.py": "def test_it(): assert False"})
    forge.shows(stray, "failure", "Not covered")
    first = server.ended(pr=stray)
    forge.say(stray, "/npuci full")
    assert server.ended(pr=stray, after=first).verdict == "failed"

    forge.held.unlink()
    green = forge.open(None, head=forge.push({"mul": "HOLD"}, "topic", "main"))
    forge.shows(green, "success")
    refused = start(server, ref="topic", ops=["mull"])
    assert (refused.status_code, "Did you mean 'mul'" in refused.text) == (400, True)
    forge.held.touch()
    manual = start(server, ref="topic", fresh=True).json()["id"]
    server.reaches("running", event="manual")
    assert server.post(f"/api/v1/runs/{manual}/cancel").ok
    forge.say(green, "/npuci retest mull\n/npuci retest mul")
    forge.said(green, "Did you mean 'mul'")
    forge.shows(green, "pending", "Running")
    forge.say(green, "/npuci cancel")
    assert server.ended(pr=green).state == "cancelled"
    quiet(server)
    assert (forge.check(stray)["state"], forge.check(green)["state"]) == ("failure", "success")


def test_main_is_red_from_a_failed_night_until_it_is_mended(forge, tmp_path):
    """Only a night, whose steps get every file, can see this fault."""
    forge.push(lambda repo: repo.write({"check.sh": BY_NIGHT + (repo.root / "check.sh").read_text()}))
    chat = []
    with (
        serving(lambda request: chat.append(request.body["text"]) or Reply()) as url,
        serve(forge, tmp_path, {"NPUCI_WEBHOOK": url}) as server,
    ):
        green_push = server.ended()
        start(server, nightly=True)
        green_night = server.ended(event="nightly")
        broken = forge.push(lambda repo: repo.write({"docs/mul": "x"}))
        forge.shows(broken, "success")
        start(server, nightly=True)
        forge.shows(broken, "failure", "mul")
        assert badge(server) == "failed"

        readme = forge.push({"README.md": "more"})
        forge.shows(readme, "failure", "mul")
        eventually(lambda: any("Newly failing (1)" in text for text in chat))
        told = list(chat)
        for old in (green_push, green_night):
            rerun(server, old)
        quiet(server)
        assert (badge(server), forge.check(readme)["state"], chat) == ("failed", "failure", told)

        forge.shows(forge.push(lambda repo: repo.git("rm", "-q", "docs/mul")), "success", "3 passed")
        assert badge(server) == "passed"


BY_NIGHT = '[ -e "$(echo ZG9jcw== | base64 -d)/$1" ] && echo WRONG >> "out/lib$1.so"\n'


def test_a_variant_that_fails_at_night_keeps_main_red_until_it_has_passed(forge, tmp_path):
    def add_variant(repo):
        variants = {"usual": {}, "wide": {"env": {"WIDE": "1"}, "when": "nightly"}}
        repo.configure(ops={"add": {"variants": variants}})
        fails = '[ -z "$WIDE" ] || grep -q mended "out/lib$1.so" || exit 1\n'
        repo.write({"check.sh": fails + (repo.root / "check.sh").read_text()})

    forge.push(add_variant)
    with serve(forge, tmp_path) as server:
        start(server, nightly=True)
        forge.shows(forge.tip(), "failure", "1 failed (add:wide), 3 passed")
        pushed = forge.push({"mul": "// another op"})
        forge.shows(pushed, "failure", "1 failed (add:wide)")
        assert badge(server) == "failed"
        assert '<h1><span class="chip failed' in server.get("/repos/ops/index.html", headers=BEARER).text
        forge.shows(forge.push({"add": "// mended"}), "success")
        assert '<h1><span class="chip passed' in server.get("/repos/ops/index.html", headers=BEARER).text
        assert list(server.jobs(server.ended(commit=forge.push({"add": "// more"})))) == [("add:usual", "a2")]


def test_a_head_that_is_offered_to_two_bases_is_red_while_either_is(forge, tmp_path):
    forge.push({"README.md": "released"}, "release/1", "main")
    forge.push(armed("WRONG"))
    with serve(forge, tmp_path) as server:
        to_main = forge.open({"mul": JOINS}, onto="release/1")
        forge.shows(to_main, "failure")
        to_release = forge.open(None, "release/1", head=forge.head_of(to_main))
        assert server.ended(pr=to_release).verdict == "passed"
        forge.shows(to_release, "failure", "On main: 1 failed")
        forge.pulls[to_main]["state"] = "closed"
        forge.shows(to_release, "success")

        passed = server.ended(pr=to_release)
        forge.pulls[to_release]["base"] = "main"
        forge.shows(to_release, "failure")
        rerun(server, passed)
        quiet(server)
        assert forge.check(to_release)["state"] == "failure"


def test_a_pull_request_that_weakens_its_proof_waits_for_a_maintainer(forge, server):
    excuses = forge.open(lambda repo: repo.configure(allow_untested=["mul"]))
    head = forge.head_of(excuses)
    assert f"/npuci approve {head} pipeline" in forge.shows(excuses, "pending", "It lets mul go untested")
    forge.said(excuses, "- It lets mul go untested.")
    forge.say(excuses, f"/npuci approve {head}\n/npuci merge")
    forge.said(excuses, "does not accept its change")
    forge.said(excuses, "It cannot be merged yet")
    assert not server.jobs(server.runs(pr=excuses)[0])
    forge.say(excuses, f"/npuci approve {head} pipeline")
    forge.shows(excuses, "success")

    pool = forge.open(lambda repo: repo.configure(pools={"cpu": {"device": "none", "env": {"PATH": "/nowhere"}}}))
    forge.shows(pool, "pending", "It edits the pool cpu")
    forge.say(pool, f"/npuci approve {forge.head_of(pool)} pipeline")
    assert server.ended(pr=pool).verdict != "passed"

    forge.shows(forge.open(lambda repo: repo.set_step("test", timeout=900)), "success")


def test_a_slowdown_fails_its_pull_request_until_it_is_accepted_and_no_later_one_is(forge, tmp_path):
    forge.push(lambda repo: repo.write({"check.sh": SCRIPT}))
    with serve(forge, tmp_path) as server:
        slower = forge.open(None, head=forge.push({"mul": "// TIME 105"}, "topic", "main"))
        forge.shows(slower, "failure", "mul")
        start(server, ref="topic")  # it has no base, so its pass says nothing of speed
        server.ended(event="manual")
        quiet(server)
        assert forge.check(slower)["state"] == "failure"

        head = forge.update(slower, lambda repo: repo.configure(performance={"accept": [ACCEPTED | {"op": "mul"}]}))
        forge.shows(slower, "pending", "It accepts a slowdown in test_speed of mul")
        forge.say(slower, f"/npuci approve {head} pipeline")
        forge.shows(slower, "success")
        forge.say(slower, f"/npuci merge {head}")
        eventually(lambda: forge.merged)
        assert server.ended(commit=forge.tip(), event="push").verdict == "passed"
        forge.shows(forge.open({"mul": "// TIME 109"}), "failure", "mul")


def test_a_branchs_run_finishes_and_the_pushes_behind_it_share_the_next(forge, server):
    slow = forge.push({"mul": "HOLD"})
    server.reaches("running", commit=slow)
    documents = []
    for _ in range(3):
        documents.append(forge.push({"README.md": "more"}))
        server.reaches("queued", commit=documents[-1])
    forge.held.unlink()
    forge.shows(slow, "success")
    forge.shows(documents[-1], "success")
    assert [run.state for run in server.runs()[1:]] == ["finished", "cancelled", "cancelled", "finished"]


def test_pull_requests_do_not_wait_for_first_runs_and_a_cancel_does_not_hit_the_next_push(forge, tmp_path):
    forge.push({"mul": "HOLD"})
    forge.push({}, "release/1", "main")
    pools = {"cpu": {"device": "none", "slots": 8}}
    repos = {"ops": forge.settings(branches=["release/*"])}
    with Server(tmp_path / "server", repos, ENVIRON, max_runs=1, pools=pools) as server:
        server.reaches("running", branch="main")
        number = forge.open({"add": "// faster"})
        forge.shows(number, "success")
        assert not server.runs(event="push", states=["finished"])

        forge.interfere = lambda request: Reply(502)
        forge.say(number, "/npuci cancel")
        forge.update(number, {"add": "// faster still"})
        forge.interfere = lambda request: None
        forge.shows(number, "success")
        forge.said(number, "has just changed")
