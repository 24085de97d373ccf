"""Rotation through real gateways and commands, judged by Cloudflare's library."""

import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from aiohttp import web
from typer.testing import CliRunner

from gateway.cli.keys import app
from gateway.model.outcome import OperatorError
from gateway.policy.schema.identity import DIRECTORY_PATH
from gateway.signing.keyring import SigningKey
from tests.harness import wait_for
from tests.signing.verifying import (
    LISTENER,
    ask_listener,
    key_file,
    key_id,
    signed_directory,
    upload,
)

CACHE = 1


def identity(origin):
    settings = {"url": origin.url(""), "directory_cache": CACHE, "signature_lifetime": 60}
    return {"identity": settings}


@contextmanager
def load(gateway, url, clients=4):
    done = threading.Event()

    def keep_asking(client):
        while not done.wait(0.05):
            assert client.get(url).status_code == 200

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(keep_asking, gateway.client()) for _ in range(clients)]
        try:
            yield
        finally:
            done.set()
        for each in running:
            each.result()


def test_no_request_fails_verification_during_a_rotation_under_load(make_gateway, origin, verifier):
    gateway = make_gateway(identity(origin), args=LISTENER)
    copies = []  # every directory that a verifier could have cached, with when it was read

    def read_directory(_request=None):
        began, response = time.time(), ask_listener(gateway)
        copies.append((began, response.json()["keys"]))
        kept = ("content-type", "content-digest", "cache-control", "signature", "signature-input")
        return web.Response(body=response.content, headers={n: response.headers[n] for n in kept})

    def used():
        return [key_id(seen) for seen in origin.requests("/page")]

    origin.route(DIRECTORY_PATH, read_directory)
    read_directory()
    with load(gateway, origin.page("/page")):
        wait_for(used)
        old, new = (row["id"] for row in json.loads(gateway.cli("keys", "rotate", "--json").stdout))
        wait_for(lambda: used().count(new) >= 20, "the new key to sign")

    assert used()[0] == old
    for seen in origin.requests("/page"):
        # The unluckiest verifier read the directory a whole cache lifetime earlier.
        stalest = [keys for at, keys in copies if at <= seen.at - CACHE] or [copies[0][1]]
        assert verifier.request("cloudflare", seen, stalest[-1]) == "verified"
        assert verifier.request("cloudflare", seen, copies[-1][1]) == "verified"
    assert verifier.directory(origin.url(DIRECTORY_PATH), ask_listener(gateway)) == "verified"

    shorter = identity(origin)
    shorter["identity"]["signature_lifetime"] = 1
    gateway.write_policy(shorter)
    wait_for(lambda: old not in key_file(gateway).path.read_text(), "the old key to be erased")
    assert [key["kid"] for key in ask_listener(gateway).json()["keys"]] == [new]


def test_with_a_static_host_the_old_key_signs_until_the_upload(make_gateway, origin):
    gateway = make_gateway(identity(origin))
    client, url = gateway.client(), origin.page("/page")

    def signing():
        client.get(url)
        return key_id(origin.requests("/page")[-1])

    old = signing()
    upload(origin, signed_directory(gateway))
    # No command tells this gateway, as none would a replica on another machine.
    file, new = key_file(gateway), SigningKey.generate(time.time())
    file.change(time.time(), lambda ring: ring.add(new, time.time()))
    wait_for(lambda: len(origin.requests(DIRECTORY_PATH)) >= 5, "several cache lifetimes")
    assert (signing(), file.read().keys[-1].signs_from) == (old, None)
    assert gateway.output.count(f"Key {new.id} will not sign until") == 1

    upload(origin, fresh := signed_directory(gateway))
    wait_for(lambda: file.read().active(time.time()).id == new.id, "the new key's turn")
    assert signing() == new.id
    assert gateway.metric("doorstep_directory_expiry_timestamp_seconds") == fresh.expires

    (row,) = json.loads(gateway.cli("keys", "rotate", "--now", "--json").stdout)
    assert signing() == row["id"] != new.id

    file.path.write_text("{")
    gateway.sync()
    assert signing() == row["id"]
    assert "Any keys read before stay in use" in gateway.output


def test_an_imported_key_is_the_first_key_or_is_rotated_to(make_gateway, tmp_path):
    gateway = make_gateway({"identity": {"url": "https://bot.test"}}, start=False)
    command = ["openssl", "genpkey", "-algorithm", "ed25519"]
    first, second = (subprocess.check_output(command, text=True) for _ in range(2))

    def stages(*args, input=None):
        words = [*map(str, args), "--json", "--home", str(gateway.home.root)]
        done = CliRunner().invoke(app, words, input, catch_exceptions=False)
        return [row["stage"] for row in json.loads(done.stdout)]

    (tmp_path / "key.pem").write_text(first)
    assert stages("import", tmp_path / "key.pem") == ["active"]
    assert stages("import", "-", input=second) == ["active", "new"]
    assert stages("rotate", "--published") == ["active", "published"]
    before = key_file(gateway).path.read_bytes()
    refused = gateway.cli("keys", "import", "-", input="nonsense", check=False)
    assert refused.returncode == 1
    assert "neither PEM nor a JWK" in refused.stderr
    with pytest.raises(OperatorError, match="of its own"):
        stages("rotate", "--now", "--agent", "misspelt")
    assert key_file(gateway).path.read_bytes() == before
    assert stages("list") == ["active", "published"]

    gateway.write_policy("")  # with nothing signed, no verifier needs waiting for
    assert stages("rotate", "--cancel") == ["active"]
    assert stages("import", "-", input=second) == ["retiring", "active"]
