"""A new rail is one class and one entry in the list."""

import importlib
from contextlib import closing

import pytest
from aiohttp import web

from gateway.app.lifecycle import Lifecycle, follow_changes
from gateway.app.wiring import Parts
from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Headers, Request
from gateway.model.money import Money
from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.payments import ledger, own_payments
from gateway.payments.rails import known, wire
from gateway.payments.rails.base import Offer, Rail
from gateway.policy.source import PolicySource
from gateway.store.opening import open_store
from tests.payments.shop import policy


class Voucher(Rail):
    name, credential_headers = "voucher", ("voucher",)

    def offers(self, reply):
        if cents := wire.positive(reply.headers.get("Voucher-Cents")):
            price, id_ = Money(cents * 10_000), wire.word(reply.headers.get("Voucher-Id"))
            yield Offer(self, amount=price.micros, price=price, echo={"id": id_})

    def vet(self, offer, call, policy, now):
        return None if offer.echo["id"] else "It has no id."

    def nonce(self, offer):
        return offer.echo["id"]

    def credential(self, payment, echo, key):
        return "Voucher", f"{payment.nonce} {payment.amount}"

    def receipt(self, headers):
        return headers.get("Voucher-Receipt")

    def error_code(self, headers, body):
        return wire.word(headers.get("Voucher-Error"))


@pytest.fixture
async def services(make_gateway, monkeypatch):
    monkeypatch.setattr(known, "RAILS", (*known.RAILS, Voucher()))
    importlib.reload(own_payments)  # it reads the list at import
    home = make_gateway(policy(budget="USD 0.10/day"), start=False).home
    with closing(open_store(home, None)) as store:
        g = Parts(home, PolicySource(home), store)
        await follow_changes(g)
        yield g
        await Lifecycle(g).stop()
        g.upstream.reset()
    monkeypatch.undo()
    importlib.reload(own_payments)


async def test_a_new_rail_is_paid_under_every_rule_for_money(services, origin):
    @origin.route("*")
    async def sell(request):
        if "Voucher" not in request.headers:
            asked = {f"Voucher-{name}": value for name, value in request.query.items()}
            return web.Response(status=402, headers=asked)
        if request.query["id"] == "bad":
            return web.Response(status=402, headers={"Voucher-Error": "torn"})
        return web.Response(text=request.headers["Voucher"], headers={"Voucher-Receipt": "r1"})

    async def get(query, **headers):
        request = Request.of("GET", Target.parse(origin.url(f"/?{query}")), Headers(headers))
        try:
            async with services.pipeline.open(Call(Caller("a"), Door.PROXY, request)) as reply:
                return await reply.read() + await reply.read()
        except Refusal as refusal:
            return refusal

    assert await get("cents=3&id=one") == b"one USD 0.03"
    assert (await get("cents=1&id=one")).reason == "challenge_reused"
    assert (await get("cents=8&id=two")).reason == "over_budget"
    assert (await get("cents=1&id=two", Voucher="mine")).reason == "own_payment"
    [shown] = (await get("cents=1")).fields["offers"]
    assert (shown["rail"], shown["why_not"]) == ("voucher", "It has no id.")
    for reason in ("payment_rejected", "payment_approval"):  # never paid again unasked
        assert (await get("cents=1&id=bad")).reason == reason
    await services.buyer.stop()
    torn, bought = await services.store.read(ledger.listing)
    assert (bought.rail, bought.state, bought.receipt) == ("voucher", "paid", "r1")
    assert bought.delivered_at and torn.cause == "The site answered 402 (torn) with no receipt."
