"""From a push's webhook to its posted verdict, beside Buildbot 4.3 on the same repo and job."""

import hmac
import json
import queue
import sys
import time
from datetime import UTC, datetime
from statistics import median

import requests
from forge.fake_forge import TOKEN, Request
from server.hosted import ENVIRON, SECRET, Hosted, hosted
from support.server import Server

from benchmarks.buildbot_baseline import buildbot
from benchmarks.measure import misses, rounds_in, scratch

ROUNDS, WARM_UP = 20, 2
QUIET_SECONDS = 1.5  # before each webhook, so that neither side's last run is still being put away
COMMANDS = ("sh build.sh mul arch22", "sh check.sh mul out/junit.xml")  # the job that pipeline.yaml gives npuci


def main(argv: list[str]) -> bool:
    count = rounds_in(argv, ROUNDS)
    with (
        scratch() as folder,
        hosted(folder) as forge,
        Server(folder / "server", {"ops": forge.settings(poll=3600)}, ENVIRON) as server,
        buildbot(folder, str(forge.repo.root), COMMANDS, forge.api_url, TOKEN, SECRET) as buildbot_hook,
    ):
        server.ended()
        hooks = {"npuci": f"{server.url}/hooks/ops", "buildbot": buildbot_hook}
        seconds: dict[str, list[float]] = {name: [] for name in hooks}
        for number in range(WARM_UP + count):
            forge.repo.append(forge.repo.kernel("mul"), f"// edit {number}")
            commit = forge.repo.commit()
            for name in sorted(hooks, reverse=bool(number % 2)):
                time.sleep(QUIET_SECONDS)
                seconds[name].append(_until_verdict(forge, hooks[name], name, commit))
    ours, theirs = (times[WARM_UP:] for times in seconds.values())
    for name, times in (("npuci", ours), ("Buildbot", theirs)):
        print(f"{name}: median {median(times):.2f} s, from {min(times):.2f} to {max(times):.2f} s, of {len(times)}")
    return misses("time, beside Buildbot's", median(ours) / median(theirs), at_most=1)


def _until_verdict(forge: Hosted, hook: str, check: str, commit: str) -> float:
    """Send GitHub's webhook for the push, and give the seconds until the forge has that check's verdict."""
    verdicts: queue.Queue[tuple[str, float]] = queue.Queue()

    def note_verdict(request: Request) -> None:
        if request.path.endswith(commit) and request.body["context"] == check and request.body["state"] != "pending":
            verdicts.put((request.body["state"], time.monotonic()))

    forge.interfere = note_verdict
    body = json.dumps(_push(commit, forge.repo.kernel("mul"))).encode()
    headers = {"X-GitHub-Event": "push", "Content-Type": "application/json"}
    for header, digest in (("X-Hub-Signature", "sha1"), ("X-Hub-Signature-256", "sha256")):
        headers[header] = f"{digest}={hmac.digest(SECRET.encode(), body, digest).hex()}"
    started = time.monotonic()
    requests.post(hook, data=body, headers=headers, timeout=60).raise_for_status()
    state, arrived = verdicts.get(timeout=120)
    if state != "success":
        sys.exit(f"{check} posted '{state}' for a sound commit.")
    return arrived - started


def _push(commit: str, changed: str) -> dict[str, object]:
    person, page = {"name": "npuci tests", "email": "tests@example.invalid"}, "https://forge.invalid/acme/ops"
    head = {"id": commit, "message": "Change", "author": person, "committer": person, "modified": [changed]}
    head |= {"timestamp": datetime.now(UTC).isoformat(), "url": f"{page}/commit/{commit}", "distinct": True}
    repository = {"name": "ops", "full_name": "acme/ops", "html_url": page}
    return {"ref": "refs/heads/main", "after": commit, "commits": [head], "head_commit": head, "repository": repository}
