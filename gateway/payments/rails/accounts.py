"""L402, RSL and TollBit. Each needs an account or node of its own, so they are only described."""

import re
from collections.abc import Mapping

from gateway.model.message import Headers
from gateway.payments.model import Offer, Rail

# BOLT 11: the amount is in the invoice's prefix, in bitcoin with a multiplier.
_INVOICE = re.compile(r"ln(bc|tb|tbs|bcrt)([1-9][0-9]{0,17})([munp]?)1[02-9ac-hj-np-z]+")
_PICO = {"": 10**12, "m": 10**9, "u": 10**6, "n": 10**3, "p": 1}
_LINK = re.compile(r"<([^<>]*+)>([^<]*+)")
_URL = re.compile(r"https://[A-Za-z0-9._~:/%-]{1,200}")


def l402(challenge: Mapping[str, str]) -> Offer:
    invoice = _INVOICE.fullmatch(challenge.get("invoice", "").lower())
    return Offer(
        Rail.L402,
        network="lightning" if not invoice or invoice[1] == "bc" else "lightning-test",
        asset="millisatoshi",
        amount=(int(invoice[2]) * _PICO[invoice[3]] // 10 or None) if invoice else None,
        obstacle="It asks for a Lightning invoice to be paid, and Doorstep has no Lightning node.",
    )


def licence_link(headers: Headers) -> str | None:
    links = _LINK.findall(", ".join(headers.getall("Link", ())))
    return next((url for url, rest in links if "application/rsl+xml" in rest.lower()), None)


def rsl(url: str) -> Offer:
    return Offer(
        Rail.RSL,
        terms=url if _URL.fullmatch(url) else "",
        obstacle="It asks for a licence token, which takes an account at its licence server.",
    )


def tollbit(host: str, body: bytes) -> Offer | None:
    if not host.startswith("tollbit.") and b"tollbit token" not in body.lower():
        return None
    return Offer(Rail.TOLLBIT, obstacle="It asks for a TollBit token, which takes their account.")
