"""Three gateways on one PostgreSQL."""

import shutil
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from gateway.auth import agents
from tests.harness import wait_for
from tests.harness.origin import read_to_end
from tests.harness.postgres import Postgres
from tests.payments.shop import Shop, decide, give_wallet, policy, reason, rows


@pytest.fixture(scope="module")
def database():
    """A server of its own, since a test stops it."""
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="module")
def fleet(make_module_gateway, database):
    first = make_module_gateway(store=database.new_database())
    give_wallet(first)
    joining = {"home": first.home.root, "store": first.store_url}
    return [first, make_module_gateway(**joining), make_module_gateway(**joining)]


def set_policy(fleet, text):
    fleet[0].write_policy(text)
    for replica in fleet[1:]:
        replica.sync()


def race(fleet, agent, urls):
    """Ask for every address at once, spread over the replicas, and count the reasons."""
    clients = [replica.client(token=fleet[0].token(agent)) for replica in fleet]
    with ThreadPoolExecutor(len(urls)) as pool:
        calls = [pool.submit(clients[n % 3].get, url) for n, url in enumerate(urls)]
    return Counter(reason(call.result()) for call in calls)


def test_one_budget_is_never_overspent(fleet, origin):
    shop = Shop(origin)
    set_policy(fleet, policy() | {"agents": {"spender": {"budget": "USD 0.10/day"}}})
    results = race(fleet, "spender", [shop.url(f"/{n}") for n in range(45)])
    assert results == {None: 10, "over_budget": 35}
    assert len(shop.credentials) == 10


def test_an_approval_given_on_one_is_honoured_once_on_another(fleet, origin):
    shop = Shop(origin)
    set_policy(fleet, policy(ask_above=None))
    ticket = fleet[0].client("asker").get(shop.url()).json()["approval_id"]
    fleet[1].operator.post(f"/api/approvals/{ticket}/approve").raise_for_status()
    assert fleet[2].client("asker").get(shop.url()).text == "The goods"
    assert race(fleet, "asker", [shop.url()] * 3) == {"payment_approval": 3}
    decide(fleet[1], fleet[0].client("asker").get(shop.url()))
    assert race(fleet, "asker", [shop.url()] * 9) == {None: 1, "payment_approval": 8}
    assert len(shop.credentials) == 2


def test_a_token_minted_or_revoked_on_one_holds_on_all(fleet, origin):
    url = origin.page("/")
    with fleet[0].transaction() as conn:
        minted = agents.mint(conn, "visitor", "test")
    assert [each.client(token=minted.token).get(url).status_code for each in fleet] == [200] * 3
    held = fleet[2].connect(origin.host, origin.port, token=minted.token)
    with fleet[0].transaction() as conn:
        agents.revoke(conn, minted.id)
    assert read_to_end(held) == b""
    assert fleet[2].api(token=minted.token).get("/v1/sessions").json()["reason"] == "token_revoked"


def test_killing_one_loses_nothing_that_was_acknowledged(fleet, origin):
    shop, (victim, survivor, _) = Shop(origin), fleet
    # A paced request reads holds from the store. Any other would race the replica's next poll.
    set_policy(fleet, policy(ask_above=None) | {"sites": [{"match": "busy.test", "rate": "9/s"}]})
    origin.page("/busy", status=429, headers={"Retry-After": "3600"}, host="busy.test")
    token = victim.token("mortal")
    client = victim.client(token=token)
    decide(victim, client.get(shop.url("/bought")))
    assert client.get(shop.url("/bought")).text == "The goods"
    ticket = client.get(shop.url("/approved")).json()["approval_id"]
    victim.operator.post(f"/api/approvals/{ticket}/approve").raise_for_status()
    assert client.get(origin.url("/busy", "busy.test")).status_code == 429

    victim.stop(signal.SIGKILL)

    try:
        client = survivor.client(token=token)
        assert client.get(shop.url("/approved")).text == "The goods"
        assert client.get(origin.url("/", "busy.test")).json()["retry_after"] > 3000
        paid = [row.state.value for row in rows(survivor) if row.agent == "mortal"]
        assert (paid, len(shop.credentials)) == (["paid", "paid"], 2)
    finally:
        victim.start()


def test_with_the_database_down_nothing_is_paid_or_approved_and_no_rate_is_exceeded(
    fleet, origin, database
):
    shop = Shop(origin)
    paced = {"match": "paced.test", "rate": "1/hour", "burst": 2, "max_wait": "0s"}
    set_policy(fleet, policy() | {"sites": [paced, {"match": "ask.test", "access": "ask"}]})
    free, slow = origin.page("/free"), origin.page("/slow", host="paced.test")
    client = fleet[0].client("patient")
    ticket = client.get(origin.url("/free", "ask.test")).json()["approval_id"]
    assert race(fleet, "patient", [free] * 3) == {None: 3}

    def readiness():
        return {httpx.get(f"{r.operator_url}/readyz", trust_env=False).status_code for r in fleet}

    database.stop()
    try:
        wait_for(lambda: readiness() == {503}, "/readyz to say so")
        assert "database" in fleet[1].operator.get("/readyz").text
        assert race(fleet, "patient", [shop.url("/priced")] * 3) == {"store_unavailable": 3}
        assert fleet[1].operator.post(f"/api/approvals/{ticket}/approve").status_code == 503
        race(fleet, "patient", [slow] * 9)
        during = client.get(free)
    finally:
        database.start()
    assert shop.credentials == []
    assert len(origin.requests("/slow")) <= 2

    wait_for(lambda: readiness() == {200}, "service to resume")
    assert client.get(shop.url("/priced")).text == "The goods"
    assert fleet[0].api("patient").get(f"/v1/approvals/{ticket}").json()["state"] == "pending"
    assert fleet[0].decision(during)["agent"] == "patient"
    assert "Traceback" not in "".join(replica.output for replica in fleet)


def test_a_replica_with_other_keys_is_refused(fleet, make_gateway, tmp_path):
    shutil.copytree(fleet[0].home.keys, tmp_path / "keys")
    (tmp_path / "keys" / "wallet.json").unlink()
    stranger = make_gateway(home=tmp_path, store=fleet[0].store_url, start=False)
    give_wallet(stranger)
    ports = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
    done = stranger.cli("serve", *ports, check=False)
    assert done.returncode == 1
    assert "other keys: wallet.json in" in done.stderr
