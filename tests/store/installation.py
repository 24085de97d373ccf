"""Some version of Doorstep on a home, driven only by its commands and its HTTP interfaces."""

import json
import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tests.harness import ROOT, TOOLS, forked, wait_for
from tests.harness.gateway import DOORSTEP, clean_environment

_LISTING = (ROOT / "tests/envs/releases.git").read_text().splitlines()
RELEASES = dict(line.split() for line in _LISTING if line and not line.startswith("#"))


@contextmanager
def reserved_address():
    """A loopback address that no other test is given, for one gateway after another."""
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{sock.getsockname()[1]}"


class Installation:
    """Today's code, or that of `release`. Unlike the harness's, it writes nothing to the home."""

    def __init__(self, home, settings, release=None):
        self.home = home
        self.url = f"http://{settings['DOORSTEP_LISTEN']}"
        self._operator_url = f"http://{settings['DOORSTEP_ADMIN_LISTEN']}"
        self._env = clean_environment(DOORSTEP_HOME=str(home), **settings)
        self._command, self._python, code = DOORSTEP, None, ROOT / "gateway"
        if release:
            code = TOOLS / f"doorstep-{release}"
            stamp = code / "installed.git"
            assert stamp.exists() and stamp.read_text() == RELEASES[release], "Run `make tools`."
            self._python = code / "bin/python"
            self._command = [self._python, "-m", "gateway"]
            del self._env["PYTHONPATH"]
        # `-c` and `-m` search the same path, so this is the code that serves.
        found = subprocess.check_output(
            [self._command[0], "-c", "import gateway; print(gateway.__file__)"],
            env=self._env,
            cwd=home.parent,  # in the repository, Python would find today's `gateway`
            text=True,
        )
        assert found.startswith(f"{code}/"), f"{found} is not in {code}"

    def cli(self, *args, input=""):
        done = forked.run(list(map(str, args)), self._env, input, self._python)
        assert done.returncode == 0, f"{args}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def json(self, *args):
        return json.loads(self.cli(*args, "--json"))

    @contextmanager
    def serving(self):
        log = self.home.with_suffix(".log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*self._command, "serve"],
                env=self._env,
                cwd=self.home.parent,
                stdout=output,
                stderr=output,
            )

        def ready():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return probe.get("/readyz").is_success

        try:
            with ExitStack() as self._clients:
                probe = self.console()
                wait_for(ready, "the gateway to start", 90)
                self.operator = self.console((self.home / "keys/operator.token").read_text())
                yield self
        finally:
            process.terminate()
            try:
                process.wait(45)
            finally:
                process.kill()
        assert process.returncode == 0 and "Traceback" not in log.read_text(), log.read_text()

    def console(self, token=None, **options):
        return self._client(token, base_url=self._operator_url, **options)

    def api(self, token):
        return self._client(token, base_url=self.url)

    def proxy(self, token, ca):
        """A client that trusts only `ca`."""
        proxy = self.url.replace("://", f"://agent:{token}@")
        return self._client(None, proxy=proxy, verify=ssl.create_default_context(cadata=ca))

    def _client(self, token, verify=False, **options):
        # Only proxied requests use TLS, so the other clients need not load the public roots.
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        client = httpx.Client(
            headers=headers, verify=verify, trust_env=False, timeout=120, **options
        )
        return self._clients.enter_context(client)
