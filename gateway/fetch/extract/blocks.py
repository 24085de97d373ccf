"""A page's text as blocks, and the elements around them."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache

from selectolax.lexbor import LexborNode

WORD = re.compile(r"\w+")
HEADINGS = {f"h{level}": level for level in range(1, 7)}
_INLINE = {"a", "abbr", "b", "bdi", "big", "cite", "code", "del", "em", "font", "i", "ins", "kbd"}
_INLINE |= {"mark", "q", "s", "samp", "small", "span", "strong", "sub", "sup", "td", "th", "time"}
_INLINE |= {"tt", "u", "var"}
_CONTROLS = frozenset(("a", "button", "label"))
_NAME = re.compile(r"[A-Z]?[a-z]{2,}")
_OF_PICTURES = {
    "image",
    "picture",
    "photo",
    "thumbnail",
    "logo",
    "icon",
    "avatar",
    "user",
    "profile",
}
_OF_PICTURES |= {"of", "for", "s"}
Names = tuple[str, ...]


@dataclass(slots=True, eq=False)
class Box:
    """An element that starts a new line and has text, with sums of all the text in it."""

    node: LexborNode
    parent: "Box | None"
    tag: str
    names: Names  # its tag, and the words of its class, id and role
    kind: str = ""  # what its siblings share with it if they are a series
    series: int = 1
    size: int = 0
    linked: int = 0
    first: int = 0
    end: int = 0

    @property
    def span(self) -> slice:
        """Where its blocks lie among all of them."""
        return slice(self.first, self.end)


@dataclass(slots=True, eq=False)
class Block:
    """A run of text with no line's start in it, other than a `<br>`."""

    box: Box
    parts: list[str] = field(default_factory=list)
    text: str = ""
    names: Names = ()  # of the inline elements in it
    size: int = 0
    linked: int = 0  # in links, buttons and fields' labels
    leads: bool = False  # it has a link to another page
    earlier: int = 0  # blocks with the same words
    copies: int = 1  # and all of them, with this one
    echoed: bool = False  # it is a picture's label, and the text beside it says the same
    chance: float = 1.0  # of being content


@dataclass(slots=True)
class Layout:
    """The blocks of a region in reading order, and its boxes with parents first."""

    blocks: list[Block]
    boxes: list[Box]

    def remove(self, boxes: Collection[Box]) -> None:
        """Forget these boxes and all that is in them."""
        gone = set(boxes)
        for box in self.boxes:
            if box.parent in gone:
                gone.add(box)
        self.boxes = [box for box in self.boxes if box not in gone]
        self.blocks = [block for block in self.blocks if block.box not in gone]
        self.sum_up()

    def sum_up(self) -> None:
        seen: dict[str, int] = {}
        for box in self.boxes:
            box.size = box.linked = box.end = 0
            box.first = len(self.blocks)
        for index, block in enumerate(self.blocks):
            box = block.box
            block.earlier = seen.get(block.text, 0)
            seen[block.text] = block.earlier + 1
            box.first, box.end = box.first if box.size else index, index + 1
            box.size += block.size
            box.linked += block.linked
        for index, block in enumerate(self.blocks):
            block.copies = seen[block.text]
            block.echoed = block.box.tag == "img" and self._is_echoed(index)
        for box in reversed(self.boxes):
            if parent := box.parent:
                parent.size += box.size
                parent.linked += box.linked
                if box.first < parent.first:
                    parent.first = box.first
                if box.end > parent.end:
                    parent.end = box.end
        self.boxes[1:] = [box for box in self.boxes[1:] if box.size]
        kinds = [(box.parent, box.kind) for box in self.boxes]
        counts = Counter(kinds)
        for box, kind in zip(self.boxes, kinds, strict=True):
            box.series = counts[kind]

    def _is_echoed(self, index: int) -> bool:
        words = WORD.findall(self.blocks[index].text.lower())
        beside = self.blocks[max(0, index - 2) : index + 4]
        near = " ".join([each.text[:250] for each in beside if each.box.tag != "img"]).lower()
        new, spare = set(words) - _OF_PICTURES, len(words) // 5
        if len(words) < 2 or sum(word not in near for word in new) > spare:  # the quick test
            return False
        new.difference_update(WORD.findall(near))
        return len(new) <= spare and all(map(str.isalpha, new))


_Place = tuple[Box, str, Names]  # the box, the control and the inline elements around a text


def lay_out(region: LexborNode) -> Layout:
    boxes = [Box(region, None, region.tag or "", (f"<{region.tag}",))]
    blocks: list[Block] = []
    places: dict[int, _Place] = {region.mem_id: (boxes[0], "", ())}
    block = None
    for node in region.traverse(include_text=True, skip_empty=True):
        if (tag := node.tag) == "-text":
            holder, text = node.parent, node.text_content
        elif tag == "img":
            holder, text = node, node.attrs.get("alt")
        else:
            continue
        if not (holder and text and (words := text.split())):
            continue
        box, control, inline = places.get(holder.mem_id) or _place(holder, places, boxes)
        if block is None or block.box is not box:
            blocks.append(block := Block(box))
        block.parts.append(text := " ".join(words))
        block.size += (size := len(text) - len(words) + 1)
        if inline and len(block.names) < 100:
            block.names += inline
        if control:
            block.linked += size
            block.leads |= control == "a"
    for block in blocks:
        block.text = " ".join(block.parts)
    layout = Layout(blocks, boxes)
    layout.sum_up()
    return layout


def _place(node: LexborNode, places: dict[int, _Place], boxes: list[Box]) -> _Place:
    """Find where an element lies, with those above it that have had no text so far."""
    path = [node]
    while (parent := path[-1].parent) and parent.mem_id not in places:
        path.append(parent)
    assert parent
    box, control, inline = place = places[parent.mem_id]
    for node in reversed(path):
        tag, get = node.tag or "", node.attributes.get
        classes = (get("class") or "")[:200]
        names = _names(tag, f"{classes} {get('id') or ''} {get('role') or ''}"[:300])
        control = tag if tag in _CONTROLS else control
        if tag in _INLINE:
            inline = inline[-20:] + names
        else:
            boxes.append(box := Box(node, box, tag, names, f"{tag} {classes.partition(' ')[0]}"))
            inline = ()
        places[node.mem_id] = place = (box, control, inline)
    return place


@lru_cache(maxsize=1024)
def _names(tag: str, said: str) -> Names:
    return (f"<{tag[:40]}", *map(str.lower, _NAME.findall(said)))
