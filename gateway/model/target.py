"""Where a request is going, normalised once so that every stage judges the same thing."""

import ipaddress
import re
import socket
import string
from collections.abc import Container
from functools import cache, lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_plus, urljoin

from gateway.model.outcome import Refusal, bad_request

DEFAULT_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMERIC_END = re.compile(r"(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)$")
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:\[\]]*)(?::([0-9]{0,5}))?")
_URL = re.compile(r"(https?)://([^/?#]*)([^#]*)(?:#.*)?", re.IGNORECASE | re.DOTALL)
_SCHEME = re.compile(r"[\w+.-]+://")
_OVERLONG_HOST = re.compile(r"[^/?#]*+/[\t\r\n]*+/[^/?#]{300}")
_BARE_IPV6 = re.compile(r"^[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*(?=[/?#]|$)", re.IGNORECASE)
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})")
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_NEEDS_WORK = re.compile(r"[%\\;]|/[./]")
_LAX_SLASH = re.compile(r"%2F|%5C|\\")
_PARAMETERS = re.compile(r";[^/]*")
_SAFE_IN_TARGET = "%/?:@!$&'()*+,;=[]\\|^{}`~"


class Target(NamedTuple):
    """A normalised address. Make one with `of` or `parse`."""

    scheme: str
    host: str  # lower-case ASCII, or an IP address in its canonical form without brackets
    port: int
    raw: str  # the path and query exactly as they are sent on
    paths: tuple[str, ...]  # every way a server may read the path; the strictest verdict counts
    site: str
    authority: str  # as in a Host header
    origin: str

    @classmethod
    def of(cls, scheme: str, host: str, port: int, raw: str) -> "Target":
        """`host` must come from `split_authority` or `normal_host`."""
        path = "/" if raw == "*" else raw.partition("?")[0]
        shown = f"[{host}]" if ":" in host else host
        authority = shown if port == DEFAULT_PORTS[scheme] else f"{shown}:{port}"
        origin = f"{scheme}://{authority}"
        return cls(scheme, host, port, raw, path_readings(path), site_of(host), authority, origin)

    @classmethod
    def parse(cls, url: str) -> "Target":
        """Read an address as a person or a `Location` header gives it."""
        scheme, authority, rest = split_url(url.strip())
        host, port = split_authority(authority, DEFAULT_PORTS[scheme])
        try:
            raw = quote(rest, safe=_SAFE_IN_TARGET, errors="surrogateescape")
        except UnicodeError:
            raise bad_request("bad_url", "The address is not valid Unicode.") from None
        return cls.of(scheme, host, port, raw)

    def follow(self, location: str) -> "Target":
        try:
            return Target.parse(join_url(self.url, location.strip()))
        except ValueError:
            raise bad_request("bad_url", "The redirect's address is malformed.") from None

    @property
    def path(self) -> str:
        return self.paths[0]

    @property
    def query(self) -> str:
        return self.raw.partition("?")[2]

    @property
    def url(self) -> str:
        return self.origin if self.raw == "*" else self.origin + self.raw

    @property
    def safe_url(self) -> str:
        """The address without query or parameter values, which often are credentials."""
        return self.url_keeping(())

    def url_keeping(self, keys: Container[str]) -> str:
        """`safe_url`, but with the values of these query keys."""
        path, mark, query = self.raw.removeprefix("*").partition("?")
        if ";" in path:
            path = _PARAMETERS.sub(";", path)
        if not mark:
            return self.origin + path
        pairs = (pair.partition("=") for pair in query.split("&"))
        names = "&".join(
            # Some servers start another pair at a semicolon.
            f"{name}={value.partition(';')[0] if keys and unquote_plus(name) in keys else ''}"
            for name, _, value in pairs
            if value.strip("=")
        )
        return f"{self.origin}{path}{mark}{names}"


def as_url(text: str) -> str:
    """What a person typed, as a URL. A bare host or IP address stands for its https:// one."""
    text = text.strip()
    return text if _SCHEME.match(text) else "https://" + _BARE_IPV6.sub(r"[\g<0>]", text)


def join_url(base: str, reference: str) -> str:
    """Raises ValueError. `urljoin` normalises a host in quadratic time, so a long one is spared."""
    if _OVERLONG_HOST.match(reference):
        raise ValueError("The host is too long.")
    return urljoin(base, reference)


def split_url(url: str) -> tuple[str, str, str]:
    """Scheme, authority and origin-form target, with nothing decoded."""
    match = _URL.fullmatch(url)
    if not match:
        raise bad_request("bad_url", "The address must start with http:// or https://.")
    scheme, authority, rest = match.groups()
    if "@" in authority:
        raise bad_request("bad_url", "Send credentials in a header, not in the address.")
    return scheme.lower(), authority, rest if rest.startswith("/") else "/" + rest


@lru_cache(maxsize=4096)
def split_authority(authority: str, default_port: int) -> tuple[str, int]:
    match = _AUTHORITY.fullmatch(authority) if len(authority) <= 1024 else None
    if not match:
        raise _bad_host(authority)
    port = int(match[2]) if match[2] else default_port
    if not 0 < port < 65536:
        raise bad_request("bad_url", "The port must be from 1 to 65535.")
    return normal_host(match[1]), port


@lru_cache(maxsize=4096)
def normal_host(text: str) -> str:
    """One spelling for each host, so that no other spelling slips past a rule."""
    try:
        if ":" in text and "%" not in text:
            return str(ipaddress.IPv6Address(text.removeprefix("[").removesuffix("]")))
        if text.isascii():
            host = text.lower()
        else:
            import idna

            host = idna.encode(text, uts46=True).decode()
        host = host.removesuffix(".")
        if len(host) > 253 or not _NAME.fullmatch(host):
            raise _bad_host(text)
        # Resolvers read 2130706433 and 0x7f.1 as addresses, so rules must too.
        return socket.inet_ntoa(socket.inet_aton(host)) if _NUMERIC_END.search(host) else host
    except (ValueError, OSError):
        raise _bad_host(text) from None


def _bad_host(text: str) -> Refusal:
    shown = ascii(text.rpartition("@")[2][:80])
    return bad_request("bad_url", f"{shown} is not a valid host name or address.")


def is_address(host: str) -> bool:
    return ":" in host or host.rpartition(".")[2].isdigit()


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@lru_cache(maxsize=65536)
def site_of(host: str) -> str:
    """The registrable domain; an address or a bare suffix is its own site."""
    return host if is_address(host) else _suffixes().privatesuffix(host) or host


def path_readings(path: str) -> tuple[str, ...]:
    """The path by RFC 3986 first, then as laxer servers read it, where that differs."""
    if not _NEEDS_WORK.search(path):
        return (path,)
    plain = _ESCAPE.sub(_unescape, path)
    slashed = _LAX_SLASH.sub("/", plain)
    spellings = (plain, slashed, _PARAMETERS.sub("", slashed))
    readings = (_resolve(each, merge) for each in spellings for merge in (False, True))
    return tuple(dict.fromkeys(readings))


def _unescape(match: re.Match[str]) -> str:
    char = chr(int(match[1], 16))
    return char if char in _UNRESERVED else match[0].upper()


def _resolve(path: str, merge_first: bool) -> str:
    """Remove dot segments and repeated slashes. Servers differ on which goes first."""
    segments = path.split("/")[1:]
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != "." and (segment or not merge_first):
            kept.append(segment)
    resolved = "/" + "/".join(filter(None, kept))
    is_folder = resolved != "/" and segments[-1] in ("", ".", "..")
    return resolved + "/" if is_folder else resolved
