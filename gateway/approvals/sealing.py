"""Views as the store holds them: encrypted, since any request may carry a password.

The key comes from the operator's secret, which replicas share and the store never holds. Masked
values are sealed apart, so that they can be erased as soon as their ticket stops waiting.
"""

import base64
import hmac
import json
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from cryptography.fernet import Fernet, InvalidToken

from gateway.approvals import tickets
from gateway.approvals.masking import Masks
from gateway.approvals.model import Ticket
from gateway.home import Home
from gateway.model.outcome import OperatorError

_OTHER_KEY = (
    "What this request holds cannot be read, because keys/operator.token has been replaced since "
    "it was asked. Deny it, or put the earlier file back."
)


class Seal:
    """Encrypts a ticket's view, and opens it for an operator."""

    def __init__(self, home: Home) -> None:
        key = hmac.digest(home.operator_secret().encode(), b"approval views", "sha256")
        self._fernet = Fernet(base64.urlsafe_b64encode(key))

    def close(self, view: Mapping[str, Any], masks: Masks) -> dict[str, Any]:
        """The value for `ApprovalRequest.view`."""
        sealed = {"size": view["size"], "sealed": self._encrypt(view)}
        if masks:
            sealed[tickets.MASKED] = self._encrypt(masks)
        return sealed

    def view(self, conn: sa.Connection, ticket: Ticket) -> dict[str, Any] | None:
        kept = tickets.view(conn, ticket.id)
        if not kept or "sealed" not in kept:  # version 0.1.0 stored the view as it is
            return kept
        try:
            return dict(json.loads(self._fernet.decrypt(kept["sealed"])))
        except InvalidToken:
            return unshown(ticket.url, kept["size"], _OTHER_KEY)

    def reveal(
        self, conn: sa.Connection, ticket_id: str, number: int, by: str, now: float
    ) -> dict[str, str]:
        """The name and value behind one mask of a waiting ticket. The look is audited."""
        ticket = tickets.require_pending(conn, ticket_id, now)
        sealed = tickets.masked_values(conn, ticket.id)
        try:
            values: Masks = json.loads(self._fernet.decrypt(sealed)) if sealed else []
        except InvalidToken:
            raise OperatorError(_OTHER_KEY) from None
        if not 1 <= number <= len(values):
            raise OperatorError(
                f"{ticket.id} has no masked value {number}. "
                f"`doorstep approvals show {ticket.id}` numbers those that it has."
            )
        found = values[number - 1]
        tickets.record(conn, "revealed", ticket, by=by, number=number, name=found["name"][:300])
        return found

    def _encrypt(self, value: Any) -> str:
        return self._fernet.encrypt(json.dumps(value).encode()).decode()


def unshown(address: str, size: int, why: str) -> dict[str, Any]:
    """The view of a request whose contents cannot be shown."""
    blank = {"query": [], "headers": [], "masked": [], "format": "text", "text": "(not shown)"}
    return {"address": address, "size": size, "warnings": [why], **blank}
