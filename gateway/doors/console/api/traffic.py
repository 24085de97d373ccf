"""The decision log, a page at a time."""

from typing import Annotated

from aiohttp import web
from pydantic import ConfigDict, Field

from gateway.doors.console.replies import query_of
from gateway.model.exchange import Door
from gateway.model.outcome import Outcome
from gateway.model.rules import Kind
from gateway.model.shape import Described
from gateway.model.target import Target, as_url
from gateway.observe.search import Filter, newest_id, search
from gateway.services import Services

RowId = Annotated[int, Field(ge=0, lt=2**63)]


class Query(Described):
    model_config = ConfigDict(extra="forbid", use_enum_values=True, str_strip_whitespace=True)

    agent: str | None = None
    site: str | None = None
    outcome: Outcome | None = None
    kind: Kind | None = None
    door: Door | None = None
    grant: str | None = None
    session: str | None = None
    request_id: str | None = None
    before: RowId | None = None
    after: RowId | None = None
    limit: Annotated[int, Field(ge=1, le=1000)] = 100


def mount(app: web.Application, services: Services) -> None:
    async def traffic(request: web.Request) -> web.Response:
        query = query_of(request, Query)
        fields = query.model_dump(exclude={"before", "after", "limit"})
        fields["site"] = query.site and Target.parse(as_url(query.site)).site
        where = Filter(**fields)
        store = services.rt.store
        newest = await store.read(newest_id)
        before = min(newest + 1, query.before or newest + 1)
        rows = await store.read(search, where, query.limit, before=before, after=query.after)
        return web.json_response({"decisions": rows[::-1], "newest": newest})

    app.router.add_get("/api/traffic", traffic)
