"""Following one browser's downloads: within the limit, and then into the session's files."""

import asyncio
import math
import os
import re
import stat
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gateway.browser import files
from gateway.browser.cdp.pipe import CdpPipe
from gateway.browser.cdp.wire import Message
from gateway.browser.passwords.typed import TypedSecrets
from gateway.browser.profile import Profile
from gateway.policy.source import PolicySource
from gateway.util.ttl_cache import TTLCache

_REMEMBERED = 256
_PLAYWRIGHT_FOLDER = re.compile(r"playwright-artifacts-[A-Za-z0-9]{6}")


@dataclass
class Download:
    """One download, from its start."""

    name: str  # as the site suggested it
    url: str = ""
    began: float = field(default_factory=time.monotonic)
    cancelled: bool = False
    stored: asyncio.Task[Path | None] | None = None

    @property
    def ended(self) -> bool:
        return self.cancelled or bool(self.stored and self.stored.done())

    @property
    def path(self) -> Path | None:
        """Where it is kept, once it is."""
        return self.stored.result() if self.stored and self.stored.done() else None


class Downloads:
    """Moves each finished download into the session's files, and cancels those with no room."""

    def __init__(
        self,
        pipe: CdpPipe,
        profile: Profile,
        policy: PolicySource,
        typed: Callable[[], TypedSecrets],
    ) -> None:
        self._pipe, self._profile, self._policy, self._typed = pipe, profile, policy, typed
        self._known: TTLCache[str, Download] = TTLCache(_REMEMBERED)
        self._checking: asyncio.Task[None] | None = None
        self._active: set[str] = set()
        self.untold: deque[Download] = deque(maxlen=10)  # no action has reported their end

    @property
    def command(self) -> Message:
        """Sets the default context's downloads. A client that leaves undoes it."""
        path = str(self._profile.incoming)
        params = {"behavior": "allowAndName", "downloadPath": path, "eventsEnabled": True}
        return {"method": "Browser.setDownloadBehavior", "params": params}

    def notice(self, event: Message) -> None:
        params = event.get("params", {})
        if event["method"] == "Browser.downloadWillBegin":
            name = self._typed().hide(params["suggestedFilename"])
            self.untold.append(Download(name, params["url"][:4096]))
            self._known.put(params["guid"], self.untold[-1], 0, math.inf)
        elif event["method"] == "Browser.downloadProgress":
            self._active.discard(params["guid"])
            if params["state"] == "completed":
                self.stored(params)
            elif params["state"] == "inProgress":
                self._active.add(params["guid"])
                if not self._checking or self._checking.done():
                    self._checking = asyncio.create_task(self._check())
            elif download := self._known.get(params["guid"], 0):
                download.cancelled = True

    def stored(self, completed: Message) -> asyncio.Task[Path | None]:
        """Where a completed download is kept; None if it has no room, or packs a secret."""
        guid = completed["guid"]
        download = self._known.get(guid, 0) or Download("download")
        if not download.stored:
            self._known.put(guid, download, 0, math.inf)
            source = self._profile.incoming / Path(completed.get("filePath") or guid).name
            download.stored = asyncio.create_task(asyncio.to_thread(self._store, source, download))
        return download.stored

    def _store(self, source: Path, download: Download) -> Path | None:
        limit = self._policy.settings.browser.max_files
        with suppress(OSError):
            fits = files.used(self._profile.files) + source.stat().st_size <= limit
            if fits and not self._typed().are_packed_in(source):
                self._typed().hide_in_file(source)  # the page may have made it, unseen by the proxy
                return files.adopt(source, self._profile.files, download.name)
            source.unlink()
        return None

    async def _check(self) -> None:
        folders = (self._profile.files, self._profile.incoming)
        used = await asyncio.to_thread(lambda: sum(map(files.used, folders)))
        if used <= self._policy.settings.browser.max_files:
            return

        # A download is cancelled in its own context, and its events do not say which that is.
        def cancel(answer: Message) -> None:
            contexts = answer.get("result", {}).get("browserContextIds", [])
            for place in [{}, *({"browserContextId": each} for each in contexts)]:
                for guid in self._active:
                    params = {"guid": guid, **place}
                    self._pipe.post({"method": "Browser.cancelDownload", "params": params})

        self._pipe.post({"method": "Target.getBrowserContexts"}, cancel)


class PlaywrightLinks:
    """A Playwright on this machine looks for a download in its own temporary folder.

    It gets a link to the session's file, for as long as it is connected. So a client chooses
    neither the name nor a byte of anything outside the session, and cannot fill that disk.
    """

    def __init__(self) -> None:
        self.asked: object = None  # the client's `downloadPath`
        self._made: list[Path] = []

    def add(self, file: Path, guid: str) -> None:
        """Any path but a private folder that this user's Playwright made is ignored."""
        folder = Path(str(self.asked))
        temporary = folder.parent == Path(tempfile.gettempdir())
        if not temporary or not _PLAYWRIGHT_FOLDER.fullmatch(folder.name):
            return
        with suppress(OSError):
            about = folder.lstat()
            if about.st_uid == os.geteuid() and about.st_mode == stat.S_IFDIR | 0o700:
                (folder / guid).symlink_to(file.absolute())
                self._made.append(folder / guid)

    def remove(self) -> None:
        while self._made:
            with suppress(OSError):
                self._made.pop().unlink()
