"""`POST /v1/sessions/ID/ACTION`, and asking for a person."""

from aiohttp import web
from pydantic import Field

from gateway.browser.actions.report import PageReport
from gateway.browser.actions.verbs import ACTIONS, Action, Shape
from gateway.doors.problems import label
from gateway.doors.rest.api import caller_of
from gateway.doors.rest.approvals import Approval
from gateway.doors.rest.openapi import described
from gateway.fetch.shapes import parse
from gateway.model.call import new_id
from gateway.model.caller import Caller
from gateway.model.message import Headers
from gateway.model.outcome import Verdict
from gateway.services import Services


class PersonWanted(Shape):
    reason: str | None = Field(None, max_length=500)
    """What the person is to do, and why. They see it as your words."""
    url: str | None = Field(None, max_length=16_384)
    """The page to open for them. By default, the session's last."""


class HandOverTicket(Approval):
    approval_id: str
    """The same as `id`."""


async def ask_person(
    services: Services, caller: Caller, session_id: str, asked: PersonWanted, wait: str
) -> HandOverTicket:
    ticket = await services.handovers.ask(caller, session_id, asked.reason, asked.url)
    note = f"A person has been asked, and the session is locked. Tell your user, and {wait}."
    return HandOverTicket.model_validate(
        ticket.for_agent() | {"approval_id": ticket.id, "note": note}
    )


def mount(app: web.Application, services: Services) -> None:
    def add(name: str, kind: type[Action]) -> None:
        @described(name, body=kind, returns=PageReport)
        async def act(request: web.Request) -> web.Response:
            action = parse(kind, (await request.read()).strip() or b"{}")
            which = request.match_info["id"]
            async with services.pool.existing(caller_of(request), which) as session:
                page = await services.actions.run(session, action)
            headers = Headers({"Cache-Control": "no-store"})
            label(headers, Verdict(page.outcome, page.reason or ""), new_id())
            return web.json_response(text=page.model_dump_json(), headers=headers)

        act.__doc__ = kind.__doc__
        app.router.add_post(f"/v1/sessions/{{id}}/{name}", act)

    @described("ask_for_person", body=PersonWanted, returns=HandOverTicket)
    async def ask(request: web.Request) -> web.Response:
        """Hand the session to a person, for a sign-in, a check or a consent page.

        The session is locked until they finish, and its tabs are closed.
        """
        asked = parse(PersonWanted, (await request.read()).strip() or b"{}")
        wait = "wait on GET /v1/approvals/{approval_id}?wait=60"
        ticket = await ask_person(
            services, caller_of(request), request.match_info["id"], asked, wait
        )
        return web.json_response(ticket.model_dump(), headers={"Cache-Control": "no-store"})

    @described("withdraw_handover", status=204)
    async def withdraw(request: web.Request) -> web.Response:
        """Take back the request for a person. Nothing that one has done so far is kept."""
        await services.handovers.withdraw(caller_of(request), request.match_info["id"])
        return web.Response(status=204)

    for name, kind in ACTIONS.items():
        add(name, kind)
    app.router.add_post("/v1/sessions/{id}/handover", ask)
    app.router.add_delete("/v1/sessions/{id}/handover", withdraw)
