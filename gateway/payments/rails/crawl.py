"""Cloudflare's pay per crawl: a price header, made binding by our signature."""

import re
from typing import Any

from gateway.model.call import Call
from gateway.model.message import Headers
from gateway.model.money import Money
from gateway.payments.model import Payment
from gateway.payments.rails import wire
from gateway.payments.rails.base import Offer, Rail, UnpaidReply
from gateway.payments.wallet import WalletKey
from gateway.policy.policy import Policy

_PRICE = re.compile(r"USD [0-9]{1,9}(?:\.[0-9]{1,6})?")


class PayPerCrawl(Rail):
    """Billed to the account behind `identity.url`. Each request with a price is a new charge."""

    name = "pay-per-crawl"
    billed_by_signature = True
    binding_headers = "crawler-(.*-)?price"

    def offers(self, reply: UnpaidReply) -> list[Offer]:
        stated = {value.strip() for value in reply.headers.getall("crawler-price", ())}
        if not stated:
            return []
        text = stated.pop()
        if stated or not _PRICE.fullmatch(text) or not (price := Money.parse(text)).micros:
            return [Offer(self, obstacle="Its price is not one positive amount in US dollars.")]
        offer = Offer(
            self,
            network="cloudflare",
            asset="USD",
            payee=reply.target.site,
            amount=price.micros,
            price=price,
            echo={"price": text},
        )
        return [offer]

    def vet(self, offer: Offer, call: Call, policy: Policy, now: float) -> str | None:
        if not policy.settings.payments.pay_per_crawl:
            return "payments.pay_per_crawl is off."
        if not policy.identity(call.caller.agent).url:
            return "It is billed by signature, and signing is off until identity.url is set."
        if "Signature" in call.headers or "Signature-Input" in call.headers:
            return "It is billed by signature, and the request carries a signature of its own."
        return None

    def credential(self, payment: Payment, echo: Any, key: WalletKey | None) -> tuple[str, str]:
        return "crawler-exact-price", echo["price"]

    def receipt(self, headers: Headers) -> str | None:
        charged = headers.get("crawler-charged", "").strip()
        return charged if _PRICE.fullmatch(charged) else None

    def error_code(self, headers: Headers, body: bytes) -> str:
        return wire.word(headers.get("crawler-error"))
