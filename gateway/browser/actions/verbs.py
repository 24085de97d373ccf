"""The actions. Each class is what an agent sends, over HTTP and MCP alike, and what that does."""

import base64
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from gateway.browser.actions.driver import Driver
from gateway.browser.errors import conflict
from gateway.browser.tabs import browser_error, not_loaded
from gateway.model.outcome import bad_request
from gateway.model.shape import Described
from gateway.model.target import Target

if TYPE_CHECKING:
    from playwright.async_api import FloatRect, Locator

_READY_MS = 10_000  # for an element to be visible, still, enabled and uncovered
_TEXT = 100_000
_LARGEST_PICTURE = 8000
_SCROLL = """(start, [across, down, pages]) => {
  const able = (box) => /auto|scroll/.test(getComputedStyle(box)[down ? "overflowY" : "overflowX"])
    && (down ? box.scrollHeight > box.clientHeight : box.scrollWidth > box.clientWidth);
  const root = document.scrollingElement ?? document.documentElement;
  const whole = start === document.documentElement;
  const moves = down ? root.scrollHeight > innerHeight : root.scrollWidth > innerWidth;
  let box = whole && !moves ? document.elementFromPoint(innerWidth / 2, innerHeight / 2) : start;
  while (box && !able(box)) box = box.parentElement ?? box.getRootNode().host;
  if (!box || (box === document.body && moves)) box = root;
  const [left, top] = [box.scrollLeft, box.scrollTop];
  const far = { left: across * pages * box.clientWidth, top: down * pages * box.clientHeight };
  box.scrollBy({ ...far, behavior: "instant" });
  return left !== box.scrollLeft || top !== box.scrollTop;
}"""
_KIND = """(field) => field.localName === "select" ? "select"
  : /^(checkbox|radio|switch)$/.test(field.role || field.type) ? "check" : "text" """
_OPTIONS = "(menu) => menu.options ? [...menu.options].map((o) => [o.label, o.value]) : null"


class AgentInput(Described):
    """An agent's input, in which an unknown member is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Action(AgentInput):
    """Something that an agent does in its current tab."""

    # `reads` changes nothing; `acts` works on the page; `leaves` works whatever state that is in.
    effect: ClassVar[Literal["reads", "acts", "leaves"]] = "acts"

    max_chars: int = Field(20_000, ge=0)
    """The most characters of the snapshot to return. 0 leaves it out."""

    async def perform(self, driver: Driver) -> bool | None:
        """True if it made a change that a snapshot does not show."""
        return None


class OnElement(Action):
    """An action on one element of the page."""

    ref: str = Field(max_length=100)
    """The element's `ref` in the latest snapshot."""


class Navigate(Action):
    """Open an address in the current tab."""

    effect = "leaves"
    url: str = Field(max_length=16_384)
    """An http:// or https:// address."""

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
    """Where to start: the `next_offset` of the reply before."""


class Screenshot(Action):
    """Take a JPEG picture of the page, or of one element."""

    effect = "reads"
    max_chars: int = Field(0, ge=0)
    """The most characters of a snapshot to return too."""
    ref: str | None = Field(None, max_length=100)
    """Only this element."""
    full_page: bool = False
    """The whole page, up to 8,000 pixels each way, and not only what is in view."""

    async def picture(self, driver: Driver) -> str:
        page, most = driver.page, _LARGEST_PICTURE
        clip: FloatRect | None = {"x": 0, "y": 0, "width": most, "height": most}
        if self.ref:
            element = await driver.find(self.ref)
            await element.scroll_into_view_if_needed(timeout=_READY_MS)
            clip = await element.bounding_box(timeout=_READY_MS)
        whole = self.full_page and not self.ref
        taken = await page.screenshot(
            type="jpeg", quality=75, scale="css", full_page=whole, clip=clip, timeout=0
        )
        return base64.b64encode(taken).decode()


class Click(OnElement):
    """Click an element."""

    double: bool = False
    button: Literal["left", "right", "middle"] = "left"

    async def perform(self, driver: Driver) -> None:
        element = await _enabled(driver, self.ref)
        await element.click(button=self.button, click_count=1 + self.double, timeout=_READY_MS)


class Hover(OnElement):
    """Move the pointer over an element, as some menus need."""

    async def perform(self, driver: Driver) -> None:
        await (await driver.find(self.ref)).hover(timeout=_READY_MS)


class Type(OnElement):
    """Replace the text of a field."""

    text: str = Field(max_length=_TEXT)
    submit: bool = False
    """Press Enter afterwards."""
    slowly: bool = False
    """One key at a time, for a field that reacts to keys."""

    async def perform(self, driver: Driver) -> None:
        element = await _enabled(driver, self.ref)
        await element.fill("" if self.slowly else self.text, timeout=_READY_MS)
        for key in self.text if self.slowly else "":  # singly, so that a timeout stops it
            await driver.page.keyboard.type(key)
        if self.submit:
            await element.press("Enter", timeout=_READY_MS)


class Select(OnElement):
    """Choose in a `<select>` menu."""

    values: list[str] = Field(max_length=1000)
    """The label or value of each option to choose."""

    async def perform(self, driver: Driver) -> None:
        element = await _enabled(driver, self.ref)
        await element.select_option(index=await _options(element, self.values), timeout=_READY_MS)


def _spelled(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


class Entry(AgentInput):
    """One field to fill."""

    ref: str = Field(max_length=100)
    value: Annotated[str, BeforeValidator(_spelled)] = Field(max_length=_TEXT)
    """Text, an option's label, or true or false for a checkbox or radio button."""


class Fill(Action):
    """Fill in several fields of a form. If a reference or an option is wrong, none is touched."""

    fields: list[Entry] = Field(min_length=1, max_length=100)

    async def perform(self, driver: Driver) -> None:
        plan: list[tuple[Locator, str | bool | list[int]]] = []
        for entry in self.fields:
            element = await driver.find(entry.ref)
            kind = await element.evaluate(_KIND, timeout=_READY_MS)
            text = entry.value
            if kind == "select":
                plan.append((element, await _options(element, [text])))
            elif kind == "text":
                plan.append((element, text))
            elif text.lower() in ("true", "false"):
                plan.append((element, text.lower() == "true"))
            else:
                raise bad_request("bad_value", f"{entry.ref!a} takes true or false.")
        for element, value in plan:
            if isinstance(value, bool):
                await element.set_checked(value, timeout=_READY_MS)
            elif isinstance(value, str):
                await element.fill(value, timeout=_READY_MS)
            else:
                await element.select_option(index=value, timeout=_READY_MS)


class Press(Action):
    """Press a key."""

    key: str = Field(min_length=1, max_length=60)
    """Such as `Enter`, `Escape`, `ArrowDown`, `a` or `Control+a`."""
    ref: str | None = Field(None, max_length=100)
    """The element to focus first."""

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
    """Scroll the page, or the box around an element. At the end, `changed` is false."""

    direction: Literal["down", "up", "left", "right"] = "down"
    pages: float = Field(0.9, gt=0, le=1000)
    """How far, in heights or widths of what is in view."""
    ref: str | None = Field(None, max_length=100)

    async def perform(self, driver: Driver) -> bool:
        start = await driver.find(self.ref) if self.ref else driver.page.locator(":root").first
        way = {"down": (0, 1), "up": (0, -1), "left": (-1, 0), "right": (1, 0)}[self.direction]
        return bool(await start.evaluate(_SCROLL, [*way, self.pages], timeout=_READY_MS))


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
    """Switch to one of `tabs`, or close it. A pop-up becomes the current tab by itself."""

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
        *(Navigate, Back, Snapshot, Screenshot, Click, Hover, Type),
        *(Select, Fill, Press, Scroll, Dialog, Tab),
    )
}


async def _enabled(driver: Driver, ref: str) -> "Locator":
    element = await driver.find(ref)
    if await element.is_disabled(timeout=_READY_MS):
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
