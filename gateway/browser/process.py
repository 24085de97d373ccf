"""A Chromium process that cannot outlive the gateway, or outgrow its limit."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from gateway.browser import memory
from gateway.browser.cdp.pipe import CdpPipe
from gateway.browser.profile import Profile

_EXIT_SECONDS = 10
# Chromium wants its pipe on descriptors 3 and 4.
_START = 'umask 077; exec "$@" 3<&0 4>&1 </dev/null >&2'
# Waits for its input to close, which means that the gateway was killed. Chromium then sees its own
# pipe close and exits; this ends one that does not, and removes what nobody will come back for.
_GUARD = """read _; n=0
while kill -0 "-$1" && [ $n -lt 50 ]; do sleep 0.1; n=$((n + 1)); done
[ $n -lt 50 ] || { kill -KILL "-$1"; sleep 0.5; }
rm -rf -- "$2"; [ -e "$3/keep" ] || rm -rf -- "$3"
"""


class Process:
    """Chromium, and the two small processes that guard its life and its memory."""

    over_memory: asyncio.Future[None]  # done once its pages have been ended for that

    def __init__(
        self,
        command: list[str],
        environment: dict[str, str],
        profile: Profile,
        scratch: Path,
        max_memory: int,
    ) -> None:
        """Start it. This blocks, briefly."""
        self._socket, theirs = socket.socketpair()
        self._output = b""
        with theirs:
            self._chromium = subprocess.Popen(
                ["/bin/sh", "-c", _START, "chromium", *command],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                cwd=scratch,
                env=environment,
                start_new_session=True,
            )
        self.pid = self._chromium.pid
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "doorstep-guard", str(self.pid), scratch, profile.folder],
            stdin=subprocess.PIPE,
            stdout=profile.lock,  # the folder stays locked until this Chromium has gone
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        self._meter = subprocess.Popen(
            [sys.executable, "-I", "-S", memory.__file__, str(self.pid), str(max_memory)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={name: value for name, value in environment.items() if name == "LD_LIBRARY_PATH"},
            start_new_session=True,
        )
        assert self._chromium.stderr and self._meter.stdout
        self._alarm = self._meter.stdout
        self._errors = self._chromium.stderr
        os.set_blocking(self._errors.fileno(), False)

    async def connect(self, max_message: int) -> CdpPipe:
        loop = asyncio.get_running_loop()
        self.over_memory = loop.create_future()
        loop.add_reader(self._errors, self._listen)
        loop.add_reader(self._alarm, self._alarmed)
        return CdpPipe(*await asyncio.open_unix_connection(sock=self._socket, limit=max_message))

    @property
    def output(self) -> str:
        """The last things that Chromium printed."""
        return self._output.decode(errors="replace")

    async def end(self, *, patient: bool) -> None:
        """End the whole process group; if `patient`, after a wait for it to write its profile."""
        if self._errors.closed:  # its process id may be another's by now
            return
        if not self._alarm.closed:
            asyncio.get_running_loop().remove_reader(self._alarm)
        await asyncio.to_thread(self._end, _EXIT_SECONDS if patient else 0)
        self._listen()
        asyncio.get_running_loop().remove_reader(self._errors)
        self._errors.close()

    def _end(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._chromium.wait(seconds)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._chromium.wait()
        for helper in (self._guard, self._meter):
            helper.kill()
            helper.communicate()

    def _alarmed(self) -> None:
        if not os.read(self._alarm.fileno(), 1):  # the meter has died, and nothing runs unmetered
            asyncio.get_running_loop().remove_reader(self._alarm)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        else:
            self.over_memory.set_result(None)

    def _listen(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._errors.fileno(), 65536):
                self._output = (self._output + data)[-8192:]
            else:
                asyncio.get_running_loop().remove_reader(self._errors)
