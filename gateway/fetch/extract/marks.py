"""Spelling out what a page says by drawing alone: raised digits and struck prices."""

import re

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.declarations import Style
from gateway.fetch.extract.nodes import outermost
from gateway.fetch.extract.styles import UNSTYLED, Styles

_INLINE = {"span", "a", "b", "i", "em", "strong", "small", "font", "label", "time", "bdi", "sup"}
_INLINE |= {"sub", "s", "del", "ins", "strike", "u", "mark", "abbr", "data", "var"}
_STRUCK = re.compile(
    r"line-through(?<![\w:]line-through)|strike|old[-_]*price|was[-_]*price|price[-_]*(?:old|was)"
    r"|compare[-_]*at(?![a-z])"
)
_RAISED = re.compile(r"(?<![a-z])(?:sup|super(?:script)?|cents?|fraction)(?![a-z])", re.IGNORECASE)
_ORDINAL = re.compile(r"st|nd|rd|th|e|er|re|ème|o|a|TM|SM")
_START = re.compile(r"[-+\u2212\u2013(]? ?\w|[-\u2212]?\.\d(?!\d$)")
_NUMBER = re.compile(r"\d[\d.,]{0,20}")
_BRACKETED = re.compile(r"\([^()]*\)")
_FRACTION = re.compile(r"\d+ ?[/\u2044] ?\d+")
_WHOLE_POUNDS = re.compile(r"[$£€¥₹]\s*\d[\d,]*\d\d")
_SPACED = ("float", "margin-left", "margin-right", "padding-left", "padding-right")
_TERM = re.compile(r"[-+\u2212\u2013]?\w+")
_POUNDS = re.compile(r"[$£€¥₹]\s*[\d,.]*\d[.,]$")
_BOXES = ("block", "flex", "grid", "table", "list-item")
_SHORT = 40  # characters
_STRIKES = ("s", "del", "strike")


def mark_type(body: LexborNode, styles: Styles) -> None:
    """Write `10^6` and `~~£29~~`, and keep apart what is drawn apart."""
    _write_signs(body, styles)
    struck, strikes = [], []
    listings = outermost(body, body.css("pre, code"))
    code = {node.mem_id for listing in listings for node in listing.traverse()}
    named = styles.classed_like(_STRUCK)
    named |= {node.mem_id for node in body.css("[data-a-strike=true]")}
    for node in body.css("*"):
        key, tag = node.mem_id, node.tag or ""
        style = styles.by_element.get(key, UNSTYLED)
        suspect = "text-decoration" in style or key in named or tag in _STRIKES
        if suspect and _is_struck(node, style, key in named):
            struck.append(node)
        if tag not in _INLINE and "-" not in tag:
            continue
        if tag in _STRIKES:
            strikes.append(node)
        level = style.get("vertical-align")
        if tag == "sup" or level == "super":
            _shift(node, "^")
        elif tag == "sub" or level == "sub":
            _shift(node, "_")
        elif key in code:
            continue
        elif style.get("display", "").startswith(_BOXES) or _is_item(node, styles):
            node.insert_before(" ")
            node.insert_after(" ")
        elif _first(node).isdigit() and _edge(node, "prev").isdigit():
            if _is_raised(node, style):
                _shift(node, "^")
            elif _is_apart(node, styles):
                node.insert_before(" ")
    for node in outermost(body, struck):
        _strike(node)
    for node in reversed(strikes):  # or Markdown would mark them twice
        node.unwrap()


def _write_signs(body: LexborNode, styles: Styles) -> None:
    """A style sheet may draw a number's sign, point or currency."""
    for node in body.css("*") if styles.draws_signs else ():
        style = styles.of(node) if node.tag != "li" else UNSTYLED  # a dash is its bullet
        if not (style.keys() & {"before", "after"} and _NUMBER.fullmatch(node.text().strip())):
            continue
        if node.first_child and "before" in style:
            node.first_child.insert_before(style["before"])
        if "after" in style:
            node.insert_child(style["after"])


def _names(node: LexborNode) -> str:
    return node.attrs.get("class") or ""


def _is_raised(node: LexborNode, style: Style) -> bool:
    """For digits that follow others: whether they are pence or a power."""
    if style.get("vertical-align") in ("top", "text-top") or "top" in style:
        return True
    if node.tag == "small" or _RAISED.search(_names(node)):
        return not _FRACTION.fullmatch(node.text())
    price = node.parent
    if not price or node.next or "price" not in _names(price).lower() or len(node.text()) != 2:
        return False
    return bool(_WHOLE_POUNDS.fullmatch(price.text().strip()))


def _is_apart(node: LexborNode, styles: Styles) -> bool:
    """Whether they are a number of their own. Editors cut one number into many like pieces."""
    if node.tag in ("a", "label") or _FRACTION.fullmatch(text := node.text()):
        return True
    if not ((before := node.prev) and before.is_element_node):
        return False
    style = styles.of(node)
    if (_names(node) or style) and _names(before) != _names(node):
        return True
    if len(text) == len(before.text()) == 1:  # the digits of one counter
        return False
    return any(map(_is_spaced, (style, styles.of(before))))


def _is_spaced(style: Style) -> bool:
    gaps = (style.get(name, "0") for name in _SPACED)
    return style.get("display") == "inline-block" or any(re.match("[1-9lr]", x) for x in gaps)


def _is_struck(node: LexborNode, style: Style, named: bool) -> bool:
    if "text-decoration" in style:
        return "line-through" in style["text-decoration"] or node.tag == "del"
    if node.tag in _STRIKES:
        return True
    if not named:
        return False
    # A name is only a guess, so it counts for one price and nothing more.
    text = node.text().strip()
    return len(text) < _SHORT and len(set(re.findall(r"\d[\d.,]*", text))) == 1


def _strike(node: LexborNode) -> None:
    texts = [
        each
        for each in node.traverse(include_text=True)
        if each.is_text_node and (each.text_content or "").strip()
    ]
    whole = len(node.css("p, li, td, div, br")) <= (node.tag not in _INLINE)
    spans = [(texts[0], texts[-1])] if whole and texts else [(each, each) for each in texts]
    for first, last in spans:
        first.insert_before("~~")
        last.insert_after("~~")


def _is_item(node: LexborNode, styles: Styles) -> bool:
    around = (parent := node.parent) and styles.of(parent)
    display = around.get("display", "") if around else ""
    return display.endswith(("flex", "grid")) or display.startswith("var(")  # which mostly is one


def _shift(node: LexborNode, sign: str) -> None:
    text, before, after = node.text().strip(), _edge(node, "prev"), _edge(node, "next")
    if sign == "^" and after in ("/", "\u2044") and text.isdigit():  # the top of a fraction
        node.insert_before(" ")
    elif not _START.match(text) or _ORDINAL.fullmatch(text):
        return
    elif not before.strip() and not (node.prev and node.prev.text().rstrip()[-1:].isdigit()):
        return  # a note's own number, at the start of its line
    elif before in (".", ",") and node.prev and _POUNDS.search(node.prev.text()[-30:]):
        return  # the point already parts the pence from the pounds
    elif sign == "_" and (before in "/\u2044" or (text.isdigit() and not before.isdigit())):
        return  # H2O reads well as it is
    elif (_TERM.fullmatch(text) and not after.isalnum()) or _BRACKETED.fullmatch(text):
        node.insert_before(sign)
    else:
        node.insert_before(f"{sign}(")
        node.insert_after(")")


def _first(node: LexborNode) -> str:
    inner: LexborNode | None = node
    while inner is not None and not inner.is_text_node:
        inner = inner.first_child
    return (inner.text_content or "")[:1] if inner else ""


def _edge(node: LexborNode, side: str) -> str:
    """The character that touches `node` on its line, to the `prev` or `next` side."""
    at: LexborNode | None = node
    for _ in range(8):
        if at is None:
            break
        if (other := getattr(at, side)) is None:
            at = at.parent if at.parent and at.parent.tag in _INLINE else None
            continue
        while other.tag in _INLINE and other.first_child:
            other = other.last_child if side == "prev" else other.first_child
        if other.is_text_node and (text := str(other.text_content)):
            return text[-1] if side == "prev" else text[0]
        at = other if other.tag in _INLINE or not other.is_element_node else None
    return ""
