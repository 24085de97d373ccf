"""The cache's row in `explain`."""

import pytest

from tests.harness.world import Page, on_fake_clock


async def row(gateway, **request):
    said = await gateway.services.pipeline.explain(gateway.call("/page", **request), offline=True)
    (step,) = (step for step in said.steps if step.stage == "cache")
    return step


@pytest.mark.parametrize(
    ("policy", "sent", "verdict", "words"),
    [
        ("", {}, "pass", "A copy is shared"),
        ("cache: {enabled: false}", {}, "skip", "It is off"),
        ("", {"method": "POST"}, "skip", "Only a GET"),
        ("sites: [{match: a.test, kind: tunnel}]", {}, "skip", "that can be seen"),
        ("", {"headers": {"Cookie": "id=1"}}, "skip", "a cookie"),
        ("", {"headers": {"Range": "bytes=0-1"}}, "skip", "a range"),
        ("", {"headers": {"Accept": "text/event-stream"}}, "skip", "an event stream"),
    ],
)
@on_fake_clock
async def test_it_says_whether_a_request_may_use_the_cache(world, policy, sent, verdict, words):
    step = await row(await world.gateway(policy), **sent)
    assert (step.verdict, bool(step.rule), world.seen) == (verdict, words == "It is off", [])
    assert words in step.detail


@on_fake_clock
async def test_it_knows_of_a_signed_in_connection(world):
    world.pages["/page"] = Page(headers={"Cache-Control": "max-age=600"})
    gateway = await world.gateway()
    await gateway.get("/page", headers={"Authorization": "NTLM abc"})
    step = await row(gateway)
    assert (step.verdict, "NTLM" in step.detail) == ("skip", True)
