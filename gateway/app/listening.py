"""The gateway's listening sockets."""

import errno
import os
import resource
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.model.outcome import OperatorError

BACKLOG = 2048


@dataclass(frozen=True)
class Listener:
    """A bound socket, and its TLS if it has any."""

    sock: socket.socket
    tls: ssl.SSLContext | None

    @property
    def port(self) -> int:
        return int(self.sock.getsockname()[1])

    @property
    def url(self) -> str:
        """How this machine reaches it."""
        bound = self.sock.getsockname()[0]
        return self.url_at({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound, bound))

    @property
    def peer_url(self) -> str:
        """How other machines reach it."""
        everywhere = self.sock.getsockname()[0] in ("0.0.0.0", "::")
        return self.url_at(socket.gethostname().lower()) if everywhere else self.url

    def url_at(self, host: str) -> str:
        shown = f"[{host}]" if ":" in host else host
        return f"{'https' if self.tls else 'http'}://{shown}:{self.port}"


def listen(address: str, option: str, tls: ssl.SSLContext | None) -> Listener:
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise OperatorError(f"{option} takes HOST:PORT, such as 127.0.0.1:8402, not {address!r}.")
    host = host.strip("[]") or "127.0.0.1"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return Listener(
            socket.create_server((host, int(port)), family=family, backlog=BACKLOG), tls
        )
    except OSError as error:
        cause = (
            os.strerror(error.errno) if (error.errno or 0) > 0 and error.errno else "unknown host"
        )
        if error.errno == errno.EADDRINUSE:
            cause = "the port is already in use"
        raise OperatorError(
            f"Cannot listen on {address}: {cause}. Choose another address with {option}."
        ) from None


def server_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if not certificate:
        if key:
            raise OperatorError("--tls-key needs --tls-cert.")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise OperatorError(
            f"Cannot load the certificate in {certificate} with the key in {key or certificate}: "
            f"{error.strerror}. Both must be PEM, and the key not encrypted."
        ) from None
    return context


def raise_descriptor_limit() -> None:
    """The usual 1,024 is far below limits.connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
