"""The worker processes that extract text, so that no page can stall or crash the gateway."""

import asyncio
import json
import os
import signal
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from weakref import WeakValueDictionary

from gateway.fetch.extract import cutoff
from gateway.fetch.extract.document import Document, Job, Unreadable
from gateway.policy.schema.fetch import Fetch

Hold = Callable[[int], None]
_IDLE = 300  # seconds before an unused worker gives its memory back
_LARGE = 2 * 1024 * 1024  # a worker that has read this much stays swollen, so it is replaced
_PIECE = 256 * 1024
_LONGEST_HEAD = 64 * 1024 * 1024
# Workers parse hostile input, so they get none of the secrets in the gateway's environment.
_INHERITED = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME", "LD_LIBRARY_PATH", "TMPDIR")


@dataclass(eq=False)
class _Worker:
    process: Process
    memory: int
    used: float = 0.0
    swollen: bool = False

    async def end(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.communicate()


class ExtractorPool:
    """Workers that start on demand. Agents take turns, so one's backlog holds up no other."""

    def __init__(self) -> None:
        self._idle: list[_Worker] = []
        self._size = 0
        self._slots = asyncio.Semaphore(0)
        self._shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def read(
        self, agent: str, job: Job, body: bytes, limits: Fetch, hold: Hold = lambda _: None
    ) -> Document:
        """Raises Unreadable. `hold` is told the memory that the text needs, before it is taken."""
        if limits.workers != self._size:
            self._size, self._slots = limits.workers, asyncio.Semaphore(limits.workers)
        share = self._shares.setdefault(agent, asyncio.Semaphore(limits.workers))
        async with share, self._slots:
            worker = await self._take(limits.worker_memory)
            reusable = False
            try:
                answer = await _ask(worker.process, job, body, limits, hold)
                # One that asks for style sheets keeps the page's tree for its next job.
                asks = isinstance(answer, Document) and bool(answer.wanted_sheets)
                spent = worker.swollen or (len(body) >= _LARGE and not asks)
                worker.swollen = len(body) >= _LARGE
                reusable = not spent and len(self._idle) < self._size
            finally:
                if reusable:
                    worker.used = time.monotonic()
                    self._idle.append(worker)
                else:
                    await worker.end()
        if isinstance(answer, Unreadable):
            raise answer
        return answer

    async def retire(self, idle_for: float = _IDLE) -> None:
        while self._idle and time.monotonic() - self._idle[0].used >= idle_for:
            await self._idle.pop(0).end()

    async def close(self) -> None:
        await self.retire(0)

    async def _take(self, memory: int) -> _Worker:
        while self._idle:
            worker = self._idle.pop()
            if worker.process.returncode is None and worker.memory == memory:
                return worker
            await worker.end()
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "gateway.fetch.extract.worker", str(memory)),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
            start_new_session=True,  # Ctrl-C is for the gateway, which first drains
            limit=_LONGEST_HEAD,
        )
        return _Worker(process, memory)


async def _ask(
    process: Process, job: Job, body: bytes, limits: Fetch, hold: Hold
) -> Document | Unreadable:
    assert process.stdin and process.stdout
    sheets = job.sheets or {}
    asked = {
        "job": asdict(replace(job, sheets=job.sheets and {})),
        "seconds": limits.worker_time,
        "sheets": [(at, s.content_type, s.imports, len(s.body)) for at, s in sheets.items()],
        "length": len(body),
    }
    try:
        process.stdin.write(json.dumps(asked).encode() + b"\n")
        for data in (*(sheet.body for sheet in sheets.values()), body):
            for start in range(0, len(data), _PIECE):
                await process.stdin.drain()
                process.stdin.write(data[start : start + _PIECE])
        head = json.loads(line := await process.stdout.readuntil())
        hold(len(line) + head["length"] + head.get("decoded", 0))
        text = (await process.stdout.readexactly(head["length"])).decode()
    except (asyncio.IncompleteReadError, ConnectionError, RuntimeError):
        raise _death(await process.wait(), limits) from None
    if "failure" in head:
        return Unreadable(*head["failure"])
    document = Document(**head["document"])
    document.text = text
    return document


def _death(code: int, limits: Fetch) -> Unreadable:
    if code == -cutoff.SIGNAL:
        detail = "The page's tags or style rules take time out of all proportion to their size."
        return Unreadable("too_deep", detail)
    if code == -signal.SIGPROF:
        return Unreadable(
            "extraction_timeout",
            f"Extracting the text took more than {limits.worker_time:g} s of CPU time.",
            "Raise fetch.worker_time.",
        )
    return Unreadable(
        "extraction_failed",
        f"Extracting the text crashed or needed more than {limits.worker_memory} bytes of memory.",
        "Raise fetch.worker_memory.",
    )
