"""`grants`, `run` with a grant, and `log --grant`."""

import json
import subprocess
import time
from contextlib import suppress

import httpx
import pytest

from gateway.auth import agents
from tests.auth.making import api, delegate, proxy, reason, revoke
from tests.harness import wait_for
from tests.harness.gateway import DOORSTEP
from tests.payments.shop import Shop, books, decide, give_wallet, policy


def test_a_tasks_spending_is_capped_and_its_whole_story_is_told(make_gateway, origin):
    gateway, shop = make_gateway(policy(ask_above="USD 0"), start=False), Shop(origin)
    give_wallet(gateway)
    options = ["--allow", f"{origin.host},b.test", "--budget", "USD 0.02", "--person", "Finance"]
    root = json.loads(gateway.cli("grants", "create", *options, "--json").stdout)
    gateway.start()
    child = delegate(gateway, root, budget="USD 0.01", intent="Buy \u202eone")
    heir = delegate(gateway, root)

    def buy(grant, path):
        if (asked := proxy(gateway, grant).get(shop.url(path))).json()["outcome"] != "approval":
            return asked.json()["detail"] + asked.json().get("mend", "")
        decide(gateway, asked)
        bought = proxy(gateway, grant).get(shop.url(path))
        books(gateway)
        return bought.text

    assert "USD 0.00" in buy(delegate(gateway), "/no-budget")
    assert buy(child, "/1") == "The goods"
    assert child["id"] in buy(child, "/2")
    assert buy(heir, "/3") == "The goods"
    assert root["id"] in buy(heir, "/4")
    assert len(shop.credentials) == 2
    assert "USD 0.02 of 0.02" in gateway.cli("grants", "list").stdout
    assert child["id"] in gateway.cli("grants", "revoke", root["id"]).stdout

    story = json.loads(gateway.cli("log", "--grant", child["id"], "--json").stdout)
    assert {tuple(each["grants"]) for each in story} == {(root["id"], child["id"])}
    told = [each.get("outcome", each["event"]) for each in story]
    marks = ["grant.created", "approval", "approval.approved", "payment.sent", "ok", "payment"]
    assert [each for each in told if each in marks] == marks
    assert told[-1] == "grant.revoked"
    text = gateway.cli("log", "--grant", root["id"]).stdout
    assert "person: Finance" in text and r"Buy \u202eone" in text
    assert "/no-budget" not in text and root["token"] not in text


def test_run_gives_its_child_a_grant_that_ends_with_it(gateway, origin):
    inside, outside = origin.page("/", "hello\n"), origin.url(host="outside.test")
    post = 'curl -sS -H "Authorization: Bearer $DOORSTEP_TOKEN" -d {} $DOORSTEP_URL/v1/grants'
    script = f"curl -sS {inside}; curl -sf {outside}; {post}"
    options = ["--allow", origin.host, "--budget", "USD 1", "--ttl", "10m"]
    done = gateway.cli("run", *options, "--", "sh", "-c", script)
    greeting, made = done.stdout.splitlines()
    child = json.loads(made)
    assert (greeting, child["hosts"], child["budget"]) == ("hello", [origin.host], "USD 1.00")
    assert f"The grant {child['parent']} allows only {origin.host}, not outside.test" in done.stderr
    assert reason(api(gateway, child).get("/v1/grants")) == "grant_revoked"


def test_the_grant_of_a_killed_run_ends_with_its_lease(gateway):
    command = [*DOORSTEP, "run", "--intent", "Wait", "--", "sh", "-c", "echo $DOORSTEP_TOKEN; cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=gateway.env, **pipes) as run:
        client = gateway.api(token=run.stdout.readline().strip())
        assert client.get("/v1/grants").json()["own"]["intent"] == "Wait"
        with gateway.transaction() as conn:
            assert agents.live_tokens(conn)[-1]["expires_at"] <= time.time() + 30
        run.kill()

    def revoked():
        with suppress(httpx.TransportError):  # a request in flight at that moment is cut off
            return reason(client.get("/v1/grants")) == "grant_revoked"

    wait_for(revoked, "the grant to end")


def test_a_story_can_be_followed(gateway, origin):
    root = delegate(gateway)
    command = [*DOORSTEP, "log", "--grant", root["id"], "--follow", "--json"]
    with subprocess.Popen(command, env=gateway.env, stdout=subprocess.PIPE) as log:
        try:
            told = [log.stdout.readline()]
            proxy(gateway, root).get(origin.page("/"))
            told.append(log.stdout.readline())
            revoke(gateway, root)
            told.append(log.stdout.readline())
        finally:
            log.kill()
    events = [json.loads(line)["event"] for line in told]
    assert events == ["grant.created", "request", "grant.revoked"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["run", "--allow", "", "--", "echo", "ran"], "--allow: write a host name"),
        (["run", "--ttl", "", "--", "echo", "ran"], "--ttl: write a duration"),
        (["grants", "create", "--parent", ""], "No grant has that id"),
    ],
)
def test_an_empty_option_is_an_error_and_lifts_no_limit(gateway, args, words):
    done = gateway.cli(*args, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr
