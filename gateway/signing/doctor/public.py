"""What a verifier would find. Signatures are checked by a library that shares no code with ours."""

import base64
from collections.abc import Iterator
from datetime import timedelta
from email.utils import parsedate_to_datetime
from types import SimpleNamespace
from typing import Any, get_args

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from http_message_signatures import (
    HTTPMessageSignaturesException,
    HTTPMessageVerifier,
    HTTPSignatureKeyResolver,
    algorithms,
)

from gateway.model.message import Headers
from gateway.model.rules import SignatureForm
from gateway.signing.directory import DIRECTORY_TAG, MEDIA_TYPE, lifetime
from gateway.signing.doctor import Finding, when
from gateway.signing.doctor.local import SET_CLOCK
from gateway.signing.keyfiles import KeyFile
from gateway.signing.keyring import KeyRing
from gateway.signing.published import Published
from gateway.signing.signatures import BACKDATE, REQUEST_TAG, new_nonce, sign_request

_NOTICE = 14 * 86400
_DATE_SLACK = 2  # Date has whole seconds, and the reply took time to arrive


class _Listed(HTTPSignatureKeyResolver):
    def __init__(self, seen: Published) -> None:
        self._keys = seen.keys

    def resolve_public_key(self, key_id: str) -> Ed25519PublicKey | None:
        if key_id not in self._keys:
            return None
        x = base64.urlsafe_b64decode(self._keys[key_id]["x"] + "==")
        return Ed25519PublicKey.from_public_bytes(x)


def check_published(file: KeyFile, ring: KeyRing, seen: Published, now: float) -> Iterator[Finding]:
    republish = (
        f"Run {file.command('export FOLDER')} and upload it with its headers, or route the "
        "address to this home's `doorstep serve --directory-listen`."
    )
    verifier = HTTPMessageVerifier(
        signature_algorithm=algorithms.ED25519, key_resolver=_Listed(seen)
    )
    yield Finding("directory", "ok", f"{seen.url} answers 200 with no redirect.")
    yield _media_type(seen)
    yield from _listing(file, ring, seen, now, republish)
    yield _binding(verifier, seen, republish)
    yield from _expiry(file, ring, seen, now, republish)
    yield _request(verifier, file, ring, now, republish)
    yield _clock(file, seen, now)


def _media_type(seen: Published) -> Finding:
    found = ", ".join(seen.headers.getall("Content-Type", ()))
    if found.partition(";")[0].strip().lower() == MEDIA_TYPE:
        return Finding("type", "ok", "It has the directory's media type.")
    mend = f"Have the host send `Content-Type: {MEDIA_TYPE}`, as the export's header files do."
    return Finding("type", "fail", f"It is served as {found[:100]!a}.", mend)


def _listing(
    file: KeyFile, ring: KeyRing, seen: Published, now: float, republish: str
) -> Iterator[Finding]:
    if any("d" in jwk for jwk in seen.keys.values()):
        mend = f"Run {file.command('rotate --now')} at once. {republish}"
        yield Finding("listing", "fail", "It exposes a private key.", mend)
    active, coming = ring.active(now), ring.coming(now)
    if active.id not in seen.keys:
        yield Finding("listing", "fail", f"It lacks the active key {active.id}.", republish)
    elif seen.keys[active.id].get("kid", active.id) != active.id:
        yield Finding("listing", "fail", "The active key's `kid` is not its thumbprint.", republish)
    else:
        yield Finding("listing", "ok", "It holds the active key.")
    if coming and coming.id not in seen.keys:
        detail = f"The rotation waits: it lacks the new key {coming.id}."
        yield Finding("rotation", "warn", detail, republish)
    if others := seen.keys.keys() - {key.id for key in ring.keys}:
        detail = f"It lists {len(others)} retired or unknown key(s), such as {min(others)}."
        yield Finding("listing", "warn", detail, republish)


def _binding(verifier: HTTPMessageVerifier, seen: Published, republish: str) -> Finding:
    request = SimpleNamespace(method="GET", url=seen.url, headers={})
    response = SimpleNamespace(status_code=200, request=request, headers=seen.headers)
    try:
        results = verifier.verify(
            response,
            max_age=None,
            expect_tag=DIRECTORY_TAG,
            require_components=('"@authority";req', "content-digest"),
            body=seen.body,
        )
    except HTTPMessageSignaturesException as error:
        cause = _cause(error) or "it was made for another host or other content"
        return Finding("signature", "fail", f"Its signature does not verify: {cause}.", republish)
    bound = {result.parameters["keyid"] for result in results if "expires" in result.parameters}
    if unbound := seen.keys.keys() - bound:
        detail = f"Key {min(unbound)} has not signed it, with an expiry, so it may be ignored."
        return Finding("signature", "fail", detail, republish)
    return Finding("signature", "ok", "Every key in it has signed it for this host.")


def _expiry(
    file: KeyFile, ring: KeyRing, seen: Published, now: float, republish: str
) -> Iterator[Finding]:
    stated: list[Any] = [seen.expires, seen.keys.get(ring.active(now).id, {}).get("exp")]
    times = [time for time in stated if isinstance(time, int) and 0 <= time < 10**11]
    if not times:
        return
    left, date = min(times) - now, when(min(times))
    if left <= 0:
        yield Finding("expiry", "fail", f"It expired on {date}.", republish)
    elif left < seen.max_age:
        detail = f"It expires on {date}, before a copy cached now would be refreshed."
        yield Finding("expiry", "fail", detail, republish)
    elif left < min(_NOTICE, lifetime(file.identity) / 3):
        yield Finding("expiry", "warn", f"It expires soon, on {date}.", republish)
    else:
        yield Finding("expiry", "ok", f"It is good until {date}.")


def _request(
    verifier: HTTPMessageVerifier, file: KeyFile, ring: KeyRing, now: float, republish: str
) -> Finding:
    url = f"https://{file.authority}"
    for form in get_args(SignatureForm):
        headers = Headers(Host=file.authority)
        sign_request(
            "GET",
            "/",
            headers,
            key=ring.active(now),
            url=url,
            form=form,
            cover=(),
            created=int(now) - BACKDATE,
            expires=int(now + file.identity.signature_lifetime),
            nonce=new_nonce(),
        )
        request = SimpleNamespace(method="GET", url=f"{url}/", headers=headers)
        try:
            verifier.verify(request, expect_tag=REQUEST_TAG, max_age=timedelta(minutes=1))
        except HTTPMessageSignaturesException as error:
            detail = f"A signed request does not verify with the published keys: {_cause(error)}."
            return Finding("request", "fail", detail, republish)
    return Finding("request", "ok", "A signed request verifies with the published keys.")


def _clock(file: KeyFile, seen: Published, now: float) -> Finding:
    try:
        theirs = parsedate_to_datetime(seen.headers.get("Date", "")).timestamp()
        age = int(seen.headers.get("Age", "0"))
    except (ValueError, OverflowError):
        detail = "The directory's host sends no valid Date to compare this clock with."
        return Finding("clock", "warn", detail, SET_CLOCK)
    # Some caches keep the first Date and others write their own, so either may be the time now.
    if now - theirs - age > BACKDATE + _DATE_SLACK:
        detail = f"This clock is {now - theirs - age:.0f} s ahead of the directory's host."
    elif theirs - now > file.identity.signature_lifetime / 2 + _DATE_SLACK:
        detail = f"This clock is {theirs - now:.0f} s behind the directory's host."
    else:
        return Finding("clock", "ok", "This clock agrees with the directory's host.")
    return Finding("clock", "fail", detail, SET_CLOCK)


def _cause(error: Exception) -> str:
    """The library's words, which can quote the host's."""
    return ascii(str(error)[:200])[1:-1]
