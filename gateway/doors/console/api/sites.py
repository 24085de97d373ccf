"""Each site's outcomes, pace and holds."""

import asyncio
import time
from collections import defaultdict
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from aiohttp import web
from pydantic import ConfigDict, Field

from gateway.doors.console.replies import Rejected, body_of, query_of
from gateway.model.exchange import Door
from gateway.model.shape import Described
from gateway.model.target import Target, as_url
from gateway.observe.search import newest_id
from gateway.pacing import holds
from gateway.services import Services
from gateway.store.tables.decisions import decisions

MOST_COUNTED = 100_000
_MOST_SITES = 200
_REST = 20  # a count is reused for this many times as long as it took
_c = decisions.c


class Query(Described):
    model_config = ConfigDict(extra="forbid")

    hours: Annotated[int, Field(ge=1, le=24 * 30)] = 24


class OneHold(Described):
    model_config = ConfigDict(extra="forbid")

    scope: Literal["site", "assets", "api"]
    place: Annotated[str, Field(pattern=r"^[!-~]+$")]
    credential: Annotated[str, Field(pattern=r"^[!-~]*$")] = ""


class Clear(Described):
    model_config = ConfigDict(extra="forbid")

    site: str | None = None
    hold: OneHold | None = None

    def chosen(self) -> Target | holds.HoldKey:
        if self.hold and self.site is None:
            return holds.HoldKey(**self.hold.model_dump())
        if self.site is not None and not self.hold:
            return Target.parse(as_url(self.site))
        raise Rejected(400, "bad_request", "Give either one `hold` or a whole `site`.")


def tally(conn: sa.Connection, since: float, most: int = MOST_COUNTED) -> dict[str, Any]:
    """Outcomes by site since a time, or in the newest `most` records if that is fewer."""
    floor = newest_id(conn) - most
    # `+ 0` keeps the planner on the range of ids, which is the one that is bounded.
    counted = (_c.id > floor, _c.at + 0 >= since, _c.door != Door.ROBOTS.value)
    key = (_c.site + "", _c.outcome + "")
    query = sa.select(*key, sa.func.count(), sa.func.max(_c.at)).where(*counted)
    sites: dict[str, dict[str, Any]] = defaultdict(
        lambda: {"requests": 0, "outcomes": {}, "last_request_at": 0}
    )
    for site, outcome, count, last in conn.execute(query.group_by(sa.text("1, 2"))):
        row = sites[site]
        row["requests"] += count
        row["outcomes"][outcome] = count
        row["last_request_at"] = max(row["last_request_at"], last)
    beyond = conn.scalar(sa.select(_c.at).where(_c.id <= floor).order_by(_c.id.desc()).limit(1))
    busiest = sorted(sites.items(), key=lambda item: (-item[1]["requests"], item[0]))
    return {
        "sites": [{"site": site, **row} for site, row in busiest[:_MOST_SITES]],
        "more_sites": max(0, len(sites) - _MOST_SITES),
        "counted_from": beyond if beyond is not None and beyond > since else None,
    }


def mount(app: web.Application, services: Services) -> None:
    rt = services.rt
    kept: dict[int, tuple[float, dict[str, Any]]] = {}
    turn = asyncio.Lock()

    async def counts(hours: int) -> dict[str, Any]:
        async with turn:
            began = time.monotonic()
            if hours not in kept or kept[hours][0] <= began:
                found = await rt.store.read(tally, rt.clock.now() - hours * 3600)
                kept[hours] = (began + min(5, (time.monotonic() - began) * _REST), found)
            return kept[hours][1]

    async def listing(request: web.Request) -> web.Response:
        found, now = await counts(query_of(request, Query).hours), rt.clock.now()
        paces = {row["site"]: row for row in services.pacer.snapshot()}
        shown = ("per_second", "burst", "crawl_delay", "queued", "in_flight")
        sites = [
            row | {"pace": (pace := paces.get(row["site"])) and {key: pace[key] for key in shown}}
            for row in found["sites"]
        ]
        held = [hold.describe(now) for hold in await rt.store.read(holds.list_holds, now)]
        return web.json_response(found | {"sites": sites, "holds": held[:_MOST_SITES]})

    async def clear(request: web.Request) -> web.Response:
        target = (await body_of(request, Clear)).chosen()
        lifted = await rt.store.write(holds.clear_holds, rt.clock.now(), target)
        await rt.changes.sync()
        return web.json_response({"cleared": len(lifted)})

    app.router.add_get("/api/sites", listing)
    app.router.add_post("/api/holds/clear", clear)
