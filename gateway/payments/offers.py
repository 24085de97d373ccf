"""What a site asks, and which of its offers may be paid."""

import asyncio
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from gateway.model.call import Call
from gateway.model.message import Headers, Reply
from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.net.codings import CodingError, Decoder
from gateway.payments.model import Offer, Rail
from gateway.payments.rails import accounts, crawl, mpp, wire, x402
from gateway.policy.policy import Policy
from gateway.policy.schema.payments import Payments


def parse(status: int, target: Target, headers: Headers, body: bytes) -> Iterator[Offer]:
    """The offers in a 402, or in the 401 by which a site asks for an RSL licence."""
    challenges = list(wire.challenges(headers.getall("WWW-Authenticate", [])))
    licence = next((values for scheme, values in challenges if scheme == "license"), None)
    link = accounts.licence_link(headers)
    if status == 402:
        stated = wire.decode(headers.get("PAYMENT-REQUIRED", ""))
        yield from x402.offers(stated or wire.document(body))
        yield from filter(None, (mpp.offer(v) for scheme, v in challenges if scheme == "payment"))
        yield from filter(None, [crawl.offer(headers, target.site)])
        # One invoice is often sent twice, the second time under the scheme's old name.
        invoices = [values for scheme, values in challenges if scheme in ("l402", "lsat")]
        yield from map(accounts.l402, invoices[:1])
        yield from filter(None, [accounts.tollbit(target.host, body)])
    if licence is not None or (status == 402 and link):
        yield accounts.rsl(link or (licence or {}).get("authorization_uri", ""))


async def read(call: Call, reply: Reply, settings: Payments) -> list[Offer]:
    """The reply's offers. Its body is left as it was, so that it can still be relayed."""
    body, cut = b"", None
    if reply.status == 402 and not wire.decode(reply.headers.get("PAYMENT-REQUIRED", "")):
        try:
            body = await _peek(reply, settings)
        except Refusal as refusal:
            cut = refusal
    found = list(islice(parse(reply.status, call.target, reply.headers, body), settings.max_offers))
    if cut and not found:
        raise cut
    return found


async def _peek(reply: Reply, settings: Payments) -> bytes:
    raw = bytearray()
    with suppress(TimeoutError):
        async with asyncio.timeout(settings.offer_timeout):
            while len(raw) <= settings.offer_size and (piece := await reply.read()):
                raw += piece
    reply.unread(bytes(raw))
    coding = ", ".join(reply.headers.getall("Content-Encoding", ()))
    try:
        decoder, body = Decoder(coding, settings.offer_size), bytearray()
        decoder.push(bytes(raw))
        while piece := await decoder.pull():
            body += piece
        return bytes(body)
    except CodingError:
        return b""


def vet(offer: Offer, call: Call, policy: Policy, now: float) -> Offer:
    """The offer, with an obstacle if the policy or this request rules it out."""
    settings, why = policy.settings.payments, None
    if offer.obstacle:
        return offer
    if offer.rail is Rail.CRAWL:
        if not settings.pay_per_crawl:
            why = "payments.pay_per_crawl is off."
        elif not policy.identity(call.caller.agent).url:
            why = "It is billed by signature, and signing is off until identity.url is set."
        elif "Signature" in call.headers or "Signature-Input" in call.headers:
            why = "It is billed by signature, and the request carries a signature of its own."
    elif offer.network not in settings.x402.networks:
        why = f"payments.x402.networks does not name {offer.network}."
    elif offer.rail is Rail.MPP:
        if not settings.mpp.enabled:
            why = "payments.mpp.enabled is off."
        elif offer.expires_at is not None and offer.expires_at <= now:
            why = "Its challenge has expired."
        elif mpp.header(offer.echo) in call.headers:
            why = "It needs the Authorization header, which the request already uses."
    return replace(offer, obstacle=why)


def block(offers: Sequence[Offer], why: str, rails: Container[Rail] = tuple(Rail)) -> list[Offer]:
    return [
        replace(offer, obstacle=why) if offer.rail in rails and not offer.obstacle else offer
        for offer in offers
    ]


def choose(offers: Sequence[Offer]) -> Offer | None:
    """The cheapest that can be paid. It alone is capped, approved, reserved and signed."""
    payable = (offer for offer in offers if not offer.obstacle)
    return min(payable, key=lambda offer: offer.amount or 0, default=None)
