"""Which kind of traffic a request is. An asset is only a claim, which `claims` follows up."""

from gateway.model.exchange import Door, Exchange
from gateway.model.rules import Kind
from gateway.policy.policy import Policy

_DOCUMENTS = frozenset({"document", "iframe", "frame", "fencedframe", "embed", "object"})


def assign_kind(ex: Exchange, policy: Policy) -> None:
    """Set `ex.kind` and `ex.navigation`, given `ex.rules`."""
    ex.kind = ex.rules.kind
    if ex.kind is not Kind.PAGE or ex.door is not Door.PROXY:
        return
    navigates = _navigates(ex)
    if navigates is not None and policy.agent(ex.caller.agent).browser:
        ex.navigation = navigates
        ex.kind = Kind.PAGE if navigates else Kind.ASSET


def _navigates(ex: Exchange) -> bool | None:
    """Whether a browser is loading a document, or something for one. None for other clients."""
    headers = ex.headers
    # Node's fetch sends Sec-Fetch-Mode too, but only browsers send a destination.
    if destination := headers.get("Sec-Fetch-Dest"):
        mode = headers.get("Sec-Fetch-Mode")
        return mode == "navigate" or (destination in _DOCUMENTS and mode != "no-cors")
    # Browsers leave Sec-Fetch-* off WebSockets and plain HTTP.
    if not (ex.upgrade or ex.target.scheme == "http"):
        return None
    if not (ex.caller.session or headers.get("User-Agent", "").startswith("Mozilla/")):
        return None
    if "Upgrade-Insecure-Requests" in headers:
        return True
    return False if ex.caller.session or "Referer" in headers or "Origin" in headers else None
