"""What may be paid, and on whose word."""

import asyncio
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web
from eth_utils import keccak

from gateway.store.tables.payments import payments
from tests.harness import wait_for
from tests.payments.shop import (
    Shop,
    asking,
    books,
    challenge,
    decide,
    decode,
    give_wallet,
    goods,
    policy,
    reason,
    rows,
    states,
    terms,
)

SIGNING = {"identity": {"url": "https://agents.test"}}
BASE = {
    "network": "eip155:8453",
    "asset": "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
    "extra": {"name": "USD Coin", "version": "2"},
}


@pytest.mark.parametrize("mode", ["enforce", "report"])
def test_with_no_budget_nothing_is_paid(payer, shop, mode):
    payer.write_policy(policy(budget=None) | {"mode": mode})
    response = payer.client().get(shop.url())
    assert (response.status_code, reason(response)) == (402, "no_budget")
    [offer] = response.json()["offers"]
    assert (offer["price"], offer["payable"]) == ("USD 0.01", False)
    assert not shop.credentials and not books(payer)


@pytest.mark.parametrize("mode", ["enforce", "report"])
def test_a_person_approves_anything_above_ask_above(payer, shop, mode):
    payer.write_policy(policy(ask_above="USD 0.01") | {"mode": mode})
    bought = payer.client().get(shop.url())
    assert (bought.text, bought.headers["Doorstep-Paid"]) == ("The goods", "USD 0.01")
    assert books(payer)[0].id == bought.headers["Doorstep-Payment-Id"]
    assert books(payer)[0].id in json.dumps(payer.decision(bought), default=str)
    shop.ask = asking(terms(amount="10001"))
    assert reason(payer.client().get(shop.url())) == "payment_approval"
    assert len(shop.credentials) == 1


@pytest.mark.parametrize("mode", ["enforce", "report"])
def test_each_budget_is_a_hard_limit(payer, shop, mode):
    payer.write_policy(
        policy(budget="USD 0.04/day")
        | {"mode": mode, "agents": {"thrifty": {"budget": "USD 0.01/hour"}}}
        | {"sites": [{"match": "dear.test", "budget": "USD 0.01/week"}]}
    )

    def buy(agent, host):
        response = payer.client(agent).get(shop.url("/", host))
        return response.text if response.is_success else response.json()["detail"]

    assert buy("thrifty", "one.test") == "The goods"
    assert "the budget of thrifty (USD 0.01/hour) has USD 0.00 left" in buy("thrifty", "two.test")
    assert buy("default", "www.dear.test") == "The goods"
    assert "the budget of dear.test" in buy("default", "api.dear.test")
    assert [buy("default", "one.test") for _ in range(2)] == ["The goods"] * 2
    assert "the overall budget" in buy("default", "one.test")
    assert len(shop.credentials) == 4
    payer.sync()
    assert payer.metric("doorstep_budget_spent_usd", scope="overall") == 0.04
    assert payer.metric("doorstep_budget_limit_usd", scope="site", budget="dear.test") == 0.01
    assert payer.metric("doorstep_budget_spent_usd", scope="agent", budget="thrifty") == 0.01


def test_the_window_rolls(payer, shop):
    payer.write_policy(policy(budget="USD 0.01/hour"))
    assert payer.client().get(shop.url()).is_success
    for age, status in ((3000, 402), (3601, 200)):
        books(payer)
        with payer.transaction() as conn:
            conn.execute(payments.update().values(spent_at=time.time() - age))
        assert payer.client().get(shop.url()).status_code == status


@pytest.mark.parametrize(
    ("limit", "why"),
    [({"max_payment": "USD 0.009"}, "over_max_payment"), ({"budget": "USD 0/day"}, "over_budget")],
)
def test_no_approval_lifts_a_limit(payer, shop, limit, why):
    payer.write_policy(policy(ask_above=None))
    decide(payer, payer.client().get(shop.url()))
    payer.write_policy(policy(ask_above=None, **limit))
    assert reason(payer.client().get(shop.url())) == why
    assert not shop.credentials


def test_an_approval_binds_the_request_and_its_terms_and_works_once(payer, shop):
    payer.write_policy(policy(ask_above=None, x402={"networks": ["base-sepolia", "base"]}))
    client, url = payer.client(), shop.url("/a?q=1")
    first = client.post(url, content=b"one")
    assert client.post(url, content=b"one").json()["approval_id"] == first.json()["approval_id"]
    ticket = decide(payer, first)
    others = [
        payer.client("other").post(url, content=b"one"),
        client.put(url, content=b"one"),
        client.post(shop.url("/a?q=2"), content=b"one"),
        client.post(url, content=b"two"),
    ]
    for change in ({"amount": "10001"}, {"amount": "9999"}, {"payTo": "0x" + "cd" * 20}, BASE):
        shop.ask = asking(terms(**change))
        others.append(client.post(url, content=b"one"))
    assert len({ticket, *(other.json()["approval_id"] for other in others)}) == 9
    assert not shop.credentials

    shop.ask = asking()
    with ThreadPoolExecutor(5) as pool:
        replies = list(pool.map(lambda _: client.post(url, content=b"one"), range(5)))
    assert Counter(map(reason, replies)) == {None: 1, "payment_approval": 4}
    assert [row.approval_id for row in books(payer)] == [ticket]


def test_an_approval_expires_and_a_denial_gives_its_reason(payer, shop):
    payer.write_policy(policy(ask_above=None))
    stale = decide(payer, payer.client().get(shop.url()), ago=16 * 60)
    assert decide(payer, payer.client().get(shop.url()), False, "Too dear") != stale
    payer.write_policy(policy())
    assert "Too dear" in payer.client().get(shop.url()).json()["detail"]
    assert not shop.credentials


@pytest.mark.parametrize("limit", [{"budget": "USD 0.005/day"}, {"max_payment": "USD 0.005"}])
def test_a_denial_outranks_the_limits(payer, shop, limit):
    payer.write_policy(policy(ask_above=None))
    decide(payer, payer.client().get(shop.url()), False, "Too dear")
    payer.write_policy(policy(ask_above=None, **limit))
    problem = payer.client().get(shop.url()).json()
    assert (problem["reason"], problem["denial_reason"]) == ("approval_denied", "Too dear")
    assert "mend" not in problem


def test_nothing_is_signed_for_a_seller_that_checks_another_contract(payer, shop):
    batched = {"name": "GatewayWalletBatched", "version": "1", "verifyingContract": "0x" + "7" * 40}
    shop.ask = asking(terms(amount="1", extra=batched))
    problem = payer.client().get(shop.url()).json()
    assert problem["reason"] == "no_payable_offer" and "other than USDC's" in problem["mend"]
    assert not shop.credentials and not books(payer)
    own = {"name": "USDC", "version": "2", "verifyingContract": terms()["asset"].lower()}
    shop.ask = asking(terms(amount="1", extra=batched), terms(extra=own))
    assert payer.client().get(shop.url()).headers["Doorstep-Paid"] == "USD 0.01"


def test_a_waiting_ticket_does_not_outlast_the_need_for_it(payer, shop):
    payer.write_policy(policy(ask_above=None))
    ticket = payer.client().get(shop.url()).json()["approval_id"]
    payer.write_policy(policy())
    assert payer.client().get(shop.url()).text == "The goods"
    assert payer.api().get(f"/v1/approvals/{ticket}").json()["state"] == "withdrawn"


def test_a_ticket_shows_the_query_and_body_that_it_binds_and_no_secret(payer, shop, tmp_path):
    (tmp_path / "key").write_text(secret := "Planted+Key7Nd3Kx9Pv5")
    held = {"hosts": "api.test", "header": "X-Key", "file": str(tmp_path / "key")}
    payer.write_policy(policy(ask_above=None) | {"secrets": [held]})
    url, order = shop.url(f"/{secret}?seats=9&q={secret}"), {"to": "Lyon", "note": secret}
    asked = payer.client().post(url, json=order)
    card = payer.operator.get(f"/api/approvals/{asked.json()['approval_id']}")
    view = card.json()["view"]
    assert (view["query"][0]["value"], view["fields"][0]["value"]) == ("9", "Lyon")
    assert view["headers"] == []  # they are not bound, so they would mislead
    decide(payer, asked)
    assert payer.client().post(url, json=order).text == "The goods"
    assert "Key7Nd3Kx9Pv5" not in card.text + books(payer)[0].url


def test_a_risky_request_with_a_price_gets_through_on_two_approvals(payer, shop):
    risky = {"sites": [{"match": shop.origin.host, "access": "ask"}]}
    payer.write_policy(policy(ask_above=None) | risky)
    client = payer.client()
    for _ in range(2):
        decide(payer, client.post(shop.url(), content=b"order"))
    assert client.post(shop.url(), content=b"order").text == "The goods"


def test_an_agent_cannot_flood_the_inbox(payer, shop):
    payer.write_policy(policy(ask_above=None) | {"approvals": {"max_pending": 2}})
    found = [reason(payer.client().get(shop.url(f"/{n}"))) for n in range(3)]
    assert found == ["payment_approval", "payment_approval", "inbox_full"]


def test_the_ledger_has_it_before_the_seller_and_its_validity_is_short(payer, shop):
    shop.ask, on_record = asking(terms(maxTimeoutSeconds=10 * 365 * 86400)), []
    shop.serve = lambda _: on_record.extend(rows(payer)) or goods()
    payer.client().get(shop.url())
    [signed], [row] = shop.authorizations, on_record
    assert (row.state, row.nonce) == ("sent", signed["nonce"])
    assert int(signed["validBefore"]) == int(row.spent_at + 300)


def test_the_offer_that_is_checked_is_the_one_that_is_signed(payer, shop):
    payer.write_policy(policy(max_payment="USD 0.02"))
    cheap = terms(amount="15000", payTo="0x" + "cd" * 20)
    shop.ask = asking(terms(amount="1", asset="0x" + "11" * 20), terms(amount="900000"), cheap)
    assert payer.client().get(shop.url()).is_success
    [signed] = shop.authorizations
    assert (signed["value"], signed["to"].lower()) == ("15000", cheap["payTo"])
    assert decode(shop.credentials[0])["accepted"] == cheap


@pytest.mark.parametrize(
    ("ask", "why"),
    [
        (asking(terms(amount="-10000")), "positive whole number"),
        (asking(terms(asset="0x" + "11" * 20, extra={"name": "USDC", "decimals": 6})), "not USDC"),
        (asking(terms(**BASE | {"network": "base"})), "x402.n"),
        ({"crawler-price": "USD 0.01"}, "payments.pay_per_crawl is off"),
        ({"WWW-Authenticate": challenge(expires="2001-01-01T00:00:00Z")}, "expired"),
        ({"WWW-Authenticate": 'L402 token="AA==", invoice="lnbc1500n1pw5kjhm"'}, "Lightning"),
    ],
)
def test_what_cannot_be_paid_is_explained(payer, shop, ask, why):
    shop.ask = ask
    response = payer.client().get(shop.url())
    assert (response.status_code, reason(response)) == (402, "no_payable_offer")
    assert why in response.json()["offers"][0]["why_not"]
    assert not shop.credentials and not books(payer)


def test_a_402_or_401_with_no_offer_is_relayed_as_it_is(payer, origin):
    for status in (402, 401):
        body = "Your plan has run out. " * 20_000
        response = payer.client().get(origin.page(f"/{status}", body, status, type="text/plain"))
        assert (response.status_code, response.text) == (status, body)


def test_plain_http_head_and_assets_never_pay(payer, shop):
    client = payer.client()
    assert reason(client.get(shop.url(scheme="http"))) == "insecure_payment"
    assert reason(client.head(shop.url())) == "not_payable"
    image = {
        "Sec-Fetch-Dest": "image",
        "Sec-Fetch-Mode": "no-cors",
        "Sec-Fetch-Site": "same-origin",
    }
    assert client.get(shop.url("/a.png"), headers=image).text == "Pay first"
    assert not shop.credentials and not books(payer)


@pytest.mark.parametrize(
    ("destination", "mode", "rules"),
    [
        ("image", "no-cors", {"sites": [{"match": "*", "kind": "api"}]}),
        ("image", "no-cors", {"agents": {"default": {"browser": False}}}),
        ("iframe", "navigate", {}),
    ],
)
def test_a_page_cannot_spend_by_what_it_embeds(payer, shop, destination, mode, rules):
    payer.write_policy(policy() | rules)
    embedded = {"Sec-Fetch-Dest": destination, "Sec-Fetch-Mode": mode}
    assert payer.client().get(shop.url(), headers=embedded).text == "Pay first"
    opened = {"Sec-Fetch-Dest": "document", "Sec-Fetch-Mode": "navigate"}
    assert payer.client().get(shop.url(), headers=opened).text == "The goods"


def test_a_priced_robots_txt_is_not_bought(payer, shop):
    shop.origin.page("/robots.txt", status=402, headers=asking())
    payer.client().get(shop.origin.page("/free"))
    assert shop.origin.requests("/robots.txt") and not shop.credentials


def test_pay_per_crawl_is_covered_by_our_signature(payer, shop):
    shop.ask = {"crawler-price": "USD 0.010"}
    shop.serve = lambda _: web.Response(text="The goods", headers={"crawler-charged": "USD 0.01"})
    payer.write_policy(policy(pay_per_crawl=True))
    assert "identity.url" in payer.client().get(shop.url()).json()["mend"]
    payer.write_policy(policy(pay_per_crawl=True) | SIGNING)
    assert payer.client().get(shop.url()).text == "The goods"
    assert shop.credentials == ["USD 0.010"]
    assert '"crawler-exact-price"' in shop.origin.seen[-1].headers["Signature-Input"]
    assert states(payer) == [("paid", True)]


def test_pay_per_crawl_is_never_resent_since_each_request_is_a_charge(payer, shop):
    payer.write_policy(policy(pay_per_crawl=True) | SIGNING)
    shop.ask = {"crawler-price": "USD 0.01"}
    shop.serve = lambda _: web.Response(status=500, headers={"crawler-error": "InternalError"})
    assert payer.client().get(shop.url()).status_code == 500
    assert reason(payer.client().get(shop.url())) == "payment_approval"
    [row] = books(payer)
    assert (row.state, len(shop.credentials)) == ("unknown", 1) and "InternalError" in row.cause


def test_an_agents_own_prices_are_dropped(payer, origin):
    payer.write_policy(policy(pay_per_crawl=True, own_wallet=["default"]) | SIGNING)
    names = ("Crawler-Max-Price", "crawler-max-price", "crawler-exact-price", "crawler_max_price")
    assert payer.client().get(origin.page("/"), headers=[(n, "USD 9") for n in names]).is_success
    assert not [name for name in origin.seen[-1].headers if "price" in name.lower()]


@pytest.mark.parametrize(
    "own",
    [
        {"payment-signature": "e30"},
        {"X-Payment": "e30"},
        {"Authorization": "payment e30"},
        {"Authorization": "Bearer a, Payment e30"},
        {"Payment-Authorization": "Payment e30"},
    ],
)
def test_an_agents_own_payment_is_refused(payer, shop, own):
    payer.write_policy(policy(own_wallet=["other"]) | {"mode": "report"})
    assert reason(payer.client().get(shop.url(), headers=own)) == "own_payment"
    assert not shop.origin.requests()


def test_an_agent_with_its_own_wallet_deals_with_the_site_itself(payer, shop):
    payer.write_policy(policy(own_wallet=["default"]))
    client, own = payer.client(), {"PAYMENT-SIGNATURE": "e30"}
    asked = client.get(shop.url())
    assert (asked.text, asked.headers["PAYMENT-REQUIRED"]) == ("Pay first", *shop.ask.values())
    assert client.get(shop.url(), headers=own).text == "The goods"
    assert reason(client.get(shop.url(scheme="http"), headers=own)) == "own_payment"
    assert shop.credentials == ["e30"] and not books(payer)


def test_mpp_by_the_specifications_nonce_and_never_twice_for_one_challenge(payer, shop):
    shop.ask = {"WWW-Authenticate": challenge()}
    assert payer.client().get(shop.url("/a")).is_success
    proof = decode(shop.credentials[0].removeprefix("Payment "))
    assert proof["payload"]["nonce"] == "0x" + keccak(b"c1shop").hex()
    assert reason(payer.client().get(shop.url("/b"))) == "challenge_reused"


def test_mpp_leaves_the_agents_authorization_alone(payer, shop):
    client = payer.client(headers={"Authorization": "Bearer mine"})
    shop.ask = {"WWW-Authenticate": challenge()}
    assert reason(client.get(shop.url())) == "no_payable_offer"
    shop.ask = {"WWW-Authenticate": challenge(header="Payment-Authorization")}
    assert client.get(shop.url()).is_success
    assert shop.origin.seen[-1].headers["Authorization"] == "Bearer mine"


def test_replicas_share_one_budget_one_approval_and_one_fetch(make_gateway, postgres, origin):
    shop, url = Shop(origin), postgres.new_database()
    first = make_gateway(policy(ask_above=None), store=url)
    give_wallet(first)
    second = make_gateway(home=first.home.root, store=url)
    clients = [first.client(), second.client()]

    def race(paths):
        with ThreadPoolExecutor(len(paths)) as pool:
            calls = [pool.submit(clients[n % 2].get, shop.url(p)) for n, p in enumerate(paths)]
        return Counter(reason(call.result()) for call in calls)

    decide(second, clients[0].get(shop.url("/once")))
    assert race(["/once"] * 8) == {None: 1, "payment_approval": 7}
    first.write_policy(policy(budget="USD 0.11/day"))
    second.sync()
    assert race([f"/{n}" for n in range(40)]) == {None: 10, "over_budget": 30}
    assert len(shop.credentials) == 11
    assert states(first) == [("paid", True)] * 11

    # Each replica has found no copy and been told the price before either gets the page.
    first.write_policy(policy())
    second.sync()
    shop.serve = lambda _: asyncio.to_thread(
        lambda: wait_for(lambda: len(origin.requests("/twin")) >= 3) and goods()
    )
    with ThreadPoolExecutor(2) as pool:
        apis, asked = [first.api(), second.api()], {"url": shop.url("/twin")}
        pages = list(pool.map(lambda api: api.post("/v1/fetch", json=asked).json(), apis))
    assert {(page["text"], page["cached"]) for page in pages} == {
        ("The goods", False),
        ("The goods", True),
    }
    assert len(shop.credentials) == 12


def test_revoking_an_allowed_rule_stops_the_paid_attempt(payer, shop):
    rule = {"match": shop.origin.host, "access": "ask", "robots": "ignore", "concurrency": 1}
    payer.write_policy(policy() | {"sites": [rule]})
    ticket = payer.client().post(shop.url()).json()["approval_id"]
    payer.operator.post(f"/api/approvals/{ticket}/approve", json={"allow_for": "5m"})

    def revoke_then_ask(_request):
        payer.operator.post(f"/api/approvals/{ticket}/revoke", json={}).raise_for_status()
        return web.Response(status=402, headers=shop.ask)

    shop.origin.route("/", revoke_then_ask)
    assert reason(payer.client().post(shop.url())) == "allowance_ended"
    assert not shop.credentials and states(payer) == [("void", False)]


def test_a_payment_that_a_new_policy_cuts_off_is_named(payer, shop):
    def deny_then_serve(_request):
        payer.write_policy(policy() | {"sites": [{"match": shop.origin.host, "access": "deny"}]})
        return goods()

    shop.serve = deny_then_serve
    problem = payer.client().get(shop.url()).json()
    assert (problem["reason"], problem["payment"]["amount"]) == ("policy", "USD 0.01")
    assert states(payer) == [("paid", False)]
