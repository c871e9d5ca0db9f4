"""Signing in to the server with a real Gitea's account, in a real browser."""

from gitea_server import gitea_server
from support.browser import chromium, watched_page
from support.server import Server


def test_an_account_may_act_exactly_while_it_may_push(repo, tmp_path):
    with gitea_server() as gitea, chromium() as browser, watched_page(browser) as page:
        gitea.json("POST", "/user/repos", name="ops")
        ops = {"clone": str(repo.root), "forge": "gitea", "api_url": gitea.url, "repo": "ci/ops", "token_env": "FORGE"}
        server = Server(tmp_path / "server", {"ops": ops | {"poll": 600}}, {"FORGE": gitea.token})
        callback = f"{server.url}/login/callback"
        application = gitea.json(
            "POST", "/user/applications/oauth2", name="npuci", redirect_uris=[callback], confidential_client=True
        )
        server.host.env["OAUTH"] = application["client_secret"]
        server.configure(login={"repo": "ops", "client_id": application["client_id"], "client_secret_env": "OAUTH"})

        page.goto(f"{gitea.url}/user/sign_up")
        fields = {"user_name": "visitor", "email": "visitor@example.invalid"}
        for name, value in (fields | dict.fromkeys(("password", "retype"), "a-password-0123")).items():
            page.fill(f"[name={name}]", value)
        with page.expect_navigation():
            page.keyboard.press("Enter")

        with server:
            first = server.ended()
            assert server.get("/login/callback?code=stolen&state=guessed").status_code == 400
            page.goto(f"{server.url}/runs/{first.id}")
            page.click("#sign-in")
            page.click("#with-forge")
            with page.expect_request(f"{callback}?*") as sent_back:
                page.click("#authorize-app")
            page.wait_for_selector("text=Sign out visitor")
            assert page.url == f"{server.url}/runs/{first.id}"
            page.goto(sent_back.value.url)  # a second try, whose code is spent
            assert page.url == f"{server.url}/runs/{first.id}"

            page.click("button >> text=Rerun")
            assert "write access to ops" in page.inner_text("#error")
            assert gitea.call("PUT", "/repos/ci/ops/collaborators/visitor", permission="write").ok
            page.go_back()
            page.click("button >> text=Rerun")
            assert "visitor asked for this run" in server.ended(after=first).notes[0]

            assert gitea.call("DELETE", "/repos/ci/ops/collaborators/visitor").ok
            page.click("button >> text=Rerun")
            assert "write access to ops" in page.inner_text("#error")
