"""One planted fault for each of the run's checks. `--sabotage` has the gateway import this."""

import asyncio
import itertools
import os
import subprocess
import sys
import time
from typing import Any


def plant() -> None:
    from gateway.app import serving
    from gateway.payments import ledger
    from gateway.pipeline.open_calls import OpenCalls
    from gateway.pipeline.runner import Pipeline
    from gateway.policy.source import PolicySource

    hoard: list[object] = []
    count, run, load, answered = (
        itertools.count(),
        Pipeline._answer,
        PolicySource._load,
        ledger.answered,
    )

    async def leaky_run(self: Pipeline, entry: Any) -> Any:
        if (number := next(count)) % 20 == 0 and number < 20_000:
            hoard.append(b"x" * 1_000_000 if number < 5000 else None)  # memory
            hoard.append(os.open(os.devnull, os.O_RDONLY))  # descriptors
            hoard.append(asyncio.create_task(asyncio.Event().wait()))  # tasks
        if number % 200 == 0 and number < 20_000:
            hoard.append(subprocess.Popen(["cat"], stdin=subprocess.PIPE))  # noqa: ASYNC220 (processes)
            asyncio.get_running_loop().call_soon(int, "not a number")  # tracebacks
        if entry.call.target.raw in ("/garbage", "/reset"):
            time.sleep(0.2)  # noqa: ASYNC251 (latency)
        if entry.call.target.raw == "/digest" and number % 2:
            raise ConnectionResetError  # answers
        return await run(self, entry)

    def forgetful(conn: Any, payment_id: str, *rest: Any) -> Any:
        payment = answered(conn, payment_id, *rest)
        conn.execute(ledger.payments.update().where(ledger._c.id == payment_id).values(micros=1))
        return payment

    def deaf(self: PolicySource) -> Any:
        try:
            return load(self)
        except Exception:
            return self.current

    async def no_drain(acceptor: Any, *_: object) -> None:
        await acceptor.close_all()

    Pipeline._answer = leaky_run
    ledger.answered = forgetful
    PolicySource._load = deaf  # reloads
    serving._drain = no_drain  # stopping
    OpenCalls.__len__ = lambda self: 0  # shedding


if "serve" in sys.orig_argv:
    plant()
