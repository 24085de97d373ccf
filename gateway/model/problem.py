"""The problem document (RFC 9457) that stands in for content."""

import math
from typing import Any

from gateway.model.outcome import Outcome, Refusal

_NO_GUESS = "Do not guess or invent what it says."
MAY_ASK = (
    "If your task cannot do without it, you may ask a person for an exception, with the "
    "request_access tool or POST /v1/access {url, method, reason}."
)
NOTES = {
    Outcome.WALL: (
        f"The site blocks automated visitors, so you have not seen this page. {_NO_GUESS} "
        "Do not retry or try to get round the block. Tell your user, and use another source."
    ),
    Outcome.LOGIN: (
        f"This needs a sign-in, so you have not seen the page. {_NO_GUESS} "
        "Tell your user that they must sign in or supply credentials."
    ),
    Outcome.PAYWALL: (
        f"This page is for subscribers, so you have not seen it. {_NO_GUESS} "
        "Do not look for a way round the paywall. Tell your user."
    ),
    Outcome.CONSENT: (
        f"The site asks a person for consent before it shows the page. {_NO_GUESS} "
        "Tell your user, who can make that choice."
    ),
    Outcome.NEEDS_JS: (
        f"The page is empty until a browser runs its scripts. {_NO_GUESS} "
        "Fetch it with rendering or open it in a browser session, or else tell your user."
    ),
    Outcome.NOT_FOUND: (
        f"There is no such page. {_NO_GUESS} Do not retry. "
        "Check the address, or tell your user that the page is missing."
    ),
    Outcome.PAYMENT: (
        f"The site wants money for this and you have not received it. {_NO_GUESS} "
        "Tell your user the price and why it was not delivered."
    ),
    Outcome.RATE_LIMITED: (
        "Too many requests. Wait `retry_after` seconds before asking this site again, and send "
        "fewer at once. If that is too long, tell your user."
    ),
    Outcome.ROBOTS: (
        f"The site asks agents not to fetch this, so you have not seen it. {_NO_GUESS} "
        "Do not retry or try another route to it. Tell your user, and use another source. "
        + MAY_ASK
    ),
    Outcome.DENIED: (
        "The gateway's operator does not allow this request. Do not retry or try another route. "
        "Tell your user, who can ask the operator to allow it."
    ),
    Outcome.APPROVAL: (
        "A person must approve this first. Tell your user, wait on "
        "GET /v1/approvals/{approval_id}?wait=60, and once it is approved repeat the same request."
    ),
    Outcome.ERROR: (
        f"The request failed, so you have no content. {_NO_GUESS} "
        "If it is safe to repeat, try once more later; otherwise tell your user what failed."
    ),
}


def problem(
    refusal: Refusal, url: str | None, request_id: str, hint: str | None = None
) -> dict[str, Any]:
    wait = refusal.retry_after
    optional = {
        "mend": refusal.mend,
        "rule": refusal.rule,
        "hint": hint,
        "vendor": refusal.vendor,
        "upstream_status": refusal.upstream_status,
        "retry_after": None if wait is None else max(1, math.ceil(wait)),
        "approval_id": refusal.approval_id,
    }
    return {
        "type": f"urn:doorstep:outcome:{refusal.outcome}",
        "title": f"Doorstep: {refusal.outcome}",
        "status": refusal.status,
        "outcome": refusal.outcome.value,
        "reason": refusal.reason,
        "source": refusal.source,
        "detail": refusal.detail,
        "note": refusal.note or NOTES[refusal.outcome],
        "url": url,
        "request_id": request_id,
        **{key: value for key, value in optional.items() if value is not None},
        **refusal.fields,
    }
