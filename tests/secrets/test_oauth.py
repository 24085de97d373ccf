import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from aiohttp import web

from gateway.policy.load import load_policy
from gateway.policy.schema.secrets import OAuth
from gateway.secrets.oauth.client import OAuthClient
from gateway.secrets.oauth.tokens import TokenFile
from gateway.secrets.oauth.transport import ServerFault
from tests.harness import wait_for
from tests.harness.gateway import DOORSTEP
from tests.secrets.provider import CLIENT_SECRET, Provider

# Nothing listens on port 0, so a token request that heeded the variable would fail.
ENV = {"CLIENT_SECRET": CLIENT_SECRET, "HTTPS_PROXY": "http://127.0.0.1:0"}


@pytest.fixture(scope="module")
def provider(site_ca, tmp_path_factory):
    with closing(Provider(site_ca, tmp_path_factory.mktemp("provider"))) as made:
        yield made


@pytest.fixture(scope="module")
def keeper(make_module_gateway, provider):
    clients = {"basic": "basic", "post": "post", "device": "device", "flaky": "post"}
    clients |= dict.fromkeys(["code", "pasted", "left", "ended", "moved", "crash"], "code")
    secrets = [{"hosts": f"{n}.test", "oauth": provider.oauth(c, n)} for n, c in clients.items()]
    made = make_module_gateway({"secrets": secrets}, env=ENV)
    yield made
    assert "Traceback" not in made.output


@pytest.fixture
def api(origin, provider):
    """Answers with the token if the authorization server says that it is good."""

    @origin.route("/")
    def me(request):
        scheme, token = request.headers["Authorization"].split()
        good = scheme == "Bearer" and provider.accepts(token)
        return web.Response(text=token, status=200 if good else 401)

    provider.grants("answer")
    return origin


def token_file(gateway, name):
    secrets = load_policy(gateway.home).settings.secrets
    oauth = next(each.oauth for each in secrets if each.oauth.name == name)
    return TokenFile(gateway.home, oauth), oauth


def age(gateway, name):
    """Make the access token an expired one."""
    file, _ = token_file(gateway, name)
    file.save(file.load().model_copy(update={"issued_at": 1, "expires_at": 2}))
    return file.load()


def sign_in(gateway, provider, name):
    file, oauth = token_file(gateway, name)
    client = OAuthClient(oauth, CLIENT_SECRET, load_policy(gateway.home).settings)
    file.save(client.by_code(lambda url, _: httpx.URL(provider.sign_in(url)).params["code"]))


def login(gateway, name, *options):
    """Start the command; returns it with the address that it shows."""
    command = [*DOORSTEP, "secrets", "login", name, "--no-browser", "--wait", "60", *options]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    process = subprocess.Popen(command, env=gateway.env, text=True, **pipes)
    return process, next(line for line in process.stdout if "https://" in line).strip()


def at_once(gateways, url):
    clients = [gateway.client() for gateway in gateways]
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda n: clients[n % len(clients)].get(url), range(8)))


@pytest.mark.parametrize("name", ["basic", "post"])
def test_client_credentials_are_fetched_once_for_all_and_masked(keeper, provider, api, name):
    before = len(provider.grants())
    for rounds in (1, 2):
        replies = at_once([keeper], api.url("/", f"{name}.test"))
        assert {(reply.status_code, reply.text.strip("*")) for reply in replies} == {(200, "")}
        assert provider.grants()[before:] == ["client_credentials"] * rounds
        age(keeper, name)
    assert keeper.metric("doorstep_oauth_renewals_total", result="renewed") >= 2


def test_a_revoked_token_is_replaced_and_a_failing_server_is_left_alone(keeper, provider, api):
    client, url = keeper.client(), api.url("/", "flaky.test")
    assert client.get(url).status_code == 200
    provider.ask("/token/revocation", token_file(keeper, "flaky")[0].load().access)
    assert [client.get(url).status_code for _ in range(2)] == [401, 200]
    age(keeper, "flaky")
    before = len(provider.grants("fail"))
    for reply in at_once([keeper], url):
        assert (reply.status_code, reply.json()["reason"]) == (502, "oauth_failed")
        assert "answered 503" in reply.json()["detail"]
    assert provider.grants()[before:] == ["failed"]


def test_a_wrong_client_secret_is_named(keeper, api):
    client = OAuthClient(token_file(keeper, "basic")[1], "wrong", load_policy(keeper.home).settings)
    with pytest.raises(ServerFault, match=r"invalid_client\. Check client_id"):
        client.own_token()


def test_device_sign_in(keeper, provider, api):
    client, url = keeper.client(), api.url("/", "device.test")
    problem = client.get(url).json()
    assert (problem["outcome"], problem["source"]) == ("login", "gateway")
    assert "doorstep secrets login device" in problem["mend"] and not api.requests()
    process, page = login(keeper, "device")
    provider.sign_in(page)
    assert "Signed in to device." in process.communicate(timeout=60)[0]
    assert client.get(url).status_code == 200


def test_device_polling_waits_and_slows_down(keeper, origin):
    offer = {"device_code": "d", "user_code": "u", "verification_uri": "v", "expires_in": 600}
    answers = iter(["authorization_pending", "slow_down", "access_denied"])
    origin.route("/token", lambda _: web.json_response({"error": next(answers)}, status=400))
    urls = {"token_url": origin.url("/token"), "device_url": origin.page("/d", json.dumps(offer))}
    oauth, pauses = OAuth(name="x", grant="device_code", client_id="x", **urls), []
    client = OAuthClient(oauth, None, load_policy(keeper.home).settings)
    with pytest.raises(ServerFault, match="declined"):
        client.by_device(lambda *_: None, pauses.append)
    assert pauses == [5, 5, 10]


@pytest.mark.parametrize("lifetime", ["3600", 3600.5, "soon", None])
def test_an_odd_lifetime_does_not_lose_the_tokens(keeper, origin, lifetime):
    answer = {"access_token": "access", "refresh_token": "rotated", "expires_in": lifetime}
    urls = dict.fromkeys(["token_url", "device_url"], origin.page("/", json.dumps(answer)))
    oauth = OAuth(name="x", grant="device_code", client_id="x", **urls)
    tokens = OAuthClient(oauth, None, load_policy(keeper.home).settings).refreshed("old")
    assert tokens.values == ["access", "rotated"]


def test_code_sign_in_with_a_loopback_redirect(keeper, provider, api):
    process, page = login(keeper, "code")
    back = provider.sign_in(page)
    with httpx.Client(trust_env=False) as browser:
        assert browser.get(f"{provider.callback}?code=x&state=other").status_code == 404
        assert browser.get(back).status_code == 200
    assert "Signed in to code." in process.communicate(timeout=60)[0]
    assert keeper.client().get(api.url("/", "code.test")).status_code == 200
    assert token_file(keeper, "code")[0].path.stat().st_mode & 0o777 == 0o600


def test_code_sign_in_on_another_machine(keeper, provider, api):
    process, page = login(keeper, "pasted", "--paste")
    assert "Signed in" in process.communicate(f"{provider.sign_in(page)}\n", timeout=60)[0]
    assert keeper.client().get(api.url("/", "pasted.test")).status_code == 200
    keeper.cli("secrets", "remove", "pasted")
    assert keeper.client().get(api.url("/", "pasted.test")).json()["outcome"] == "login"


def test_a_client_that_leaves_does_not_lose_the_rotated_token(keeper, provider, api):
    sign_in(keeper, provider, "left")
    old, before = age(keeper, "left"), len(provider.grants("hold"))
    with keeper.connect("left.test", api.port) as sock:
        sock.sendall(b"GET / HTTP/1.1\r\nHost: left.test:%d\r\n\r\n" % api.port)
        wait_for(lambda: provider.grants()[before:], "the refresh")
    wait_for(lambda: "client_left" in str(keeper.decisions(site="left.test")), "its record")
    provider.grants("answer")
    assert keeper.client().get(api.url("/", "left.test")).status_code == 200
    assert provider.grants()[before:] == ["refresh_token"]
    assert token_file(keeper, "left")[0].load().refresh != old.refresh


def test_rotation_survives_a_kill_before_the_answer_arrives(keeper, provider, api):
    sign_in(keeper, provider, "crash")
    age(keeper, "crash")
    before = len(provider.grants("hold"))
    with keeper.connect("crash.test", api.port) as sock:
        sock.sendall(b"GET / HTTP/1.1\r\nHost: crash.test:%d\r\n\r\n" % api.port)
        wait_for(lambda: provider.grants()[before:], "the server to void the old token")
        keeper.stop(signal.SIGKILL)
    provider.grants("answer")
    keeper.start()
    for refreshes in (1, 2):
        assert keeper.client().get(api.url("/", "crash.test")).status_code == 200
        assert provider.grants()[before:] == ["refresh_token"] * refreshes
        age(keeper, "crash")


def test_an_ended_sign_in_is_login_until_the_person_returns(keeper, provider, api):
    sign_in(keeper, provider, "ended")
    form = {"token": age(keeper, "ended").refresh, "client_id": "code"}
    provider.http.post("/token/revocation", data=form | {"client_secret": CLIENT_SECRET})
    client, url, before = keeper.client(), api.url("/", "ended.test"), len(provider.grants())
    for reply in (client.get(url), client.get(url)):
        assert (reply.status_code, reply.headers["Doorstep-Outcome"]) == (403, "login")
        assert "invalid_grant" in reply.json()["detail"]
    assert provider.grants()[before:] == ["invalid_grant"]
    sign_in(keeper, provider, "ended")
    assert client.get(url).status_code == 200


def test_tokens_are_not_used_for_another_server(keeper, provider, api):
    sign_in(keeper, provider, "moved")
    file, oauth = token_file(keeper, "moved")
    other = TokenFile(keeper.home, oauth.model_copy(update={"token_url": api.url("/token")}))
    assert file.load().values and not other.load().values


def test_replicas_share_one_refresh(make_gateway, postgres, provider, api):
    policy = {"secrets": [{"hosts": "shared.test", "oauth": provider.oauth("code", "shared")}]}
    first = make_gateway(policy, env=ENV, store=postgres.new_database())
    replicas = [first, make_gateway(policy, env=ENV, store=first.store_url, home=first.home.root)]
    sign_in(first, provider, "shared")
    age(first, "shared")
    url, before = api.url("/", "shared.test"), len(provider.grants("hold"))
    with ThreadPoolExecutor(1) as pool:
        replies = pool.submit(at_once, replicas, url)
        wait_for(lambda: provider.grants()[before:], "the refresh")
        provider.grants("answer")
    assert {(r.status_code, r.text.strip("*")) for r in replies.result()} == {(200, "")}
    assert provider.grants()[before:] == ["refresh_token"]
