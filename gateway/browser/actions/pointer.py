"""Working the page as a mouse does: at a point, through a label, and with the wheel."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gateway.browser.errors import conflict
from gateway.browser.scripts import page_script
from gateway.model.outcome import bad_request

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, Locator, Page, Position

READY_MS = 10_000  # for an element to be visible, still, enabled and uncovered
Point = tuple[float, float]
Button = Literal["left", "right", "middle"]
_VIEW = "[innerWidth, innerHeight, scrollX, scrollY]"
_REVEAL = """([x, y]) => {
  const to = (at, from, size) => at < from || at >= from + size ? at - size / 2 : from;
  const left = to(x, scrollX, innerWidth), top = to(y, scrollY, innerHeight);
  scrollTo({left, top, behavior: "instant"});
}"""
# A custom element has its properties only in the page's world, where `timers.js` answers.
_CHECKED = """(box) => {
  const control = box.control ?? box, how = {relatedTarget: control, cancelable: true};
  return control.checked ?? (box.ariaChecked === "true" || control.localName.includes("-")
    && !performance.dispatchEvent(new FocusEvent("doorstep.unchecked", how)));
}"""
_KIND = "(box) => box.role || (box.control ?? box).type"
_IS_TALL = "() => document.documentElement.scrollHeight > innerHeight"
_DEEPEST = 10  # frames in frames


@dataclass(frozen=True)
class Picture:
    """The last screenshot, if it was not simply of what is in view."""

    page: "Page"
    url: str
    corner: Point  # in the document


async def corner(page: "Page", x: float, y: float) -> Point:
    """A point of what is in view, as one of the document."""
    _, _, left, top = await page.evaluate(_VIEW)
    return x + float(left), y + float(top)


async def in_view(page: "Page", picture: Picture | None, x: float, y: float) -> Point:
    """A point of the last screenshot, as one of what is in view, to which it is scrolled."""
    shifted = picture and picture.page is page and picture.url == page.url
    if picture and shifted:
        x, y = x + picture.corner[0], y + picture.corner[1]
        await page.evaluate(_REVEAL, [x, y])
    width, height, left, top = map(float, await page.evaluate(_VIEW))
    if shifted:
        x, y = x - left, y - top
    if not (0 <= x < width and 0 <= y < height):
        detail = f"The point is outside the page, of which {width:g} by {height:g} pixels show."
        raise bad_request("bad_point", detail)
    return x, y


async def middle(element: "Locator") -> Point:
    await element.scroll_into_view_if_needed(timeout=READY_MS)
    if not (box := await element.bounding_box(timeout=READY_MS)):
        raise conflict("not_actionable", "The element is not visible.", "Take a snapshot.")
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def click_control(control: "Locator", button: Button = "left", count: int = 1) -> None:
    """Click it, or the label that is drawn in its place."""
    found = await control.evaluate_handle(page_script("stand_in"), timeout=READY_MS)
    target: Locator | ElementHandle = control
    at: Position | None = None
    if point := await found.evaluate("(found) => found?.slice(1)"):
        target = (await found.evaluate_handle("([element]) => element")).as_element() or control
        at = {"x": float(point[0]), "y": float(point[1])}
    await found.dispose()
    await target.click(position=at, button=button, click_count=count, timeout=READY_MS)


async def set_checked(control: "Locator", wanted: bool) -> None:
    if bool(await control.evaluate(_CHECKED, timeout=READY_MS)) == wanted:
        return
    note = "Take a snapshot to see the page as it now is."
    if not wanted and await control.evaluate(_KIND, timeout=READY_MS) == "radio":
        raise conflict("not_actionable", "A radio button is cleared by choosing another.", note)
    await click_control(control)
    # The page may have drawn it anew, and then the snapshot says how it stands.
    if await control.count() and await control.evaluate(_CHECKED, timeout=READY_MS) != wanted:
        raise conflict("not_actionable", "Clicking it did not change its state.", note)


async def scroll(page: "Page", start: "Locator | None", way: tuple[int, int, float]) -> bool:
    """Whether anything moved. `way` is across, down and how many pages."""
    if not start:
        return await _scroll_document(page.main_frame, way)
    element = await start.element_handle(timeout=READY_MS)
    if (inner := await element.content_frame()) and await _scroll_document(inner, way):
        return True
    if inner and await inner.evaluate(_IS_TALL):
        return False  # it is at its end
    while frame := await element.owner_frame():
        result = await frame.evaluate(page_script("wheel"), [element, False, *way])
        if not result["stuck"] or not frame.parent_frame:
            return bool(result["moved"])
        element = await frame.frame_element()  # nothing in this frame scrolls
    return False


async def _scroll_document(frame: "Frame | None", way: tuple[int, int, float]) -> bool:
    moved = False
    for _ in range(_DEEPEST):
        if not frame:
            break
        result = await frame.evaluate_handle(page_script("wheel"), [None, True, *way])
        moved |= bool(await result.evaluate("(result) => result.moved"))
        inner: ElementHandle | None = (await result.get_property("frame")).as_element()
        frame = await inner.content_frame() if inner else None
        await result.dispose()
    return moved
