"""The card of a request for an exception."""

from playwright.sync_api import expect

from tests.approvals.test_access import ask, reason


def test_a_person_sees_what_is_asked_allows_it_and_revokes_it(page, gateway, origin):
    origin.robots("User-agent: *\nDisallow: /docs")
    url, said = origin.page("/docs"), "<img src=/pwned> The manual is only there."
    ticket = ask(gateway, url, reason=said, beneath=True).json()["approval_id"]
    card = page.locator(f"article#{ticket}")
    for fact in ("shopper", origin.host, "All beneath /docs/", "Disallow: /docs", said):
        expect(card).to_contain_text(fact)
    page.screenshot(path="/tmp/acc_card.png")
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
