"""Values that a page holds in attributes and shows as text: of fields, counters and lists."""

import re

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.links import one_line
from gateway.fetch.extract.numerals import numeral

_LONGEST = 80  # characters of a field's value
_GOALS = [f"data-{x}" for x in ("to-value", "to", "count", "target", "number", "purecounter-end")]
_COUNTERS = ", ".join(f"[{name}]" for name in _GOALS)
_FIELDS = "input[value], select, progress, meter"
_TYPED = ("number", "date", "time")
_FIGURES = re.compile(r"[-+\d.:eE]{1,30}")  # such a field or a gauge shows nothing else
_NUMBER = re.compile(r"\d[\d.,]{0,20}")


def write_values(body: LexborNode) -> None:
    if body.css_first(_FIELDS):
        _write_fields(body)
    for counter in body.css(_COUNTERS):  # which starts at 0, and counts up once it is in view
        goals = (counter.attrs.get(name) or "" for name in _GOALS)
        zero = counter.first_child
        if zero and not zero.next and (zero.text_content or "").strip() == "0":
            zero.replace_with(next(filter(_NUMBER.fullmatch, goals), "0"))
    for numbered in reversed(body.css("ol:is([reversed], [type], :has(> li[value]))")):
        if numbered.attrs.get("type") != "1" or numbered.css_first("[reversed], [value]"):
            _write_numbers(numbered)


def _write_fields(body: LexborNode) -> None:
    for field in body.css("input[value]"):
        kind, value = field.attrs.get("type") or "text", one_line(field.attrs.get("value") or "")
        # A button that is turned off says why, as in "Sold out".
        refusing = kind in ("submit", "button") and "disabled" in field.attrs
        shows = kind.lower() == "text" or (kind.lower() in _TYPED and _FIGURES.fullmatch(value))
        if value and (shows or refusing):
            field.replace_with(f" [{value[:_LONGEST]}{'…' * (len(value) > _LONGEST)}] ")
    for option in body.css("select option:is([selected], [disabled])"):
        option.insert_child(" (selected)" if "selected" in option.attrs else " (disabled)")
    for option in body.css("select option:not(:last-child)"):
        option.insert_child(";")
    for gauge in body.css("progress[value]:empty, meter[value]:empty"):
        ends = (gauge.attrs["value"] or "").strip(), (gauge.attrs.get("max") or "1").strip()
        if all(map(_FIGURES.fullmatch, ends)):
            gauge.replace_with(" of ".join(ends))


def _write_numbers(numbered: LexborNode) -> None:
    """Markdown's lists can only count up, and in digits."""
    items = [item for item in numbered.iter() if item.tag == "li"]
    step = -1 if "reversed" in numbered.attrs else 1
    number = _integer(numbered, "start", len(items) if step < 0 else 1)
    bullets = numbered.parser.create_node("ul")
    for item in items:
        number = _integer(item, "value", number)
        if item.first_child:
            item.first_child.insert_before(f"({numeral(number, numbered.attrs.get('type'))}) ")
        bullets.insert_child(item, move=True)
        number += step
    numbered.replace_with(bullets, move=True)


def _integer(node: LexborNode, name: str, otherwise: int) -> int:
    given = re.fullmatch(r"\s*(-?[0-9]{1,9})\s*", node.attrs.get(name) or "")
    return int(given[1]) if given else otherwise
