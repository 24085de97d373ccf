"""Keeping the gateway's own scripts apart from a page's.

Playwright evaluates in the context that Chromium calls a frame's default, where a page can replace
any built-in, and has no way to ask for another. So the gateway's own Playwright is told that an
isolated world is the default. That world has the page's document, and built-ins of its own.
"""

import secrets
from collections.abc import Callable

from gateway.browser.cdp.wire import Message, parsed
from gateway.browser.scripts import page_script

_OURS = "doorstep"  # one name for all connections, since a world lasts as long as its document
_ADD_SCRIPT = "Page.addScriptToEvaluateOnNewDocument"
_IN_PAGES_WORLD = f"/* {secrets.token_hex(8)} */"  # no site's text in a script can pass for it
# A handle holds the form itself, which CDP needs, and a function is given its double (`forms.js`).
_CALL = """function (...given) { const work = (\n%s\n);
  return (globalThis.doorstepForms?.doubled(work) ?? work).apply(this, given); }"""
# Where a sandbox turns scripts off, no timer fires in any world, but a posted task runs.
_TIMER = """if (matchMedia("(scripting: none)").matches) {
  window.setTimeout = (work, delay) => void scheduler.postTask(work, {delay}); }"""


def in_pages_world(script: str) -> str:
    """An init script that must change what the page's own scripts call. It also runs at once."""
    return _IN_PAGES_WORLD + script


class IsolatedWorld:
    """Rewrites the messages of one connection of the gateway's own, and posts some more."""

    def __init__(self, post: Callable[[Message], object]) -> None:
        self._post = post
        self._worlds: dict[str, tuple[str, str]] = {}  # by CDP session: ours, and Playwright's

    def command(self, session: str, method: str, params: Message) -> Message:
        """The parameters to send Chromium."""
        if method == "Runtime.callFunctionOn":
            return params | {"functionDeclaration": _CALL % params["functionDeclaration"]}
        if method != _ADD_SCRIPT:
            return params
        if theirs := params.get("worldName"):  # Playwright is making a world for its own scripts
            self._worlds[session] = _OURS, theirs
            source = f"({page_script('forms')})(); {_TIMER}"
            self._in_both(session, _ADD_SCRIPT, source=source, runImmediately=True)
            return params
        if _IN_PAGES_WORLD in params["source"]:
            return params | {"runImmediately": True}
        return params | {"worldName": _OURS}

    def event(self, message: Message) -> Message:
        """As Playwright is to hear it."""
        if message["method"] == "Runtime.executionContextCreated":
            message = parsed(message)
            context = message["params"]["context"]
            if "frameId" in context.get("auxData", ()):  # a worker has one world
                context["auxData"]["isDefault"] = context["name"] == _OURS
        elif message["method"] == "Page.frameAttached":
            # One that loads lazily has no worlds yet, and a snapshot would wait for them for ever.
            frame = parsed(message)["params"]["frameId"]
            self._in_both(message["sessionId"], "Page.createIsolatedWorld", frameId=frame)
        return message

    def forget(self, session: str) -> None:
        self._worlds.pop(session, None)

    def _in_both(self, session: str, method: str, **params: object) -> None:
        for name in self._worlds.get(session, ()):
            named = params | {"worldName": name}
            self._post({"method": method, "params": named, "sessionId": session})
