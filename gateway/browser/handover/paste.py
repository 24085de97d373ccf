"""Pasting into a page. No clipboard is used, since a headed browser shares the display's."""

import re
from typing import TYPE_CHECKING

from gateway.browser.handover.inputs import Text

if TYPE_CHECKING:
    from playwright.async_api import JSHandle, Page

_FOCUSED = """() => {
  let focused = document.activeElement ?? document.documentElement;
  while (focused.shadowRoot?.activeElement) focused = focused.shadowRoot.activeElement;
  return focused;
}"""
_PASTE = """async (field, text) => {
  const clipboardData = new DataTransfer(), before = field.value;
  clipboardData.setData("text/plain", text);
  const how = { clipboardData, bubbles: true, cancelable: true, composed: true };
  if (!field.dispatchEvent(new ClipboardEvent("paste", how))) return "handled";
  await new Promise((resume) => setTimeout(resume));
  if (field.maxLength !== 1) return "field";
  return field.value === before && field.matches(":focus") ? "box" : "handled";
}"""


async def focused_in(page: "Page") -> "JSHandle":
    """It belongs to one document, so what is pasted to it never reaches the next."""
    frame = page.main_frame
    while True:
        focused = await frame.evaluate_handle(_FOCUSED)
        element = focused.as_element()
        if not (inner := element and await element.content_frame()):
            return focused
        frame = inner


async def paste(focused: "JSHandle", text: str) -> Text:
    """Give `text` to the page's paste handler. Returns what is still to be entered."""
    match await focused.evaluate(_PASTE, text):
        case "field":
            return Text(type="text", text=text, whole=True)
        case "box":  # one of a row, which takes a code only key by key
            return Text(type="text", text=re.sub(r"[\s-]", "", text))
    return Text(type="text", text="")
