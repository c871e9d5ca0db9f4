"""The first start on a repo that has many open pull requests."""

import re
import time
from datetime import UTC, datetime

from busy_forge import busy_forge
from forge.fake_forge import TOKEN, Reply, fake_forge
from hosted import ENVIRON
from support.server import Server, eventually

from npuci.forge.clients import FORGES
from npuci.forge.context import Context


def numbers_asked_about(forge):
    return {int(found[1]) for each in forge.requests if (found := re.search(r"/(?:pulls|issues)/(\d+)", each.path))}


def test_idle_pull_requests_wait_for_activity_and_a_new_push_goes_before_the_others(tmp_path):
    with busy_forge(tmp_path) as forge:
        head = forge.head_of(forge.open({"add": "HOLD"}))
        forge.pulls |= {number: forge.pulls[1] | {"comments": []} for number in range(2, 301)}
        for number, pull in forge.pulls.items():
            age = 3600 + number if number <= 40 else 90 * 86400
            pull["updated_at"] = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
        with Server(tmp_path / "server", {"ops": forge.settings(poll=1)}, ENVIRON, max_runs=1) as server:
            server.reaches("running", pr=1)
            forge.update(300, {"mul": "// edited"}, onto="main")
            forge.shows(300, "success")
            assert numbers_asked_about(forge) <= {1, 2, 300}
            assert not any(pull["comments"] for number, pull in forge.pulls.items() if number != 300)

            forge.pulls = {number: pull for number, pull in forge.pulls.items() if not 4 < number <= 40}
            forge.held.unlink()
            eventually(lambda: {run.pr for run in server.runs(commit=head, verdict="passed")} == {1, 2, 3, 4})
            assert not numbers_asked_about(forge) & set(range(41, 300))


def test_gitcode_is_not_asked_for_its_whole_list_again_for_each_pull_request():
    with fake_forge("gitcode", "") as forge:
        listed = [{"number": n, "head": {"repo": {"id": n}}, "base": {"repo": {"id": 1}}} for n in (1, 2)]
        forge.interfere = lambda request: Reply(
            200, listed if request.path.endswith("/pulls") else {"number": int(request.path[-1]), "state": "open"}
        )
        client = FORGES["gitcode"](Context(forge="gitcode", api_url=forge.api_url, repo="acme/ops", token=TOKEN))
        client.open_pull_requests()
        assert [client.about(number).pull_request().fork for number in (1, 2)] == [False, True]
        assert len(forge.requests) == 3
