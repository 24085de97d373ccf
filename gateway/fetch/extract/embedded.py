"""Parts of a page that lie outside its main tree: put in their place, or named there."""

from html import escape
from urllib.parse import quote

from selectolax.lexbor import LexborHTMLParser, LexborNode

from gateway.fetch.extract.document import Unreadable
from gateway.fetch.extract.links import absolute, one_line
from gateway.fetch.extract.nodes import drop
from gateway.fetch.extract.parsing import parse
from gateway.fetch.extract.styles import SCOPED

NAMED = "data-not-included"  # marks what stands for a part that is not given
_ROOTS = "template[shadowrootmode], template[shadowroot], iframe[srcdoc]"
_WEB = ("http://", "https://")
_DEEPEST = 20  # roots within roots; each level is parsed once more
_KINDS = {"iframe": "Frame", "frame": "Frame", "video": "Video", "audio": "Audio"}
_KINDS |= {"object": "Embedded file", "embed": "Embedded file", "amp-iframe": "Frame"}
_PLAYERS = {  # elements that a script turns into a frame
    "lite-youtube": ("videoid", "https://www.youtube.com/watch?v="),
    "amp-youtube": ("data-videoid", "https://www.youtube.com/watch?v="),
    "lite-vimeo": ("videoid", "https://vimeo.com/"),
}
_KINDS |= dict.fromkeys(_PLAYERS, "Video")
_ELSEWHERE = f"{', '.join(_KINDS)}, include-fragment[src], turbo-frame[src], [hx-trigger][hx-get]"


def attach_roots(body: LexborNode, depth: int = 0) -> bool:
    """Lay out declarative shadow roots and `srcdoc` frames as a browser draws them, if any."""
    for root in reversed(roots := body.css(_ROOTS)):
        if depth == _DEEPEST:
            raise Unreadable("too_deep", "The page is nested too deeply to be read in full.")
        if root.tag == "iframe":
            inside = _parsed(root.attrs.get("srcdoc") or "", depth)
            for name in {"style", "class", "id", "hidden"} & set(root.attrs.keys()):
                inside.attrs[name] = root.attrs.get(name) or ""
            root.replace_with(inside)
        elif host := root.parent:
            inside = _parsed((root.html or "").partition(">")[2].removesuffix("</template>"), depth)
            root.decompose()
            _put_in(inside, host)
    return bool(roots)


def _parsed(html: str, depth: int) -> LexborNode:
    inside = parse(f"<body><doorstep-root>{html}")[0].css_first("doorstep-root")
    assert inside
    for sheet in inside.css("style, link"):
        sheet.attrs[SCOPED] = ""
        inside.insert_child(sheet)  # a copy
        sheet.decompose()
    attach_roots(inside, depth + 1)  # now, since a copy of a template is empty
    return inside


def _put_in(inside: LexborNode, host: LexborNode) -> None:
    """Give `host` a shadow root, with its children in the root's slots."""
    given: dict[str, list[LexborNode]] = {}
    for child in host.iter(include_text=True):
        own = child.attributes
        if child.tag == "template" and own.keys() & {"shadowrootmode", "shadowroot"}:
            child.decompose()  # a host has only one
        else:
            given.setdefault(own.get("slot") or "", []).append(child)
    host.insert_child(inside)  # a copy
    assert host.last_child
    for slot in host.last_child.css("slot"):
        nodes = given.pop(slot.attrs.get("name") or "", [])
        if any(node.is_element_node or (node.text_content or "").strip() for node in nodes):
            drop(list(slot.iter(include_text=True)))
            for node in nodes:
                slot.insert_child(node, move=True)
        else:
            drop(nodes)
        slot.unwrap(delete_empty=True)
    drop([node for nodes in given.values() for node in nodes])


def name_missing(body: LexborNode, base: str) -> bool:
    """Name each part that lies at another address, and say whether there was one."""
    named = False
    for node in reversed(body.css(_ELSEWHERE)):
        if name := _name(node, base):
            node.replace_with(name)
            named = True
    return named


def name_frames(tree: LexborHTMLParser, base: str) -> str:
    """A page to stand for a frameset."""
    names = (_name(frame, base) for frame in tree.css("frame"))
    return "<body>" + "".join(name.html or "" for name in names if name)


def _address(node: LexborNode, base: str) -> str | None:
    given = node.attributes
    # Lazy loaders and consent tools each have their own name for the source that they hold back.
    references = [given[name] for name in given if name.startswith("data-") and name[-3:] == "src"]
    references += [given.get(name) for name in ("src", "data", "hx-get")]
    references += [source.attrs.get("src") for source in node.css("source[src]")]
    if (player := _PLAYERS.get(node.tag or "")) and (video := given.get(player[0])):
        references.append(player[1] + quote(video))
    addresses = (absolute(base, each) or "" for each in references if each)
    return next((a for a in addresses if a.startswith(_WEB) and len(a) <= 2000), None)


def _name(node: LexborNode, base: str) -> LexborNode | None:
    given = node.attributes
    if not (address := _address(node, base)):
        return None
    backdrop = "autoplay" in given and "controls" not in given
    if {given.get("width"), given.get("height")} & {"0", "1"} or backdrop:
        return None  # a tracker, or a moving background
    if not (kind := _KINDS.get(node.tag or "")):
        trigger = given.get("hx-trigger") or "load"
        if len(node.text().strip()) > 50 or not trigger.startswith(("load", "reveal", "intersect")):
            return None
    title = one_line(given.get("title") or given.get("aria-label") or "")[:80]
    what = escape(f"{kind or 'Section'}{f' “{title}”' if title else ''} not included")
    link = f'<a href="{escape(address)}">{escape(address)}</a>'
    return LexborHTMLParser(f"<p {NAMED}>[{what}: {link}]</p>").css_first("p")
