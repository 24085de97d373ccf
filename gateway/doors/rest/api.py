"""The agents' API: authentication, and refusals as problem documents, for every `/v1` route."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from gateway.auth.admission import check_share, overloaded
from gateway.auth.refusals import Unauthenticated
from gateway.doors.problems import badly_framed, label, problem_response
from gateway.doors.proxy.connection import Connection
from gateway.model.call import Call, Door, new_id
from gateway.model.caller import Caller
from gateway.model.message import Request
from gateway.model.outcome import OK, Outcome, Refusal, bad_request, verdict_of_status
from gateway.model.target import Target
from gateway.pipeline.runner import internal_error
from gateway.services import Services

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_CALLER = web.RequestKey("caller", Caller)
_OWN_SECRET = "/cdp/"  # CDP clients take only a URL, so the URL holds the credential
_PUBLIC = "/v1/openapi.json"


def caller_of(request: web.Request) -> Caller:
    return request[_CALLER]


def api_app(services: Services) -> web.Application:
    """An application with no routes yet, which each door's `mount` adds."""
    active: Counter[str] = Counter()  # by agent; each holds a connection that cannot give way

    async def authenticated(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith(_OWN_SECRET) or request.path == _PUBLIC:
            return await handler(request)
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        bearer = token.strip() if scheme.lower() == "bearer" else None
        try:
            caller = request[_CALLER] = await services.callers.authenticate(bearer)
        except Unauthenticated as refusal:
            if not bearer:  # MCP clients ask once with none
                raise
            return problem_response(refusal, _recorded(services, request, refusal))
        transport = request.transport
        if transport is None:
            raise asyncio.CancelledError
        if isinstance(request.protocol, Connection):
            request.protocol.charge_to(caller.agent)
        most = request.client_max_size
        room = 0 if request.content.is_eof() else min(request.content_length or most, most)
        lease = services.body_budget.lease(caller.agent, room)
        unwatch = services.callers.watch(caller, transport.abort)
        active[caller.agent] += 1
        try:
            if (total := active.total()) > (most := services.rt.settings.limits.requests):
                raise overloaded("requests", most)
            check_share("requests", most, total, caller.agent, active[caller.agent])
            return await handler(request)
        finally:
            active[caller.agent] -= 1
            lease.release()
            unwatch()

    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await authenticated(request, handler)
        except Refusal as refusal:
            response = problem_response(refusal)
        except web.HTTPError as error:
            response = problem_response(_refusal_of(error))
            if "Allow" in error.headers:
                response.headers["Allow"] = error.headers["Allow"]
        except (web.RequestPayloadError, HttpProcessingError):
            response = problem_response(badly_framed())
        except (web.HTTPException, ConnectionError):
            raise
        except Exception:
            response = problem_response(internal_error(new_id()))
        if request.writer.output_size:
            raise ConnectionAbortedError("the reply failed after it had begun")
        return response

    app = web.Application(
        middlewares=[answer], client_max_size=services.rt.settings.limits.kept_body
    )
    app.on_response_prepare.append(_label)
    return app


def _recorded(services: Services, request: web.Request, refusal: Unauthenticated) -> Call:
    """Put a refused token in the decision log, as the proxy does."""
    target = Target.parse(services.rt.replica.agents_url)._replace(raw=request.rel_url.raw_path)
    door = Door.MCP if request.path == "/mcp" else Door.FETCH
    call = Call(refusal.caller or Caller("-"), door, Request.of(request.method, target))
    services.pipeline.refused(call, refusal)
    return call


async def _label(_request: web.Request, response: web.StreamResponse) -> None:
    if "Doorstep-Outcome" not in response.headers:
        verdict = OK if response.status < 400 else verdict_of_status(response.status)
        label(response.headers, verdict, new_id())


def _refusal_of(error: web.HTTPError) -> Refusal:
    if error.status == 404:
        return Refusal(Outcome.NOT_FOUND, "no_such_route", f"No such route. See {_PUBLIC}.")
    if error.status == 413:
        return bad_request("body_too_large", "The body is over limits.kept_body.", 413)
    return bad_request("bad_request", f"{error.reason}. See {_PUBLIC}.", error.status)
