"""What a visitor would see of a page, read in one pass.

An HTML5 tree builder takes quadratic time on nested or misnested tags and on long attribute
lists, and the site chooses the markup. Nothing here needs a tree, so this reader keeps only a
stack of open elements, and no pattern backtracks.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from html import unescape

# Where a piece of text stands.
LINK, CHROME, HIDDEN, NOSCRIPT, QUOTED, BANNER, CONTROL, H1, H2 = (1 << n for n in range(9))
_GATED = 1 << 9

# A page with more than this of anything is no notice, and is not read on.
_MOST_MARKUP, _MOST_TEXT, _MOST_TAGS = 2_000_000, 200_000, 50_000
_LONGEST_ATTRIBUTES, _LONGEST_TITLE = 2000, 1000
_HREF = ' href="'

_TOKEN = re.compile(
    r"""([^<]*+(?:<(?![a-zA-Z!?/])[^<]*+)*+)"""  # the text before it
    r"""<(?:(/?)([a-zA-Z][^\s/>]*+)((?:[^>=]++|=\s*+(?:"[^"]*+"?|'[^']*+'?)?)*+)>?"""
    r"|(!--)|[!?/][^>]*+>?)"
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_NOTABLE = re.compile(
    "hidden|n(?:one|av)|menu|foot|sidebar|co(?:okie|nsent)|onetrust|wall|barrier|dialog"
)
GATE = r"(?:pay|reg|regi|sub|registration)[-_]?wall|(?:article|content)[-_]?barrier"
_GATE = re.compile(GATE)
_HIDING = re.compile(r"display\s*+:\s*+none|visibility\s*+:\s*+hidden")
_SPARE_DIALOG = re.compile("(?:error|alert|confirm)[-_]?dialog")
_BANNER = re.compile("cookie|consent|onetrust")
_OVERLAYS = ("dialog", "alertdialog", "region")  # with generated names, only a label tells
_CHROME = re.compile(
    r"(?:^| )(?:site-?|main-?|top-?|global-?|page-)?(?:nav|navbar|navigation|menu|footer|sidebar)"
    r"(?: |$)"
)
_MOUNT = re.compile(
    r"""\s(?:id=["']?(?:_*+(?:root|app|next|nuxt|gatsby)|(?:react|vue|app|spa|q)[-_]?"""
    r"""(?:root|app|mount|container)|application|svelte|mount)(?:["'\s]|$)|(?:ng|ui)-view)"""
)
_HUGE_REFERENCE = re.compile(r"&#[0-9]{10,}+")  # `unescape` would hand it to int()
_NOT_WIDE = bytes(set(range(256)) - set(range(0xE3, 0xEE)))


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split(" "))


_RAW = {
    name: re.compile(f"</{name}", re.IGNORECASE | re.ASCII)
    for name in ("script", "style", "title", "textarea", "xmp", "noembed")
}
_VOID = _names("area base br col embed frame hr img input link meta param source track wbr")
_INLINE = _names(
    "a abbr b bdi big br cite code em font i img kbd mark q s samp small span strong sub sup time "
    "tt u var wbr"
)
_CLOSES_ITSELF = _names("a p li dd dt option td th tr h1 h2 h3")
_UNSEEN = _names("link meta source path use circle rect line polygon stop g")
_INERT = _names("br hr wbr")
# Those come in long rows, in heads and in icons, and a row is skipped at once.
_MORE_UNSEEN = re.compile(
    rf"""(?:\s*+</?(?:{"|".join(sorted(_UNSEEN))})(?=[\s/>])(?:[^<>="']++|="[^"<>]*+")*+>)++"""
)
_UNPLACED = _names("html body main")
_MEDIA = _names("img video audio iframe frame embed object canvas")
_NOT_A_FIELD = _names("hidden submit button image reset checkbox radio search")
_PLACE = {
    "a": LINK,
    "h1": H1,
    "noscript": NOSCRIPT,
    **dict.fromkeys(("h2", "h3"), H2),
    **dict.fromkeys(("nav", "footer", "aside", "select"), CHROME),
    **dict.fromkeys(("button", "label"), CONTROL),
    **dict.fromkeys(("template", "svg", "datalist"), HIDDEN),
    **dict.fromkeys(("pre", "code", "samp", "kbd", "q", "blockquote", "cite"), QUOTED),
}


def size_of(text: str) -> int:
    """Length in Latin letters: a Chinese, Japanese or Korean character says as much as three."""
    if text.isascii():
        return len(text)
    return len(text) + 2 * len(text.encode(errors="replace").translate(None, _NOT_WIDE))


@dataclass(slots=True)
class Block:
    """A paragraph, heading, cell or the like."""

    text: str
    spoken: str  # without code and quotations
    place: int  # the flags that all of its text shares
    size: int  # without links
    gated: bool = False  # it is in an element that is named as a paywall


@dataclass(slots=True)
class VisiblePage:
    """A page's visible text, and counts of what else is on it."""

    whole: bool = True  # it was read to its end
    title: str = ""
    blocks: list[Block] = field(default_factory=list)
    markup: str = ""  # tags, scripts and comments in lower case, without any text
    links: int = 0
    scripts: int = 0
    media: int = 0
    exhibits: int = 0  # those outside menus, footers and links
    listings: int = 0  # code and quotations
    passwords: int = 0
    fields: int = 0  # other things to type in, apart from a search box or a CAPTCHA's answer
    asks_email: bool = False
    empty_mount: bool = False  # an element that a script is meant to fill
    filled_mount: bool = False
    empty_main: bool = False  # <main> holds neither text nor a picture

    @property
    def has_form(self) -> bool:
        return self.fields > 1


def read_page(html: str) -> VisiblePage:
    page = _PageReader().read(html[:_MOST_MARKUP])
    page.whole &= len(html) <= _MOST_MARKUP
    return page


def plain(text: str) -> str:
    return " ".join(unescaped(text).split())


def unescaped(text: str) -> str:
    return unescape(_HUGE_REFERENCE.sub("\ufffd", text)) if "&" in text else text


def _attributes(source: str) -> dict[str, str]:
    return {name: a or b or c for name, a, b, c in _ATTRIBUTE.findall(source)}


def _place_by_attributes(source: str) -> int:
    attributes = _attributes(source)
    names = f"{attributes.get('id', '')} {attributes.get('class', '')}"
    role = attributes.get("role")
    label = attributes.get("aria-label", "") if role in _OVERLAYS else ""
    place = BANNER if _BANNER.search(f"{names} {label}") else 0
    if "hidden" in attributes or _HIDING.search(attributes.get("style", "")):
        place |= HIDDEN
    if "modal" in names.split() and attributes.get("aria-hidden") == "true":
        place |= HIDDEN
    if _SPARE_DIALOG.search(names):
        place |= HIDDEN
    if role in ("navigation", "contentinfo", "menu") or _CHROME.search(names):
        place |= CHROME
    if _GATE.search(f"{names} {attributes.get('data-testid', '')}"):
        place |= _GATED
    return place


def _read_tag(name: str, attributes: str) -> tuple[int, bool]:
    """The place that an element gives its text, and whether a script is meant to fill it."""
    place, attributes = _PLACE.get(name, 0), attributes[:_LONGEST_ATTRIBUTES].lower()
    if _NOTABLE.search(attributes) and name not in _UNPLACED:
        place |= _place_by_attributes(attributes)
    mount = "-" in name and name.endswith(("-root", "-app", "-view"))
    if "id=" in attributes or "-view" in attributes:
        mount = mount or bool(_MOUNT.search(f" {attributes}"))
    return place, mount


class _PageReader:
    def __init__(self) -> None:
        self._page = VisiblePage()
        self._stack: list[tuple[str, int, int]] = []  # name, the place outside, mount's start
        self._open: defaultdict[str, int] = defaultdict(int)
        self._place = 0
        self._run: list[tuple[str, int]] = []
        self._room = _MOST_TEXT
        self._seen = 0  # pieces of visible text so far
        self._before_main = -1  # those and the pictures, where <main> began
        self._tags: dict[tuple[str, str], tuple[int, bool]] = {}  # a page repeats most of its tags

    def read(self, html: str) -> VisiblePage:
        markup: list[str] = []
        at = kept = 0  # what lies between these two is markup that is not yet in the list
        for _ in range(_MOST_TAGS):
            token = _TOKEN.match(html, at)
            if token is None or self._room <= 0:
                break
            text, closing, name, attributes, comment = token.groups()
            end = token.end()
            if text and (self._run or not text.isspace()):
                self._text(text)
                markup.append(html[kept:at])
                kept = at + len(text)
            if closing:
                name = name.lower()
                if self._run or self._open[name]:  # not after a script or in an icon
                    self._end(name)
            elif name:
                name = name.lower()
                if name in _UNSEEN:
                    self._flush()
                    end = more.end() if (more := _MORE_UNSEEN.match(html, end)) else end
                elif name not in _RAW or (self._open["svg"] and attributes.endswith("/")):
                    self._start(name, attributes)
                else:
                    close = _RAW[name].search(html, end)
                    stop = close.start() if close else len(html)
                    self._raw(name, attributes, html[end : min(stop, end + _LONGEST_TITLE)])
                    if name != "script":
                        markup.append(html[kept:end])
                        kept = stop
                    end = stop
            elif comment:
                end = html.find("-->", end - 2) + 3
                end = end if end > 2 else len(html)
            at = end
        self._page.whole = token is None
        if self._page.whole:
            self._text(html[at:])
        self._flush()
        self._page.markup = "".join(
            map(str.lower, [*markup, html[kept:at]])
        )  # ASCII ones are quick
        return self._page

    def _text(self, text: str) -> None:
        if text.isspace() or not text:
            if self._run:
                self._run.append((" " if text else "", -1))
            return
        self._run.append((text[:_MOST_TEXT], self._place))
        self._room -= len(text)
        self._seen += not self._place & (HIDDEN | NOSCRIPT)

    def _raw(self, name: str, attributes: str, content: str) -> None:
        page = self._page
        if name == "script":
            page.scripts += "ld+json" not in attributes
        elif name == "title" and not page.title and not self._open["svg"]:
            page.title = plain(content)
        elif name == "textarea" and "captcha" not in attributes.lower():
            page.fields += 2 * (not self._place & (HIDDEN | CHROME | NOSCRIPT))

    def _start(self, name: str, attributes: str) -> None:
        if self._run and name not in _INLINE:
            self._flush()
        elif name == "br":
            self._text(" ")
        if name in _INERT:
            return
        if name in _CLOSES_ITSELF and self._stack and self._stack[-1][0] == name:
            self._end(name)
        if name == "a" and attributes.startswith(_HREF):  # without it, most links are alike
            attributes = attributes[attributes.find('"', len(_HREF)) + 1 :]
        known = self._tags.get((name, attributes))
        if known is None:
            known = self._tags[name, attributes] = _read_tag(name, attributes)
        own, mount = known
        place = self._place | own
        if name == "a":
            self._page.links += 1
        elif own & QUOTED:
            self._page.listings += 1
        elif name in _MEDIA and not place & (HIDDEN | NOSCRIPT):
            self._page.media += 1
            self._page.exhibits += not place & (CHROME | LINK)
        elif name == "input" and not place & (HIDDEN | CHROME):
            self._field(attributes[:_LONGEST_ATTRIBUTES].lower())
        if name in _VOID or (attributes.endswith("/") and own & HIDDEN):
            return
        if name == "main":
            self._before_main = self._seen + self._page.media
        self._stack.append((name, self._place, self._seen if mount else -1))
        self._open[name] += 1
        self._place = place

    def _field(self, source: str) -> None:
        attributes = _attributes(source)
        kind = attributes.get("type", "text")
        if kind == "password":
            self._page.passwords += 1
        elif kind not in _NOT_A_FIELD and attributes.get("name") not in ("q", "s"):
            self._page.asks_email |= "mail" in source
            self._page.fields += not any(word in source for word in ("captcha", "search", "code"))

    def _end(self, name: str) -> None:
        if self._run and name not in _INLINE:
            self._flush()
        if not self._open[name]:
            return
        if name == "main":
            self._page.empty_main = self._before_main == self._seen + self._page.media
        while True:
            closed, self._place, mount = self._stack.pop()
            self._open[closed] -= 1
            if mount == self._seen:
                self._page.empty_mount = True
            elif mount >= 0:
                self._page.filled_mount = True
            if closed == name:
                return

    def _flush(self) -> None:
        if not self._run:
            return
        run, self._run = self._run, []
        if len(run) == 1 and not run[0][1] & QUOTED:  # the common case
            if text := plain(run[0][0]):
                size = 0 if run[0][1] & LINK else size_of(text)
                self._add(text, text, run[0][1], size)
            return
        shared, anywhere = -1, 0
        for _, place in run:
            shared &= place
            anywhere |= max(place, 0)

        def without(flags: int) -> str:
            return plain("".join(text for text, place in run if place < 0 or not place & flags))

        unseen = (HIDDEN | NOSCRIPT) & anywhere & ~shared
        text = without(unseen)
        if text:
            spoken = without(unseen | QUOTED) if anywhere & QUOTED else text
            size = size_of(without(unseen | LINK) if anywhere & LINK else text)
            self._add(text, spoken, shared, size)

    def _add(self, text: str, spoken: str, place: int, size: int) -> None:
        self._page.blocks.append(Block(text, spoken, place & ~_GATED, size, place >= _GATED))
