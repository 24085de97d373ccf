"""`doorstep` commands as forks of a process that has done their imports.

Imports are most of what a command costs, and the suite runs about a thousand. A fork has its own
environment, files, signals and exit. Tests of start-up itself run `DOORSTEP` instead.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

_MODULES = (
    "gateway.app.serving",
    "gateway.doors.mcp.server",
    "alembic.command",
    "eth_account",
    "playwright.async_api",
    "psycopg",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
)
_starting = threading.Lock()


class Forked:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, args, env, stdin, stdout, stderr, release=None):
        self.args, self.returncode, self._waiting = args, None, threading.Lock()
        self._news, theirs = socket.socketpair()
        with theirs:
            files = [each.fileno() for each in (stdin, stdout, stderr, theirs)]
            request = json.dumps([args, env, os.getcwd()]).encode()
            with _starting:
                parent, _ = _parent(release)
            socket.send_fds(parent, [request], files)
        self.pid = int(self._news.recv(16))

    def wait(self, timeout=None):
        with self._waiting:
            if self.returncode is None:
                self._news.settimeout(timeout)
                try:
                    self.returncode = int(self._news.recv(16))
                except (TimeoutError, BlockingIOError):
                    raise subprocess.TimeoutExpired(self.args, timeout) from None
                self._news.close()
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.returncode if self._waiting.locked() else self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(args, env, input="", release=None):
    """As `subprocess.run`, with the output as text. `release` is the Python that has one."""
    with (
        tempfile.TemporaryFile("w+") as stdin,
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
    ):
        stdin.write(input)
        stdin.seek(0)
        process = Forked(args, env, stdin, stdout, stderr, release)
        try:
            code = process.wait(120)
        finally:
            process.kill()
        stdout.seek(0), stderr.seek(0)
        return subprocess.CompletedProcess(args, code, stdout.read(), stderr.read())


@functools.cache
def _parent(release):
    from tests.harness.gateway import clean_environment

    env, command = clean_environment(), [sys.executable, "-P", __file__]
    if release:
        del env["PYTHONPATH"]
        command = [release, "-P", __file__, "release"]
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:  # it ends when our side closes
        return ours, subprocess.Popen(command, env=env, stdin=theirs)


def _load_a_release():
    from gateway import cli

    assert cli.__file__.startswith(sys.prefix), f"{cli.__file__} is not the release's"
    for module in pkgutil.iter_modules(cli.__path__, "gateway.cli."):
        importlib.import_module(module.name)
    importlib.import_module("gateway.store.migrate")


def _load_todays():
    from gateway.cli import dispatch
    from gateway.known_keys.search import keys_in
    from gateway.model.target import site_of
    from gateway.policy.load import parse_policy
    from gateway.walls.model import scorers
    from gateway.walls.phrases import phrasebook
    from gateway.walls.signatures import shipped

    for name in _MODULES:
        importlib.import_module(name)
    for command in dispatch.COMMANDS:
        dispatch._app(command)
    # Tables that no setting changes.
    phrasebook(), scorers(), shipped(), site_of("a.test"), keys_in(b"a" * 99), parse_policy("{}")


def _serve():
    """Returns in each command's process, and never in the parent."""
    gc.disable()  # imports make little garbage
    _load_a_release() if sys.argv[1:] else _load_todays()
    gc.freeze()  # or each fork's collections would copy these pages
    gc.enable()
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, files, *_ = socket.recv_fds(requests, 2**20, 4)
        if not request:
            sys.exit()
        if not os.fork():
            break
        for file in files:
            os.close(file)
    requests.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():  # only a parent can learn how a process ended
        with suppress(OSError, KeyboardInterrupt):
            os.write(files[3], b"%16d" % pid)
            os.write(files[3], b"%16d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    for number, file in enumerate(files):
        if number < 3:
            os.dup2(file, number)
        os.close(file)
    sys.argv[1:], env, folder = json.loads(request)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)


def _leave(codes):
    """Python would now free every module, and so copy most of the parent's pages."""
    if codes and isinstance(code := codes[0] or 0, int):
        sys.stdout.flush(), sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    codes = []
    atexit.register(_leave, codes)  # first, so that it follows the threads and all other hooks
    _serve()
    from gateway.cli import main

    try:
        main()
    except SystemExit as end:
        codes.append(end.code)
        raise
