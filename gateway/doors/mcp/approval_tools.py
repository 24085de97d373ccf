"""The tool that waits for a person: `wait_for_approval`."""

from mcp import types
from pydantic import Field

from gateway.approvals.model import State
from gateway.doors.mcp.results import answer, fields
from gateway.doors.mcp.tool import Call, Tool
from gateway.doors.rest.approvals import wait_for
from gateway.fetch.shapes import Shape
from gateway.model.outcome import Outcome

_OUTCOMES = {State.APPROVED: Outcome.OK, State.PENDING: Outcome.APPROVAL}
_AGAIN = "Nobody has decided yet. Tell your user, and call wait_for_approval again."


class Waiting(Shape):
    approval_id: str = Field(max_length=200)
    """From the error that said a person must approve."""
    seconds: float = Field(45, ge=0)  # many hosts give up on a call after a minute
    """The longest to wait. The answer comes as soon as a person decides."""


async def wait_for_approval(call: Call, asked: Waiting) -> types.CallToolResult:
    seconds = min(asked.seconds, call.services.rt.settings.approvals.max_wait)
    ticket = await wait_for(call.services, call.caller, asked.approval_id, seconds)
    outcome = _OUTCOMES.get(ticket.state, Outcome.DENIED)
    data = {"outcome": outcome.value, **ticket.model_dump(mode="json")}
    if outcome is Outcome.APPROVAL:
        data["note"] = _AGAIN
    result = answer(fields(data), data)
    result.is_error = outcome is not Outcome.OK
    return result


TOOLS = (
    Tool(
        "wait_for_approval",
        "Wait for a person's decision",
        "Wait until a person approves or denies the request behind an `approval_id`. Once it is "
        "approved, repeat the call that asked for it.",
        Waiting,
        wait_for_approval,
        read_only=True,
    ),
)
