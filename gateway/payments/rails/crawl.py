"""Cloudflare's pay per crawl: a price header, made binding by our signature."""

import re

from gateway.model.message import Headers
from gateway.model.money import Money
from gateway.payments.model import Offer, Rail

HEADER = "crawler-exact-price"
_PRICE = re.compile(r"USD [0-9]{1,9}(?:\.[0-9]{1,6})?")


def offer(headers: Headers, site: str) -> Offer | None:
    stated = {value.strip() for value in headers.getall("crawler-price", ())}
    if not stated:
        return None
    text = stated.pop()
    if stated or not _PRICE.fullmatch(text) or not (price := Money.parse(text)).micros:
        return Offer(Rail.CRAWL, obstacle="Its price is not one positive amount in US dollars.")
    return Offer(
        Rail.CRAWL,
        network="cloudflare",
        asset="USD",
        payee=site,
        amount=price.micros,
        price=price,
        echo={"price": text},
    )


def receipt(headers: Headers) -> str | None:
    charged = headers.get("crawler-charged", "").strip()
    return charged if _PRICE.fullmatch(charged) else None
