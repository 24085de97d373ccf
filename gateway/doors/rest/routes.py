"""A route for each operation: its request becomes the input, and its output the reply."""

import json
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from gateway.doors.heartbeat import Heartbeat, event
from gateway.doors.problems import document_of, label
from gateway.doors.rest.api import hold_reply, invocation_of
from gateway.model.message import Headers
from gateway.model.outcome import Refusal
from gateway.model.validation import parse
from gateway.operations.declaration import Operation, Operations, Progress, is_model

FILE_TYPE = "application/octet-stream"


def mount(app: web.Application, operations: Operations) -> None:
    app.add_routes(web.route(each.method, each.path, _handler(each)) for each in operations)


def _handler(operation: Operation) -> Handler:
    names = operation.path_names

    async def handle(request: web.Request) -> web.StreamResponse:
        given: list[object] = [request.match_info[name] for name in names]
        if operation.input:
            given.append(await _input(operation, request))
        who = invocation_of(request)
        heartbeat = Heartbeat(request, who.progress)
        who.progress.on_start = partial(heartbeat.start, partial(_progress, who.progress))
        try:
            with heartbeat:
                response = _reply(operation, request, await operation.perform(who, *given))
        except Refusal as refusal:
            if not heartbeat.begun:
                raise
            return await heartbeat.finish("result", json.dumps(document_of(refusal)).encode())
        finally:
            who.progress.on_start = None  # a cycle, which would keep the request and its reply
        if not heartbeat.begun:
            return response
        assert isinstance(response.body, bytes)
        return await heartbeat.finish("result", response.body)

    return handle


def _progress(progress: Progress, _beat: int) -> bytes:
    return event("progress", json.dumps({"done": progress.done, "total": progress.total}).encode())


async def _input(operation: Operation, request: web.Request) -> object:
    if not is_model(operation.input):
        return request.content.iter_any()
    if operation.method == "GET":
        return parse(operation.input, request.query)
    body = (await request.read()).removeprefix(b"\xef\xbb\xbf").strip()
    if operation.optional_body and not body:
        body = b"{}"
    return parse(operation.input, body)


def _reply(operation: Operation, request: web.Request, output: object) -> web.Response:
    if output is None:
        return web.Response(status=204)
    headers = Headers({"Cache-Control": "no-store"})
    if isinstance(output, dict):
        return web.json_response(output, headers=headers)
    if not isinstance(output, BaseModel):
        # Not a FileResponse, which would serve NAME.gz in the place of NAME.
        headers.update({"X-Content-Type-Options": "nosniff", "Content-Disposition": "attachment"})
        return web.Response(body=output, content_type=FILE_TYPE, headers=headers)
    if operation.labels:
        verdict, request_id, more = operation.labels(output)
        headers.update(more)
        label(headers, verdict, request_id)
    response = web.json_response(text=output.model_dump_json(), headers=headers)
    hold_reply(request, response.content_length or 0)
    return response
