"""One CDP client's WebSocket, relayed to Chromium's pipe.

Each client has a browser-level CDP session of its own, which it sees as the root. It hears only
from the CDP sessions that grew from that one, and can speak only to them.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from aiohttp import WSCloseCode, WSMsgType, web

from gateway.browser.cdp.filter import CommandRefused, Folders, is_web, screen
from gateway.browser.cdp.input_meter import InputMeter, frame_size
from gateway.browser.cdp.wire import UNREAD, Message, as_text, check_depth, has_more_values, parse
from gateway.browser.cdp.worlds import IsolatedWorld
from gateway.browser.chromium import Chromium
from gateway.browser.downloads import PlaywrightLinks
from gateway.browser.errors import out_of_memory

_MAX_UNANSWERED = 10_000
_CLOSING_SECONDS = 2
_ALWAYS_TAKEN = 2**18  # of a client's commands, however much the others have half sent
# The gateway's own Playwright keeps a page's last 10,000 requests in the gateway's memory.
_OWN_BODY, _OWN_REQUEST = 8192, 2**17
_FOCUS = "Emulation.setFocusEmulationEnabled"
_FAILED, _NO_SESSION = -32000, -32001  # Chromium's own codes
_Socket: TypeAlias = "web.WebSocketResponse[Any]"


class CdpClient:
    """One CDP connection to a session: an agent's, or the gateway's own."""

    def __init__(
        self,
        chromium: Chromium,
        on_command: Callable[[], None],
        *,
        local: bool,
        own: bool = False,
        only_new_tabs: bool = False,
        idle_timeout: float = 0,
    ) -> None:
        self.own = own  # the gateway itself
        self._world = IsolatedWorld(chromium.pipe.post) if own else None
        self._only_new_tabs = only_new_tabs
        self._old_tabs: set[str] = set()  # which it is not to hear of
        self._local = local  # on this machine
        self._idle_timeout = idle_timeout  # how long an agent's client may read nothing
        self._chromium = chromium
        self._pipe = chromium.pipe
        self._on_command = on_command
        self._folders = Folders(chromium.profile.files, chromium.profile.incoming)
        self._root = ""
        self._children: dict[str, set[str]] = {}  # its CDP sessions, and those that grew from each
        # Our number -> the client's id, if it was the client that asked, and the CDP session.
        self._unanswered: dict[int, tuple[int | None, str]] = {}
        self._waking: dict[str, Message] = {}  # tabs yet to answer, and the focus that each is owed
        self._links = PlaywrightLinks()
        self._peers: Collection[CdpClient] = ()
        self._outbox: asyncio.Queue[str | Callable[[], Awaitable[str]]] = asyncio.Queue()
        self._unsent = 0
        self._arriving = 0  # bytes that it has sent, and Chromium has yet to take
        self._dropped: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def drop(self, why: str) -> None:
        """From this moment it sends and hears nothing more."""
        if self._chromium.over_memory:  # the cause, whoever was first to notice its effects
            why = out_of_memory(self._chromium.settings.max_memory).detail
        if not self._dropped.done():
            self._dropped.set_result(why)

    async def serve(self, request: web.BaseRequest, peers: "Collection[CdpClient]") -> _Socket:
        """`peers` are all of the session's clients, which share one limit in each direction."""
        self._peers, transport = peers, request.transport
        socket: _Socket = web.WebSocketResponse(
            max_msg_size=self._chromium.settings.max_message,
            compress=False,
            timeout=2,
            autoping=False,
            decode_text=False,
        )
        # Shielded, so that the browser-level session is known, and so detached, whatever happens.
        attaching = asyncio.ensure_future(self._attach())
        tasks: list[asyncio.Future[Any]] = []
        try:
            await asyncio.shield(attaching)
            await socket.prepare(request)
            if transport and not self.own:
                InputMeter(transport, self._admit, self._idle_timeout)
            tasks += map(asyncio.create_task, (self._listen(socket), self._speak(socket)))
            ends = [*tasks, self._dropped, self._pipe.closed, self._chromium.process.over_memory]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.drop("The browser has stopped.")
            for task in tasks:
                task.cancel()
            attaching.add_done_callback(self._detach)
            self._links.remove()
            self._outbox = asyncio.Queue()
            # Merely closed, it would keep what its peer has not read for as long as that likes.
            if transport and socket.prepared:
                asyncio.get_running_loop().call_later(_CLOSING_SECONDS, transport.abort)
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS + 1):
                why = self._dropped.result().encode()[:120]
                await socket.close(code=WSCloseCode.GOING_AWAY, message=why)
        return socket

    async def _attach(self) -> None:
        if self._only_new_tabs:
            targets = (await self._pipe.call("Target.getTargets"))["targetInfos"]
            self._old_tabs = {each["targetId"] for each in targets if each["type"] == "page"}
        self._root = (await self._pipe.call("Target.attachToBrowserTarget"))["sessionId"]
        self._adopt(self._root)

    def _detach(self, attaching: asyncio.Future[None]) -> None:
        if attaching.cancelled() or attaching.exception():
            return
        self._disown(self._root)
        self._pipe.post({"method": "Target.detachFromTarget", "params": {"sessionId": self._root}})
        self._pipe.post(self._chromium.downloads.command)

    def _admit(self, size: int) -> bool:
        """A client that was dropped counts until it has gone, and its bytes with it."""
        if self._arriving + size > _ALWAYS_TAKEN:
            held = sum(client._arriving for client in self._peers)
            if held + size > frame_size(self._chromium.settings.max_message):
                self.drop("The session's clients have more than browser.max_message half sent.")
                return False
        self._arriving += size
        return True

    async def _listen(self, socket: _Socket) -> None:
        with suppress(ConnectionError):
            while not self._dropped.done():
                size = await self._receive(socket)
                await self._pipe.drain()
                self._arriving = max(self._arriving - size, 0)

    async def _receive(self, socket: _Socket) -> int:
        """Handle one message, which is freed on return, and give its size on the wire."""
        frame = await socket.receive()
        if frame.type is WSMsgType.PING:
            await socket.pong(frame.data)
        elif frame.type is WSMsgType.TEXT and not self._dropped.done():
            self._take(frame.data)
        elif frame.type is not WSMsgType.PONG:
            self.drop("Send text, within browser.max_message.")
            return 0
        return frame_size(len(frame.data))

    def _take(self, data: bytes) -> None:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            return self.drop("Send text as UTF-8.")
        if has_more_values(text, self._chromium.settings.max_values):
            return self.drop("A command has more values than browser.max_values.")
        return self._command(text)

    async def _speak(self, socket: _Socket) -> None:
        with suppress(ConnectionError):
            while not self._dropped.done():
                item = await self._outbox.get()
                await socket.send_str(item if isinstance(item, str) else await item())
                self._unsent -= len(item) if isinstance(item, str) else 0
                del item  # or an idle client would keep its last message

    def _command(self, text: str) -> None:
        try:
            number, session, method, params = parse(text)
        except CommandRefused as refused:
            return self._send({"error": {"code": -32600, "message": f"Doorstep: {refused}"}})
        session = session or self._root
        if session not in self._children:
            return self._fail(number, session, "Session with given id not found.", _NO_SESSION)
        self._on_command()
        if method == "Browser.close":  # the browser is the session's, and outlasts its clients
            self._send({"id": number, "result": {}, "sessionId": session})
            return self._outbox.put_nowait(self._leave)
        try:
            safe = screen(method, params, self._folders)
            self._vet(safe)
        except CommandRefused as refused:
            return self._fail(number, session, f"Doorstep: {refused}")
        if method == _FOCUS and session in self._waking:
            self._waking[session] = safe
            return self._send({"id": number, "result": {}, "sessionId": session})
        if method == "Browser.setDownloadBehavior" and self._local:
            self._links.asked = params.get("downloadPath", self._links.asked)
        if method == "Network.enable" and self.own:
            safe["maxPostDataSize"] = _OWN_BODY
        if self._world:
            safe = self._world.command(session, method, safe)
        command = {"method": method, "params": safe, "sessionId": session}
        self._unanswered[self._pipe.post(command, self._answer)] = (number, session)
        return None

    def _vet(self, params: Message) -> None:
        """What the filter cannot know."""
        if len(self._unanswered) >= _MAX_UNANSWERED:
            raise CommandRefused(f"{_MAX_UNANSWERED} commands are waiting for an answer")
        check_depth(params)
        paths = params.get("files")
        for path in paths if isinstance(paths, list) else ():
            if str(path).startswith(f"{self._folders.files}/") and not os.path.isfile(path):
                name = os.path.basename(path)
                where = f"/v1/sessions/{self._folders.files.parent.name}/files/{name}"
                raise CommandRefused(
                    f"a page can be given only the session's files; first PUT {where}"
                )

    def _answer(self, message: Message) -> None:
        number, session = self._unanswered.pop(message["id"])
        most = 4 * self._chromium.settings.max_values  # a large page's snapshot needs the room
        if self.own and has_more_values(message.get(UNREAD, ""), most):
            # As if the script threw: Playwright takes an error for a navigation, and tries again.
            message = {"result": {"exceptionDetails": {"text": "Over browser.max_values."}}}
        if targets := message.get("result", {}).get("targetInfos"):
            message["result"]["targetInfos"] = list(filter(is_web, targets))
        self._send(message | {"id": number, "sessionId": session})

    def _event(self, message: Message) -> None:
        method, params, source = message["method"], message.get("params", {}), message["sessionId"]
        if method == "Target.attachedToTarget":
            target = params["targetInfo"]
            if not is_web(target) or target["targetId"] in self._old_tabs:
                leave = {"sessionId": params["sessionId"]}
                self._pipe.post({"method": "Runtime.runIfWaitingForDebugger", **leave})
                detach = {"method": "Target.detachFromTarget", "params": leave}
                self._pipe.post(detach | {"sessionId": source})
                return
            self._adopt(params["sessionId"], source)
            if target["type"] == "page":
                self._keep_drawing(params["sessionId"])
            elif target["type"].endswith("worker") and self.own:
                self._prepare_worker(params["sessionId"])
        elif method == "Target.detachedFromTarget":
            if params["sessionId"] not in self._children[source]:
                return
            self._children[source].remove(params["sessionId"])
            self._disown(params["sessionId"])
        elif method == "Target.targetCreated" and not is_web(params["targetInfo"]):
            return
        elif method == "Network.requestWillBeSent" and self.own:
            if len(message.get(UNREAD, "")) > _OWN_REQUEST:  # far past what the proxy takes
                return
        elif method == "Browser.downloadProgress" and params["state"] == "completed":
            self._outbox.put_nowait(partial(self._downloaded, message))
            return
        self._send(self._world.event(message) if self._world else message)

    def _prepare_worker(self, session: str) -> None:
        """Playwright's init scripts reach no worker, and it lets one start before it tells us."""
        if script := self._chromium.worker_script:
            params = {"expression": script}
            self._pipe.post({"method": "Runtime.evaluate", "params": params, "sessionId": session})

    def _keep_drawing(self, session: str) -> None:
        """A tab behind another draws nothing, so a client that came back to it would hang."""

        def focus(answer: Message) -> None:
            del self._unanswered[answer["id"]]
            params = self._waking.pop(session)
            self._pipe.post({"method": _FOCUS, "params": params, "sessionId": session})

        # Only once its renderer answers: any sooner, whoever asks, and a new tab can crash.
        self._waking[session] = {"enabled": True}
        number = self._pipe.post({"method": "Page.getFrameTree", "sessionId": session}, focus)
        self._unanswered[number] = (None, session)

    async def _downloaded(self, message: Message) -> str:
        """Hold the news back until the file is where the client will look."""
        params = message["params"]
        if path := await asyncio.shield(self._chromium.downloads.stored(params)):
            params["filePath"] = str(path)
            self._links.add(path, params["guid"])
        else:
            params.pop("filePath", None)
            params["state"] = "canceled"
        return self._text(message)

    async def _leave(self) -> str:
        self.drop("The client asked to close.")
        raise ConnectionResetError

    def _adopt(self, session: str, parent: str | None = None) -> None:
        self._children[session] = set()
        if parent:
            self._children[parent].add(session)
        self._pipe.listeners[session] = self._event

    def _disown(self, session: str) -> None:
        """With all that grew from it."""
        family = [session]
        for each in family:
            family += self._children.pop(each)
            del self._pipe.listeners[each]
            self._waking.pop(each, None)
            if self._world:
                self._world.forget(each)
        for number, (asked, sent) in list(self._unanswered.items()):
            if sent not in self._children:
                self._pipe.forget(number)
                del self._unanswered[number]
                if asked is not None:
                    self._fail(asked, sent, "Session with given id not found.", _NO_SESSION)

    def _fail(self, number: int, session: str, text: str, code: int = _FAILED) -> None:
        self._send({"id": number, "error": {"code": code, "message": text}, "sessionId": session})

    def _send(self, message: Message) -> None:
        staying = [client for client in self._peers if not client._dropped.done()]
        if sum(client._unsent for client in staying) > self._chromium.settings.max_message:
            slowest = max(staying, key=lambda client: client._unsent)
            slowest.drop("The session's clients have left more than browser.max_message unread.")
        if not self._dropped.done():
            text = self._text(message)
            self._unsent += len(text)
            self._outbox.put_nowait(text)

    def _text(self, message: Message) -> str:
        if message.get("sessionId") == self._root:
            del message["sessionId"]
        return as_text(message)
