"""The console's live view between replicas.

Replicas know only each other's agents' port. What passes holds a person's keys and screen, so it
is sealed both ways with a key made from the operator's secret, which no agent has.
"""

import base64
import hmac
import json
from functools import cache
from typing import Any

import aiohttp
from aiohttp import web
from cryptography.fernet import Fernet, InvalidToken

from gateway.browser.errors import OwnedByPeer
from gateway.browser.handover.controls import Order
from gateway.doors.peers import pin
from gateway.model.outcome import Outcome, Refusal
from gateway.services import Services

_PATH = "/cdp/operator"  # under /cdp/, where a request brings a credential of its own
_GOOD_SECONDS = 30


def mount(app: web.Application, services: Services) -> None:
    rt = services.rt

    @cache
    def seal() -> Fernet:
        key = hmac.digest(rt.home.operator_secret().encode(), b"live view", "sha256")
        return Fernet(base64.urlsafe_b64encode(key))

    async def serve(request: web.Request) -> web.Response:
        try:
            order = Order.model_validate_json(seal().decrypt(await request.read(), _GOOD_SECONDS))
        except InvalidToken:
            raise web.HTTPNotFound from None
        try:
            answer: dict[str, Any] = {"done": await services.controls.here(order)}
        except Refusal as refusal:
            answer = {"refused": [refusal.reason, str(refusal), None, refusal.status]}
        return web.Response(body=seal().encrypt(json.dumps(answer).encode()))

    async def relay(owned: OwnedByPeer, order: Order) -> dict[str, Any]:
        url = owned.peer_url.rstrip("/") + _PATH
        sealed = seal().encrypt(order.model_dump_json().encode())
        tls = pin(rt.replica.tls_cert) if rt.replica.tls_cert else True
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(120, connect=5)) as client,
                client.post(url, data=sealed, ssl=tls, allow_redirects=False) as reply,
            ):
                answer = json.loads(seal().decrypt(await reply.read()))
        except (aiohttp.ClientError, TimeoutError, InvalidToken):
            raise owned from None
        if "refused" in answer:
            raise Refusal(Outcome.ERROR, *answer["refused"])
        return dict(answer["done"])

    services.controls.relay = relay
    if rt.store.shared:
        app.router.add_post(_PATH, serve)
