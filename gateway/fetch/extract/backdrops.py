"""Whether something other than the nearest background may be what lies behind a text."""

from collections.abc import Iterator
from functools import cached_property

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.declarations import PART, UNKNOWN, Style
from gateway.fetch.extract.hiding import hiding, pixels, translation
from gateway.fetch.extract.ink import Ink
from gateway.fetch.extract.nodes import beside
from gateway.fetch.extract.styles import Styles

_REACH = 12  # elements between a text and the one that holds its backdrop
_LINE = 16  # pixels
_UNPAINTED = ("none", "transparent", "0 0")
_BACKGROUNDS = {"background", "background-image"}
_PICTURES = "img, video, picture"


class Backdrops:
    def __init__(self, body: LexborNode, styles: Styles) -> None:
        self._body, self._styles = body, styles
        self._paints: dict[int, list[str]] = {}  # by element, as each of its children may ask

    def may_be_behind(self, node: LexborNode, ink: Ink) -> bool:
        at: LexborNode | None = node
        for _ in range(_REACH):
            if at is None or at.mem_id in self._layered:
                return at is not None
            if self._styles.of(at).get("background", "none") not in _UNPAINTED:
                break
            if at.mem_id not in self._paints:
                self._paints[at.mem_id] = list(self._paints_under(at))
            if not all(ink.under({"background": paint}).faint for paint in self._paints[at.mem_id]):
                return True
            at = at.parent
        return False

    @cached_property
    def _layered(self) -> set[int]:
        """Elements with a picture or a colour laid under their text, as a banner has."""
        layers = set()
        for node in self._body.css(f"div, {_PICTURES}"):
            style = self._styles.of(node)
            under = style.get("z-index", "").startswith("-")  # even a whole page's text
            laid = under or style.get("position") == "absolute" or "grid-area" in style
            if not laid or hiding(style) or not (parent := node.parent):
                continue
            painted = node.tag != "div" or style.keys() & _BACKGROUNDS or node.first_child
            if painted and (under or parent.tag != "body") and not node.text(strip=True):
                layers.add(parent.mem_id)
        return layers

    def _paints_under(self, node: LexborNode) -> Iterator[str]:
        """Of what it is pulled over, and of the shadows beside it."""
        of = self._styles.of
        before, after = beside(node, forward=False), beside(node, forward=True)
        pulled = [side for side in ("top", "left") if _pull(of(node), side) >= _LINE]
        if before and "top" in pulled:
            grounds = (of(before).get(name, "none") for name in _BACKGROUNDS)
            if any(each not in _UNPAINTED for each in grounds) or before.css_first(_PICTURES):
                yield UNKNOWN
        around = of(node.parent or node)
        for side in pulled:
            yield from _band(around.get(f"border-{side}") or around.get("border", ""))
        for other in filter(None, (before, after)):
            yield from _band(of(other).get("box-shadow", ""))


def _pull(style: Style, side: str) -> float:
    """How far it is moved up, or to the left."""
    moves = style.get(f"margin-{side}"), style.get(side), translation(style)[side == "top"]
    return -sum(pixels(move) or 0 for move in moves)


def _band(edge: str) -> list[str]:
    """The colour of a border or a shadow, if that is sharp and as deep as a line."""
    words = [word for word in PART.findall(edge) if word != "solid"]
    sizes = [abs(size) for size in map(pixels, words) if size is not None]
    paints = [word for word in words if pixels(word) is None]
    return paints if len(paints) == 1 and sum(sizes) >= _LINE and not any(sizes[2:3]) else []
