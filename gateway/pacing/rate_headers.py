"""What a reply's headers say about asking again. Anything unreadable says nothing."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from gateway.model.message import Headers

LONGEST = 10 * 365 * 86400.0  # keeps the arithmetic and the dates finite
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_SPAN = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h)")
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_QUOTED = re.compile(r'"[^"]*"')
_PARAMETER = re.compile(r"(?<![\w-])([a-z]{1,9})=([0-9]{1,30}(?:\.[0-9]{1,30})?)(?![\w.])")
_LONGEST_FIELD = 1024
# Remaining, reset and limit. Some APIs count requests and tokens apart.
_FAMILIES = tuple(
    (f"{prefix}-Remaining{suffix}", f"{prefix}-Reset{suffix}", f"{prefix}-Limit{suffix}")
    for prefix, suffix in (
        ("RateLimit", ""),
        ("X-RateLimit", ""),
        ("X-Rate-Limit", ""),
        ("X-RateLimit", "-Requests"),
    )
)


class Quota(NamedTuple):
    """What a site says is left of its rate limit."""

    remaining: int
    reset: float  # seconds from now
    limit: int | None = None


def retry_after(headers: Headers, now: float) -> float | None:
    """The longest positive `Retry-After`, in seconds (RFC 9110 §10.2.3)."""
    waits = (_until(value, headers, now) for value in headers.getall("Retry-After", ()))
    return max(filter(None, waits), default=None)


def quotas(headers: Headers, now: float) -> list[Quota]:
    """None from a cached reply, whose counts are stale (draft-ietf-httpapi-ratelimit-headers)."""
    found: list[Quota] = []
    if "Age" in headers and _count(headers["Age"]):
        return found
    if "RateLimit" in headers:
        found += _structured(", ".join(headers.getall("RateLimit"))[:_LONGEST_FIELD])
    for remaining, reset, limit in _FAMILIES:
        if remaining in headers:
            left = _count(headers[remaining])
            wait = _until(headers.get(f"{reset}-After", headers.get(reset, "")), headers, now, True)
            if left is not None and wait:
                found.append(Quota(left, wait, _count(headers.get(limit, ""))))
    return found


def _structured(value: str) -> list[Quota]:
    """`limit=9, remaining=5, reset=30`, or the later drafts' `"name";r=5;t=30` and `;a=5;w=30`."""
    value = _QUOTED.sub("", value.lower())
    found = []
    for item in [value] if "remaining=" in value else value.split(","):
        numbers = {name: float(number) for name, number in _PARAMETER.findall(item)}
        left = numbers.get("remaining", numbers.get("r", numbers.get("a")))
        wait = numbers.get("reset", numbers.get("t", numbers.get("w")))
        if left is not None and wait:
            found.append(Quota(int(left), min(wait, LONGEST), int(numbers.get("limit", 0)) or None))
    return found


def _count(value: str) -> int | None:
    match = _NUMBER.match(value.strip()[:30])
    return int(float(match[0])) if match else None


def _until(value: str, headers: Headers, now: float, epochs: bool = False) -> float | None:
    value = value[:_LONGEST_FIELD].strip()
    # A date is set against the site's own clock, which may differ from ours.
    if _NUMBER.fullmatch(value):
        wait = float(value)
        if epochs and wait >= 1e9:
            wait = (wait / 1000 if wait >= 1e12 else wait) - _site_time(headers, now)
    elif value and not _SPAN.sub("", value):
        wait = sum(float(number) * _UNITS[unit] for number, unit in _SPAN.findall(value))
    elif (moment := _moment(value)) is not None:
        wait = moment - _site_time(headers, now)
    else:
        return None
    return min(wait, LONGEST) if wait > 0 else None


def _site_time(headers: Headers, now: float) -> float:
    """Our own clock is finer than `Date`, so it is used while the two agree."""
    stated = _moment(headers.get("Date", "")[:_LONGEST_FIELD])
    return now if stated is None or 0 <= now - stated < 2 else stated


def _moment(value: str) -> float | None:
    try:
        moment = datetime.fromisoformat(value) if value[:4].isdigit() else None
        moment = moment or parsedate_to_datetime(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
