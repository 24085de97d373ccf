"""Which requests may share a reply.

Sites often act on a header that they leave out of `Vary`, and one agent could then plant a reply
for the rest. So every header is part of the key, except a stock value that common clients send by
themselves. Those carry no text of the agent's, and for them `Vary` decides.
"""

import hashlib
import re
from functools import lru_cache
from typing import NamedTuple

from gateway.evidence.credential import credential_headers
from gateway.model.call import Call
from gateway.model.message import ReadHeaders
from gateway.pacing.credentials import fingerprint
from gateway.policy.policy import Policy

_VERSION = r"\d{1,3}(?:\.\d{1,3}){0,3}"
_CLIENT = (
    "(?:curl|Wget|python-httpx|python-requests|python-urllib3|Python-urllib|Python|aiohttp"
    f"|Go-http-client|axios|okhttp|node|undici)(?:/{_VERSION})?"
)
_PAGE = r"(?:text/html|text/markdown|application/xhtml\+xml)(?:;q=0\.\d)?"
_CODING = "(?:gzip|deflate|br|zstd|compress|identity)"
# A slot's name holds a bit for each, so their order is part of the format on disk.
_STOCK = {
    "accept": re.compile(rf"(?:{_PAGE}, ?){{0,3}}\*/\*(?:;q=0\.\d)?"),
    "accept-encoding": re.compile(rf"{_CODING}(?:, ?{_CODING}){{0,5}}"),
    "accept-language": re.compile(r"\*"),
    "sec-fetch-mode": re.compile("cors"),
    "user-agent": re.compile(rf"{_CLIENT}(?: {_CLIENT})?"),
}
_WISH = re.compile(
    r"no-cache|only-if-cached|max-stale|(?:max-age|max-stale|min-fresh)=\d{1,10}", re.IGNORECASE
)
_TRACEPARENT = re.compile(r"00-[0-9a-f]{32}-[0-9a-f]{16}-0[0-9a-f]")
_CONDITIONS = ("if-none-match", "if-modified-since")  # a reply to these is never held
_FOR_THE_SITE = ("Range", "If-Range", "If-Match", "If-Unmodified-Since")
_NEVER_ALIKE = frozenset({"*", "signature", "signature-input", "traceparent"})
_SIGNED_QUERY = re.compile(
    r"(?:^|[&;_-])(?:sig|signature|credential|token|secret|password|jwt|auth|session(?:id)?)=",
    re.IGNORECASE,
)


class Key(NamedTuple):
    """All that a reply may depend on, besides its address."""

    exact: str  # a digest of what must be the same
    stock: tuple[str | None, ...]  # what must be the same if `Vary` names it

    def slot(self, varies: int) -> str:
        """The name of this request's reply among those of its address."""
        named = [value for bit, value in enumerate(self.stock) if varies >> bit & 1]
        return f"{varies:02x}{digest(ascii((self.exact, named)))}"

    def fits(self, slot: str) -> bool:
        return slot == self.slot(int(slot[:2], 16))


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def why_not_shared(call: Call, policy: Policy) -> str | None:
    """Why a GET is neither answered from the cache nor has its reply held."""
    caller, headers = call.caller, call.headers
    if caller.session:
        return "A browser session has a cache of its own."
    if not caller.may_pay:
        return "It may lead on from a purchase."
    if call.request.body or call.request.upgrade or any(call.overrides()):
        return "It is more than a plain GET."
    if any(name in headers for name in _FOR_THE_SITE):
        return "It asks for a range, or sets a condition that only the site can judge."
    if "text/event-stream" in headers.get("Accept", "").lower():
        return "It asks for an event stream."
    if any(call.target.host in secret.hosts for secret in policy.settings.secrets):
        return "The policy has a secret for this host."
    if caller.grants and policy.settings.grants.disclosed_to(call.target.host) is not None:
        return "The site is shown the grant."
    signed = "Signature" in headers or _SIGNED_QUERY.search(call.target.query)
    keyed = "Cookie" in headers or credential_headers(tuple(headers))
    if signed or keyed or fingerprint(call, policy.settings, cookies=True):
        return "It carries a cookie or a credential."
    return None


def key_of(call: Call, policy: Policy) -> Key:
    ignored, keyed = _ignored(policy), []
    values: dict[str, str] = {}
    for name, value in call.headers.items():
        name = name.lower()
        values[name] = f"{values[name]}, {value}" if name in values else value
    for name, value in sorted(values.items()):
        if name in ("cache-control", "pragma"):
            if others := [x for x in map(str.strip, value.split(",")) if not _WISH.fullmatch(x)]:
                keyed.append((name, ",".join(others)))
        elif not (name in ignored or name in _CONDITIONS or _is_stock(name, value, call)):
            keyed.append((name, value))
    caller, identity = call.caller, policy.identity(call.caller.agent)
    # A hit passes neither the address guard nor the classifier, so it needs their very terms.
    terms = (_terms(policy), caller.upstream_proxy, call.kind.value, call.rules.walls)
    seen_as = (identity.url, identity.name, identity.contact)
    exact = digest(ascii((keyed, terms, seen_as)))
    return Key(exact, tuple(map(values.get, _STOCK)))


def varies(headers: ReadHeaders, policy: Policy) -> int | None:
    """The stock headers that select a reply (RFC 9111 §4.1). None if no other request can."""
    names = {name.strip().lower() for name in ",".join(headers.getall("Vary", ())).split(",")}
    if names & (_NEVER_ALIKE | _ignored(policy)):
        return None
    # A site that forgets to say these would send a client what it cannot read.
    if "Content-Encoding" in headers:
        names.add("accept-encoding")
    if "markdown" in headers.get("Content-Type", "").lower():
        names.add("accept")
    return sum(1 << bit for bit, name in enumerate(_STOCK) if name in names)


@lru_cache(maxsize=1)
def _terms(policy: Policy) -> str:
    settings = policy.settings
    terms = (settings.network, settings.walls, settings.cache.ignore_headers)
    return digest(ascii((*terms, settings.secrets)))  # it was masked only for these


def _ignored(policy: Policy) -> set[str]:
    return {name.lower() for name in policy.settings.cache.ignore_headers}


def _is_stock(name: str, value: str, call: Call) -> bool:
    if name == "host":
        return value == call.target.authority
    pattern = _TRACEPARENT if name == "traceparent" else _STOCK.get(name)
    return bool(pattern and pattern.fullmatch(value))
