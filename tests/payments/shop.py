"""A seller that tests can script, and a buyer's view of a gateway."""

import base64
import inspect
import json
import ssl
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

from aiohttp import web
from eth_account import Account

from gateway.approvals import tickets
from gateway.payments import ledger
from gateway.payments.wallet import Wallet, WalletKey
from gateway.policy.schema.approvals import Approvals
from tests.harness import wait_for
from tests.harness.origin import Origin

USDC = "0x036CbD53842c5426634e7929541eC2318f3dCF7e"
PATH_USD = "0x20c0000000000000000000000000000000000000"
PAYEE = "0x" + "ab" * 20
PAYING = ("PAYMENT-SIGNATURE", "X-PAYMENT", "crawler-exact-price", "Payment-Authorization")


def encode(value):
    return base64.b64encode(json.dumps(value).encode()).decode()


def decode(text):
    return json.loads(base64.urlsafe_b64decode(text + "=="))


def terms(**changes):
    return {
        "scheme": "exact",
        "network": "eip155:84532",
        "amount": "10000",
        "asset": USDC,
        "payTo": PAYEE,
        "maxTimeoutSeconds": 600,
        "extra": {"name": "USDC", "version": "2"},
        **changes,
    }


def asking(*accepts, **more):
    return {"PAYMENT-REQUIRED": encode({"x402Version": 2, "accepts": accepts or [terms()], **more})}


def challenge(request=None, **changes):
    details = {"chainId": 84532, "credentialTypes": ["authorization"]}
    asked = {"amount": "10000", "currency": USDC, "recipient": PAYEE, "methodDetails": details}
    values = {"id": "c1", "realm": "shop", "method": "evm", "intent": "charge"}
    values |= {"request": encode(asked | (request or {})).rstrip("="), **changes}
    return "Payment " + ", ".join(f'{name}="{value}"' for name, value in values.items())


def tempo_challenge(request=None, details=None, **changes):
    asked = {"currency": PATH_USD, "methodDetails": {"chainId": 42431} | (details or {})}
    return challenge(asked | (request or {}), method="tempo", **changes)


def billed_terms(**changes):
    """Cloudflare's, as x402's specification has them."""
    stated = {"scheme": "batch-settlement", "network": "cloudflare:402", "payTo": "merchant"}
    return stated | {"amount": "1", "asset": "USD", "extra": {"version": "1.0.0"}, **changes}


SIGNATURES = {
    "http-message-signatures": {"info": {"signatureSchemes": ["ed25519"], "tags": ["web-bot-auth"]}}
}
BILLED = {"PAYMENT-RESPONSE": encode({"success": True, "transaction": ""})}
RECEIPT = {"PAYMENT-RESPONSE": encode({"success": True, "transaction": "0xfeed"})}


def goods(_request=None):
    return web.Response(text="The goods", headers=RECEIPT)


def policy(**payments):
    """A policy that pays up to USD 1 unasked. None takes a key out."""
    usual = {"budget": "USD 5/day", "ask_above": "USD 1", "x402": {"networks": ["base-sepolia"]}}
    return {"payments": {k: v for k, v in (usual | payments).items() if v is not None}}


def credential(headers):
    authorization = headers.get("Authorization", "")
    mpp = authorization if authorization.startswith("Payment ") else None
    return next((headers[name] for name in PAYING if name in headers), mpp)


class Shop:
    """Answers 402 with `ask` on every path of its origin, and a paid request with `serve`."""

    def __init__(self, origin):
        self.origin, self.url = origin, origin.url
        self.ask, self.serve = asking(), goods
        origin.route("*", self._handle)

    async def _handle(self, request):
        if not credential(request.headers):
            return web.Response(status=402, headers=self.ask, text="Pay first")
        response = self.serve(request)
        return await response if inspect.isawaitable(response) else response

    @property
    def credentials(self):
        return [paid for seen in self.origin.seen if (paid := credential(seen.headers))]

    @property
    def authorizations(self):
        return [decode(paid)["payload"]["authorization"] for paid in self.credentials]


@contextmanager
def shop_with_a_door(site_ca, host):
    """A shop whose `door()` runs as each TLS handshake begins. It may block, or give an alert."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    site_ca.ca.issue_cert(host).configure_cert(context)
    with closing(Origin(SimpleNamespace(context=lambda: context))) as origin:
        origin.host, shop = host, Shop(origin)
        shop.door = lambda: None
        context.sni_callback = lambda *_: shop.door()
        yield shop


def give_wallet(gateway):
    key = WalletKey.of(bytes(Account.create().key))
    Wallet(gateway.home).create(key, None)
    return key.address


def rows(gateway, **where):
    """The ledger as it stands, oldest first."""
    with gateway.reading() as conn:
        return ledger.listing(conn, **where)[::-1]


def books(gateway, **where):
    """The ledger once no request is working on it."""
    wait_for(lambda: not any(row.holder for row in rows(gateway, **where)), "payments to end")
    return rows(gateway, **where)


def states(gateway, **where):
    return [(row.state.value, row.delivered_at is not None) for row in books(gateway, **where)]


def decide(gateway, response, approve=True, reason=None, ago=0):
    assert response.json()["outcome"] == "approval", response.text
    ticket_id = response.json()["approval_id"]
    with gateway.transaction() as conn:
        tickets.decide(conn, ticket_id, approve, "tester", reason, Approvals(), time.time() - ago)
    return ticket_id


def reason(response):
    return response.headers.get("Doorstep-Reason")
