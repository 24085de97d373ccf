"""Real clients, set up as docs/clients.md says, fetch from nginx under `doorstep run`."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.harness import ROOT
from tests.harness.nginx import nginx
from tests.harness.postgres import free_port

RECIPES = dict(
    re.findall(
        r"^### (.+?)\n.*?```\w+\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.S | re.M
    )
)
STRICT = """
import ssl
plain = ssl.SSLContext.wrap_socket, ssl.SSLContext.wrap_bio
def strictly(wrap):
    def wrapped(context, *args, **options):
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return wrap(context, *args, **options)
    return wrapped
ssl.SSLContext.wrap_socket, ssl.SSLContext.wrap_bio = map(strictly, plain)
"""
PYTHON = {
    "requests": "import requests; print(requests.get('https://example.com/').text)",
    "httpx": "import httpx; print(httpx.get('https://example.com/').text)",
    "urllib": "from urllib.request import urlopen; print(urlopen('https://example.com/').read())",
    "aiohttp": RECIPES["aiohttp"],
    "Chromium": RECIPES["Playwright and Chromium"],
}
NODE = {
    "fetch": "fetch('https://example.com/').then(r => r.text()).then(console.log)",
    "https": "require('https').get('https://example.com/', r => r.pipe(process.stdout))",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory, site_ca):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    (folder / "digits.txt").write_text("0123456789")
    server = f"""
        root {folder}; gzip on; gzip_min_length 1;
        default_type text/html;
        location = / {{ return 200 "<p>Hi $http_user_agent $http_signature"; }}
    """
    with nginx(folder, site_ca, ["nginx.test"], port, server):
        yield f"https://nginx.test:{port}/"


@pytest.fixture(scope="module")
def signing(make_module_gateway):
    return make_module_gateway({"identity": {"url": "https://agents.test", "name": "TestAgent"}})


def assert_signed(page):
    assert re.search(r"Hi .*TestAgent.* sig1=:[\w+/]{86}==:", page), page


@pytest.mark.parametrize("client", PYTHON)
def test_python(signing, site, client, tmp_path):
    script = STRICT + PYTHON[client].replace("https://example.com/", site)
    env = {"HOME": str(tmp_path)}
    if client == "Chromium":
        trust = RECIPES["Chromium's trust store"]
        signing.cli("run", "--", "sh", "-ec", trust, env=env)
        quiet = "'--disable-background-networking', '--disable-component-update'"
        script = script.replace(
            "launch(", f"launch(executable_path={shutil.which('chromium')!r}, args=[{quiet}], "
        )
        signing.write_policy(
            {"defaults": {"access": "deny"}, "sites": {"match": "nginx.test", "access": "allow"}},
            "60-only.yaml",
        )
    # The recipe is for where `run` does not set Chromium up.
    command = ["env", "-u", "CHROME_EXTRA_FLAGS", sys.executable, "-c", script]
    assert_signed(signing.cli("run", "--", *command, env=env).stdout)


@pytest.mark.parametrize("client", NODE)
def test_node(signing, site, client):
    script = NODE[client].replace("https://example.com/", site)
    assert_signed(signing.cli("run", "--", "node", "-e", script).stdout)


def test_curl(signing, site):
    assert_signed(signing.cli("run", "--", "curl", "-fsS", "--compressed", site).stdout)


def test_ranges(signing, site):
    # nginx gives no range of what it compresses.
    asked = {"Range": "bytes=2-4", "Accept-Encoding": "identity"}
    response = signing.client().get(site + "digits.txt", headers=asked)
    assert (response.status_code, response.text) == (206, "234")
    assert response.headers["Content-Range"] == "bytes 2-4/10"


@pytest.mark.parametrize("host", ["nginx.test", "127.0.0.1"])
def test_openssl_accepts_the_chain_under_strict_checks(signing, host):
    check = "-verify_ip" if host[0].isdigit() else "-verify_hostname"
    command = ["openssl", "s_client", "-x509_strict", "-verify_return_error", check, host]
    command += ["-CAfile", signing.ca_file, "-connect", f"{host}:443"]
    command += ["-proxy", f"127.0.0.1:{signing.port}", "-proxy_user", "default"]
    command += ["-proxy_pass", f"pass:{signing.token()}"]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert "Verification: OK" in done.stdout, done.stderr
