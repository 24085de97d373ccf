"""Usage signals: what a site says its content may be used for, and under which licence."""

import re
from collections.abc import Mapping

from gateway.model.message import Headers

LICENSE = "license"
# Content-Signal's names are ours too. Content-Usage has others for the same three purposes.
_PURPOSES = {
    "search": "search",
    "ai-input": "ai-input",
    "ai-use": "ai-input",
    "ai-train": "ai-train",
    "train-ai": "ai-train",
}
_PAIR = re.compile(r"(?<![\w-])([a-z-]{6,8}) ?= ?\"?(yes|no|y|n)(?![\w-])")
_ADDRESS = re.compile(r"https?://[!#-;=?-~]{1,500}", re.IGNORECASE)
_LINK = re.compile(r"<([^<>]*)>([^<]*)")


def preferences(text: str) -> dict[str, str]:
    """`yes` or `no` for each purpose that a `Content-Signal` or `Content-Usage` value names."""
    found: dict[str, str] = {}
    for name, answer in _PAIR.findall(text.lower()):
        if name in _PURPOSES:
            combine(found, {_PURPOSES[name]: "yes" if answer[0] == "y" else "no"})
    return found


def licence(text: str) -> dict[str, str]:
    """RSL requires an absolute address. Nothing else is passed on to agents."""
    return {LICENSE: text} if _ADDRESS.fullmatch(text) else {}


def combine(signals: dict[str, str], more: Mapping[str, str]) -> None:
    """Add `more` to `signals`. Where two statements disagree, the refusal stands."""
    for name, value in more.items():
        if signals.get(name) != "no":
            signals[name] = value


def in_headers(headers: Headers) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in ("Content-Signal", "Content-Usage"):
        for value in headers.getall(name, ()):
            combine(found, preferences(value))
    if "License" in headers:
        found |= licence(headers["License"].strip())
    for value in headers.getall("Link", ()):
        if "application/rsl+xml" in value:
            for address, parameters in _LINK.findall(value):
                if "application/rsl+xml" in parameters:
                    found |= licence(address)
    return found


def labels(signals: Mapping[str, str]) -> dict[str, str]:
    """The headers that tell a proxy client."""
    stated = ", ".join(f"{name}={signals[name]}" for name in sorted(signals) if name != LICENSE)
    headers = {"Doorstep-Signals": stated, "Doorstep-License": signals.get(LICENSE, "")}
    return {name: value for name, value in headers.items() if value}
