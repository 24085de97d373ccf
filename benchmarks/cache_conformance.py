"""Run github.com/http-tests/cache-tests through a gateway, and count its results.

python -m benchmarks.cache_conformance CHECKOUT    # after `npm install` there
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.harness import wait_for
from tests.harness.gateway import Gateway
from tests.harness.origin import SiteCA
from tests.harness.postgres import free_port

SITE = "127.0.0.2"
# The suite numbers each request in a header, which would otherwise be part of the key.
POLICY = {
    "network": {"hosts": {"localhost": SITE}},
    "cache": {"ignore_headers": ["Req-Num"]},
    "defaults": {"robots": "ignore"},
    "manners": {"loop_after": 0},
}
SERVE = f"""
import net from 'net'
const listen = net.Server.prototype.listen
net.Server.prototype.listen = function (port) {{ return listen.call(this, port, '{SITE}') }}
await import('./test-engine/server/server.mjs')
"""
RUN = """
import { runTests, getResults } from './test-engine/client/runner.mjs'
import { determineTestResult, resultTypes } from './test-engine/lib/results.mjs'
import suites from './tests/index.mjs'
await runTests(suites, false, process.env.BASE)
const results = getResults()
const word = id => Object.keys(resultTypes).find(
  name => resultTypes[name] === determineTestResult(suites, id, results))
const tests = suites.flatMap(suite => suite.tests).filter(t => !t.browser_only && !t.cdn_only)
console.log(JSON.stringify(tests.map(t => [t.kind ?? 'required', word(t.id), t.id, results[t.id]])))
"""
NODE = ["node", "--no-warnings", "--input-type=module", "-e"]


async def run(gateway: Gateway, checkout: Path, port: int) -> bytes:
    """The suite knows only reverse proxies, so each of its connections is put in a CONNECT."""
    connect = b"CONNECT localhost:%d HTTP/1.1\r\n%b\r\n" % (port, gateway.credentials())

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def tunnel(from_suite, to_suite):
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", gateway.port)
        to_gateway.write(connect)
        await from_gateway.readuntil(b"\r\n\r\n")
        await asyncio.gather(copy(from_suite, to_gateway), copy(from_gateway, to_suite))

    async with await asyncio.start_server(tunnel, "127.0.0.1", port):
        env = {"PATH": os.environ["PATH"], "BASE": f"http://localhost:{port}"}
        suite = await asyncio.create_subprocess_exec(
            *NODE, RUN, "--dns-result-order=ipv4first", cwd=checkout, env=env, stdout=-1
        )
        return (await suite.communicate())[0]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex((SITE, port))


def main(checkout: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, port = Path(scratch), free_port()
        config = {"protocol": "http", "port": str(port), "pidfile": str(folder / "pid")}
        env = os.environ | {f"npm_config_{name}": value for name, value in config.items()}
        gateway = Gateway(folder / "home", SiteCA(folder), POLICY)
        site = subprocess.Popen([*NODE, SERVE], cwd=checkout, env=env, stdout=subprocess.DEVNULL)
        try:
            wait_for(lambda: listening(port), "the suite's server")
            rows = json.loads(asyncio.run(run(gateway.start(), checkout, port)))
        finally:
            gateway.stop()
            site.terminate()
            site.wait()
    for kind, word, name, why in rows:
        if word not in ("pass", "yes", "no"):
            print(kind, word, name, why)
    for kind in ("required", "optimal", "check"):
        print(kind, dict(Counter(word for each, word, *_ in rows if each == kind)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
