"""What the console does with a hand-over, on whichever replica has the browser."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from gateway.browser.errors import OwnedByPeer
from gateway.browser.handover.handovers import HandOvers
from gateway.browser.handover.inputs import Inputs, Size
from gateway.model.shape import Described


class _Order(Described):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class TakeOver(_Order):
    verb: Literal["handover"] = "handover"
    url: str | None = Field(None, max_length=16_384)


class Look(_Order):
    verb: Literal["view"] = "view"
    after: int = 0
    size: Size = Size()


class Send(Inputs):
    verb: Literal["input"] = "input"


class Order(_Order):
    session: str
    what: Annotated[TakeOver | Look | Send, Field(discriminator="verb")]


class Controls:
    def __init__(self, handovers: HandOvers) -> None:
        self.relay: Callable[[OwnedByPeer, Order], Awaitable[dict[str, Any]]]  # set by the door
        self._handovers = handovers

    async def anywhere(self, order: Order) -> dict[str, Any]:
        try:
            return await self.here(order)
        except OwnedByPeer as owned:
            return await self.relay(owned, order)

    async def here(self, order: Order) -> dict[str, Any]:
        what = order.what
        if isinstance(what, TakeOver):
            return (await self._handovers.ask(None, order.session, None, what.url)).for_operator()
        if isinstance(what, Look):
            return await (await self._handovers.visit(order.session, what.size)).view(what.after)
        return {"delivered": await (await self._handovers.visit(order.session, Size())).send(what)}
