"""Package indexes, learnt from a real pip and npm."""

import base64
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from urllib.parse import urlsplit

import pytest

from gateway.home import Home
from gateway.model.rules import Kind
from gateway.model.target import Target
from gateway.policy.files import INDEXES_FILE
from gateway.policy.indexes import learn_indexes
from gateway.policy.load import load_policy
from tests.harness.origin import unique_host


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Files that stand in for all of the machine's pip and npm settings."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "NPM_CONFIG_")):
            monkeypatch.delenv(name)
    pip, npm = tmp_path / "pip.conf", tmp_path / "npmrc"
    for name, value in {
        "PIP_CONFIG_FILE": pip,
        "PIP_DISABLE_PIP_VERSION_CHECK": 1,
        "npm_config_userconfig": npm,
        "npm_config_globalconfig": tmp_path / "none",
        "npm_config_cache": tmp_path / "cache",
        "npm_config_update_notifier": "false",
    }.items():
        monkeypatch.setenv(name, str(value))
    return pip, npm


@pytest.fixture
def home(tmp_path, settings):
    return Home(tmp_path / "home").prepare()


def rules(home, host):
    return load_policy(home).rules("default", "GET", Target.parse(f"https://{host}/"))


def apis(home, *names):
    return [name for name in names if rules(home, f"{name}.test").kind is Kind.API]


def test_hosts_are_learnt_and_credentials_are_not(home, settings, tmp_path, monkeypatch):
    from pip._internal.models.index import PyPI  # the oracle for pip's built-in index

    pip, npm = settings
    pip.write_text(
        "[global]\nindex-url = https://me:hunter2@one.test/simple\n"
        "[install]\nextra-index-url =\n  https://two.test/hunter2/simple\n"
        "  http://three.test:8080/?key=hunter2\n  https://hunter2:1/x@broken.test/\n"
    )
    npm.write_text("@us:registry=https://me:hunter2@four.test/\n//four.test/:_authToken=hunter2\n")
    (tmp_path / ".npmrc").write_text("registry=https://cloned.test/")
    (tmp_path / "package.json").write_text("{}")
    monkeypatch.chdir(tmp_path)
    learn_indexes(home)

    names = ["one", "two", "three", "four"]
    assert apis(home, *names, "cloned") == names
    assert rules(home, urlsplit(PyPI.simple_url).hostname).kind is Kind.API
    assert (home.policies / INDEXES_FILE).read_text().count("# npm") == 2
    assert not any(b"hunter2" in p.read_bytes() for p in home.root.rglob("*") if p.is_file())

    (home.policies / "a.yaml").write_text(
        "defaults: {access: deny}\nsites: {match: two.test, kind: page}"
    )
    assert rules(home, "one.test").access == "deny"
    assert apis(home, "one", "two") == ["one"]
    (home.policies / "a.yaml").write_text("learn_indexes: false")
    assert apis(home, *names) == []


def test_the_tools_are_asked_again_only_when_their_settings_change(home, settings, monkeypatch):
    pip, _ = settings
    pip.write_text("[global]\nindex-url = https://one.test/simple\n")
    learn_indexes(home)
    written = (home.policies / INDEXES_FILE).stat().st_ino
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", None)
        learn_indexes(home)
    assert (home.policies / INDEXES_FILE).stat().st_ino == written

    pip.write_text("[global]\nindex-url = https://two.test/simple\n")
    learn_indexes(home)
    assert apis(home, "one", "two") == ["two"]

    # Another shell's index is added, and an agent that runs in the first keeps its own.
    pip_elsewhere = pip.with_name("other.conf")
    pip_elsewhere.write_text("[global]\nindex-url = https://three.test/simple\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(pip_elsewhere))
    learn_indexes(home)
    assert apis(home, "one", "two", "three") == ["two", "three"]


def test_pip_is_asked_again_once_its_broken_settings_are_mended(home, settings, monkeypatch):
    pip, _ = settings
    monkeypatch.setenv("PATH", "")
    pip.write_text("index-url = https://one.test/simple\n")
    learn_indexes(home)
    assert apis(home, "one") == []
    pip.write_text("[global]\nquiet = 1\nindex-url = https://one.test/simple\n")
    learn_indexes(home)
    assert apis(home, "one") == ["one"]


def test_a_folder_that_cannot_be_written_is_only_a_warning(home, caplog, monkeypatch):
    monkeypatch.setenv("PATH", "")  # and a machine with no npm is no fault either
    home.policies.rmdir()
    learn_indexes(home)
    assert "give its index `kind: api`" in caplog.text


def wheel():
    files = {
        "tiny.py": "VALUE = 42\n",
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "tiny-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def tarball(manifest):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(text := json.dumps(manifest).encode())
        archive.addfile(entry, io.BytesIO(text))
    return data.getvalue()


def test_pip_and_npm_install_from_indexes_that_disallow_everything(
    settings, make_gateway, origin, tmp_path
):
    pip, npm = settings
    registry = unique_host()
    origin.robots("User-agent: *\nDisallow: /\n")
    link = origin.page("/files/tiny-1.0-py3-none-any.whl", wheel(), type="application/zip")
    origin.page("/simple/tiny/", f'<a href="{link}">tiny-1.0-py3-none-any.whl</a>')
    packed = tarball(manifest := {"name": "tiny", "version": "1.0.0"})
    manifest["dist"] = {
        "tarball": origin.page("/tiny.tgz", packed, type="application/gzip", host=registry),
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(packed).digest()).decode(),
    }
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    origin.page("/tiny", json.dumps(listing), type="application/json")
    pip.write_text(f"[global]\nindex-url = {origin.url('/simple')}\nextra-index-url =\n")
    npm.write_text(f"registry={origin.url('/', registry)}\naudit=false\nfund=false\n")
    (project := tmp_path / "project").mkdir()
    (project / "package.json").write_text("{}")

    # Only the loopback sites are open, whatever else the tools might try.
    gateway = make_gateway(
        "learn_indexes: true\ndefaults: {access: deny}\nsites: {match: '*.test', access: allow}"
    )
    unknown = manifest["dist"]["tarball"]  # under no name that the protocol gives it
    assert gateway.client().get(unknown).headers["Doorstep-Outcome"] == "robots"
    install = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--target", project]
    gateway.cli("run", "--", *install, "tiny")
    gateway.cli("run", "--", "npm", "install", "tiny", cwd=project)

    assert (project / "tiny.py").read_text() == "VALUE = 42\n"
    assert (project / "node_modules/tiny/package.json").exists()
    assert all("Doorstep" in seen.headers["User-Agent"] for seen in origin.requests())
