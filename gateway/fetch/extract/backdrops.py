"""Whether something other than the nearest background may be what lies behind a text."""

from functools import cached_property

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.hiding import hiding, pixels, translation
from gateway.fetch.extract.nodes import beside
from gateway.fetch.extract.styles import Styles

_REACH = 12  # elements between a text and the one that holds its backdrop
_LINE = 16  # pixels
_UNPAINTED = ("none", "transparent", "0 0")
_PICTURES = "img, video, picture"


class Backdrops:
    def __init__(self, body: LexborNode, styles: Styles) -> None:
        self._body, self._styles = body, styles
        self._overlapping: dict[int, bool] = {}

    def may_be_behind(self, node: LexborNode) -> bool:
        at: LexborNode | None = node
        for _ in range(_REACH):
            if at is None or at.mem_id in self._layered:
                return at is not None
            if self._styles.of(at).get("background", "none") not in _UNPAINTED:
                break
            if self._overlaps(at):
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
            if (
                laid
                and not hiding(style)
                and (parent := node.parent)
                and (under or parent.tag != "body")
            ):
                painted = style.keys() & {"background", "background-image"} or node.first_child
                if (painted or node.tag != "div") and not node.text(strip=True):
                    layers.add(parent.mem_id)
        return layers

    def _overlaps(self, node: LexborNode) -> bool:
        """Whether it is pulled up over a picture or a colour."""
        style = self._styles.of(node)
        moves = style.get("margin-top"), style.get("top"), translation(style)[1]
        if sum(pixels(move) or 0 for move in moves) > -_LINE:
            return False
        if node.mem_id not in self._overlapping:
            before = beside(node, forward=False)
            self._overlapping[node.mem_id] = before is not None and bool(
                self._styles.of(before).get("background-image", "none") not in _UNPAINTED
                or self._styles.of(before).get("background", "none") not in _UNPAINTED
                or before.css_first(_PICTURES)
            )
        return self._overlapping[node.mem_id]
