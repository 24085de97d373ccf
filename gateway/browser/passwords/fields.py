"""The fields of a page that take a secret, or hold one."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from gateway.browser.errors import conflict
from gateway.browser.passwords.typed import TypedSecrets
from gateway.browser.storage.places import addresses
from gateway.browser.tabs import browser_error
from gateway.model.outcome import Refusal, bad_request
from gateway.model.target import Target

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, Locator, Page

_READY_MS = 10_000
_KIND = """(field) => field.localName !== "input" ? null
  : field.type === "password" || /password/.test(field.autocomplete) ? "password" : field.type"""
_ONE_LINE = ("password", "text", "email", "tel", "number")
# The style that draws a field as dots also marks it as one that was given a secret.
_READ = """(fields) => fields.map((field) =>
  [String(field.value), field.style.getPropertyPriority("-webkit-text-security") !== ""])"""
_CONCEAL = """(fields, places) => places.forEach((at) =>
  fields[at]?.style.setProperty("-webkit-text-security", "disc", "important"))"""


@dataclass(frozen=True)
class SecretField:
    """One element of one document. Once that document has gone, nothing can be typed into it."""

    element: "ElementHandle"
    frames: list[str]  # the document's address, then each framing one's, as the browser has them

    @classmethod
    async def of(cls, found: "Locator") -> Self:
        element = await found.element_handle(timeout=_READY_MS)
        return cls(element, addresses(await element.owner_frame()) or ["about:blank"])

    async def check(self, kind: str) -> None:
        """A site would publish, or reword and show, what is typed into a comment or search box."""
        found = await self.element.evaluate(_KIND)
        if kind == "password" and found != "password":
            detail = "That secret is a password, and goes only into a password field."
            mend = "For another kind of value, give the secret `kind: text`."
            raise bad_request("wrong_field", detail, mend=mend)
        if found not in _ONE_LINE:
            raise bad_request("wrong_field", "A secret goes only into a one-line text field.")

    async def ready(self) -> None:
        await self.element.wait_for_element_state("visible", timeout=_READY_MS)
        await self.element.wait_for_element_state("editable", timeout=_READY_MS)

    async def type(self, value: str) -> None:
        result = await self.element.evaluate(_typing_script(), value)
        if result != "typed":
            detail = "The field is too short for it." if result == "short" else "It took no text."
            raise conflict("not_actionable", detail, "Take a snapshot, and check the field.")


async def conceal(page: "Page", typed: TypedSecrets) -> bool:
    """Whether a field holds a secret. One that the page has copied it to is drawn as dots too."""

    async def inside(frame: "Frame") -> bool:
        fields = frame.locator("input, textarea")
        try:
            found = await fields.evaluate_all(_READ)
            if bare := [at for at, (v, dots) in enumerate(found) if not dots and typed.are_in(v)]:
                await fields.evaluate_all(_CONCEAL, bare)
        except browser_error():  # between two documents, so the next is unknown
            return not frame.is_detached()
        return bool(bare) or any(value and dots for value, dots in found)

    return any(await asyncio.gather(*map(inside, _given(page, typed))))


async def asks(page: "Page") -> bool:
    """Whether the page shows a password field, as it does again after a sign-in that failed."""
    try:
        fields = (frame.locator("input[type=password]:visible") for frame in page.frames)
        return any(await asyncio.gather(*(each.count() for each in fields)))
    except browser_error():  # between two documents
        return True


async def is_written_out(page: "Page", typed: TypedSecrets) -> bool:
    """Whether the page has a secret in its text."""
    texts = (frame.get_by_text(value) for frame in _given(page, typed) for value in typed.values)
    return any(await asyncio.gather(*(text.count() for text in texts)))


def _given(page: "Page", typed: TypedSecrets) -> list["Frame"]:
    frames = []
    for frame in page.frames:
        with suppress(Refusal):  # such as about:blank
            if Target.parse(frame.url).origin in typed.origins:
                frames.append(frame)
    return frames


@cache
def _typing_script() -> str:
    return Path(__file__).with_name("type_secret.js").read_text("utf-8")
