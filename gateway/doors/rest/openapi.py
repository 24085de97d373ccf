"""`GET /v1/openapi.json`, built from the routes themselves so that it cannot fall behind."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from typing import Any, Literal, TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict
from pydantic.json_schema import models_json_schema

from gateway import __version__
from gateway.model.outcome import Outcome
from gateway.model.shape import Described
from gateway.services import Services

Handler = TypeVar("Handler", bound=Callable[..., Any])
Model = type[BaseModel]


class Problem(Described):
    """Every reply but a success (RFC 9457). It never holds text from the site."""

    model_config = ConfigDict(
        extra="allow",
    )

    type: str
    title: str
    status: int
    outcome: Outcome
    reason: str
    """A fixed word for the cause."""
    source: Literal["site", "gateway"]
    detail: str
    """What happened."""
    note: str
    """What a model should do, and tell its user."""
    url: str | None
    request_id: str
    mend: str | None = None
    """What the operator can do about it."""
    rule: str | None = None
    hint: str | None = None
    vendor: str | None = None
    upstream_status: int | None = None
    retry_after: int | None = None
    """Seconds."""
    approval_id: str | None = None
    offers: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Operation:
    name: str
    body: Model | None
    query: Model | None
    returns: Model | str | None
    status: int


def described(
    name: str,
    *,
    body: Model | None = None,
    query: Model | None = None,
    returns: Model | str | None = None,
    status: int = 200,
) -> Callable[[Handler], Handler]:
    """Describe a `/v1` handler. `name` is its operationId, and its docstring is the summary.

    `returns` is the reply's model, or its media type, or None when it has no body.
    """

    def mark(handler: Handler) -> Handler:
        vars(handler)["operation"] = Operation(name, body, query, returns, status)
        return handler

    return mark


def mount(app: web.Application, services: Services) -> None:
    built = cache(lambda: description(app))

    @described("describe_api", returns="application/json")
    async def serve(request: web.Request) -> web.Response:
        """This description."""
        return web.json_response(built())

    app.router.add_get("/v1/openapi.json", serve)


def undescribed(app: web.Application) -> list[str]:
    return [f"{method} {path}" for method, path, handler in _routes(app) if not _of(handler)]


def description(app: web.Application) -> dict[str, Any]:
    found = [(m, path, h, op) for m, path, h in _routes(app) if (op := _of(h))]
    wanted: list[tuple[Model, Literal["validation", "serialization"]]]
    wanted = [(Problem, "serialization")]
    wanted += [(op.body, "validation") for *_, op in found if op.body]
    wanted += [(op.returns, "serialization") for *_, op in found if isinstance(op.returns, type)]
    refs, schemas = models_json_schema(wanted, ref_template="#/components/schemas/{model}")
    paths: dict[str, dict[str, Any]] = {}
    for method, path, handler, op in found:
        summary, _, more = (inspect.getdoc(handler) or op.name).partition("\n\n")
        success: dict[str, Any] = {"description": HTTPStatus(op.status).phrase}
        if isinstance(op.returns, str):
            success["content"] = {op.returns: {}}
        elif op.returns:
            success["content"] = {"application/json": {"schema": refs[op.returns, "serialization"]}}
        refused = {"application/problem+json": {"schema": refs[Problem, "serialization"]}}
        entry = paths.setdefault(path, {})[method.lower()] = {
            "operationId": op.name,
            "summary": summary,
            **({"description": more} if more else {}),
            "parameters": _parameters(path, op.query),
            "responses": {
                str(op.status): success,
                "default": {"description": "Any outcome but `ok`", "content": refused},
            },
        }
        if op.body:
            content = {"application/json": {"schema": refs[op.body, "validation"]}}
            entry["requestBody"] = {"required": True, "content": content}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Doorstep agents' API", "version": __version__},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {
                "token": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "An agent's or grant's",
                }
            },
        },
    }


def _of(handler: object) -> Operation | None:
    return getattr(handler, "operation", None)


def _routes(app: web.Application) -> Iterator[tuple[str, str, object]]:
    for route in app.router.routes():
        path = route.resource.canonical if route.resource else ""
        if path.startswith("/v1/") and route.method != "HEAD":
            yield route.method, path, route.handler


def _parameters(path: str, query: Model | None) -> list[dict[str, Any]]:
    listed = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", path)
    ]
    schema = query.model_json_schema() if query else {}
    for name, shape in schema.get("properties", {}).items():
        required = name in schema.get("required", ())
        listed.append({"name": name, "in": "query", "required": required, "schema": shape})
    return listed
