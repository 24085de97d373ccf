"""Keeping the gateway's own scripts apart from a page's. Nothing here does I/O.

Playwright evaluates in the context that Chromium calls a frame's default, where a page can replace
any built-in, and has no way to ask for another. So the gateway's own Playwright is told that an
isolated world is the default. That world has the page's document, and built-ins of its own.
"""

import secrets

from gateway.browser.cdp.wire import Message, parsed
from gateway.browser.scripts import page_script

_ADD_SCRIPT = "Page.addScriptToEvaluateOnNewDocument"
_IN_PAGES_WORLD = "/* doorstep: in the page's world */"
# A handle holds the form itself, which CDP needs, and a function is given its double (`forms.js`).
_CALL = """function (...given) { const work = (\n%s\n);
  return (globalThis.doorstepForms?.doubled(work) ?? work).apply(this, given); }"""


def in_pages_world(script: str) -> str:
    """An init script that must change what the page's own scripts call. It also runs at once."""
    return _IN_PAGES_WORLD + script


class IsolatedWorld:
    """Rewrites the messages of one connection of the gateway's own."""

    def __init__(self) -> None:
        self._name = f"doorstep-{secrets.token_hex(8)}"  # each connection hears of every world

    def commands(self, method: str, params: Message) -> list[Message]:
        """The parameters to send the command with, in turn. The last answer is the client's."""
        if method == "Runtime.callFunctionOn":
            return [params | {"functionDeclaration": _CALL % params["functionDeclaration"]}]
        if method != _ADD_SCRIPT:
            return [params]
        if theirs := params.get("worldName"):  # Playwright is making a world for its own scripts
            first = {"source": f"({page_script('forms')})()", "runImmediately": True}
            return [*(first | {"worldName": name} for name in (self._name, theirs)), params]
        if _IN_PAGES_WORLD in params["source"]:
            return [params | {"runImmediately": True}]
        return [params | {"worldName": self._name}]

    def announced(self, event: Message) -> Message:
        """`Runtime.executionContextCreated`, as the client is to hear it."""
        event = parsed(event)
        context = event["params"]["context"]
        if "frameId" in context.get("auxData", ()):  # a worker has one world
            context["auxData"]["isDefault"] = context["name"] == self._name
        return event
