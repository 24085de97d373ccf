"""Has a release put one of everything in a home, as its users would.

Every release in `tests/envs/releases.git` runs these steps, so they must not follow today's code.
"""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import parse_qs

from aiohttp import web

from tests.browser.sessions import ARTICLE, Cdp, members_site, open_session
from tests.harness import wait_for

NAMES = (
    "news",
    "busy",
    "shop",
    "orders",
    "forum",
    "club",
    "api",
    "mail",
    "id",
    "agents",
    "partner",
)
SECRET = "sk-kept-in-the-home"
ORDER = {"train": "09:31 Paris to Lyon"}


def _encode(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


class Sites:
    """The web as the home knows it, which outlives each gateway: a host for each of `NAMES`."""

    def __init__(self, origin):
        self.origin = origin
        self.authorizations = []
        origin.page("*", ARTICLE)
        origin.page("*", "Later", 429, {"Retry-After": "3600"}, host="busy.test")
        origin.route("*", self._sell, host="shop.test")
        origin.route("*", self._authorize, host="id.test")
        members_site(origin)

    def url(self, name, path="/"):
        return self.origin.url(path, f"{name}.test")

    def seen(self, name):
        return [seen for seen in self.origin.requests() if seen.host == f"{name}.test"]

    def _sell(self, request):
        if not (payment := request.headers.get("PAYMENT-SIGNATURE")):
            terms = {
                "scheme": "exact",
                "network": "eip155:84532",
                "amount": "500000" if request.path == "/dear" else "10000",
                "asset": "0x036CbD53842c5426634e7929541eC2318f3dCF7e",
                "payTo": "0x" + "ab" * 20,
                "maxTimeoutSeconds": 600,
                "extra": {"name": "USDC", "version": "2"},
            }
            offer = _encode({"x402Version": 2, "accepts": [terms]})
            return web.Response(status=402, headers={"PAYMENT-REQUIRED": offer})
        self.authorizations.append(
            json.loads(base64.b64decode(payment))["payload"]["authorization"]
        )
        if request.path == "/broken":
            return web.Response(status=500)
        receipt = _encode({"success": True, "transaction": "0xfeed"})
        return web.Response(text=f"Bought {request.path}", headers={"PAYMENT-RESPONSE": receipt})

    def _authorize(self, request):
        """An OAuth server whose first access token lapses at once, so only a refresh helps."""
        if request.path == "/device":
            codes = {"device_code": "d", "user_code": "u", "verification_uri": self.url("id")}
            return web.json_response(codes | {"expires_in": 600, "interval": 1})
        form = parse_qs(self.seen("id")[-1].body.decode())
        if form.get("refresh_token") == ["lasting-token"]:
            tokens = {"access_token": "renewed-token", "expires_in": 3600}
        elif form.get("device_code") == ["d"]:
            tokens = {"access_token": "first-token", "expires_in": 1}
        else:
            return web.json_response({"error": "invalid_grant"}, status=400)
        return web.json_response(
            tokens | {"token_type": "Bearer", "refresh_token": "lasting-token"}
        )


def policy(sites, site_ca):
    hosts = [f"{name}.test" for name in NAMES]
    return f"""
learn_indexes: false
network:
  allow_private: [127.0.0.1/32]
  extra_ca: {site_ca.path}
  hosts: {json.dumps(dict.fromkeys(hosts, "127.0.0.1"))}
defaults: {{access: deny, rate: unlimited}}
sites:
  - {{match: {json.dumps(hosts)}, access: allow}}
  - {{match: orders.test, methods: [POST], access: ask}}
  - {{match: forum.test, methods: [POST], access: ask}}
identity: {{url: "{sites.url("agents", "")}"}}
agents:
  partner:
    identity: {{url: "{sites.url("partner", "")}"}}
payments:
  budget: USD 5/day
  ask_above: USD 0.10
  x402: {{networks: [base-sepolia]}}
secrets:
  - {{hosts: [api.test], header: X-Key, stored: api}}
  - hosts: [mail.test]
    oauth:
      name: mail
      grant: device_code
      client_id: doorstep
      device_url: {sites.url("id", "/device")}
      token_url: {sites.url("id", "/token")}
browser: {{spare: never, start_timeout: 100}}
"""


def together(*calls):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(lambda call: call[0](*call[1:]), calls))


def ok(response):
    assert response.is_success, response.text
    return response


def ticket(response):
    assert response.headers["Doorstep-Outcome"] == "approval", response.text
    return response.json()["approval_id"]


def listings(doorstep):
    """What the operator is shown of each stored thing."""

    def get(path):
        return ok(doorstep.operator.get(f"/api/{path}")).json()

    ok(doorstep.operator.post("/api/sync"))
    commands = {
        "agents": ("agents", "list"),
        "keys": ("keys", "list"),
        "grants": ("grants", "list", "--all"),
        "audit": ("audit", "list", "--limit", "1000"),
    }
    listed = together(*((doorstep.json, *command) for command in commands.values()))
    spending, inbox = get("spending"), get("approvals")
    return dict(zip(commands, listed, strict=True)) | {
        "ledger": spending["payments"],
        "budgets": spending["budgets"],
        "tickets": inbox["pending"] + inbox["closed"],
        "allowances": inbox["allowances"],
        "holds": get("sites")["holds"],
        "sessions": get("sessions")["sessions"],
        "decisions": get("traffic?limit=1000")["decisions"],
    }


def use(release, sites, site_ca):
    """Gives what the home's people and agents still hold once the release has stopped."""
    held = SimpleNamespace(sites=sites)
    release.cli("secrets", "set", "api", input=SECRET)
    (release.home / "policies/policy.yaml").write_text(policy(sites, site_ca))
    variables = release.json("env", "--agent", "shopper")
    held.ca = (release.home / "certs/doorstep-ca.pem").read_text()
    names = ("partner", "paused", "revoked")
    *added, _, _ = together(
        *((release.json, "agents", "add", name) for name in names),
        (release.cli, "wallet", "new", "--encrypt"),
        (release.cli, "secrets", "login", "mail"),
    )
    held.tokens = {name: each["token"] for name, each in zip(names, added, strict=True)}
    held.tokens["shopper"] = variables["DOORSTEP_TOKEN"]

    with release.serving():
        held.directory, wallet, link, _ = together(
            (release.json, "keys", "directory"),
            (release.json, "wallet", "show"),
            (release.cli, "console", "--no-open", "--as", "Ada"),
            (release.cli, "agents", "revoke", "revoked"),
        )
        held.address = wallet["address"]
        release.cli("keys", "rotate")  # never published, so the first key goes on signing
        ok(release.operator.post("/api/agents/paused/pause"))
        signed_in = release.console().get(link.strip())
        held.console = signed_in.headers["Location"].partition("#key=")[2], signed_in.cookies
        ok(release.proxy(held.tokens["partner"], held.ca).get(sites.url("news")))
        held.partner_signature = sites.seen("news")[-1].headers["Signature-Input"]

        api, proxy = (
            release.api(held.tokens["shopper"]),
            release.proxy(held.tokens["shopper"], held.ca),
        )
        assert proxy.get(sites.url("busy")).status_code == 429
        _ask(release, held, proxy)
        _delegate(release, held, api)
        _buy(release, held, api, proxy)
        _browse(held, api)
        held.listings = listings(release)
    held.audit_head = release.json("audit", "verify")["head"]
    return held


def _ask(release, held, proxy):
    url = held.sites.url
    held.tickets = {
        name: ticket(proxy.post(url("orders", f"/{name}"), json=ORDER))
        for name in ("pending", "approved", "used", "denied")
    }
    held.tickets["payment"] = ticket(proxy.get(url("shop", "/dear")))
    held.tickets["rule"] = ticket(proxy.post(url("forum"), json={}))
    for name, verb, terms in [
        ("approved", "approve", {}),
        ("used", "approve", {}),
        ("denied", "deny", {"reason": "Too early"}),
        ("rule", "approve", {"allow_for": "1h"}),
    ]:
        ok(release.operator.post(f"/api/approvals/{held.tickets[name]}/{verb}", json=terms))
    ok(proxy.post(url("orders", "/used"), json=ORDER))


def _delegate(release, held, api):
    def grant(parent, **terms):
        return ok(parent.post("/v1/grants", json=terms)).json()

    counted = grant(api, hosts=["news.test"], methods=["GET"], requests=3, intent="Read the news")
    child = grant(release.api(counted["token"]))
    funded, revoked = grant(api, budget="USD 0.02"), grant(api)
    ok(release.proxy(child["token"], held.ca).get(held.sites.url("news")))
    ok(release.proxy(funded["token"], held.ca).get(held.sites.url("shop", "/first")))
    ok(api.delete(f"/v1/grants/{revoked['id']}"))
    made = {"counted": counted, "child": child, "funded": funded, "revoked": revoked}
    held.tokens |= {f"{name} grant": each["token"] for name, each in made.items()}


def _buy(release, held, api, proxy):
    ok(api.post("/v1/fetch", json={"url": held.sites.url("shop", "/report")}))
    assert not proxy.get(held.sites.url("shop", "/broken")).is_success

    def states():
        return [row["state"] for row in release.operator.get("/api/spending").json()["payments"]]

    wait_for(lambda: states() == ["unknown", "paid", "paid"], "the payments to end")


def _browse(held, api):
    held.session = open_session(api, "club")
    with Cdp(held.session["cdp_url"]) as cdp:
        page = cdp.page(held.sites.url("club", "/login"))
        cdp.run(page, "localStorage.member = 'Ada'")
    ok(api.put(f"/v1/sessions/{held.session['id']}/files/card.txt", content=b"Member 7"))
