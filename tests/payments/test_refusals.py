"""A seller that keeps refusing what it is paid."""

from aiohttp import web

from gateway.approvals import tickets
from tests.payments.shop import books, decide, goods, reason


def refuse(_request):
    return web.json_response({"x402Version": 2, "error": "insufficient_funds"}, status=402)


def test_a_site_that_keeps_refusing_is_paid_only_by_approval_until_it_serves(payer, shop):
    client, shop.serve = payer.client(), refuse
    replies = [client.get(shop.url(f"/{n}")) for n in range(5)]
    assert list(map(reason, replies)) == ["payment_rejected"] * 3 + ["payment_approval"] * 2
    assert f"Send USDC on base-sepolia to the wallet, {payer.address}" in replies[0].json()["mend"]
    assert len(shop.credentials) == len(books(payer)) == 3
    with payer.transaction() as conn:
        ticket = tickets.get(conn, replies[3].json()["approval_id"], 0)
    assert "refused its last 3" in ticket.details["warning"]
    assert "insufficient_funds" in ticket.details["warning"]

    shop.serve = goods
    assert client.get(shop.url("/0", "another.test")).text == "The goods"
    decide(payer, replies[3])
    assert [client.get(shop.url(f"/{n}")).text for n in (3, 4, 5)] == ["The goods"] * 3


def test_refusals_between_sales_stop_nothing(payer, shop):
    for n, serve in enumerate([refuse, refuse, goods, refuse, refuse, goods]):
        shop.serve = serve
        assert reason(payer.client().get(shop.url(f"/{n}"))) != "payment_approval"
