"""Who may use the operator's port. Every path needs the operator unless it is listed here."""

import hmac
import os
import re
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.doors.console.replies import OPERATOR, Rejected
from gateway.doors.console.signin import SignIns
from gateway.model.target import is_address, split_authority
from gateway.runtime import Runtime

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Server": "Doorstep",
}
# Names that no stranger can register, and so none can point at this port from a page of theirs.
_LOCAL_NAME = re.compile(r"[^.]+|.+\.(?:localhost|internal|local|svc|home\.arpa)")
_PAGES = re.compile(r"/|/sign-in(/[^/]+)?|/static/.+")  # they hold no data, and say how to sign in


class Guard:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._secret = rt.home.operator_secret()
        self._metrics_token = os.environ.get("DOORSTEP_METRICS_TOKEN", "").strip()
        self.sign_ins = SignIns(self._secret)
        # Two gateways on one machine share a browser's cookies.
        self.cookie = "doorstep_" + self.sign_ins.page_key("cookie name")[:8]

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in ("/healthz", "/readyz"):
            return await handler(request)
        if request.path == "/metrics" and self._metrics_token:
            if not _same(_bearer(request), self._metrics_token):
                raise Rejected(401, "no_token", "Send DOORSTEP_METRICS_TOKEN as a Bearer token.")
            return await handler(request)
        self._check_host(request)
        self._check_origin(request)
        if request.path != "/metrics" and not _PAGES.fullmatch(request.path):
            request[OPERATOR] = await self.operator(request)
        return await handler(request)

    async def operator(self, request: web.Request) -> str:
        """The caller's name. A long-lived connection can call this again to see that it holds."""
        given = _bearer(request)
        if _same(given, self._secret):
            return "operator API"
        cookie = request.cookies.get(self.cookie, "")
        if _same(given, self.sign_ins.page_key(cookie)) and (name := await self.signed_in(request)):
            return f"{name} (console)"
        raise Rejected(
            401,
            "not_signed_in",
            "Sign in with `doorstep console`, or send the home's keys/operator.token as a Bearer "
            "token. An agent's token does not work here.",
        )

    async def signed_in(self, request: web.Request) -> str | None:
        """The name behind the cookie alone, which opens the empty page and nothing in it."""
        if not (cookie := request.cookies.get(self.cookie)):
            return None
        return await self._rt.store.read(
            self.sign_ins.name_of, "session", cookie, self._rt.clock.now()
        )

    def over_tls(self, request: web.Request) -> bool:
        public = self._rt.settings.approvals.console_url
        return request.secure or public == f"https://{request.host.lower()}"

    def _check_host(self, request: web.Request) -> None:
        host, _ = split_authority(request.headers.get("Host", ""), 80)
        own = (self._rt.settings.approvals.console_url or "", self._rt.replica.operator_url)
        if not (
            is_address(host)
            or _LOCAL_NAME.fullmatch(host)
            or host in (urlsplit(url).hostname for url in own)
        ):
            raise Rejected(
                403,
                "unknown_host",
                f"The operator's port does not answer to the name {host}. "
                "If that is its name, set approvals.console_url.",
            )

    def _check_origin(self, request: web.Request) -> None:
        own = (
            f"{request.scheme}://{request.host.lower()}",
            self._rt.settings.approvals.console_url,
        )
        origin = request.headers.get("Origin")
        if origin is not None and origin not in own:
            raise Rejected(
                403,
                "foreign_origin",
                "The request came from another site's page. "
                "Behind a reverse proxy, set approvals.console_url.",
            )


def _bearer(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))
