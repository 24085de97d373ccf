"""`/v1/sessions`: sticky browser sessions, and their files."""

import asyncio
from pathlib import Path
from typing import Literal

from aiohttp import web
from pydantic import ConfigDict, ValidationError

from gateway.browser import files, records
from gateway.browser.profile import Profile
from gateway.browser.records import Record
from gateway.browser.storage_state import StorageState, load_state
from gateway.doors.peers import forwarding
from gateway.doors.rest import actions, controls
from gateway.doors.rest.api import caller_of
from gateway.doors.rest.cdp import cdp_url
from gateway.doors.rest.openapi import described
from gateway.model.outcome import Outcome, Refusal, bad_request
from gateway.model.shape import Described
from gateway.services import Services


class _Model(Described):
    model_config = ConfigDict(
        extra="forbid",
    )


class NewSession(_Model):
    name: str = "default"
    """The same agent and name give the same session. An existing session's id works too."""
    storage_state: StorageState | None = None
    """Replaces the session's cookies, and its storage for the origins that it names."""


class LastPage(_Model):
    url: str
    """Without its query's values."""
    outcome: Outcome
    reason: str | None
    vendor: str | None
    request_id: str
    approval_id: str | None


class SessionInfo(_Model):
    id: str
    name: str
    agent: str
    grant: str | None
    """The grant that owns it, if the agent itself does not."""
    cdp_url: str
    """For `connect_over_cdp`. It is a credential, and lasts as long as the token that got it."""
    state: Literal["running", "stopped", "locked"]
    """A stopped browser starts when it is next used. A locked one is with a person."""
    needs_person: bool
    """The last navigation ended in `wall`, `login` or `consent`."""
    page: LastPage | None
    """How the last navigation ended."""
    created_at: float
    used_at: float


class SessionList(_Model):
    sessions: list[SessionInfo]


class SessionFile(_Model):
    name: str
    size: int


class FileList(_Model):
    files: list[SessionFile]


def _read(body: bytes) -> NewSession:
    try:
        return NewSession.model_validate_json(body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
    except ValidationError as invalid:
        first = invalid.errors()[0]
        where = ".".join(map(str, first["loc"]))[:200] or "The body"
        raise bad_request("bad_request", f"{where}: {first['msg']}.") from None


def mount(app: web.Application, services: Services) -> None:
    rt, pool = services.rt, services.pool

    def info(request: web.Request, record: Record) -> dict[str, object]:
        url = cdp_url(request, services, caller_of(request), record.id)
        return record.status(rt.clock.now()) | {"cdp_url": url}

    def reply(body: object) -> web.Response:
        return web.json_response(body, headers={"Cache-Control": "no-store"})

    @described("create_session", body=NewSession, returns=SessionInfo)
    async def create(request: web.Request) -> web.Response:
        """Get the browser session of this name, making it if there is none."""
        caller, wanted = caller_of(request), _read(await request.read())
        session = await pool.open(caller, wanted.name)
        if wanted.storage_state:
            async with pool.hold(session, caller):
                await load_state(pool.playwright, session, wanted.storage_state)
        return reply(info(request, session.record))

    @described("list_sessions", returns=SessionList)
    async def list_all(request: web.Request) -> web.Response:
        """List the caller's browser sessions."""
        found = await rt.store.read(records.visible, caller_of(request))
        return reply({"sessions": [info(request, pool.current(record)) for record in found]})

    @described("get_session", returns=SessionInfo)
    async def get(request: web.Request) -> web.Response:
        """A session's status. This does not start its browser."""
        return reply(info(request, await pool.find(caller_of(request), request.match_info["id"])))

    @described("delete_session", status=204)
    async def delete(request: web.Request) -> web.Response:
        """Delete a session with its cookies, storage and files."""
        await pool.delete(caller_of(request), request.match_info["id"])
        return web.Response(status=204)

    app.middlewares.append(forwarding(rt))
    app.router.add_post("/v1/sessions", create)
    app.router.add_get("/v1/sessions", list_all)
    app.router.add_get("/v1/sessions/{id}", get)
    app.router.add_delete("/v1/sessions/{id}", delete)
    _mount_files(app, services)
    actions.mount(app, services)
    controls.mount(app, services)


def _mount_files(app: web.Application, services: Services) -> None:
    """Replicas share the home, so any of them serves these."""

    async def folder_of(request: web.Request) -> Path:
        services.pool.admit(caller := caller_of(request))
        record = await services.pool.find(caller, request.match_info["id"])
        if record.lease_until > services.rt.clock.now():
            record.check_unlocked()
        return Profile(services.rt.home, record.id).files

    async def existing(request: web.Request) -> Path:
        path = files.path_of(await folder_of(request), request.match_info["name"])
        if not await asyncio.to_thread(path.is_file):
            raise Refusal(Outcome.NOT_FOUND, "no_file", "The session has no file of that name.")
        return path

    @described("list_session_files", returns=FileList)
    async def list_all(request: web.Request) -> web.Response:
        """List a session's downloads and uploads."""
        sizes = await asyncio.to_thread(files.listing, await folder_of(request))
        shown = [{"name": n, "size": s} for n, s in sizes.items() if not n.startswith(files.PART)]
        return web.json_response({"files": shown})

    @described("get_session_file", returns="application/octet-stream")
    async def get(request: web.Request) -> web.StreamResponse:
        """Read one of a session's files."""
        # Not a FileResponse, which would serve NAME.gz in the place of NAME.
        file = await asyncio.to_thread(open, await existing(request), "rb")
        headers = {"X-Content-Type-Options": "nosniff", "Content-Disposition": "attachment"}
        return web.Response(body=file, content_type="application/octet-stream", headers=headers)

    @described("put_session_file", returns=SessionFile)
    async def put(request: web.Request) -> web.Response:
        """Store the body as a file that the session's pages can be given."""
        path = files.path_of(await folder_of(request), request.match_info["name"])
        limit = services.rt.settings.browser.max_files
        size = await files.receive(path, request.content.iter_any(), limit)
        return web.json_response({"name": path.name, "size": size})

    @described("delete_session_file", status=204)
    async def delete(request: web.Request) -> web.Response:
        """Delete one of a session's files."""
        await asyncio.to_thread((await existing(request)).unlink, missing_ok=True)
        return web.Response(status=204)

    app.router.add_get("/v1/sessions/{id}/files", list_all)
    one = "/v1/sessions/{id}/files/{name:[^/]+}"
    app.router.add_get(one, get)
    app.router.add_put(one, put)
    app.router.add_delete(one, delete)
