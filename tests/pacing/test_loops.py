import pytest

from gateway.model.outcome import Outcome
from tests.harness.world import ASSET, Page, on_fake_clock

FREE = "defaults: {rate: unlimited}\nsites: [{match: api.test, kind: api}]"


async def thrice(gateway, *args, **options):
    for _ in range(3):
        assert not (await gateway.get(*args, **options)).refusal


@pytest.mark.parametrize(
    ("page", "outcome"),
    [
        *((Page(403), "wall"), (Page(401), "login"), (Page(404), "not_found")),
        (Page(outcome=Outcome.WALL), "wall"),
    ],
)
@on_fake_clock
async def test_the_fourth_is_answered_locally_for_a_while(world, page, outcome):
    world.pages["*"] = page
    gateway = await world.gateway(FREE)
    await thrice(gateway)
    result = await gateway.get(after=10)
    assert (result.said, result.refusal.retry_after) == ((outcome, "loop_breaker"), 20)
    assert "3 times in a row, so it was not sent" in result.refusal.detail
    assert (await gateway.get(after=20)).said == page.status
    assert (await gateway.get()).refusal.retry_after == 30
    assert len(world.arrivals()) == 4


@pytest.mark.parametrize(
    "change",
    [
        *({"agent": "b"}, {"method": "PUT"}, {"url": "/?x"}, {"body": b"other"}),
        *({"headers": {name: "new"}} for name in ("Cookie", "Authorization")),
    ],
)
@on_fake_clock
async def test_any_difference_makes_another_request(world, change):
    world.pages["*"] = Page(403)
    gateway = await world.gateway(FREE)
    same = {"method": "POST", "body": b"same"}
    await thrice(gateway, **same)
    assert (await gateway.get(**same | change)).said == 403
    assert (await gateway.get(**same)).said == ("wall", "loop_breaker")


@pytest.mark.parametrize(
    ("page", "options"),
    [
        *((Page(402), {}), (Page(402, outcome=Outcome.PAYWALL), {}), (Page(500), {})),
        (Page(outcome=Outcome.LOGIN), {}),
        (Page(404), {"url": "https://api.test/"}),
        (Page(404), {"headers": ASSET}),
    ],
)
@on_fake_clock
async def test_what_never_counts(world, page, options):
    world.pages["*"] = page
    gateway = await (await world.gateway(FREE)).browse()
    await thrice(gateway, **options)
    await thrice(gateway, **options)


@on_fake_clock
async def test_what_ends_a_streak(world):
    answers = iter([404, 404, 200, 404, 404, 404, 201, 404, 404, 404, 200])
    world.pages["*"] = lambda _: Page(next(answers))
    gateway = await world.gateway(FREE)
    await thrice(gateway)
    await thrice(gateway)
    await gateway.get(method="PUT", body=b"made")
    await thrice(gateway)
    assert (await gateway.get()).refusal
    gateway.services.loops.clear("default", "a.test")
    assert (await gateway.get()).said == 200
