"""What a client may ask of Chromium, and what it may attach to. Nothing here does I/O.

A command is harmless, or is rebuilt from the parameters known to be safe, or is refused.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from gateway.browser.cdp.harmless import HARMLESS
from gateway.browser.files import is_file_name

Params = dict[str, Any]
_FLAGS = re.IGNORECASE | re.ASCII
_HTTP = re.compile(r"https?://", _FLAGS)
# Not all of `about:`, since Chromium reads about:version as chrome://version.
_PAGE = re.compile(r"https?://|data:|blob:(?:https?://|null/)|about:blank(?:[?#]|\Z)", _FLAGS)
_NEW_TAB = re.compile(r"(?:chrome://(?:newtab|new-tab-page)/?)?", _FLAGS)
_WEB_TARGETS = frozenset(
    {"browser", "tab", "page", "iframe", "worker", "shared_worker", "service_worker", "worklet"}
)


class CommandRefused(Exception):
    """A command that a session does not allow. Its text is for the client."""


@dataclass(frozen=True)
class Folders:
    """The only folders that a command may name."""

    files: PurePath  # the only files that a page can be given
    incoming: PurePath  # the only place that Chromium writes downloads


def screen(method: object, params: object, folders: Folders) -> Params:
    """The parameters to send Chromium for this command. Raises CommandRefused."""
    if not isinstance(method, str) or not isinstance(params, dict):
        raise CommandRefused("a command needs a string `method`, and an object for `params`")
    if method in HARMLESS:
        return params
    if rebuild := _REBUILT.get(method):
        return rebuild(params, folders)
    raise CommandRefused(f"{method[:80]} is not among the commands that a session allows")


def is_web(target: Params) -> bool:
    """Whether a target is web content. Chromium's own pages can change settings and open files."""
    url = target["url"]
    ordinary = url in ("", "about:srcdoc") or url.startswith("chrome-error://")
    return target["type"] in _WEB_TARGETS and (ordinary or bool(_PAGE.match(url)))


def _only(params: Params, names: str) -> Params:
    return {name: params[name] for name in names.split() if name in params}


def _page_url(url: object) -> str:
    if isinstance(url, str) and _NEW_TAB.fullmatch(url):
        return "about:blank"
    if isinstance(url, str) and _PAGE.match(url):
        return url
    raise CommandRefused(
        "a session opens only http, https, data and blob addresses, and about:blank"
    )


def _http_url(url: object) -> str:
    if isinstance(url, str) and _HTTP.match(url):
        return url
    raise CommandRefused("the address must start with http:// or https://")


def _uploads(paths: object, folders: Folders) -> list[str]:
    """Each path stands for the session's file of the same name, wherever it points."""
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        raise CommandRefused("`files` must be a list of names")
    names = [path.replace("\\", "/").rpartition("/")[2] for path in paths]
    if not all(map(is_file_name, names)):
        raise CommandRefused("`files` must name files of this session")
    return [str(folders.files / name) for name in names]


def _navigate(params: Params, _: Folders) -> Params:
    kept = _only(params, "referrer transitionType frameId referrerPolicy")
    return kept | {"url": _page_url(params.get("url"))}


def _create_target(params: Params, _: Folders) -> Params:
    names = "left top width height windowState browserContextId newWindow background forTab focus"
    return _only(params, names) | {"url": _page_url(params.get("url"))}


def _create_context(params: Params, _: Folders) -> Params:
    if params.get("proxyServer") or params.get("proxyBypassList"):
        raise CommandRefused(
            "a context cannot have a proxy of its own: its traffic goes through Doorstep"
        )
    return _only(params, "disposeOnDetach")


def _attach(params: Params, _: Folders) -> Params:
    # Without `flatten`, commands travel inside other commands, where they are not screened.
    names = "targetId autoAttach waitForDebuggerOnStart filter"
    return _only(params, names) | {"flatten": True}


def _downloads(params: Params, folders: Folders) -> Params:
    kept = _only(params, "browserContextId eventsEnabled")
    if params.get("behavior") == "deny":
        return kept | {"behavior": "deny"}
    return kept | {"behavior": "allowAndName", "downloadPath": str(folders.incoming)}


def _page_downloads(params: Params, folders: Folders) -> Params:
    behavior = "deny" if params.get("behavior") == "deny" else "allow"
    return {"behavior": behavior, "downloadPath": str(folders.incoming)}


def _set_files(params: Params, folders: Folders) -> Params:
    kept = _only(params, "nodeId backendNodeId objectId")
    return kept | {"files": _uploads(params.get("files"), folders)}


def _drag(params: Params, folders: Folders) -> Params:
    data = params.get("data")
    items = data.get("items") if isinstance(data, dict) else None
    if not isinstance(data, dict) or not isinstance(items, list):
        raise CommandRefused("`data.items` must be a list")
    for item in items:
        if not isinstance(item, dict):
            raise CommandRefused("`data.items` must hold objects")
        if item.get("mimeType") == "text/uri-list":  # a dropped link is opened
            _page_url(item.get("data"))
    dragged = _only(data, "dragOperationsMask") | {
        "items": [_only(item, "mimeType data title") for item in items],
        "files": _uploads(data.get("files", []), folders),
    }
    return _only(params, "type x y modifiers") | {"data": dragged}


def _key(params: Params, _: Folders) -> Params:
    # With `nativeVirtualKeyCode`, a key that the page leaves alone works Chromium's own shortcuts.
    names = """type modifiers timestamp text unmodifiedText keyIdentifier code key
        windowsVirtualKeyCode autoRepeat isKeypad isSystemKey location commands"""
    return _only(params, names)


def _continue(params: Params, _: Folders) -> Params:
    kept = _only(params, "requestId method postData headers interceptResponse")
    return kept if params.get("url") is None else kept | {"url": _http_url(params["url"])}


def _load(params: Params, _: Folders) -> Params:
    return _only(params, "frameId options") | {"url": _http_url(params.get("url"))}


_REBUILT: dict[str, Callable[[Params, Folders], Params]] = {
    "Browser.setDownloadBehavior": _downloads,
    "DOM.setFileInputFiles": _set_files,
    "Fetch.continueRequest": _continue,
    "Input.dispatchDragEvent": _drag,
    "Input.dispatchKeyEvent": _key,
    "Network.loadNetworkResource": _load,
    "Page.navigate": _navigate,
    "Page.setDownloadBehavior": _page_downloads,
    # Some clients ask for this by default, and would not start if it were refused.
    "Security.setIgnoreCertificateErrors": lambda *_: {"ignore": False},
    "Target.attachToTarget": _attach,
    "Target.createBrowserContext": _create_context,
    "Target.createTarget": _create_target,
    "Target.setAutoAttach": _attach,
}
