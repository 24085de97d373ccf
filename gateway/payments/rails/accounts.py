"""L402, RSL and TollBit. Each needs an account or node of its own, so they are only described."""

import re
from collections.abc import Iterator

from gateway.payments.rails.base import Offer, Rail, UnpaidReply

# BOLT 11: the amount is in the invoice's prefix, in bitcoin with a multiplier.
_INVOICE = re.compile(r"ln(bc|tb|tbs|bcrt)([1-9][0-9]{0,17})([munp]?)1[02-9ac-hj-np-z]+")
_PICO = {"": 10**12, "m": 10**9, "u": 10**6, "n": 10**3, "p": 1}
_LINK = re.compile(r"<([^<>]*+)>([^<]*+)")
_URL = re.compile(r"https://[A-Za-z0-9._~:/%-]{1,200}")


class L402(Rail):
    """A Lightning invoice in an authentication challenge."""

    name = "l402"

    def offers(self, reply: UnpaidReply) -> Iterator[Offer]:
        # One invoice is often sent twice, the second time under the scheme's old name.
        for challenge in [each for name, each in reply.challenges if name in ("l402", "lsat")][:1]:
            invoice = _INVOICE.fullmatch(challenge.get("invoice", "").lower())
            yield Offer(
                self,
                network="lightning" if not invoice or invoice[1] == "bc" else "lightning-test",
                asset="millisatoshi",
                amount=(int(invoice[2]) * _PICO[invoice[3]] // 10 or None) if invoice else None,
                obstacle="It asks for a Lightning invoice to be paid, and Doorstep has no "
                "Lightning node.",
            )


class Rsl(Rail):
    """A licence under Really Simple Licensing."""

    name, statuses = "rsl", (401, 402)

    def offers(self, reply: UnpaidReply) -> Iterator[Offer]:
        licence = next((each for name, each in reply.challenges if name == "license"), None)
        links = _LINK.findall(", ".join(reply.headers.getall("Link", ())))
        link = next((url for url, rest in links if "application/rsl+xml" in rest.lower()), None)
        if licence is not None or (reply.status == 402 and link):
            url = link or (licence or {}).get("authorization_uri", "")
            why = "It asks for a licence token, which takes an account at its licence server."
            yield Offer(self, terms=url if _URL.fullmatch(url) else "", obstacle=why)


class TollBit(Rail):
    """A token from TollBit's marketplace."""

    name = "tollbit"

    def offers(self, reply: UnpaidReply) -> Iterator[Offer]:
        if reply.target.host.startswith("tollbit.") or b"tollbit token" in reply.body.lower():
            yield Offer(self, obstacle="It asks for a TollBit token, which takes their account.")
