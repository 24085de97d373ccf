"""The official x402 facilitator, for both versions, and the official v2 seller."""

import json
import socket
import sys
import threading
from dataclasses import replace

import uvicorn
from fastapi import FastAPI, Request
from x402 import x402FacilitatorSync, x402ResourceServer
from x402.extensions.payment_identifier import (
    PAYMENT_IDENTIFIER,
    declare_payment_identifier_extension,
    extract_payment_identifier,
)
from x402.http import FacilitatorConfig, HTTPFacilitatorClient, PaymentOption
from x402.http.middleware.fastapi import payment_middleware
from x402.http.types import RouteConfig
from x402.mechanisms.evm import FacilitatorWeb3Signer
from x402.mechanisms.evm.exact import ExactEvmServerScheme, register_exact_evm_facilitator
from x402.schemas import parse_payment_payload, parse_payment_requirements

given = json.loads(sys.argv[1])
NETWORK = "eip155:84532"

facilitator, desk = x402FacilitatorSync(), FastAPI()
signer = FacilitatorWeb3Signer(given["gas_key"], given["rpc"])
register_exact_evm_facilitator(facilitator, signer, NETWORK)
one_at_a_time = threading.Lock()  # its transactions share one account


@desk.get("/supported")
def supported():
    return facilitator.get_supported().model_dump(by_alias=True, exclude_none=True)


@desk.post("/{step}")
def verify_or_settle(step: str, body: dict):
    payload = parse_payment_payload(body["paymentPayload"])
    terms = parse_payment_requirements(payload.x402_version, body["paymentRequirements"])
    with one_at_a_time:
        result = {"verify": facilitator.verify, "settle": facilitator.settle}[step](payload, terms)
    return result.model_dump(by_alias=True, exclude_none=True)


def serve(app, descriptor, **tls):
    config = uvicorn.Config(app, log_level="warning", **tls)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


threading.Thread(target=serve, args=(desk, given["facilitator_fd"]), daemon=True).start()

server = x402ResourceServer(HTTPFacilitatorClient(FacilitatorConfig(url=given["facilitator"])))
server.register(NETWORK, ExactEvmServerScheme())
price = PaymentOption(scheme="exact", pay_to=given["payee"], price="$0.01", network=NETWORK)
routes = {
    "GET /paid/upfront": RouteConfig(
        accepts=[replace(price, extra={"paymentFlow": "upfront"})],
        extensions={PAYMENT_IDENTIFIER: declare_payment_identifier_extension(required=True)},
    ),
    "GET /paid/*": RouteConfig(accepts=[price]),
}
shop = FastAPI()
shop.middleware("http")(payment_middleware(routes, server))


@shop.get("/paid/upfront")
def upfront(request: Request):
    payload = request.state.payment_payload
    return {"id": extract_payment_identifier(payload), **payload.accepted.extra}


@shop.get("/paid/{item}")
def paid(item: str):
    return {"bought": item}


serve(shop, given["fd"], ssl_certfile=given["pem"])
