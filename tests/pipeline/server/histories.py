"""Drives a real server through a random history, and then judges what it shows by typing the jobs by hand.

A seed fixes the choices. What they meet, such as which runs are still going, also depends on timing, so each history
keeps a diary. Only HTTP, git and signals reach the server, so this drives earlier releases too.
"""

# ruff: noqa: RET503 - what finds nothing to act on has nothing to tell the diary

import hmac
import json
import random
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import by_hand
import requests
from busy_forge import REPO, busy_forge
from hosted import ENVIRON, SECRET
from support.cards import FakeHost
from support.server import Server, eventually

EVENTS = 14
POLL = 1.5  # seconds
CHANGES = {
    by_hand.edit: 5,
    by_hand.use_the_name: 5,
    by_hand.rename: 4,
    by_hand.spoil: 2,
    by_hand.mend: 2,
    by_hand.write_documents: 2,
    by_hand.edit_the_same_line: 2,
    by_hand.spoil_the_build: 1,
}
OF_STEPS_AND_VARIANTS = {by_hand.spoil_one_variant: 2, by_hand.spoil_the_style: 2, by_hand.write_documents: 4}
OF_PULL_REQUESTS_ONLY = {by_hand.spoil_and_excuse: 1, by_hand.add_a_stray_test: 1}  # neither may ever be green
STATED_REASON = re.compile("Out of date|approve")
PATIENCE = 600  # seconds for a server to become quiet


@dataclass(frozen=True)
class Fault:
    kind: str
    text: str


@dataclass(frozen=True)
class Outcome:
    seed: int
    faults: list
    diary: list
    runs: int
    merges: int  # by the queue
    greens: int  # the checks and badges that were judged

    def __str__(self):
        return "\n".join([f"Seed {self.seed}:", *(f"  {f.kind}: {f.text}" for f in self.faults), *self.diary])


def live_through(seed, folder, launcher):
    with busy_forge(folder, by_hand.OPS) as forge:
        history = History(seed, folder, forge, launcher)
        history.start()
        try:
            return history.live()
        finally:
            launcher.kill(history.pid)


def _bare_path(host):
    """A PATH with only what the jobs need. Each run would else list the host's programs, and start its Python."""
    for program in ("cat", "git", "grep", "mkdir", "sed", "sh"):
        host.smi.with_name(program).symlink_to(shutil.which(program))
    host.smi.with_name("python").symlink_to(shutil.which("false"))
    return {"PATH": str(host.smi.parent)}


class History:
    def __init__(self, seed, folder, forge, launcher):
        self.seed, self.chance = seed, random.Random(seed)
        self.forge, self.launcher, self.log = forge, launcher, folder / "server.log"
        self.cards = FakeHost(folder / "host")
        self.typist = by_hand.Typist(forge.origin, folder / "by-hand")
        self.diary, self.faults = [], []
        self.greens = 0
        self.never_green = set()  # pull requests
        has_steps = seed % 4 == 3 and not launcher.is_earlier
        self.stacks = seed % 3 == 2  # a team that squashes, and starts a pull request from another
        forge.merges_by = "--squash" if self.stacks else "--no-ff"
        self.changes = CHANGES | OF_STEPS_AND_VARIANTS if has_steps else CHANGES
        begin = by_hand.begin_with_steps_and_variants if has_steps else by_hand.begin
        self.pushed = [forge.push(begin)]  # every commit that a branch has had as its tip
        self.bases = ["main", "main", "release"] if self.chance.random() < 0.3 else ["main"]
        if "release" in self.bases:
            forge.origin.git("branch", "release", "main")
        self.tips_when_read = {}  # by pull request: the branches when the server last read it
        self.tips = dict.fromkeys(self.bases, self.pushed[0])
        self.merges = []  # by the queue: the number, and the base's tip before and after
        forge.interfere = self._follow_request
        entry = forge.settings(poll=POLL, branches=["release"], webhook_secret_env="OPS_SECRET")
        self.server = Server(folder / "server", {"ops": entry}, ENVIRON | self.cards.env | _bare_path(self.cards))

    def live(self):
        if self.chance.random() < 0.7:
            self.wait_for_runs()
        happenings = {
            self.open_pull: 3,
            self.push: 4,
            self.push_to_pull: 3,
            self.ask_to_merge: 5,
            self.ask_to_merge_all: 2,
            self.merge_by_hand: 2,
            self.comment: 3,
            self.rerun: 2,
            self.cancel: 2,
            self.start_by_hand: 1,
            self.nightly: 1,
            self.force_push: 1,
            self.force_push_to_pull: 1,
            self.close_or_reopen: 1,
            self.offer_elsewhere: 2 * ("release" in self.bases),
            self.turn_cards: 1.5,
            self.kill: 1.5,
        }
        for happen in [self.open_pull] * 3 + [self.pick(happenings) for _ in range(EVENTS - 3)]:
            if what := happen():
                self.diary.append(f"{happen.__name__}: {what}")
            self.pick({self.wait_for_runs: 3, self.wait_a_moment: 3, lambda: None: 4})()
        self.cards.health = {}
        self.cards.update()
        faults = self.judge_once_quiet()
        return Outcome(self.seed, faults, self.diary, len(self.runs()), len(self.merges), self.greens)

    def pick(self, weights):
        return self.chance.choices(list(weights), list(weights.values()))[0]

    # What people do

    def change(self, more=()):
        make = self.pick(self.changes | dict(more))
        op, tag = self.chance.choice(by_hand.OPS), f"n{self.chance.randrange(10**6)}"
        return (lambda repo: make(repo, op, tag)), make, f"{make.__name__}({op})"

    def any_pull(self, state="open"):
        return self.chance.choice([n for n, pull in self.forge.pulls.items() if pull["state"] == state] or [None])

    def open_pull(self):
        (change, make, what), base = self.change(OF_PULL_REQUESTS_ONLY), self.chance.choice(self.bases)
        below = self.any_pull() if self.stacks and self.chance.random() < 0.5 else None
        is_stacked = below and below not in self.never_green
        number = self.forge.open(change, base, onto=self.forge.head_of(below) if is_stacked else None)
        what += f", on top of #{below}" if is_stacked else ""
        if make in OF_PULL_REQUESTS_ONLY:
            self.never_green.add(number)
        return self.tell(number, f"into {base}: {what}")

    def push_to_pull(self):
        if number := self.any_pull():
            change, _, what = self.change()
            self.forge.update(number, change)
            return self.tell(number, what)

    def force_push_to_pull(self):
        if number := self.any_pull():
            change, _, what = self.change()
            self.forge.update(number, change, onto=self.forge.pulls[number]["base"])
            self.never_green.discard(number)
            return self.tell(number, what)

    def offer_elsewhere(self):
        """Give a pull request the other base, or open a second one with its head."""
        if (number := self.any_pull()) and number not in self.never_green:
            pull = self.forge.pulls[number]
            other = "release" if pull["base"] == "main" else "main"
            if self.chance.random() < 0.5:
                return self.tell(
                    self.forge.open(None, other, head=pull["head"]), f"into {other}: the head of #{number}"
                )
            pull["base"] = other
            return self.tell(number, f"now into {other}")

    def close_or_reopen(self):
        closed = self.any_pull("closed")
        if closed and closed not in self.forge.merged:
            self.forge.pulls[closed]["state"] = "open"
            return self.tell(closed, "reopened")
        if number := self.any_pull():
            self.forge.pulls[number]["state"] = "closed"
            return self.tell(number, "closed")

    def push(self, onto=None):
        (change, _, what), branch = self.change(), self.chance.choice(self.bases)
        with self.forge.git_lock:
            self.moved(branch, self.forge.push(change, branch, onto))
        return self.tell(0, f"{branch} at {self.tips[branch][:7]}: {what}")

    def force_push(self):
        return self.push(self.chance.choice(self.pushed))

    def merge_by_hand(self):
        """With the forge's button, which takes a green check."""
        with self.forge.git_lock:
            if (number := self.any_pull()) and number not in self.never_green:
                pull = self.forge.pulls[number]
                if self.forge.merge(number, pull["head"]).status == 200:
                    self.moved(pull["base"], self.forge.tip(pull["base"]))
                    self.tell(0, "")
                    return self.tell(number, f"{pull['base']} at {self.tips[pull['base']][:7]}")

    def say(self, number, words):
        if number:
            self.forge.say(number, f"/npuci {words}")
            return self.tell(number, words)

    def ask_to_merge(self):
        return self.say(self.any_pull(), "merge")

    def ask_to_merge_all(self):
        return "; ".join(self.say(n, "merge") for n, pull in list(self.forge.pulls.items()) if pull["state"] == "open")

    def comment(self):
        return self.say(self.any_pull(), self.chance.choice(["retest", "full", "cancel", "retest add"]))

    def rerun(self):
        return self.act_on(self.runs(), "rerun")

    def cancel(self):
        return self.act_on([run for run in self.runs() if run["state"] in ("queued", "running")], "cancel")

    def act_on(self, runs, action):
        index = self.chance.random()
        if runs:
            run = runs[int(index * len(runs))]
            reply = self.server.post(f"/api/v1/runs/{run['id']}/{action}")
            return f"run {run['id']}, of {run['pr'] or run['branch']} at {run['commit'][:7]}: {reply.status_code}"

    def start_by_hand(self):
        asked = {"ref": self.chance.choice(self.bases), "ops": self.chance.choice([[], ["add"], ["relu"]])}
        return f"{asked}: run {self.server.post('/api/v1/runs', json={'repo': 'ops', **asked}).json().get('id')}"

    def nightly(self):
        return f"run {self.server.post('/api/v1/runs', json={'repo': 'ops', 'nightly': True}).json().get('id')}"

    # What befalls the server

    def turn_cards(self):
        gone = () if self.cards.health else self.chance.choice([(0,), (0, 1), (0, 1)])
        self.cards.health = dict.fromkeys(gone, "Critical")
        self.cards.update()
        return f"gone: {gone}"

    def kill(self):
        self.launcher.kill(self.pid)
        self.start()
        return "and start"

    def start(self):
        self.pid = self.launcher.start(self.server.home, self.server.host.env, self.log)

        def is_up():
            with suppress(requests.ConnectionError):
                return self.server.get("/healthz").ok

        eventually(is_up)

    def tell(self, number, what):
        """Send the webhook, unless it is lost."""
        body = json.dumps({"pull_request": {"number": number}} if number else {"ref": "a branch"}).encode()
        signature = {"X-Hub-Signature-256": f"sha256={hmac.digest(SECRET.encode(), body, 'sha256').hex()}"}
        if self.chance.random() < 0.85:
            assert self.server.post("/hooks/ops", data=body, headers=signature).status_code == 202
        return f"#{number} at {self.forge.head_of(number)[:7]} {what}" if number else what

    def moved(self, branch, tip):
        self.tips = self.tips | {branch: tip}
        self.pushed.append(tip)

    def _follow_request(self, request):
        """Note what the queue merges. A push between its last look and its merge is beyond any forge's API."""
        found = re.search(rf"{REPO}/pulls/(\d+)(/merge)?$", request.path)
        if not found:
            return None
        with self.forge.git_lock:
            number, reply = int(found[1]), self.forge.answer(request)
            if not found[2]:
                self.tips_when_read[number] = self.tips
            elif reply.status == 200:
                base = self.forge.pulls[number]["base"]
                before, after = self.tips[base], self.forge.tip(base)
                if self.tips_when_read[number][base] == before:
                    self.merges.append((number, before, after))
                self.moved(base, after)
                self.diary.append(f"    the queue merges #{number}: {base} at {after[:7]}")
        return reply

    # Waiting

    def runs(self, **filters):
        return self.server.get("/api/v1/runs", params={"limit": 200, **filters}).json()["runs"]

    def is_busy(self):
        return any(run["state"] in ("queued", "running") for run in self.runs(limit=30))

    def wait_a_moment(self):
        time.sleep(self.chance.uniform(0, 0.5))

    def wait_for_runs(self):
        time.sleep(0.3)
        deadline = time.monotonic() + 20
        while self.is_busy() and time.monotonic() < deadline:
            time.sleep(0.4)

    def is_quiet_for(self, polls):
        """Wait until the server has polled that often with no run going and nothing written to the forge."""
        deadline, since, last = time.monotonic() + PATIENCE, 0, None
        while time.monotonic() < deadline:
            asked = list(self.forge.requests)
            polled = sum(request.path.endswith("/pulls") for request in asked)
            state = sum(request.method != "GET" for request in asked), [run["id"] for run in self.runs(limit=1)]
            if state != last or self.is_busy():
                since, last = polled, state
            elif polled - since >= polls:
                return True
            time.sleep(POLL / 2)
        return False

    # Judging

    def judge_once_quiet(self):
        """On a busy host a server can seem quiet too soon, so a fault counts only if it outlasts a longer quiet."""
        for polls in (2, 6):
            if not self.is_quiet_for(polls):
                return [Fault("never quiet", f"after {PATIENCE} s")]
            self.greens = 0
            if not (faults := [*self._of_branches(), *self._of_pulls(), *self._of_pending(), *self._of_queue()]):
                break
        logs = [self.log, *self.server.home.glob("repos/**/*.log")]
        crashes = (text for log in logs for text in log.read_text().split("Traceback")[1:2])
        return faults + [Fault("crash", text) for text in islice(crashes, 1)]

    def _of_branches(self):
        shown = [
            (f"the check of {commit[:7]}", commit, self.forge.check(commit).get("state")) for commit in self.pushed
        ]
        for branch, tip in self.tips.items():
            badge = re.search(
                'aria-label="npuci: ([^"]*)', self.server.get(f"/repos/ops/badge.svg?branch={branch}").text
            )
            state = {"passed": "success", "failed": "failure"}.get(badge[1])
            shown.append((f"the badge of {branch}", tip, state))
            if not self.forge.check(tip):
                yield Fault("no check", f"on the tip of {branch}")
            if "failure" in (state, self.forge.check(tip).get("state")) and not self.typist.failing(tip):
                yield Fault("false red", f"{branch}: {badge[1]}; {self.forge.check(tip).get('description')}")
        for what, commit, state in shown:
            self.greens += state == "success"
            if state == "success" and (ops := self.typist.failing(commit)):
                yield Fault("false green on a branch", f"{what}, where {ops} fail")

    def _of_pulls(self):
        """A pull request answers for the ops that it changes. What fails on its base anyway is the base's."""
        pulls = {number: pull for number, pull in self.forge.pulls.items() if pull["state"] == "open"}
        merges = {number: self.typist.merge(self.tips[pull["base"]], pull["head"]) for number, pull in pulls.items()}
        unsound = {
            pulls[number]["head"]
            for number, tree in merges.items()
            if number in self.never_green or not tree or self.typist.failing(tree)
        }
        for number, pull in pulls.items():
            check, tree = self.forge.check(number), merges[number]
            if not check:
                yield Fault("no check", f"on #{number}")
            elif check["state"] == "failure" and pull["head"] not in unsound:
                yield Fault("false red", f"#{number}: {check['description']}")
            elif check["state"] == "success":
                self.greens += 1
                if not tree:
                    yield Fault("green in conflict", f"#{number}")
                elif number in self.never_green or self.typist.broken_by(self.tips[pull["base"]], tree):
                    yield Fault("false green on a pull request", f"#{number}: {self.typist.failing(tree)} fail merged")

    def _of_pending(self):
        heads = {pull["head"] for pull in self.forge.pulls.values() if pull["state"] == "open"}
        for (commit, name), check in {(check["sha"], check["name"]): check for check in self.forge.checks}.items():
            if check["state"] == "pending" and not (commit in heads and STATED_REASON.search(check["description"])):
                yield Fault("left pending", f"{name} on {commit[:7]}: {check['description']}")
        reply = self.server.get("/api/v1/merges")
        for entry in reply.json()["entries"] if reply.ok else ():  # an earlier release has no queue
            yield Fault("left in the queue", f"#{entry['pr']} waits for {entry['waits_for']}")

    def _of_queue(self):
        for number, before, after in self.merges:
            if number in self.never_green or self.typist.broken_by(before, after):
                yield Fault("the queue broke its base", f"#{number}: {self.typist.failing(after)} fail at {after[:7]}")
