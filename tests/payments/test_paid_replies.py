"""The store of paid replies, on both engines."""

import json
from types import SimpleNamespace

import pytest

from gateway.model.body import nothing
from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Headers, Reply, Request
from gateway.model.outcome import Outcome, Verdict
from gateway.model.stored_response import StoredResponse
from gateway.model.target import Target
from gateway.payments.paid_replies import PageAddress, PaidReplies, check_not_bought
from gateway.policy.schema import Settings
from gateway.store.tables.purchases import purchases
from gateway.util.clock import Clock
from tests.payments.shop import policy
from tests.payments.test_ledger import order, send  # noqa: F401 (a fixture)

CALL = Call(Caller("default"), Door.FETCH, Request.of("GET", Target.parse("https://a.test/")))
AT = PageAddress(CALL.caller.principal, CALL.target.url)
PAGE = StoredResponse(
    200, "a/b\udc80", b"\0\xff", "/\0", ["a=b"], {"search": "no"}, kept_until=100.0
)


@pytest.fixture
def replica(store):
    """A gateway's view of the one store, at the time `now`."""

    def make(now, **payments):
        settings = Settings.model_validate_json(json.dumps(policy(**payments)))
        return PaidReplies(SimpleNamespace(settings=settings), store, Clock(lambda: now))

    return make


def reply(body):
    headers = Headers([("Set-Cookie", "a=1"), ("Set-Cookie", "b=\udc80")])
    made = Reply(201, "Made", headers, nothing, Verdict(Outcome.WALL, "challenge", "acme", ("x",)))
    made.unread(body)
    return made


async def test_the_store_keeps_any_bytes_for_the_stated_time(store, replica):
    early, late = replica(99), replica(100)
    await early.keep(AT, PAGE)
    assert await replica(99).find(AT) == PAGE
    assert await late.find(AT) is None
    await early.tidy()
    await late.measure()
    assert late.size > 2
    await late.tidy()
    with store.transaction() as conn:
        assert not conn.execute(purchases.select()).all()


async def test_a_lookup_ends_without_paying_once_another_replica_has_the_page(store, replica):
    async with replica(0).lookup(AT, partial=False) as found:
        assert found is None
        await store.write(check_not_bought, CALL, 0)
        await replica(0).keep(AT, PAGE)
        await store.write(check_not_bought, CALL, 0)
        pytest.fail("it would have paid")
    async with replica(0).lookup(AT, partial=False) as found:
        assert found == PAGE


async def test_an_unclaimed_reply_is_given_once_whole_and_in_time(store, replica, order):  # noqa: F811
    payment, sent = send(store, order()), reply(b"\0goods")
    await replica(0, keep_unclaimed="10s").keep_unclaimed("k", payment, sent)
    assert not await replica(10).claim("k") and not await replica(9).claim("other")
    paid, got = await replica(9).claim("k")
    assert (paid, got.status, got.phrase, got.verdict) == (payment, 201, "Made", sent.verdict)
    assert (got.headers, await got.read()) == (sent.headers, b"\0goods")
    assert not await replica(9).claim("k")


async def test_unclaimed_replies_have_a_limit_of_their_own(store, replica, order):  # noqa: F811
    payment, replies = send(store, order()), replica(0, unclaimed_size="1KiB")
    for key in "ab":
        await replies.keep_unclaimed(key, payment, reply(b"x" * 600))
    assert replies.size == 0
    assert not await replies.claim("b") and await replies.claim("a")
    await replies.keep_unclaimed("c", payment, reply(b"x" * 600))
    assert await replies.claim("c")
