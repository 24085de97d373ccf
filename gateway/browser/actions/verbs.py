"""The actions. Each class is what an agent sends, over HTTP and MCP alike, and what that does."""

import asyncio
import base64
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from gateway.browser import files
from gateway.browser.actions import pointer
from gateway.browser.actions.driver import Driver
from gateway.browser.errors import conflict
from gateway.browser.tabs import browser_error, not_loaded
from gateway.model.outcome import bad_request
from gateway.model.shape import Described
from gateway.model.target import Target

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, FloatRect, Locator

_READY_MS = pointer.READY_MS
_CHOOSER_TIME = 3
_DRAG_STEPS = 10
_TEXT = 100_000
_LARGEST_MARKUP = 2**20
_LARGEST_PICTURE = 8000
_KIND = """(field) => field.localName === "select" ? "select"
  : /^(checkbox|radio|switch)$/.test(field.role || (field.control ?? field).type)
  ? "check" : "text" """
_TAKES = """(given) => {
  const field = given.control ?? given;
  return field.type === "file" ? (field.multiple ? "many" : "one") : null;
}"""
_OPTIONS = "(menu) => menu.options ? [...menu.options].map((o) => [o.label, o.value]) : null"


class AgentInput(Described):
    """An agent's input, in which an unknown member is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Action(AgentInput):
    """Something that an agent does in its current tab."""

    # `reads` changes nothing; `acts` works on the page; `leaves` works whatever state that is in.
    effect: ClassVar[Literal["reads", "acts", "leaves"]] = "acts"

    max_chars: int = Field(20_000, ge=0)
    """The snapshot's length."""

    async def perform(self, driver: Driver) -> bool | None:
        """True if it made a change that a snapshot does not show."""
        return None


class OnElement(Action):
    """An action on one element of the page."""

    ref: str = Field(max_length=100)


class Pointed(Action):
    """An action on an element, or at a point of the last screenshot."""

    ref: str | None = Field(None, max_length=100)
    x: float | None = None
    y: float | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        _check_place(self.ref, self.x, self.y)
        return self


def _check_place(ref: str | None, x: float | None, y: float | None, to: str = "") -> None:
    if (x is None, y is None) != (bool(ref), bool(ref)):
        raise ValueError(f"give either `{to}ref`, or `{to}x` and `{to}y`")


async def _place(
    driver: Driver, ref: str | None, x: float | None, y: float | None
) -> pointer.Point:
    if ref:
        return await pointer.middle(await driver.find(ref))
    return await pointer.in_view(driver.page, driver.picture, x or 0, y or 0)


class Navigate(Action):
    """Open an address in the current tab."""

    effect = "leaves"
    url: str = Field(max_length=16_384)

    async def perform(self, driver: Driver) -> bool:
        address = Target.parse(self.url).url + "".join(self.url.strip().partition("#")[1:])
        before = driver.tab.arrival
        try:
            await driver.page.goto(address, wait_until="commit", timeout=0)
        except browser_error() as error:
            # Chromium calls an error status with no body a failure, but the site did answer.
            answered = driver.tab.arrival is not before
            if not answered and "Download is starting" not in str(error):
                raise not_loaded(str(error)) from None
        return True


class Back(Action):
    """Go back one page."""

    effect = "leaves"

    async def perform(self, driver: Driver) -> bool:
        before = driver.page.url
        moved = await driver.page.go_back(wait_until="commit", timeout=0)
        return bool(moved) or driver.page.url != before


class Snapshot(Action):
    """Read the page as an accessibility tree, with a `ref` for each element."""

    effect = "reads"
    offset: int = Field(0, ge=0)
    """A reply's `next_offset`."""


class Screenshot(Action):
    """Take a picture of what is in view, the full page or one element."""

    effect = "reads"
    max_chars: int = Field(0, ge=0)
    ref: str | None = Field(None, max_length=100)
    full_page: bool = False

    async def picture(self, driver: Driver) -> str:
        page, most = driver.page, _LARGEST_PICTURE
        clip: FloatRect | None = {"x": 0, "y": 0, "width": most, "height": most}
        if self.ref:
            element = await driver.find(self.ref)
            await element.scroll_into_view_if_needed(timeout=_READY_MS)
            clip = await element.bounding_box(timeout=_READY_MS)
        whole = self.full_page and not self.ref
        driver.picture = None
        if clip and (whole or self.ref):
            corner = await pointer.corner(page, max(clip["x"], 0), max(clip["y"], 0))
            driver.picture = pointer.Picture(page, page.url, (0, 0) if whole else corner)
        taken = await page.screenshot(
            type="jpeg", quality=75, scale="css", full_page=whole, clip=clip, timeout=0
        )
        return base64.b64encode(taken).decode()


class Click(Pointed):
    """Click `ref`, or the point `x`, `y` of the last screenshot."""

    double: bool = False
    button: pointer.Button = "left"

    async def perform(self, driver: Driver) -> None:
        count = 1 + self.double
        if not self.ref:
            x, y = await _place(driver, None, self.x, self.y)
            return await driver.page.mouse.click(x, y, button=self.button, click_count=count)
        element = await _enabled(driver, self.ref)
        if self.ref.strip() in driver.snapshots.controls:
            return await pointer.click_control(element, self.button, count)
        return await element.click(button=self.button, click_count=count, timeout=_READY_MS)


class Hover(Pointed):
    """Move the pointer over `ref`, or to `x`, `y`."""

    async def perform(self, driver: Driver) -> None:
        if self.ref:
            await (await driver.find(self.ref)).hover(timeout=_READY_MS)
        else:
            await driver.page.mouse.move(*await _place(driver, None, self.x, self.y))


class Drag(Pointed):
    """Drag from `ref` or `x`, `y` to `to_ref` or `to_x`, `to_y`."""

    to_ref: str | None = Field(None, max_length=100)
    to_x: float | None = None
    to_y: float | None = None

    @model_validator(mode="after")
    def _one_end(self) -> Self:
        _check_place(self.to_ref, self.to_x, self.to_y, "to_")
        return self

    async def perform(self, driver: Driver) -> bool:
        mouse, end = driver.page.mouse, (self.to_ref, self.to_x, self.to_y)
        if self.to_ref or not driver.picture:  # a wrong end is refused before anything is held
            await (driver.find(self.to_ref) if self.to_ref else _place(driver, *end))
        if self.ref:
            await (await driver.find(self.ref)).hover(timeout=_READY_MS)
        x, y = await _place(driver, self.ref, self.x, self.y)
        await mouse.move(x, y)
        before = await driver.tab.html(_LARGEST_MARKUP)
        await mouse.down()
        try:
            await mouse.move(x + 6, y + 6)  # it begins here, before the end is scrolled into view
            await mouse.move(*await _place(driver, *end), steps=_DRAG_STEPS)
        finally:
            await mouse.up()
        return before != await driver.tab.html(_LARGEST_MARKUP)  # a snapshot has no positions


class Type(OnElement):
    """Replace the text of a field."""

    text: str = Field(max_length=_TEXT)
    submit: bool = False
    """Then press Enter."""
    slowly: bool = False
    """Key by key."""

    async def perform(self, driver: Driver) -> None:
        element = await _enabled(driver, self.ref)
        await element.fill("" if self.slowly else self.text, timeout=_READY_MS)
        for key in self.text if self.slowly else "":  # singly, so that a timeout stops it
            await driver.page.keyboard.type(key)
        if self.submit:
            await element.press("Enter", timeout=_READY_MS)


class Select(OnElement):
    """Choose options of a `<select>`, by label or value."""

    values: list[str] = Field(max_length=1000)

    async def perform(self, driver: Driver) -> None:
        element = await _enabled(driver, self.ref)
        await element.select_option(index=await _options(element, self.values), timeout=_READY_MS)


def _spelled(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


class Entry(AgentInput):
    """One field to fill."""

    ref: str = Field(max_length=100)
    value: Annotated[str | None, BeforeValidator(_spelled)] = Field(None, max_length=_TEXT)
    """Text, an option's label, or true or false for a checkbox or radio button."""
    secret: str | None = Field(None, max_length=64)
    """In place of `value`: the name of a password or one-time code that the gateway holds."""

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.value is None) == (self.secret is None):
            raise ValueError("give either `value` or `secret`")
        return self


class Fill(Action):
    """Fill in several fields of a form. If a reference or an option is wrong, none is touched."""

    fields: list[Entry] = Field(min_length=1, max_length=100)

    async def perform(self, driver: Driver) -> None:
        plan: list[tuple[Locator, str | bool | list[int] | Callable[[], Awaitable[None]]]] = []
        for entry in self.fields:
            element = await driver.find(entry.ref)
            kind = await element.evaluate(_KIND, timeout=_READY_MS)
            text = entry.value
            if text is None:
                plan.append(
                    (element, await driver.secrets.prepare(driver, element, entry.secret or ""))
                )
            elif kind == "select":
                plan.append((element, await _options(element, [text])))
            elif kind == "text":
                plan.append((element, text))
            elif text.lower() in ("true", "false"):
                plan.append((element, text.lower() == "true"))
            else:
                raise bad_request("bad_value", f"{entry.ref!a} takes true or false.")
        for element, value in plan:
            if callable(value):
                await value()
            elif isinstance(value, bool):
                await pointer.set_checked(element, value)
            elif isinstance(value, str):
                await element.fill(value, timeout=_READY_MS)
            else:
                await element.select_option(index=value, timeout=_READY_MS)


class Upload(Action):
    """Give some of the session's files to a file input, or to the button that asks for one."""

    ref: str | None = Field(None, max_length=100)
    """Not needed if the page has just asked."""
    files: list[str] = Field(max_length=100)

    async def perform(self, driver: Driver) -> bool:
        folder = driver.chromium.profile.files
        paths = [await asyncio.to_thread(files.existing, folder, name) for name in self.files]
        field: Locator | ElementHandle | None = None
        if self.ref:
            field, driver.chooser = await _enabled(driver, self.ref), None
            if not await field.evaluate(_TAKES):
                await field.click(timeout=_READY_MS)
                field, deadline = None, time.monotonic() + _CHOOSER_TIME
                while not driver.chooser and time.monotonic() < deadline:
                    await asyncio.sleep(0.02)
        if not (field := field or (driver.chooser.element if driver.chooser else None)):
            did = "The element was clicked, but the" if self.ref else "The"
            note = "Take a snapshot, and give the `ref` of a file input or of its button."
            raise conflict("no_file_input", f"{did} page has not asked for a file.", note)
        if len(paths) > 1 and await field.evaluate(_TAKES) == "one":
            raise bad_request("bad_value", "The field takes one file.")
        await field.set_input_files(paths, timeout=0)
        driver.chooser = None
        return True


class Wait(Action):
    """Wait for `text` to show, or to be `gone`. With no `text`, wait for what is `pending`."""

    effect = "reads"
    text: str | None = Field(None, max_length=1000)
    gone: bool = False
    seconds: float = Field(30, ge=0, le=300)
    """At most."""


class Press(Action):
    """Press a key, such as `Enter` or `Control+a`, in `ref` if given."""

    key: str = Field(min_length=1, max_length=60)
    ref: str | None = Field(None, max_length=100)

    async def perform(self, driver: Driver) -> None:
        if self.ref:
            await (await driver.find(self.ref)).focus(timeout=_READY_MS)
        try:
            await driver.page.keyboard.press(self.key)
        except browser_error() as error:
            if "Unknown key" not in str(error):
                raise
            for held in {"Alt", "Control", "Meta", "Shift"} & set(self.key.split("+")):
                await driver.page.keyboard.up(held)
            detail = "There is no such key. Names are like `Enter`, `PageDown` and `Control+a`."
            raise bad_request("bad_key", detail) from None


class Scroll(Action):
    """Scroll the page, or the box or frame at `ref`. At the end, `changed` is false."""

    direction: Literal["down", "up", "left", "right"] = "down"
    pages: float = Field(0.9, gt=0, le=1000)
    ref: str | None = Field(None, max_length=100)

    async def perform(self, driver: Driver) -> bool:
        start = await driver.find(self.ref) if self.ref else None
        way = {"down": (0, 1), "up": (0, -1), "left": (-1, 0), "right": (1, 0)}[self.direction]
        return await pointer.scroll(driver.page, start, (*way, self.pages))


class Call(Action):
    """Call one of the page's own `tools`."""

    name: str = Field(max_length=132)
    arguments: dict[str, Any] = {}

    async def perform(self, driver: Driver) -> None:
        await driver.tools.call(driver.page, self.name, self.arguments)


class Dialog(Action):
    """Answer the page's alert, confirmation or prompt."""

    effect = "leaves"
    accept: bool
    text: str | None = Field(None, max_length=_TEXT)
    """The answer to a prompt."""

    async def perform(self, driver: Driver) -> bool:
        if not driver.dialog:
            raise conflict("no_dialog", "No dialog is open.", "Take a snapshot to see the page.")
        await driver.answer(self.accept, self.text)
        return True


class Tab(Action):
    """Switch to one of `tabs`, or close it."""

    effect = "leaves"
    index: int = Field(ge=0)
    close: bool = False

    async def perform(self, driver: Driver) -> bool:
        if self.index >= len(driver.tabs):
            raise bad_request("no_tab", f"The tabs are numbered 0 to {len(driver.tabs) - 1}.")
        before, tab = driver.tab, driver.tabs[self.index]
        if self.close:
            if len(driver.tabs) == 1:  # a window closes with its last tab, and the browser with it
                await tab.page.context.new_page()
            await tab.page.close()
        else:
            driver.choose(tab)
        return self.close or tab is not before


ACTIONS: dict[str, type[Action]] = {
    action.__name__.lower(): action
    for action in (
        *(Navigate, Back, Snapshot, Screenshot, Click, Hover, Drag, Type),
        *(Select, Fill, Upload, Press, Scroll, Wait, Call, Dialog, Tab),
    )
}


async def _enabled(driver: Driver, ref: str) -> "Locator":
    element = await driver.find(ref)
    if ref.strip() in driver.snapshots.disabled:
        note = "Do what the page needs first, such as filling in its required fields."
        raise conflict("not_actionable", "The element is disabled.", note)
    return element


async def _options(menu: "Locator", wanted: list[str]) -> list[int]:
    if (options := await menu.evaluate(_OPTIONS, timeout=_READY_MS)) is None:
        raise bad_request("not_a_select", "It is not a <select>. Click it, then click an option.")
    places = {" ".join(label.split()): at for at, (label, _) in enumerate(options)}
    places = {value: at for at, (_, value) in enumerate(options)} | places
    if missing := [name for name in wanted if name not in places]:
        detail = f"The menu has no option {missing[0][:80]!a}. The snapshot lists its options."
        raise bad_request("no_option", detail)
    return [places[name] for name in wanted]
