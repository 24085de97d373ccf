"""Requests as tickets and the ledger may hold them: sealed, and without the gateway's secrets."""

import asyncio
from collections.abc import Callable
from typing import Any

from gateway.approvals.masking import Masks, without_own_tokens
from gateway.approvals.sealing import Seal, unshown
from gateway.approvals.view import describe
from gateway.model.exchange import Exchange
from gateway.runtime import Runtime

_HANDED_OVER = (
    "The browser sent this during a hand-over, so what it holds is not kept or shown. A script in "
    "the page can send one too: approve it only if the person at the browser meant to."
)


class RequestPreview:
    """Makes the address and the view that a ticket keeps of a request."""

    def __init__(self, rt: Runtime, redact: Callable[[str], str]) -> None:
        self._rt, self._redact = rt, redact
        self._turn = asyncio.Lock()  # large bodies take turns, and leave the threads free

    def url(self, ex: Exchange) -> str:
        origin = ex.target.origin
        return origin + without_own_tokens(self._redact(ex.target.safe_url.removeprefix(origin)))

    async def view(self, ex: Exchange, body: bytes, *, headers: bool) -> dict[str, Any]:
        """Show `headers` only where the approval binds them."""
        async with self._turn:
            return await asyncio.to_thread(self._sealed_view, ex, body, headers)

    def _sealed_view(self, ex: Exchange, body: bytes, headers: bool) -> dict[str, Any]:
        home, limit, masks = self._rt.home, self._rt.settings.limits.kept_body, Masks()
        secret = home.operator_secret()  # the operator may have chosen one of any shape

        def redact(text: str) -> str:
            return self._redact(text).replace(secret, "*" * len(secret))

        if ex.caller.person:  # what they typed is theirs, under whatever name
            view = unshown(self.url(ex), len(body), _HANDED_OVER)
        else:
            view = describe(
                ex.target.url, ex.headers, body, redact, limit, show_headers=headers, masks=masks
            )
        return Seal(home).close(view, masks)
