import json
import random
from pathlib import PurePath

import pytest

from gateway.browser.cdp.filter import CommandRefused, Folders, is_web, screen
from gateway.browser.cdp.harmless import HARMLESS
from gateway.browser.cdp.wire import parse
from gateway.browser.downloads import PlaywrightLinks

FOLDERS = Folders(PurePath("/session/files"), PurePath("/session/incoming"))
NOT_WEB = [
    "file:///x",
    "FILE:///x",
    " file:///x",
    "fi\tle:///x",
    "/x",
    "view-source:https://a.test/",
    "filesystem:file:///x",
    "blob:file:///x",
    "blob:chrome://settings/x",
    "chrome://settings",
    "chrome://newtab/../settings",
    "about:version",
    "about:blank\n",
    "about:blankx",
    "devtools://devtools/",
    "javascript:1",
    "httpſ://a.test/",
]
GUARDED = """Browser.setDownloadBehavior DOM.setFileInputFiles Fetch.continueRequest
    Input.dispatchDragEvent Input.dispatchKeyEvent Network.loadNetworkResource Page.navigate
    Page.setDownloadBehavior
    Security.setIgnoreCertificateErrors Target.attachToTarget Target.createBrowserContext
    Target.createTarget Target.setAutoAttach"""
UNSAFE = """Browser.crash Browser.executeBrowserCommand Browser.getBrowserCommandLine
    DOM.getFileInfo Emulation.setAutomationOverride Extensions.loadUnpacked PWA.launchFilesInApp
    Page.handleFileChooser Security.setOverrideCertificateErrors SystemInfo.getInfo
    Target.exposeDevToolsProtocol Target.openDevTools Target.sendMessageToTarget
    Target.setRemoteLocations Tethering.bind Tracing.start Page.notYetInvented page.navigate"""


@pytest.mark.parametrize("method", UNSAFE.split())
def test_what_is_not_known_to_be_safe_is_refused(method):
    with pytest.raises(CommandRefused, match=method):
        screen(method, {}, FOLDERS)


@pytest.mark.parametrize("url", NOT_WEB)
def test_only_web_addresses_pass(url):
    dropped = {"items": [{"mimeType": "text/uri-list", "data": url}]}
    for method in (
        "Page.navigate",
        "Target.createTarget",
        "Fetch.continueRequest",
        "Network.loadNetworkResource",
        "Input.dispatchDragEvent",
    ):
        with pytest.raises(CommandRefused):
            screen(method, {"url": url, "data": dropped}, FOLDERS)
    assert not is_web({"type": "page", "url": url})


def test_ordinary_commands_pass():
    for url in ("https://a.test/", "HTTP://a.test", "about:blank#x", "data:text/html,hi"):
        assert screen("Page.navigate", {"url": url}, FOLDERS) == {"url": url}
        assert is_web({"type": "page", "url": url})
    for url in ("", "chrome://newtab/"):
        assert screen("Target.createTarget", {"url": url}, FOLDERS) == {"url": "about:blank"}
    assert not is_web({"type": "browser_ui", "url": ""})
    assert HARMLESS.isdisjoint(GUARDED.split())


def test_seeded_fuzz():
    """Whatever arrives is refused, or leaves with no way out in it."""
    dice = random.Random(6)
    texts = [
        *NOT_WEB,
        "https://a.test/",
        "",
        "..",
        "../x",
        "a/..",
        "C:\\x",
        "a\0",
        "\ud800",
        "deny",
    ]
    keys = """url files data items mimeType downloadPath behavior proxyServer proxyBypassList
        flatten ignore originsWithUniversalNetworkAccess unheardOf"""

    def value(depth):
        kind = dice.randrange(5 if depth else 3)
        if kind == 3:
            return [value(depth - 1) for _ in range(dice.randrange(3))]
        if kind == 4:
            return members(depth - 1)
        return dice.choice(texts if kind else [None, True, False, 0, 1.5, -(2**70)])

    def members(depth):
        return {key: value(depth) for key in dice.sample(keys.split(), dice.randrange(6))}

    passed = set()
    for _ in range(20_000):
        command = {"id": 1, "method": dice.choice(GUARDED.split()), "params": members(2)}
        if dice.random() < 0.2:
            command["params"]["data"] = {"items": [], "files": [value(0)]}
        if dice.random() < 0.1:
            command[dice.choice(["id", "method", "params", "sessionId"])] = value(1)
        text = json.dumps(command)
        if dice.random() < 0.1:
            cut = dice.randrange(len(text))
            text = text[:cut] + dice.choice('{}[]",\\\0') + text[cut + 1 :]
        try:
            _, _, method, params = parse(text)
            safe = screen(method, params, FOLDERS)
        except CommandRefused:
            continue
        passed.add(method)
        assert safe.get("url", "about:blank") not in NOT_WEB
        assert safe.get("url", "about:blank").startswith(("https://", "about:blank"))
        assert safe.get("downloadPath", "/session/incoming") == "/session/incoming"
        assert safe.get("flatten", True) is True and safe.get("ignore", False) is False
        assert not {"proxyServer", "proxyBypassList", "unheardOf"} & safe.keys()
        for path in map(PurePath, [*safe.get("files", []), *safe.get("data", {}).get("files", [])]):
            assert path.parent == FOLDERS.files and path.name != ".."
    assert passed == set(GUARDED.split())


def test_a_download_is_linked_only_into_playwrights_own_private_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    file = tmp_path / "download"
    file.write_text("new")
    modes = {
        "playwright-artifacts-Abc123": 0o700,
        "playwright-artifacts-shared": 0o755,
        "documents": 0o700,
        "documents/playwright-artifacts-Abc123": 0o700,
    }
    for name, mode in modes.items():
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(mode)
    (tmp_path / "playwright-artifacts-linked").symlink_to(tmp_path / "documents")
    links = PlaywrightLinks()
    for name in (*modes, "playwright-artifacts-linked", "playwright-artifacts-absent"):
        links.asked = str(tmp_path / name)
        links.add(file, "guid")
    (link,) = tmp_path.rglob("guid")
    assert (link.parent, link.readlink()) == (tmp_path / "playwright-artifacts-Abc123", file)
    links.remove()
    assert not list(tmp_path.rglob("guid"))

    link.write_text("old")
    links.asked = str(link.parent)
    links.add(file, "guid")
    links.remove()
    assert link.read_text() == "old"
