"""The proxy's loopback port for the gateway's own browsers, known by their TLS server names."""

import asyncio
import ssl
from collections.abc import Callable
from typing import Any

from gateway.browser.proxy_logins import PROXY_DOMAIN, ProxyLogins
from gateway.doors.proxy.connection import CallerSource
from gateway.net.ca import CertificateAuthority


async def listen_for_browsers(
    logins: ProxyLogins, ca: CertificateAuthority, proxy: Callable[[CallerSource], asyncio.Protocol]
) -> asyncio.Server:
    def greet(connection: Any, name: str | None, _context: object) -> int | None:
        # A dict compares keyed hashes first, so its timing tells nothing of a near miss.
        if name not in logins.by_name:
            return ssl.ALERT_DESCRIPTION_ACCESS_DENIED
        connection.server_name, connection.context = name, ca.context_for(f"*.{PROXY_DOMAIN}")
        return None

    class Greeted(asyncio.Protocol):
        """A browser's connection, once its TLS handshake is done."""

        def connection_made(self, transport: Any) -> None:
            name = getattr(transport.get_extra_info("ssl_object"), "server_name", "")
            if not (login := logins.by_name.get(name)):  # its browser stopped during the handshake
                transport.abort()
                return
            login.add(transport)
            transport.set_protocol(protocol := proxy(lambda: login.caller()))
            protocol.connection_made(transport)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # it has no certificate to answer with
    context.sni_callback = greet
    context.num_tickets = 0
    server = await asyncio.get_running_loop().create_server(
        Greeted, "127.0.0.1", 0, ssl=context, ssl_handshake_timeout=30
    )
    logins.port = server.sockets[0].getsockname()[1]
    return server
