"""The `network:` section."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator

from gateway.policy.schema.values import HostPattern, Many, Section, full_path, parsed

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True, slots=True)
class Opening:
    """Private addresses that may be dialled: a range, or one address and port."""

    network: ipaddress.IPv4Network | ipaddress.IPv6Network
    port: int | None = None


def parse_opening(value: Any) -> Opening:
    text = str(value).strip()
    try:
        if text.count(":") == 1 or "]:" in text:
            address, _, port = text.rpartition(":")
            if not 0 < int(port) < 65536:
                raise ValueError
            return Opening(ipaddress.ip_network(address.strip("[]")), int(port))
        return Opening(ipaddress.ip_network(text.strip("[]")))
    except ValueError as error:
        if "host bits" in str(error):
            raise ValueError(
                "this could mean one address or its whole range; write the address alone, or "
                "begin the range at its first address, as in 127.0.0.0/8"
            ) from None
        if text.lower().startswith("localhost"):
            raise ValueError("the guard judges addresses, not names; write 127.0.0.1") from None
        raise ValueError(
            "write a range such as 10.0.0.0/8, an address, or address:port such as 127.0.0.1:3000"
        ) from None


def _address(value: Any) -> Address:
    try:
        return ipaddress.ip_address(str(value).strip())
    except ValueError:
        raise ValueError("write an IP address such as 127.0.0.1, with no port") from None


def _proxy(value: str) -> str:
    with suppress(ValueError):  # its text can quote a password
        parts = urlsplit(value.strip())
        rest = parts.path.strip("/") + parts.query + parts.fragment
        if parts.scheme == "http" and parts.hostname and not rest and parts.port != 0:
            return f"http://{parts.netloc}"
    raise ValueError(
        "write a proxy as http://host:port or http://user:password@host:port, "
        "with any /, ? or # in the password percent-encoded"
    )


def _certificates(path: Path) -> Path:
    import ssl

    path = full_path(path)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise ValueError(f"{path} holds no PEM certificate") from None
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    return path


class Network(Section):
    """Where requests may go, and by which route."""

    allow_private: Many[Annotated[Opening, parsed(parse_opening)]] = ()
    """Private ranges, or address:port pairs, that agents may reach."""
    extra_ca: Many[Annotated[Path, AfterValidator(_certificates)]] = ()
    """PEM files trusted upstream, beside the system's roots."""
    hosts: dict[HostPattern, Annotated[Address, parsed(_address)]] = {}
    """Fixed answers in place of DNS, for exact names or `*.suffix`. They are still guarded."""
    proxy: Many[Annotated[str, AfterValidator(_proxy)]] = ()
    """Upstream HTTP proxies. Each browser session keeps one; other traffic uses the first."""
    proxy_resolves: bool = False
    """Send names to the upstream proxy unresolved. It must then guard private addresses itself."""
