"""The merge queue against a real Gitea whose main branch is protected."""

from busy_forge import JOINS, armed, sample_repo
from forge.gitea_server import gitea_server
from support.server import Server, eventually

REPO = "/repos/team/ops"


def test_two_entries_merge_with_no_test_run_again_and_the_one_that_breaks_with_them_is_refused(tmp_path):
    repo, log = sample_repo(tmp_path / "work", ("add", "mul", "relu")), tmp_path / "tested"
    repo.write({"check.sh": f'echo "$1" >> {log}\n' + (repo.root / "check.sh").read_text()})
    first = repo.commit()
    with gitea_server("team") as gitea:
        team = gitea.others["team"]

        def push(commit, branch):
            header = f"http.extraHeader=Authorization: token {team.token}"
            repo.git("-c", header, "push", "-q", f"{gitea.url}/team/ops.git", f"{commit}:refs/heads/{branch}")

        def open_pull(branch, lines):
            repo.git("checkout", "-q", "--detach", first)
            for path, line in lines.items():
                repo.append(path, line)
            push(head := repo.commit(), branch)
            eventually(lambda: team.call("POST", f"{REPO}/pulls", head=branch, base="main", title=branch).ok)
            return head

        def check(commit):
            statuses = team.json("GET", f"{REPO}/commits/{commit}/status")["statuses"] or []
            return next((each["status"] for each in statuses if each["context"] == "npuci"), None)

        team.json("POST", "/user/repos", name="ops", default_branch="main")
        push(first, "main")
        assert team.call("PUT", f"{REPO}/collaborators/ci", permission="write").ok
        rule = {"rule_name": "main", "enable_status_check": True, "status_check_contexts": ["npuci", "npuci/*"]}
        eventually(lambda: team.call("POST", f"{REPO}/branch_protections", **rule).ok)
        entry = {"clone": f"{gitea.url}/team/ops.git", "forge": "gitea", "api_url": gitea.url, "repo": "team/ops"}
        entry |= {"token_env": "OPS_TOKEN", "poll": 1}
        with Server(tmp_path / "server", {"ops": entry}, {"OPS_TOKEN": gitea.token}) as server:
            changes = armed("WRONG"), {repo.kernel("add"): "// faster"}, {repo.kernel("mul"): JOINS}
            heads = [open_pull(f"topic-{number}", lines) for number, lines in enumerate(changes, 1)]
            eventually(lambda: [check(commit) for commit in (first, *heads)] == ["success"] * 4)
            log.write_text("")
            for number in (1, 2, 3):
                team.json("POST", f"{REPO}/issues/{number}/comments", body="/npuci merge")
                eventually(lambda number=number: any(run.in_queue for run in server.runs(pr=number)))

            told = lambda: [comment["body"] for comment in team.json("GET", f"{REPO}/issues/3/comments")]  # noqa: E731
            eventually(lambda: any("has left the merge queue. 1 failed (mul)" in body for body in told()))
            merged = lambda: [team.json("GET", f"{REPO}/pulls/{number}")["merged"] for number in (1, 2, 3)]  # noqa: E731
            eventually(lambda: merged() == [True, True, False])
            tip = team.json("GET", f"{REPO}/branches/main")["commit"]["id"]
            eventually(lambda: (check(tip), check(heads[2])) == ("success", "failure"))
            assert set(log.read_text().split()) == {"mul"}
            assert team.call("POST", f"{REPO}/pulls/3/merge", Do="merge").status_code == 405
