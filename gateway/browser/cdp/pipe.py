"""The DevTools protocol on Chromium's pipe: JSON messages, each ended by a NUL."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from gateway.browser.cdp.wire import Message, as_text, from_chromium, parsed
from gateway.browser.errors import browser_gone

log = logging.getLogger(__name__)
Handler = Callable[[Message], None]


class CommandFailed(Exception):
    """Chromium answered a command with an error."""


class CdpPipe:
    """Numbers every command, so that each answer goes to whoever asked and to nobody else."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.listeners: dict[str, Handler] = {}  # by CDP session; "" is the gateway's own
        self._writer = writer
        self._waiting: dict[int, Handler] = {}
        self._last = 0
        self.closed = asyncio.create_task(self._read(reader))

    def post(self, command: Message, answer: Handler | None = None) -> int:
        self._last = self._last % (2**31 - 1) + 1
        data = as_text({**command, "id": self._last})
        if answer:
            self._waiting[self._last] = answer
        if not self._writer.is_closing():
            self._writer.write(data.encode() + b"\0")
        return self._last

    def forget(self, number: int) -> None:
        self._waiting.pop(number, None)

    async def drain(self) -> None:
        await self._writer.drain()

    async def call(self, method: str, session: str | None = None, /, **params: Any) -> Message:
        answered: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        command = {"method": method, "params": params} | ({"sessionId": session} if session else {})
        number = self.post(command, answered.set_result)
        either: list[asyncio.Future[Any]] = [answered, self.closed]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.forget(number)
        if not answered.done():
            raise browser_gone()
        answer = parsed(answered.result())
        if error := answer.get("error"):
            raise CommandFailed(error["message"])
        result: Message = answer["result"]
        return result

    def close(self) -> None:
        self._writer.transport.abort()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                data = await reader.readuntil(b"\0")
                message = from_chromium(data[:-1].decode(errors="replace"))
                if "id" in message:
                    handler = self._waiting.pop(message["id"], None)
                else:
                    handler = self.listeners.get(message.get("sessionId", ""))
                if handler:
                    handler(message)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        except asyncio.LimitOverrunError:
            log.warning("A browser is stopped: it sent a message over browser.max_message")
        except Exception:
            log.exception("A browser is stopped: its message could not be handled")
        finally:
            self.close()
