"""A site that names an x402 price and takes any signed payment for it."""

import base64
import json
import os

from aiohttp import web

from gateway.payments.wallet import Wallet, WalletKey

PAYEE = "0x209693Bc6afc0C5328bA36FaF03C514EF312287C"
USDC = "0x036CbD53842c5426634e7929541eC2318f3dCF7e"
PAYMENTS = {"budget": "USD 5/day", "x402": {"networks": ["base-sepolia"]}}


def give_wallet(gateway):
    Wallet(gateway.home).create(WalletKey.of(os.urandom(32)), None)


def _encoded(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def priced(origin, path, micros, *, host=None, receipt=True):
    terms = {
        "scheme": "exact",
        "network": "eip155:84532",
        "asset": USDC,
        "payTo": PAYEE,
        "amount": str(micros),
        "maxTimeoutSeconds": 60,
        "extra": {"name": "USDC", "version": "2"},
    }

    def answer(request):
        if "PAYMENT-SIGNATURE" not in request.headers:
            asked = _encoded({"x402Version": 2, "accepts": [terms]})
            return web.json_response({}, status=402, headers={"PAYMENT-REQUIRED": asked})
        if not receipt:
            return web.Response(status=500)
        settled = _encoded({"success": True, "transaction": "0x" + os.urandom(32).hex()})
        return web.json_response({"bought": path}, headers={"PAYMENT-RESPONSE": settled})

    origin.route(path, answer, host=host)
    return origin.url(path, host)
