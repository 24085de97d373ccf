"""How the proxy knows which browser a connection comes from.

Chromium takes no proxy credentials from its settings. So each browser is told of an HTTPS proxy
with a secret name, and the proxy's listener completes a handshake only for a name that is listed
here. Another process can find the port, but cannot borrow a session's identity.
"""

import asyncio
import secrets
from collections.abc import Callable

from gateway.model.caller import Caller
from gateway.model.outcome import Outcome, Refusal

PROXY_DOMAIN = "proxy.doorstep.invalid"


def _nobody() -> Caller:
    raise Refusal(Outcome.DENIED, "browser_unused", "Nobody is using this browser.")


class ProxyLogins:
    """The running browsers, by the secret name under which each calls the proxy."""

    def __init__(self) -> None:
        self.port = 0  # of the proxy's listener for browsers, once that is open
        self.by_name: dict[str, ProxyLogin] = {}


class ProxyLogin:
    """One browser's address for the proxy, whom it calls for, and its open connections."""

    def __init__(self, logins: ProxyLogins) -> None:
        self.caller: Callable[[], Caller] = _nobody  # asked for each request
        self._logins, self._name = logins, f"{secrets.token_hex(20)}.{PROXY_DOMAIN}"
        self._open: set[asyncio.Transport] = set()

    def open(self) -> str:
        """Make the name valid, and return the proxy's address for Chromium."""
        self._logins.by_name[self._name] = self
        return f"https://{self._name}:{self._logins.port}"

    def add(self, transport: asyncio.Transport) -> None:
        self._open = {each for each in self._open if not each.is_closing()} | {transport}

    def cut(self) -> None:
        """End the open connections, whose tunnels and streams were allowed to an earlier caller."""
        while self._open:
            self._open.pop().abort()

    def close(self) -> None:
        self.caller = _nobody
        self._logins.by_name.pop(self._name, None)
        self.cut()
