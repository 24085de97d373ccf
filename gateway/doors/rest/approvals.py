"""`GET /v1/approvals/ID`: an agent looks at, or waits on, its own ticket."""

from aiohttp import web

from gateway.approvals.model import State, TicketKind
from gateway.doors.rest.api import caller_of
from gateway.doors.rest.openapi import described
from gateway.model.caller import Caller
from gateway.model.outcome import bad_request
from gateway.model.shape import Described
from gateway.policy.schema.values import parse_duration
from gateway.services import Services


class Waiting(Described):
    wait: float = 0
    """Seconds to wait for a decision. The reply comes as soon as there is one."""


class Approval(Described):
    id: str
    kind: TicketKind
    state: State
    summary: str
    method: str
    url: str
    grants: list[str]
    reason: str | None
    """What the person who decided wrote."""
    created_at: float
    expires_at: float
    """When a waiting ticket lapses, or the time by which an approval must be used."""
    decided_at: float | None
    note: str
    """What a model should do next."""


async def wait_for(services: Services, caller: Caller, ticket_id: str, seconds: float) -> Approval:
    ticket = await services.inbox.wait(caller, ticket_id, seconds)
    ticket = await services.handovers.settled(ticket)
    services.callers.verify(caller)  # it may have been revoked while it waited
    return Approval(**ticket.for_agent())


def mount(app: web.Application, services: Services) -> None:
    @described("get_approval", query=Waiting, returns=Approval)
    async def show(request: web.Request) -> web.Response:
        """Look at one of your approvals, or wait for a person to decide it."""
        try:
            seconds = parse_duration(request.query.get("wait") or 0)
        except ValueError:
            raise bad_request("bad_wait", "`wait` must be seconds, such as 60.") from None
        approval = await wait_for(services, caller_of(request), request.match_info["id"], seconds)
        return web.json_response(approval.model_dump(), headers={"Cache-Control": "no-store"})

    app.router.add_get("/v1/approvals/{id}", show)
