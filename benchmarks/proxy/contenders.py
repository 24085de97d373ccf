"""The origin and the three proxies, each started on loopback with nothing to call home to."""

import glob
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import trustme

from benchmarks.proxy.load import Way
from benchmarks.walls import Case, ordinary_page
from tests.harness import TOOLS, wait_for
from tests.harness.gateway import Gateway, clean_environment
from tests.harness.nginx import nginx
from tests.harness.origin import SiteCA
from tests.harness.postgres import free_port

SIGNED = b"X-Signed: sig1=:"
POLICY = {"identity": {"url": "https://agents.test"}}
# Saved pages link the style sheets of real sites, whose names must not be looked up.
ONLY_THE_ORIGIN = {
    "defaults": {"access": "deny"},
    "sites": [{"match": "localhost", "access": "allow"}],
}


@dataclass(frozen=True)
class Stage:
    folder: Path
    site_ca: SiteCA
    port: int
    http2_port: int = 0  # the same site again, or a proxy would choose HTTP/2 for every row
    pages: Sequence[Case] = ()  # served as /real/0 and so on

    @property
    def direct(self) -> Way:
        return Way(self.port, ssl.create_default_context(cafile=self.site_ca.path))


@dataclass(frozen=True)
class Contender:
    name: str
    way: Way
    process: psutil.Process
    ca_file: Path
    speaks_http2: bool = True
    gateway: Gateway | None = None

    def in_http2(self, stage: Stage) -> Way:
        tls = ssl.create_default_context(cafile=self.ca_file)
        tls.set_alpn_protocols(["h2"])
        return replace(self.way, origin_port=stage.http2_port, tls=tls, http2=True)

    def cpu(self) -> float:
        """Seconds, of all its threads and helper processes."""
        return sum(sum(p.cpu_times()[:2]) for p in self._family())

    def memory(self) -> float:
        """Resident megabytes."""
        return sum(p.memory_info().rss for p in self._family()) / 1e6

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


@contextmanager
def origin(folder: Path, pages: Sequence[Case] = ()) -> Iterator[Stage]:
    folder.chmod(0o755)  # Squid drops to another user
    stage = Stage(folder, SiteCA(folder), free_port(), free_port(), pages)
    rows = [{"id": n, "name": f"item number {n}", "price": n * 1.25} for n in range(20)]
    (folder / "data.json").write_text(json.dumps(rows).ljust(1024))
    (folder / "page.html.gz").write_bytes(ordinary_page().packed)
    (folder / "robots.txt").write_text("User-agent: *\nDisallow: /private/\nDisallow: /*.bak$\n")
    with (folder / "big.bin").open("wb") as big:
        big.truncate(10**9)
    server = f"""
        root {folder}; gzip_static always; keepalive_requests 100000000; keepalive_timeout 600;
        types {{ application/json json; text/html html; text/plain txt; }}
        default_type application/octet-stream; add_header X-Signed $http_signature;
        set $kept no-store; if ($args = cached) {{ set $kept max-age=3600; }}
        add_header Cache-Control $kept;
        log_not_found off;  # the saved pages came without their style sheets
        location = /big.git/info/refs {{
            default_type application/x-git-upload-pack-advertisement;
        }}
        location = /big.git/git-upload-pack {{
            default_type application/x-git-upload-pack-result; error_page 405 =200 $uri;
            ssi on; ssi_types *;  # for a reply in chunks, as a forge sends it
        }}
    """
    (folder / "real").mkdir()
    for number, page in enumerate(pages):
        (folder / f"real/{number}.gz").write_bytes(page.packed)
        kind = page.head.headers["content-type"]
        server += f"location = /real/{number} {{ default_type '{kind}'; }}\n"
    (second := folder / "http2").mkdir()
    with (
        nginx(folder, stage.site_ca, ["localhost", "*.github.io"], stage.port, server),
        nginx(second, stage.site_ca, ["localhost"], stage.http2_port, server, http2=True),
    ):
        yield stage


@contextmanager
def doorstep(stage: Stage, gateway: Gateway | None = None) -> Iterator[Contender]:
    """Everything on, as the default policy has it, but for the rate."""
    home = stage.folder / f"home{free_port()}"
    gateway = gateway or Gateway(home, stage.site_ca, POLICY | ONLY_THE_ORIGIN)
    gateway.start()
    try:
        proof = (SIGNED, b"Doorstep-Outcome: ok")
        way = Way(stage.port, gateway.tls, gateway.port, gateway.credentials(), proof)
        process = psutil.Process(gateway.process.pid)
        yield Contender("Doorstep", way, process, gateway.ca_file, gateway=gateway)
        assert gateway.metric("doorstep_log_dropped_total") == 0
    finally:
        gateway.stop()


def _mitmdump() -> Path:
    """Its current releases need Python 3.12; on 3.11 pip gives the last one that did not."""
    folder = TOOLS / "mitmproxy"
    if not (folder / "bin/mitmdump").exists():
        newer = [*sorted(glob.glob(os.path.expanduser("~/.pyenv/versions/3.1[2-9]*/bin/python")))]
        newer = newer or [found for n in (12, 13, 14) if (found := shutil.which(f"python3.{n}"))]
        subprocess.run([(newer or [sys.executable])[0], "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "mitmproxy<13"], check=True)
    return folder / "bin/mitmdump"


@contextmanager
def mitmproxy(stage: Stage) -> Iterator[Contender]:
    program, port, conf = _mitmdump(), free_port(), stage.folder / "mitmproxy"
    said = subprocess.check_output([program, "--version"], text=True).split()
    command = [program, "-q", "--listen-host", "127.0.0.1", "-p", str(port)]
    command += ["-s", Path(__file__).with_name("mitmproxy_signer.py"), "--set", f"confdir={conf}"]
    command += ["--set", f"ssl_verify_upstream_trusted_ca={stage.site_ca.path}"]
    with _running(command, port) as process:
        tls = ssl.create_default_context(cafile=(ca_file := conf / "mitmproxy-ca-cert.pem"))
        way = Way(stage.port, tls, port, proof=(SIGNED,))
        yield Contender(f"mitmproxy {said[1]}", way, process, ca_file)


@contextmanager
def squid(stage: Stage) -> Iterator[Contender]:
    port, ca = free_port(), trustme.CA()
    folder = stage.folder / f"squid{port}"
    folder.mkdir()
    (folder / "ca.pem").write_bytes(ca.private_key_pem.bytes() + ca.cert_pem.bytes())
    (folder / "hosts").write_text("127.0.0.1 localhost\n")
    (folder / "squid.conf").write_text(f"""
        http_port 127.0.0.1:{port} ssl-bump tls-cert={folder}/ca.pem generate-host-certificates=on
        sslcrtd_program /usr/lib/squid/security_file_certgen
        sslcrtd_children 1
        acl step1 at_step SslBump1
        ssl_bump peek step1
        ssl_bump bump all
        tls_outgoing_options cafile={stage.site_ca.path}
        http_access allow localhost
        cache deny all
        cache_mem 0
        hosts_file {folder}/hosts
        dns_nameservers 127.0.0.1
        visible_hostname bench
        pinger_enable off
        access_log none
        cache_log /dev/null
        pid_filename none
        max_filedescriptors 16384
        shutdown_lifetime 0 seconds
    """)
    program = shutil.which("squid") or "/usr/sbin/squid"
    version = subprocess.check_output([program, "-v"], text=True).split()[3]
    with _running(
        [program, "-N", "-n", f"bench{port}", "-f", folder / "squid.conf"], port
    ) as process:
        ca.cert_pem.write_to_path(ca_file := folder / "trusted.pem")
        way = Way(stage.port, ssl.create_default_context(cafile=ca_file), port)
        yield Contender(f"Squid {version}", way, process, ca_file, speaks_http2=False)


@contextmanager
def _running(command: list, port: int) -> Iterator[psutil.Process]:
    def listening() -> bool:
        assert process.poll() is None, os.pread(output.fileno(), 4096, 0).decode()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    # mitmproxy prints a traceback for each connection that is open when it stops.
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(command, env=clean_environment(), stdout=output, stderr=output) as process,
    ):
        try:
            wait_for(listening, command[0], 120)
            yield psutil.Process(process.pid)
        finally:
            process.terminate()
