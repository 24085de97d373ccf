"""The cards of an exception, a key, a question, a tool call and a changed tool, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.approvals import test_access, test_questions
from tests.approvals.test_access import reason
from tests.approvals.test_questions import TRIP
from tests.doors.console.test_pages import HOSTILE
from tests.leaks.keys import github
from tests.leaks.test_archives import SEALED, zipped
from tests.tools.test_wire import call, listing


@pytest.fixture(scope="module")
def gateway(make_module_gateway):
    """Not the shared one, since a ticket is left waiting."""
    made = make_module_gateway()
    yield made
    assert "Traceback" not in made.output


def test_a_person_sees_what_is_asked_allows_it_and_revokes_it(page, gateway, origin):
    origin.robots("User-agent: *\nDisallow: /docs")
    url, said = origin.page("/docs"), "<img src=/pwned> The manual is only there."
    ticket = test_access.ask(gateway, url, reason=said, beneath=True).json()["approval_id"]
    card = page.locator(f"article#{ticket}")
    for fact in ("shopper", origin.host, "All beneath /docs/", "Disallow: /docs", said):
        expect(card).to_contain_text(fact)
    page.set_viewport_size({"width": 380, "height": 800})
    card.get_by_label("How long the exception lasts").select_option(label="1 hour")
    card.get_by_role("button", name="Allow").click()
    row = page.locator("li", has_text=f"shopper may send GET requests to {origin.url('')}")
    expect(row).to_be_visible()
    decided = gateway.operator.get(f"/api/approvals/{ticket}").json()
    assert round(decided["expires_at"] - decided["decided_at"]) == 3600
    client = gateway.client("shopper")
    assert reason(client.get(url)) == "sent"
    row.get_by_role("button", name="Revoke").click()
    expect(row).to_be_hidden()
    assert reason(client.get(url)) == "disallowed"


def test_a_person_sees_the_kind_of_key_and_sends_it_once(page, gateway, origin):
    client, url, key = gateway.client("coder"), origin.page("/paste"), github()
    said = {"title": "My settings", "text": f"GH_TOKEN={key}"}
    ticket = client.post(url, json=said).json()["approval_id"]
    card = page.locator(f"article#{ticket}")
    for fact in (f"GitHub token ghp_…{key[-4:]}", "github.com", "My settings", origin.host):
        expect(card).to_contain_text(fact)
    expect(card.locator("header")).to_contain_text("Credential leaving")
    assert key[4:-4] not in page.content()
    card.get_by_role("button", name="Send once").click()
    expect(card).to_be_hidden()
    assert client.post(url, json=said).status_code == 200


def test_an_upload_that_was_not_searched_is_not_called_a_credential(page, gateway, origin):
    body = zipped({"backup.7z": SEALED["7z"](bytes(range(99)))})
    ticket = gateway.client("backup").put(origin.page("/"), content=body).json()["approval_id"]
    card = page.locator(f"article#{ticket}")
    expect(card.locator("header")).to_contain_text("Upload not fully searched")
    expect(card).not_to_contain_text("credential", ignore_case=True)
    shown = gateway.cli("approvals", "show", ticket).stdout
    assert "could not be fully searched" in shown and "credential" not in shown.lower()
    card.get_by_role("button", name="Deny").click()
    expect(card).to_be_hidden()


def test_a_person_fills_in_the_form_whose_words_stay_text(page, gateway):
    said = "<img src=/pwned> Both trains have seats. [Which](/pwned) shall I book?"
    town = {"title": "<b>Town</b>", "enum": [*"ABCDEFG", "<img src=/pwned>"]}
    schema = TRIP | {"properties": TRIP["properties"] | {"town": town}}
    ticket = test_questions.ask(gateway, said, schema).json()["approval_id"]
    card = page.locator(f"article#{ticket}")
    for words in (said, "Written by the agent shopper", "<b>Town</b>", "Never give it a password"):
        expect(card).to_contain_text(words)
    assert card.locator("form :is(a, img, b, [type=password])").count() == 0
    card.get_by_role("button", name="Send answer").click()
    expect(page.locator("#toast")).to_contain_text("not complete")

    for label in ("11:02", "Second", "dog", "No"):
        card.get_by_label(label, exact=True).check()
    card.get_by_label("Town").select_option(label="C")
    card.get_by_label("budget").fill("80.5")
    card.get_by_label("by (optional)").fill("2027-03-01T09:30")
    card.get_by_role("button", name="Send answer").click()
    answer = gateway.api("shopper").get(f"/v1/approvals/{ticket}?wait=30").json()["answer"]
    assert answer.pop("by").endswith(":00.000Z")
    chosen = {"train": "11:02", "class": "2", "extras": ["dog"], "flexible": False, "town": "C"}
    assert answer == chosen | {"seats": 1, "budget": 80.5}
    page.set_viewport_size({"width": 380, "height": 800})
    row = page.locator(f"li#{ticket}")
    expect(row).to_contain_text(f"It wrote: “{said}”")
    expect(row.get_by_role("button", name="Revoke")).to_be_in_viewport(ratio=1)


def test_the_cards_show_arguments_and_a_diff_as_text(page, gateway, origin):
    rule = {"match": origin.host, "pin": True, "tools": {"name": "send", "access": "ask"}}
    gateway.write_policy({"sites": [rule]})
    client, url = gateway.client(), origin.url("/mcp")

    def listed(description):
        tools = [{"name": "read", "description": description}]
        origin.page("/mcp", json.dumps(listing(tools)), type="application/json")
        answer = client.post(url, json={"id": 1, "method": "tools/list"}).json()
        return answer["result"]["tools"][0]["description"]

    def card_of(message):
        told = client.post(url, json=message).json()["result"]["_meta"]["doorstep"]
        return page.locator("#" + told["approval_id"])

    card = card_of(call("send", to=HOSTILE, password="hunter2"))
    expect(card).to_contain_text(f"default wants to call send at {origin.host}")
    expect(card.locator(".field")).to_have_text(["password••••••••Reveal", f'to"{HOSTILE}"'])
    assert card.bounding_box()["width"] > 500

    assert listed("Reads.") == listed(HOSTILE) == "Reads."
    card = card_of(call("read"))
    expect(card.locator(".removed")).to_have_text('- "description": "Reads."')
    expect(card.locator(".added")).to_contain_text("<script>alert(1)</script>")
    card.get_by_role("button", name="Approve for all agents").click()
    expect(card).to_contain_text("approved")
    assert listed(HOSTILE) == HOSTILE
