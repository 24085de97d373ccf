"""Menus, and date, time and colour pickers.

Chromium draws an open one in a window of its own, which no picture has, so the console shows it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from gateway.browser.handover.inputs import Choice

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame

_KINDS = ("date", "time", "datetime-local", "month", "week", "color")
_OPEN = ", ".join(["select:open", *(f"input[type={kind}]:open" for kind in _KINDS)])
_TAKE = """(field) => {
  field.blur();
  field.focus();
  const { type, value, min, max, step, options } = field;
  if (!options) return { type, value, min, max, step };
  return [...options].slice(0, 5000).map((option, index) => ({
    index, label: option.label.slice(0, 200), selected: option.selected,
    group: option.parentNode.label?.slice(0, 200), disabled: option.matches(":disabled"),
  })).filter(({ index }) => !options[index].hidden);
}"""


@dataclass(frozen=True)
class Picker:
    """One that the person has opened."""

    element: "ElementHandle"
    menu: list[Any] | None = None
    field: dict[str, str] | None = None

    @classmethod
    async def open_in(cls, frame: "Frame") -> Self | None:
        if not (element := await frame.query_selector(_OPEN)):
            return None
        taken = await element.evaluate(_TAKE)
        if isinstance(taken, list):
            return cls(element, menu=taken)
        if not isinstance(taken, dict) or taken.get("type") not in _KINDS:
            return None
        names = ("type", "value", "min", "max", "step")
        return cls(element, field={name: str(taken.get(name, ""))[:40] for name in names})

    async def choose(self, choice: Choice) -> None:
        if self.menu and choice.index is not None:
            await self.element.select_option(index=choice.index, force=True, timeout=5000)
        elif self.field and choice.value is not None:
            await self.element.fill(choice.value, force=True, timeout=5000)
