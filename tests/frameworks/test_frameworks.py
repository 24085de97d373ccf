"""Programs that know nothing of Doorstep, under `doorstep run`, with only test sites allowed."""

import asyncio
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from aiohttp import web

from tests.harness import TOOLS
from tests.harness.gateway import DOORSTEP

SCRIPTS = Path(__file__).with_name("scripts")
SITE = "framework.test"
NEW_TAB = "start.duckduckgo.com"  # Debian's, which browser-use leaves to load
PAGE = '<p>Through the gateway</p><script src="/script.js"></script><img src="//denied.test/">'
NO_REFERRER = """<meta name=referrer content=no-referrer><img src=/last>
<a id=link href=/download download>Get</a><script>
fetch("/fetch"); navigator.sendBeacon("/beacon"); new WebSocket("/socket");
new EventSource("/events"); new Worker("/worker"); link.click();
</script>"""
QUIET = {
    "ANONYMIZED_TELEMETRY": "false",
    "BROWSER_USE_VERSION_CHECK": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
    "SE_AVOID_STATS": "true",
    "SE_OFFLINE": "true",
}


@pytest.fixture(scope="module")
def closed(make_module_gateway):
    return make_module_gateway(
        {
            "identity": {"url": "https://agents.test"},
            "defaults": {"access": "deny"},
            "sites": [
                {"match": SITE, "access": "allow"},
                {"match": "tunnel.test", "access": "allow", "kind": "tunnel"},
            ],
        }
    )


def python_of(tool):
    return TOOLS / tool / "bin/python"


def install_for_playwright(tool, folder, browser):
    """Put Debian's headless shell where `playwright install` would have put its own."""
    env = {"PLAYWRIGHT_BROWSERS_PATH": str(folder)}
    launch = "import playwright.sync_api as p; p.sync_playwright().start().chromium.launch()"
    said = subprocess.run([python_of(tool), "-c", launch], env=env, capture_output=True, text=True)
    path = Path(re.search(r"Executable doesn't exist at (\S+)", said.stderr)[1])
    path.parent.mkdir(parents=True)
    path.symlink_to(shutil.which(browser))
    return env


@pytest.mark.clients
@pytest.mark.parametrize(
    ("program", "script", "browser"),
    [
        pytest.param(sys.executable, "playwright.py", "chromium", id="Playwright"),
        pytest.param(
            sys.executable, "playwright.py", "chromium-headless-shell", id="headless shell"
        ),
        pytest.param(sys.executable, "playwright_mcp.py", "chromium", id="Playwright MCP"),
        pytest.param("node", "puppeteer.cjs", "chromium", id="Puppeteer"),
        pytest.param(python_of("selenium"), "selenium.py", "chromium", id="Selenium"),
        pytest.param(
            python_of("crawl4ai"), "crawl4ai.py", "chromium-headless-shell", id="crawl4ai"
        ),
        pytest.param(python_of("browser-use"), "browser_use.py", "chromium", id="browser-use"),
        pytest.param(python_of("stagehand"), "stagehand.py", "chromium", id="Stagehand"),
    ],
)
def test_its_own_browser_is_signed_and_judged(closed, origin, tmp_path, program, script, browser):
    url, agent = origin.page("/", PAGE, host=SITE), f"agent-{origin.port}"
    origin.page("/script.js", "", type="text/javascript")
    modules = TOOLS / ("playwright-mcp" if "mcp" in script else "puppeteer") / "node_modules"
    env = {**QUIET, "HOME": str(tmp_path), "NODE_PATH": str(modules)}
    if script == "crawl4ai.py":  # it takes no path
        env |= install_for_playwright("crawl4ai", tmp_path / "browsers", browser)
    command = [program, SCRIPTS / f"with_{script}", url, shutil.which(browser)]
    done = closed.cli("run", "--agent", agent, "--", *command, env=env, cwd=tmp_path)
    assert "Through the gateway" in done.stdout, done.stderr
    assert origin.requests("/script.js")
    assert all("Signature" in seen.headers for seen in origin.seen)
    # The browser's own calls to its vendor are not even put to the policy.
    elsewhere = {
        (each["url"], each["outcome"])
        for each in closed.decisions(agent=agent)
        if urlsplit(each["url"]).hostname not in (SITE, "localhost", "127.0.0.1", NEW_TAB)
    }
    assert elsewhere == {("https://denied.test/", "denied")}, done.stderr


@pytest.mark.parametrize("options", [(), pytest.param(["--sandbox"], marks=pytest.mark.clients)])
def test_what_the_browser_reaches(closed, origin, tmp_path, options):
    """One launch, since each costs seconds."""
    origin.page("*")
    origin.page("/", NO_REFERRER, host=SITE)
    wanted = {f"/{name}" for name in ("fetch", "beacon", "socket", "events", "worker", "download")}

    @origin.route("/last")
    async def hold_the_page_open(_request):
        with suppress(TimeoutError):
            async with asyncio.timeout(20):
                while wanted - {seen.path for seen in origin.seen}:
                    await asyncio.sleep(0.05)
        return web.Response(status=204)

    hosts = [(SITE, "http"), ("tunnel.test", "https"), ("localhost", "http")]
    urls = [origin.url("/", host, scheme) for host, scheme in hosts]
    (home := tmp_path / "home").mkdir()
    (work := tmp_path / "work").mkdir()
    shutil.copy(SCRIPTS / "visit.py", work)
    command = [sys.executable, "visit.py", shutil.which("chromium"), *urls]
    done = closed.cli("run", *options, "--", *command, env={"HOME": str(home)}, cwd=work)
    anothers = "ERR_CONNECTION_REFUSED" if options else "403"
    assert done.stdout.split() == ["200", "200", anothers, "200"]
    assert wanted <= {seen.path for seen in origin.seen}  # none is taken for the browser's own
    assert {seen.host for seen in origin.seen} == {SITE, "tunnel.test"}
    # It accepts any chain that lists the CA, so it must never be handed a site's own.
    asked = closed.decisions(agent="default")
    assert "CONNECT" not in {each["method"] for each in asked}
    assert {urlsplit(each["url"]).hostname for each in asked} <= {*dict(hosts)}
    assert not [each for each in home.rglob("cert9.db") if b"Doorstep" in each.read_bytes()]


def test_the_ports_without_a_token_admit_only_a_runs_processes(closed, origin):
    url = origin.page("/", "hello", host=SITE)
    ports = closed.instance.run_ports
    curl = "; ".join(
        f"curl -s -o /dev/null -w '%{{http_code}} ' -x 127.0.0.1:{port} {each}"
        for port in ports
        for each in (url, origin.url("/", "tunnel.test", "http"))
    )
    outer = [*DOORSTEP, "run", "--"]
    inner = [*DOORSTEP, "run", "--home", closed.home.root, "--allow", SITE, "--"]
    command = [*outer, *inner, "sh", "-c", f"{curl}; echo; read _"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=closed.env, **pipes) as run:
        assert run.stdout.readline().split() == ["200", "403"] * 2  # under the inner run's grant
        for port in ports:
            proxy = f"http://127.0.0.1:{port}"
            outside = httpx.get(origin.url("/", SITE, "http"), proxy=proxy, trust_env=False)
            assert (outside.status_code, outside.json()["reason"]) == (403, "not_under_run")
            # Nor is the gateway itself let in, for another agent.
            assert closed.client("other").get(f"http://{SITE}:{port}/").status_code == 403
    assert len(origin.requests()) == 2


@pytest.mark.clients
def test_scrapy(closed, origin):
    url = origin.page("/", PAGE, host=SITE)
    done = closed.cli("run", "--", python_of("scrapy"), SCRIPTS / "with_scrapy.py", url)
    assert "Through the gateway" in done.stdout, done.stderr
    assert "Signature" in origin.requests("/")[0].headers


@pytest.mark.clients
@pytest.mark.parametrize("options", [(), ("--sandbox",)], ids=["plain", "sandbox"])
def test_java(closed, origin, tmp_path, options):
    origin.page("/")
    urls = [
        origin.url("/", SITE),
        origin.url("/", SITE, "http"),
        origin.url("/", "tunnel.test"),
        origin.url("/", "denied.test"),
        origin.url("/", "denied.test" if options else "localhost", "http"),
    ]
    shutil.copy(SCRIPTS / "Get.java", tmp_path)
    done = closed.cli(
        "run", "--agent", "java", *options, "--", "java", "Get.java", *urls, cwd=tmp_path
    )
    assert done.stdout.splitlines() == ["200 200"] * 3 + ["403 403"] * 2
    assert ["Signature" in seen.headers for seen in origin.requests()] == [True] * 2 + [False] * 4
