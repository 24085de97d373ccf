"""Each way out of a session is closed. Every target here is a server or file of the test's own."""

import json
import socket
import ssl
import stat
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from websockets.exceptions import InvalidStatus

from tests.browser.sessions import ARTICLE, Cdp, CdpError, chromiums, folder_of, open_session
from tests.harness import wait_for
from tests.harness.origin import Origin, SiteCA, read_head


@pytest.fixture
def cdp(session):
    with Cdp(session["cdp_url"]) as client:
        before = {each["targetId"] for each in client.call("Target.getTargets")["targetInfos"]}
        yield client
        for target in client.call("Target.getTargets")["targetInfos"]:
            if target["targetId"] not in before and target["type"] == "page":
                client.call("Target.closeTarget", targetId=target["targetId"])


@pytest.fixture
def host_file(tmp_path):
    path = tmp_path / "host-file.txt"
    path.write_text("of the host")
    return path


def test_the_browser_asks_for_nothing_by_itself_and_says_it_is_automated(
    pooled, session, cdp, origin
):
    form = "<form><input name=email type=email><input type=password><textarea>teh</textarea></form>"
    page = cdp.page(origin.page("/", form + ARTICLE))
    assert cdp.run(page, "navigator.webdriver") is True
    assert "HeadlessChrome" in origin.requests("/")[0].headers["User-Agent"]
    hosts = {urlsplit(each["url"]).hostname for each in pooled.decisions(session=session["id"])}
    assert {host.rpartition(".")[2] for host in hosts - {"127.0.0.1"}} == {"test"}


def test_a_context_cannot_have_its_own_proxy(pooled, cdp, origin):
    for own in ({"proxyServer": f"127.0.0.1:{origin.plain_port}"}, {"proxyBypassList": "*"}):
        with pytest.raises(CdpError, match="proxy of its own"):
            cdp.call("Target.createBrowserContext", **own)
    context = cdp.call("Target.createBrowserContext", disposeOnDetach=True)
    cdp.page(origin.page("/in-context", ARTICLE), **context)
    assert any(each["url"].endswith("/in-context") for each in pooled.decisions())


def test_loopback_goes_through_the_proxy(pooled, cdp, origin):
    origin.page("/", ARTICLE)
    pooled.write_policy({"sites": [{"match": ["127.0.0.1"], "access": "deny"}]}, "60-deny.yaml")
    try:
        for scheme in ("http", "https"):
            assert cdp.title(origin.url("/", "127.0.0.1", scheme)) == "Doorstep: denied"
    finally:
        pooled.write_policy("{}", "60-deny.yaml")
    assert origin.seen == []


def test_webrtc_sends_no_udp(cdp, origin):
    with socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind(("127.0.0.1", 0))
        stun.setblocking(False)
        candidates = cdp.run(
            cdp.page(origin.page("/", ARTICLE)),
            f"""new Promise(async done => {{
                const urls = "stun:127.0.0.1:{stun.getsockname()[1]}", found = [];
                const peer = new RTCPeerConnection({{iceServers: [{{urls}}]}});
                peer.onicecandidate = e => e.candidate ? found.push(e.candidate.candidate)
                                                       : done(found);
                peer.createDataChannel("x");
                await peer.setLocalDescription();
            }})""",
        )
        assert candidates == []
        with pytest.raises(BlockingIOError):
            stun.recv(1)


def test_host_files_and_browser_pages_do_not_open(cdp, origin, host_file):
    page, address = cdp.page(origin.page("/", ARTICLE)), host_file.as_uri()
    for url in (address, f"view-source:{address}", "chrome://settings", "about:version"):
        for method, session in (("Page.navigate", page), ("Target.createTarget", None)):
            with pytest.raises(CdpError, match="opens only"):
                cdp.call(method, session, url=url)
    with pytest.raises(CdpError, match="must start with http"):
        cdp.call("Network.loadNetworkResource", page, url=address, options={})
    assert cdp.run(page, f"fetch('{address}').then(r => r.text(), () => 'refused')") == "refused"
    assert cdp.run(page, f"window.open('{address}')") is None
    assert cdp.goto(page, origin.page("/away", "", 302, {"Location": address}))
    assert "of the host" not in cdp.run(page, "document.documentElement.outerHTML")


def test_a_redirect_that_the_client_makes_up_does_not_open_them_either(cdp, origin, host_file):
    page = cdp.page(origin.page("/", ARTICLE))
    cdp.call("Network.enable", page)
    cdp.call("Fetch.enable", page, patterns=[{"urlPattern": "*/hop"}])
    for url in (host_file.as_uri(), "chrome://version/", "devtools://devtools/"):
        cdp.run(page, f"setTimeout(() => location = '{origin.url('/hop')}')")
        paused = cdp.event("Fetch.requestPaused")["requestId"]
        reply = {"responseCode": 302, "responseHeaders": [{"name": "Location", "value": url}]}
        cdp.call("Fetch.fulfillRequest", page, requestId=paused, **reply)
        cdp.event("Network.loadingFailed", errorText="net::ERR_UNSAFE_REDIRECT")
        cdp.goto(page, origin.url("/"))


def test_a_key_goes_to_the_page_and_not_to_the_browsers_shortcuts(cdp):
    page = cdp.page()
    cdp.call("Target.setDiscoverTargets", discover=True)
    cdp.run(page, "onkeydown = event => { self.got = event.key }; 0")
    control_j = {
        "key": "j",
        "windowsVirtualKeyCode": 74,
        "nativeVirtualKeyCode": 44,
        "modifiers": 2,
    }
    cdp.call("Input.dispatchKeyEvent", page, type="rawKeyDown", **control_j)
    assert cdp.run(page, "got") == "j"
    cdp.page("data:,later")
    assert "chrome://" not in json.dumps(cdp.events)


def test_a_page_is_given_only_the_sessions_files(pooled, session, cdp, origin, host_file):
    page = cdp.page(origin.page("/", "<input type=file>" + ARTICLE))
    field = cdp.call("Runtime.evaluate", page, expression="document.querySelector('input')")
    give = {"objectId": field["result"]["objectId"], "files": [str(host_file)]}
    with pytest.raises(CdpError, match=f"PUT /v1/sessions/{session['id']}/files/host-file.txt"):
        cdp.call("DOM.setFileInputFiles", page, **give)
    with pytest.raises(CdpError, match="files of this session"):
        cdp.call("DOM.setFileInputFiles", page, **give | {"files": ["x/.."]})

    pooled.api().put(f"/v1/sessions/{session['id']}/files/host-file.txt", content=b"uploaded")
    cdp.call("DOM.setFileInputFiles", page, **give)
    assert cdp.run(page, "document.querySelector('input').files[0].text()") == "uploaded"

    cdp.run(page, "ondragover = e => e.preventDefault(); 0")
    cdp.run(page, "ondrop = e => { e.preventDefault(); self.got = e.dataTransfer.files[0] }; 0")
    data = {"items": [], "files": [str(host_file)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        cdp.call("Input.dispatchDragEvent", page, type=step, x=300, y=200, data=data)
    assert wait_for(lambda: cdp.run(page, "self.got?.text()")) == "uploaded"


@pytest.mark.parametrize("domain", ["Browser", "Page"])
def test_a_download_is_not_written_where_the_client_says(
    pooled, session, cdp, origin, tmp_path, domain
):
    headers = {"Content-Disposition": f'attachment; filename="{domain}.bin"'}
    url = origin.page("/file", "data", headers=headers, type="application/octet-stream")
    page = cdp.page()
    cdp.call(f"{domain}.setDownloadBehavior", page, behavior="allow", downloadPath=str(tmp_path))
    cdp.call("Page.navigate", page, url=url)
    kept = f"/v1/sessions/{session['id']}/files/{domain}.bin"
    api = pooled.api()
    wait_for(lambda: api.get(kept).content == b"data", "the download")
    assert list(tmp_path.iterdir()) == []


def test_a_bad_certificate_is_refused_even_if_it_lists_our_ca(pooled, cdp, origin, tmp_path):
    stranger = SiteCA(tmp_path)
    with closing(Origin(stranger)) as site:
        leaf = stranger.ca.issue_cert(site.host)
        chain = tmp_path / "chain.pem"
        chain.write_bytes(leaf.private_key_and_cert_chain_pem.bytes() + pooled.ca_file.read_bytes())
        stranger.context(site.host).load_cert_chain(chain)
        page = cdp.page()
        cdp.call("Security.setIgnoreCertificateErrors", page, ignore=True)
        cdp.goto(page, site.page("/", ARTICLE))
        assert "bad_certificate" in cdp.run(page, "document.body.innerText")

        # In a tunnel it is the browser that checks. Another port makes it connect again.
        tunnels = {"sites": [{"match": [site.host, origin.host], "kind": "tunnel"}]}
        pooled.write_policy(tunnels, "61-tunnels.yaml")
        with closing(Origin(stranger)) as again:
            refused = cdp.goto(page, again.page("/", ARTICLE, host=site.host))
            assert refused == "net::ERR_CERT_AUTHORITY_INVALID"
            assert site.seen == again.seen == []
    assert cdp.goto(page, origin.page("/", ARTICLE)) is None


def test_another_process_cannot_use_the_browsers_proxy(pooled, session, origin):
    preferences = folder_of(pooled, session) / "chromium" / "Default" / "Preferences"
    proxy = urlsplit(json.loads(preferences.read_text())["proxy"]["server"])
    (chromium,) = chromiums(folder_of(pooled, session))
    assert proxy.hostname not in " ".join(chromium.cmdline())
    assert stat.S_IMODE(folder_of(pooled, session).stat().st_mode) == 0o700
    assert not any(name.startswith("DOORSTEP") for name in chromium.environ())
    origin.page("/", ARTICLE)

    def ask(name):
        plain = socket.create_connection(("127.0.0.1", proxy.port), timeout=30)
        with plain, pooled.tls.wrap_socket(plain, server_hostname=name) as sock:
            host = f"{origin.host}:{origin.plain_port}"
            head = f"GET http://{host}/ HTTP/1.1\r\nHost: {host}\r\nAccept: */*\r\n\r\n"
            sock.sendall(head.encode())
            return read_head(sock)

    with pytest.raises((ssl.SSLError, ConnectionError)):
        ask("guess." + proxy.hostname.partition(".")[2])
    assert origin.seen == []
    with Cdp(session["cdp_url"]):
        assert ask(proxy.hostname).startswith(b"HTTP/1.1 200")

    # All browsers share the port, and a name ends with its browser.
    other = open_session(pooled.api(), "short-lived")
    preferences = folder_of(pooled, other) / "chromium" / "Default" / "Preferences"
    name = urlsplit(json.loads(preferences.read_text())["proxy"]["server"]).hostname
    assert ask(name).startswith(b"HTTP/1.1 503")  # nobody drives it, so it has no authority
    pooled.api().delete(f"/v1/sessions/{other['id']}").raise_for_status()
    with pytest.raises((ssl.SSLError, ConnectionError)):
        ask(name)


def test_a_page_cannot_reach_the_gateways_ports(pooled, cdp):
    for url in (f"{pooled.url}/v1/sessions", f"{pooled.operator_url}/metrics"):
        assert "denied" in cdp.run(cdp.page(url), "document.body.innerText")


def test_a_client_speaks_only_to_what_it_attached(session, cdp):
    page = cdp.page()
    with Cdp(session["cdp_url"]) as other:
        with pytest.raises(CdpError, match="not found"):
            other.call("Runtime.evaluate", page, expression="1")
        with pytest.raises(CdpError):
            other.call("Target.detachFromTarget", sessionId=page)
        with pytest.raises(CdpError, match="not among the commands"):
            other.call("Target.sendMessageToTarget", sessionId=page, message="{}")
        second = other.call("Target.attachToBrowserTarget")["sessionId"]
        with pytest.raises(CdpError, match="proxy of its own"):
            other.call("Target.createBrowserContext", second, proxyBypassList="*")
        other.call("Browser.close")
        assert other.closed() == "The client asked to close."
    assert cdp.run(page, "1 + 1") == 2


def test_a_session_reaches_no_other(pooled, session, cdp, origin):
    origin.route("/", lambda _: web.Response(text=ARTICLE, headers={"Set-Cookie": "mine=1"}))
    cdp.page(origin.url("/"))
    assert any(each["name"] == "mine" for each in cdp.call("Storage.getCookies")["cookies"])
    api = pooled.api("neighbour")
    theirs = open_session(api, "shared")
    with Cdp(theirs["cdp_url"]) as other:
        assert other.call("Storage.getCookies")["cookies"] == []
        assert [t["url"] for t in other.call("Target.getTargets")["targetInfos"]] == ["about:blank"]
    for url in (theirs["cdp_url"].replace(theirs["id"], session["id"]), theirs["cdp_url"][:-4]):
        with pytest.raises(InvalidStatus, match="404"):
            Cdp(url)
    mine = f"/v1/sessions/{session['id']}"
    for method, path in (("GET", mine), ("DELETE", mine), ("GET", f"{mine}/files")):
        assert api.request(method, path).json()["reason"] == "no_session"
    assert [each["id"] for each in api.get("/v1/sessions").json()["sessions"]] == [theirs["id"]]
    api.delete(f"/v1/sessions/{theirs['id']}")


def test_malformed_commands_are_answered_and_harm_nothing(cdp):
    deep = '{"id":1,"method":"Browser.getVersion","params":' + '{"a":' * 400 + "1" + "}" * 401
    not_finite = '{"id":1,"method":"Browser.getVersion","params":{"a":1e999}}'
    for text in ("", "[]", '{"id":"1"}', '{"id":1}', "[" * 50_000, deep, not_finite, '{"id":1}\0{'):
        cdp.socket.send(text)
        assert "Doorstep" in json.loads(cdp.socket.recv(30))["error"]["message"]
    assert cdp.run(cdp.page(), "'\\ud800é\\0'") == "\ud800é\0"
