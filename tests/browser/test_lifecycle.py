"""Sessions through eviction, crashes and restarts, and who may have one."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from websockets.exceptions import InvalidStatus

from tests.browser.sessions import (
    ARTICLE,
    NO_SPARE,
    Cdp,
    chromiums,
    folder_of,
    gone,
    members_site,
    open_session,
    status,
)
from tests.harness import wait_for


@pytest.fixture
def limits(pooled, driven):
    """Sets `browser:` for one test, and deletes the default agent's sessions after it."""
    yield lambda **browser: pooled.write_policy({"browser": browser}, "60-limits.yaml")
    api = pooled.api()
    for each in api.get("/v1/sessions").json()["sessions"]:
        api.delete(f"/v1/sessions/{each['id']}")


def saved_cookies(gateway, session):
    path = folder_of(gateway, session) / "cookies.json"
    return (
        sorted(c["name"] for c in json.loads(path.read_text())["cookies"]) if path.exists() else []
    )


def test_a_login_survives_idleness_a_crash_a_restart_and_a_kill(make_gateway, origin):
    gateway = make_gateway(NO_SPARE)
    assert chromiums(gateway.home.root) == []
    assert psutil.Process(gateway.process.pid).children() == []
    members_site(origin)
    first = open_session(gateway.api(), "shop")

    def check():
        session = open_session(gateway.api(), "shop")
        assert session["id"] == first["id"]
        with Cdp(session["cdp_url"]) as cdp:
            page = cdp.page(origin.url("/me"))
            assert cdp.run(page, "[document.title, localStorage.kept]") == ["long short", "yes"]

    with Cdp(first["cdp_url"]) as cdp:
        cdp.run(cdp.page(origin.url("/login")), "localStorage.kept = 'yes'")
        gateway.write_policy({"browser": {"idle": "100ms"}}, "60-idle.yaml")
        assert "idle" in cdp.closed()
    gateway.write_policy("{}", "60-idle.yaml")
    assert status(gateway.api(), first)["state"] == "stopped"
    check()

    chromiums(gateway.home.root)[0].kill()
    wait_for(lambda: gateway.metric("doorstep_browser_crashes_total") == 1)
    check()

    with Cdp(first["cdp_url"]):
        assert gateway.stop() == 0
    assert chromiums(gateway.home.root) == []
    gateway.write_policy({"browser": {"spare": "always"}}, "60-spare.yaml")
    gateway.start()
    check()

    # A hung browser does not notice that its pipe has closed.
    wait_for(lambda: gateway.metric("doorstep_browser_spares") == 1, "the spare", 90)
    browsers = chromiums(gateway.home.root)
    family = [child for each in browsers for child in (each, *each.children(recursive=True))]
    scratches = [link.readlink() for link in gateway.home.state.glob("sessions/*/scratch")]
    assert len(browsers) == len(scratches) == 2
    chromiums(folder_of(gateway, first))[0].suspend()
    gateway.stop(signal.SIGKILL)
    wait_for(lambda: all(map(gone, family)), "Chromium to end")
    wait_for(lambda: not any(path.exists() for path in scratches))
    wait_for(lambda: os.listdir(gateway.home.state / "sessions") == [first["id"]])
    gateway.write_policy("{}", "60-spare.yaml")
    gateway.start()
    check()

    assert "Deleted" in gateway.cli("sessions", "delete", "shop").stdout
    wait_for(lambda: not folder_of(gateway, first).exists())
    assert chromiums(gateway.home.root) == []
    assert "Traceback" not in gateway.output


def test_one_name_is_one_session_and_it_dies_with_its_address(pooled, limits):
    api = pooled.api()
    with ThreadPoolExecutor(3) as threads:
        made = list(threads.map(lambda _: open_session(api, "same"), range(3)))
    assert len({each["cdp_url"] for each in made}) == 1
    with Cdp(made[0]["cdp_url"]) as cdp:
        limits(max_clients=1)
        with pytest.raises(InvalidStatus, match="409"):
            Cdp(made[0]["cdp_url"])
        assert api.delete(f"/v1/sessions/{made[0]['id']}").status_code == 204
        assert "deleted" in cdp.closed()
    assert not folder_of(pooled, made[0]).exists()
    with pytest.raises(InvalidStatus, match="404"):
        Cdp(made[0]["cdp_url"])


def test_a_full_pool_queues_refuses_and_evicts(pooled, limits):
    api = pooled.api()
    limits(max_running=1, queue=1, max_wait="60s", evict_after="0s", max_sessions_per_agent=2)
    first = open_session(api, "first")
    with ThreadPoolExecutor(1) as threads:
        with Cdp(first["cdp_url"]):
            waiting = threads.submit(open_session, api, "second")
            wait_for(lambda: pooled.metric("doorstep_browser_queued") == 1)
            refused = api.post("/v1/sessions", json={"name": "third"})
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
            assert "browser.queue" in refused.json()["detail"]
        assert waiting.result()["state"] == "running"
    assert status(api, first)["state"] == "stopped"
    assert pooled.metric("doorstep_browser_running") == 1
    refused = api.post("/v1/sessions", json={"name": "third"}).json()
    assert "browser.max_sessions_per_agent" in refused["mend"]


def test_a_burst_of_sessions_takes_the_spares(pooled, limits):
    limits(spare="always", spares=2)
    wait_for(lambda: pooled.metric("doorstep_browser_spares") == 2, "the spares", 90)
    before = pooled.metric("doorstep_browser_spares_used_total")
    for name in ("one", "two"):
        open_session(pooled.api(), name)
    assert pooled.metric("doorstep_browser_spares_used_total") == before + 2
    limits(spare="never")
    wait_for(lambda: len(os.listdir(pooled.home.state / "sessions")) == 2, "no spare to be left")


def test_storage_state_is_imported_without_calling_the_site(pooled, limits, origin):
    members_site(origin)
    api = pooled.api()
    state = {
        "cookies": [{"name": "imported", "value": "1", "domain": origin.host, "httpOnly": True}],
        "origins": [{"origin": origin.url(""), "localStorage": [{"name": "k", "value": "é"}]}],
    }
    session = open_session(api, "imported", storage_state=state)
    assert origin.seen == []
    assert saved_cookies(pooled, session) == ["imported"]
    unfit = {"cookies": [{"name": "a;b", "value": "\n", "domain": origin.host}]}
    refused = api.post("/v1/sessions", json={"name": "imported", "storage_state": unfit})
    assert refused.json()["reason"] == "bad_storage_state"
    with Cdp(session["cdp_url"]) as cdp:
        page = cdp.page(origin.url("/me"))
        assert cdp.run(page, "[document.title, localStorage.k]") == ["imported", "é"]


def test_a_session_keeps_its_upstream_proxy(pooled, limits, raw_origin, origin):
    def refuse(sock, head):
        sock.sendall(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    proxies = [raw_origin(refuse, tls=False) for _ in range(2)]
    urls = [f"http://user:password@127.0.0.1:{each.port}" for each in proxies]
    api = pooled.api()
    try:
        pooled.write_policy(
            {"network": {"proxy": urls}, "defaults": {"robots": "ignore"}}, "7.yaml"
        )
        open_session(api, "on the first")
        session = open_session(api, "on the second")
        with Cdp(session["cdp_url"]) as cdp:
            for path in ("/a", "/b"):
                cdp.page(origin.url(path))
        assert proxies[0].heads == [] and len(proxies[1].heads) >= 2
        pooled.write_policy({"network": {"proxy": urls[:1]}}, "7.yaml")
        with pytest.raises(InvalidStatus) as refused:
            Cdp(session["cdp_url"])
        assert refused.value.response.headers["Doorstep-Reason"] == "proxy_removed"
    finally:
        pooled.write_policy("{}", "7.yaml")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "Invalid JSON"),
        (b'{"name": ""}', "1 to 128 characters"),
        (b'{"name": "a\\u0000"}', "control character"),
        (b'{"name": 5}', "'name': "),
        (b'{"nmae": "x"}', "'nmae': "),
        (b'{"storage_state": "/a/file.json"}', "'storage_state': "),
        (b'{"storage_state": {"origins": [{"origin": "file:///"}]}}', "origins.0.origin"),
    ],
)
def test_a_bad_request_names_its_cause(pooled, body, cause):
    response = pooled.api().post("/v1/sessions", content=body)
    assert response.status_code == 400 and cause in response.json()["detail"]


def test_an_agent_without_a_browser_gets_no_session(pooled):
    pooled.write_policy({"agents": {"plain": {"browser": False}}}, "61-agents.yaml")
    response = pooled.api("plain").post("/v1/sessions", json={"name": "x"})
    assert (response.status_code, response.json()["reason"]) == (403, "browser_off")


def test_a_browser_that_cannot_start_says_why_and_leaves_nothing(pooled, limits, tmp_path):
    program, api = tmp_path / "chromium", pooled.api()
    limits(executable=str(program))
    assert "browser.executable" in api.post("/v1/sessions").json()["detail"]
    program.write_text(f"#!{sys.executable}\nraise SystemExit('No usable sandbox!')")
    program.chmod(0o700)
    assert "seccomp profile" in api.post("/v1/sessions").json()["mend"]
    assert api.get("/v1/sessions").json() == {"sessions": []}
    assert list(pooled.home.state.glob("sessions/*")) == []
    assert pooled.metric("doorstep_browser_running") == 0


def test_with_no_chromium_the_proxy_runs_and_the_api_says_what_to_install(
    make_gateway, origin, tmp_path
):
    empty = {"PATH": str(tmp_path), "PLAYWRIGHT_BROWSERS_PATH": str(tmp_path)}
    gateway = make_gateway(env=empty | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert gateway.client().get(origin.page("/", ARTICLE)).status_code == 200
    assert "playwright.async_api" not in gateway.output
    refused = gateway.api().post("/v1/sessions", json={"name": "x"})
    assert refused.status_code == 503 and "apt install chromium" in refused.json()["mend"]
    assert "playwright.async_api" in gateway.output
