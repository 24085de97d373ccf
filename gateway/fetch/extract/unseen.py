"""Removing the text that no visitor sees, and keeping what a visitor can unfold."""

import re
from collections import Counter
from functools import cache, cached_property, partial
from itertools import islice

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.backdrops import Backdrops
from gateway.fetch.extract.boxes import Veils, applying
from gateway.fetch.extract.declarations import Style
from gateway.fetch.extract.hiding import Hiding, hiding, is_animated
from gateway.fetch.extract.ink import Ink
from gateway.fetch.extract.nodes import ancestors, beside, drop, length
from gateway.fetch.extract.offstage import is_moved, is_offstage
from gateway.fetch.extract.revealed import is_revealed
from gateway.fetch.extract.styles import UNSTYLED, Styles
from gateway.fetch.extract.tables import CELL_ROLES

_FOLDED = re.compile(
    r"(?<![a-z])tab(?!le)|accordion|collaps|toggle|answer|faq|spoiler|expand|more|detail|panel"
    r"|until-found|slide|carousel|swiper|dropdown|menu|(?<![a-z])nav|tooltip|popover|footnote|comments"
    r"|paginat"
)
_ACCORDION = re.compile(r"accordion|toggle")
_NEAR = 3  # ancestors
_CONTROL = "button, summary, [onclick], [aria-expanded], [role=button], [role=tab], label[for]"
_CONTROL += ', a[href="#"], a[href^="javascript:"], input[type=checkbox]'
_CONTROL += r", [\@click], [x-on\:click], [ng-click], [data-toggle], [data-bs-toggle]"
_POINTERS = ("aria-controls", "data-target", "data-bs-target", "popovertarget", "href", "onclick")
_POINTING = (
    '[aria-controls], [data-target], [data-bs-target], [popovertarget], a[href^="#"], [onclick]'
)
_FADES_IN = re.compile(r"anim|fade|reveal|aos|wow|appear|motion|data-w-id|elementor-invisible|lazy")
_FOR_READERS = re.compile(
    r"sr-only|visually-?_?hidden|screen-?_?reader|off-?screen|a11y|assistive", re.IGNORECASE
)
_READERS_CLASSES = {"sr-only", "visually-hidden", "visuallyhidden", "screen-reader-text"}
_READERS_CLASSES |= {"a-offscreen"}
_FOR_ALL_CLASSES = [f"{width}not-sr-only" for width in ("", "sm:", "md:", "lg:", "xl:")]
_LABELLED = {"a", "button", "label", "legend", "caption", "th", "td", "h1", "h2", "h3", "h4"}
_HEADINGS = {"h2", "h3", "h4", "h5", "h6"}
_PLAIN = {"p", "span", "font", "div", "small"}
_LABEL = 50  # characters, without spaces
_CONTENT = 300  # characters; less that is hidden is never taken for the page's content
# What a browser gives these in place of what they would inherit.
_FIELD = {"font-size": "13px", "color": "#000", "background": "#fff"}
_NATIVE = dict.fromkeys(("input", "select", "textarea"), _FIELD)
_NATIVE |= {"button": _FIELD | {"background": "#efefef"}}
_NATIVE |= {"mark": {"color": "#000", "background": "#ff0"}}


def drop_unseen(body: LexborNode, styles: Styles, *, scripted: bool) -> int:
    """Returns how many characters went."""
    total = cache(partial(length, body))
    for node, size in [(node, length(node)) for node in reversed(body.css("noscript"))]:
        if size > 200 and size > total() / 2:
            node.unwrap()
        else:
            node.decompose()
    survey = _Survey(body, styles, scripted)
    survey.run()
    dropped = sum(len(" ".join(node.text().split())) for node in survey.unseen)
    for node in reversed([*survey.unseen, *survey.twins]):
        drop(list(node.iter(include_text=True)) if _holds_a_column(node, styles) else [node])
    for name in ("hidden", "style"):  # or the converter would judge them again
        for node in body.css(f"[{name}]"):
            del node.attrs[name]
    return dropped


def _holds_a_column(node: LexborNode, styles: Styles) -> bool:
    """An unseen cell still takes its room, unless it is not laid out at all."""
    if not node.is_element_node or "hidden" in node.attrs:
        return False
    if node.tag not in ("td", "th") and node.attrs.get("role") not in CELL_ROLES:
        return False
    return styles.of(node).get("display") != "none"


class _Survey:
    """One walk down a page, which lists its outermost unseen nodes."""

    def __init__(self, body: LexborNode, styles: Styles, scripted: bool) -> None:
        self.unseen: list[LexborNode] = []
        self.twins: list[LexborNode] = []  # drawn pieces of a number that a label gives whole
        self._body, self._styles, self._scripted = body, styles, scripted
        self._waiting: list[tuple[LexborNode, Ink]] = []  # hidden as a script might undo
        self._labels: Counter[int] = Counter()
        self._sizes: dict[int, int] = {}
        self._folds: dict[int, bool] = {}
        self._closed = {node.mem_id for node in body.css("[hidden]")}
        self._for_readers = styles.classed(_READERS_CLASSES) - styles.classed(_FOR_ALL_CLASSES)
        self._backdrops = Backdrops(body, styles)
        self._veils = Veils(body, styles)
        self._marked = self._closed.union(self._for_readers, styles.by_element)
        self._looks: dict[int, tuple[Hiding | None, bool]] = {}  # by style
        self._inks: dict[tuple[int, Ink], Ink] = {}  # by style, and the ink around it

    @cached_property
    def _controls(self) -> set[int]:
        return {node.mem_id for node in self._body.css(_CONTROL)}

    @cached_property
    def _accordions(self) -> set[int]:
        return self._styles.classed_like(_ACCORDION)

    @cached_property
    def _targets(self) -> set[str]:
        pointing = [node.attributes for node in self._body.css(_POINTING)]
        said = " ".join(given.get(name) or "" for given in pointing for name in _POINTERS)
        return set(re.findall(r"[\w:-]+", said))

    def run(self) -> None:
        ink = Ink()
        for node in (self._body.parent, self._body):
            ink = ink.under(self._styles.of(node) if node else UNSTYLED)
        self._walk(self._body, Ink(ground=ink.ground) if ink.tiny else ink)
        waiting, self._waiting = self._waiting, []
        sizes = [length(node) for node, _ in waiting]
        total = length(self._body) if sum(sizes) > _CONTENT else 0
        bare = total and total - sum(sizes) < (200 if self._scripted else 20)
        for (node, ink), size in zip(waiting, sizes, strict=True):
            most = size > max(total / 2, _CONTENT)
            if bare or (self._scripted and (most or _is_article(node))):
                self._walk(node, ink)  # it is the content, waiting for a script
            else:
                self.unseen.append(node)
        self.unseen += (node for node, _ in self._waiting)

    def _walk(self, top: LexborNode, ink: Ink) -> None:
        stack, marked = [(top, ink, ink.illegible)], self._marked
        while stack:
            parent, inherited, illegible = stack.pop()
            for node in parent.iter(include_text=illegible):
                if not (illegible or node.mem_id in marked):  # as most are
                    if node.tag != "a":
                        stack.append((node, inherited, False))
                    elif (first := node.first_child) and (first.next or not first.is_text_node):
                        stack.append((node, _linked(inherited), False))
                elif node.is_text_node:
                    if (node.text_content or "").strip():
                        self.unseen.append(node)
                elif node.is_element_node and (inside := self._enter(node, inherited)):
                    stack.append((node, inside, unread := inside.illegible))
                    if unread and node.tag == "input":
                        self.unseen.append(node)

    def _enter(self, node: LexborNode, inherited: Ink) -> Ink | None:
        """The ink inside the element, or None if all of it is unseen."""
        style = self._styles.of(node)
        if id(style) not in self._looks:
            self._looks[id(style)] = (hiding(style), is_moved(style))
        how, moved = self._looks[id(style)]
        if (ink := self._inks.get(key := (id(style), inherited))) is None:
            ink = self._inks[key] = inherited.under(style)
        if (how or moved) and (used := applying(node, style, self._styles)) is not style:
            style, how, moved = used, hiding(used), is_moved(used)
        if node.tag == "a" and "color" not in style:
            ink = _linked(ink)
        if ink.illegible:
            if node.tag in _NATIVE:
                ink = inherited.under(_NATIVE[node.tag] | style)
            if ink.faint and not inherited.faint and self._backdrops.may_be_behind(node, ink):
                ink = ink._replace(ground=None)
            if self._styles.partial and ink.illegible:
                ink = self._doubted(node, style, ink, inherited)
        if node.mem_id in self._closed and style.get("display", "none") == "none":
            how = Hiding.CLOSED
        elif not how and node.mem_id in self._for_readers and style.get("position") != "static":
            how = Hiding.AWAY
        elif not how and moved and is_offstage(node, style, ink.size, self._styles):
            if self._is_label(node, style, Hiding.AWAY):
                return Ink()
            how = Hiding.CLOSED  # as a menu is before its click
        if not how or node.mem_id in self._styles.opened:
            return ink
        if how is not Hiding.CLOSED and self._is_label(node, style, how):
            return Ink()
        marked = node.mem_id in self._closed or node.mem_id in self._for_readers
        if not marked and is_revealed(node, how, self._styles, scripted=self._scripted):
            return ink
        if how is Hiding.AWAY:
            if is_animated(style) and not marked and "text-indent" not in style:
                return ink
        elif self._fades_in(node, style, how) or self._is_folded(node, how):
            return ink
        if not marked and (veil := self._veils.over(node, style)):
            return ink._replace(veil=ink.veil or veil)
        if how is Hiding.AWAY:
            self.unseen.append(node)
        else:
            self._waiting.append((node, ink))
        return None

    def _doubted(self, node: LexborNode, style: Style, ink: Ink, inherited: Ink) -> Ink:
        """A sheet that was not loaded may give any class or id a size, a colour or a ground."""
        classed = "class" in node.attrs or "id" in node.attrs
        if classed and ink.tiny and inherited.tiny:
            ink = ink._replace(size=16)
        parent = node.parent or node
        around = UNSTYLED if parent.tag == "body" else self._styles.of(parent)
        paired = "color" in style and ("background" in style or "background" in around)
        # A theme gives one colour to its links and its buttons, whose letters a sheet then whitens.
        if node.tag == "a" and ink.ground != inherited.ground and length(node) <= 2 * _LABEL:
            paired = "color" in (node.attrs.get("style") or "")
        if ink.faint and not paired:
            if inherited.faint:
                return ink._replace(colour=None) if classed else ink
            # Amid prose of another colour, the background is the one that the prose has.
            if parent.tag == "p" and parent.parent and self._prose(parent) <= length(node):
                parent = parent.parent
            if node.tag not in _PLAIN or self._prose(parent) < length(node) + 100:
                return ink._replace(colour=None)
        return ink

    def _prose(self, parent: LexborNode) -> int:
        if parent.mem_id not in self._sizes:
            self._sizes[parent.mem_id] = sum(
                len(child.text().strip())
                for child in parent.iter(include_text=True)
                if child.is_text_node
                or (child.tag == "p" and "color" not in self._styles.of(child))
            )
        return self._sizes[parent.mem_id]

    def _is_label(self, node: LexborNode, style: Style, how: Hiding) -> bool:
        parent = node.parent or node
        meant = _FOR_READERS.search(node.attrs.get("class") or "") or (
            how is Hiding.AWAY
            and (style.keys() & {"clip", "clip-path"} or {node.tag, parent.tag} & _LABELLED)
        )
        if not meant or (size := length(node)) > _LABEL:
            return False
        self._labels[parent.mem_id] += size  # a message may be cut into many labels
        if self._labels[parent.mem_id] > 2 * _LABEL:
            return False
        twin = beside(node, forward=True)
        if (
            twin
            and twin.attrs.get("aria-hidden") == "true"
            and _digits(node) == _digits(twin) != ""
        ):
            self.twins.append(twin)
        node.insert_before(" ")
        node.insert_after(" ")
        return True

    def _fades_in(self, node: LexborNode, style: Style, how: Hiding) -> bool:
        if is_animated(style) and style.get("display") != "none":
            return True
        if how is Hiding.CLEAR and "opacity" in style and "transform" in style:
            return True  # it is set to slide into its place
        eases = style.get("display") != "none" and "transition" in style
        names = f"{node.attrs.get('class')} {' '.join(node.attrs.keys())}".lower()
        return self._scripted and bool(eases or _FADES_IN.search(names))

    def _is_folded(self, node: LexborNode, how: Hiding) -> bool:
        """Whether a visitor would open it with a click: a tab, an answer, the rest of a text."""
        if self._is_named_fold(node) or (node.id and node.id in self._targets):
            return True
        if how is Hiding.CLEAR:
            return False
        if node.tag in ("dd", "nav", "option") or node.css_first("pre, [role=search]"):
            return True
        parent = node.parent
        if parent and parent.tag != "body" and self._is_named_fold(parent):
            return True
        before, after = beside(node, forward=False), beside(node, forward=True)
        if after and after.mem_id in self._controls:
            return True
        if before is None and parent and parent.tag != "body":  # it may have a wrapper
            before = beside(parent, forward=False)
        if before is None or before.mem_id in self._controls:
            return before is not None
        if length(before) > 200:
            return False
        near = (each.mem_id for each in islice(ancestors(node), _NEAR))
        if before.tag in _HEADINGS and not self._accordions.isdisjoint(near):
            return True
        asks = before.text().strip().endswith(("?", "\uff1f"))
        return asks or self._is_named_fold(before) or bool(before.css_first(_CONTROL))

    def _is_named_fold(self, node: LexborNode) -> bool:
        if node.mem_id not in self._folds:  # each of its children may ask
            self._folds[node.mem_id] = bool(_FOLDED.search(_names(node).lower()))
        return self._folds[node.mem_id]


def _linked(ink: Ink) -> Ink:
    """Links have a colour of their own."""
    return ink._replace(colour=None) if ink.colour and ink.colour[3] else ink


def _is_article(node: LexborNode) -> bool:
    return bool(node.css_first("h1") or (node.css_first("h2") and len(node.css("p")) > 2))


def _names(node: LexborNode) -> str:
    return " ".join(filter(None, map(node.attributes.get, ("class", "id", "role", "hidden"))))


def _digits(node: LexborNode) -> str:
    return re.sub(r"\D", "", node.text())
