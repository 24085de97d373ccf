"""The calls in progress, so that a change of authority reaches them wherever they wait."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from gateway.model.call import Call, Result
from gateway.model.outcome import Refusal


@dataclass(slots=True, eq=False)
class OpenCall:
    """A call with the task that runs it."""

    call: Call
    task: asyncio.Task[Any]
    answered: bool = False
    interrupted: bool = False

    @property
    def unsent(self) -> bool:
        return not (self.answered or self.call.transfer.attempts_sent)

    def restart(self) -> None:
        """Send an `unsent` call back to the first stage."""
        if not self.interrupted:
            self.interrupted = True
            self.task.cancel()

    def cut(self, refusal: Refusal) -> None:
        """End the call with `refusal`."""
        if self.call.transfer.attempts_sent:
            told = f"{refusal.detail} It had reached the site before that, and was cut off."
            refusal = replace(refusal, detail=told)
        self.call.decision.result = Result(refusal.verdict, refusal)
        self.restart()

    def resume(self) -> bool:
        """Whether the cancellation in hand is this class's own, and only that."""
        interrupted, self.interrupted = self.interrupted, False
        return interrupted and not self.task.uncancel()


class OpenCalls:
    """Every call that has entered a chain and not yet been recorded."""

    def __init__(self) -> None:
        self.by_agent: Counter[str] = Counter()
        self._open: dict[OpenCall, None] = {}  # in order, so that restarts keep their order

    def __len__(self) -> int:
        return len(self._open)

    def __iter__(self) -> Iterator[OpenCall]:
        return iter(self._open)

    def add(self, call: Call) -> OpenCall:
        task = asyncio.current_task()
        assert task
        self._open[entry := OpenCall(call, task)] = None
        self.by_agent[call.caller.agent] += 1
        return entry

    def remove(self, entry: OpenCall) -> None:
        del self._open[entry]
        self.by_agent[entry.call.caller.agent] -= 1
