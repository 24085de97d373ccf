"""Other people's clients on a `cdp_url`."""

import asyncio
import os
from urllib.parse import urlsplit

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.browser.sessions import ARTICLE, Cdp, members_site, open_session, playwright_on, status
from tests.harness import TOOLS, wait_for

ATTACHMENT = {"Content-Disposition": 'attachment; filename="report.csv"'}
FORM = "<title>Form</title><input type=file><a href=/report>Report</a>" + ARTICLE


def test_playwright_reconnects_makes_contexts_uploads_and_downloads(
    pooled, session, origin, tmp_path
):
    members_site(origin)
    origin.page("/report", "a,b", headers=ATTACHMENT, type="text/csv")
    (tmp_path / "cv.txt").write_text("my cv")
    with playwright_on(session["cdp_url"]) as browser:
        page = browser.contexts[0].new_page()
        assert page.goto(origin.url("/login")).headers["doorstep-outcome"] == "ok"
        page.evaluate("self.left = 'here'")

        apart = browser.new_context(ignore_https_errors=True).new_page()
        apart.goto(origin.url("/me"))
        assert apart.title() == "nobody"
        apart.goto(origin.page("/form", FORM))
        apart.set_input_files("input", tmp_path / "cv.txt")
        assert apart.evaluate("document.querySelector('input').files[0].text()") == "my cv"
        with apart.expect_download() as download:
            apart.click("a")
        download.value.save_as(tmp_path / "saved.csv")
        assert (tmp_path / "saved.csv").read_text() == "a,b"

        apart.route("**/mocked", lambda route: route.fulfill(body="<title>mock</title>"))
        apart.goto(origin.url("/mocked"))
        assert apart.screenshot().startswith(b"\x89PNG")

    with playwright_on(session["cdp_url"].replace("ws://", "http://")) as browser:
        (page,) = (each for each in browser.contexts[0].pages if each.url.endswith("/login"))
        assert page.evaluate("self.left") == "here"
        page.goto(origin.url("/me"))
        assert page.title() == "long short"
        page.goto(origin.url("/form"))
        with page.expect_download() as download:
            page.click("a")
        assert download.value.path().read_text() == "a,b"

    kept = pooled.api().get(f"/v1/sessions/{session['id']}/files").json()["files"]
    assert kept == [{"name": "report (1).csv", "size": 3}, {"name": "report.csv", "size": 3}]


async def test_playwright_mcp(session, origin, tmp_path):
    program = TOOLS / "playwright-mcp/node_modules/@playwright/mcp/cli.js"
    server = StdioServerParameters(
        command="node",
        args=[str(program), "--cdp-endpoint", session["cdp_url"]],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)},
        cwd=tmp_path,
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        opened = await client.call_tool("browser_navigate", {"url": origin.page("/form", FORM)})
        assert not opened.is_error, opened
        snapshot = await client.call_tool("browser_snapshot", {})
        assert 'link "Report"' in snapshot.content[0].text


def test_a_tab_behind_another_still_draws(session, origin):
    with Cdp(session["cdp_url"]) as cdp:
        behind = cdp.page(origin.page("/", ARTICLE))
        for _ in range(5):  # waking a new tab too soon crashes it
            cdp.page(origin.url("/"))
        assert cdp.run(behind, "new Promise(requestAnimationFrame)") > 0
        assert cdp.call("Page.captureScreenshot", behind)["data"]


def test_focus_is_kept_from_a_tab_until_its_renderer_answers(session, origin):
    """Sent any sooner, it crashes about one new tab in twenty."""
    with Cdp(session["cdp_url"]) as cdp:
        first = cdp.page(origin.page("/", ARTICLE))
        cdp.call("Page.enable", first)
        target = cdp.call("Target.getTargetInfo", first)["targetInfo"]["targetId"]
        cdp.run(first, "setTimeout(alert)")
        cdp.event("Page.javascriptDialogOpening")
        second = cdp.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        # The dialog stops the renderer, so only the relay can give this answer.
        assert cdp.call("Emulation.setFocusEmulationEnabled", second, enabled=True) == {}
        cdp.call("Page.handleJavaScriptDialog", first, accept=True)
        assert cdp.run(second, "document.hasFocus()")


async def test_the_address_works_behind_a_remapped_port(pooled, session):
    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def remap(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", pooled.port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    def use(port):
        api = pooled.api()
        api.base_url = f"http://127.0.0.1:{port}"
        url = open_session(api, "shared")["cdp_url"]
        api.close()
        assert urlsplit(url).port == port
        with Cdp(url) as cdp:
            assert "Chrome" in cdp.call("Browser.getVersion")["product"]

    async with await asyncio.start_server(remap, "127.0.0.1", 0) as server:
        await asyncio.to_thread(use, server.sockets[0].getsockname()[1])


def test_the_address_is_the_same_when_asked_for_through_the_proxy(pooled, session):
    bearer = {"Authorization": f"Bearer {pooled.token()}"}
    reply = pooled.client().get(f"{pooled.url}/v1/sessions/{session['id']}", headers=bearer)
    assert reply.json()["cdp_url"] == session["cdp_url"]


def test_status_says_when_a_navigation_needs_a_person(pooled, session, origin):
    api = pooled.api()
    origin.page("/members", "<h1>Sign in</h1>", 401)
    with Cdp(session["cdp_url"]) as cdp:
        page = cdp.page(origin.url("/members?key=private"))
        wait_for(lambda: status(api, session)["needs_person"])
        last = status(api, session)["page"]
        assert (last["outcome"], last["url"]) == ("login", origin.url("/members?key="))
        wait_for(lambda: "login" in pooled.cli("sessions", "list").stdout)

        cdp.goto(page, origin.page("/framed", "<iframe src=/members></iframe>" + ARTICLE))
        assert len(origin.requests("/members")) == 2
        assert status(api, session)["page"]["outcome"] == "ok"
        assert not status(api, session)["needs_person"]


def test_files_keep_to_their_limit_and_their_folder(pooled, origin):
    api = pooled.api()
    session = open_session(api, "files")
    files = f"/v1/sessions/{session['id']}/files"
    pooled.write_policy({"browser": {"max_files": "100KB"}}, "60-files.yaml")
    assert api.put(f"{files}/résumé {{1}}.txt", content=b"x" * 60_000).json()["size"] == 60_000
    assert api.put(f"{files}/résumé {{1}}.txt", content=b"y" * 60_000).status_code == 200
    over = api.put(f"{files}/more", content=b"z" * 60_000)
    assert over.status_code == 413 and "browser.max_files" in over.json()["mend"]
    assert api.put(f"{files}/..%2Fkeep", content=b"x").json()["reason"] == "bad_file_name"
    assert api.get(f"{files}/..%2Fcookies.json").json()["reason"] == "bad_file_name"

    with Cdp(session["cdp_url"]) as cdp:
        cdp.call("Browser.setDownloadBehavior", behavior="allow", eventsEnabled=True)
        large = origin.page("/large", "x" * 60_000, headers=ATTACHMENT, type="text/csv")
        cdp.call("Page.navigate", cdp.page(), url=large)
        cdp.event("Browser.downloadProgress", state="canceled")
    assert api.get(files).json()["files"] == [{"name": "résumé {1}.txt", "size": 60_000}]
    assert api.get(f"{files}/résumé {{1}}.txt").content == b"y" * 60_000
    assert api.delete(f"{files}/résumé {{1}}.txt").status_code == 204
    assert api.get(f"{files}/résumé {{1}}.txt").json()["reason"] == "no_file"
    pooled.write_policy("{}", "60-files.yaml")
