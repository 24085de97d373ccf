"""Removing the boilerplate that a page's markup does not mark, such as related items and filters.

A model says how likely each block is to be content, but rules say what may go. Only controls
and repeats go without a trace. Anything else is named in its place, and a short
statement is not worth a name, so it stays.
"""

from dataclasses import dataclass

from selectolax.lexbor import LexborNode

from gateway.fetch.extract.article import around_article
from gateway.fetch.extract.blocks import HEADINGS, WORD, Block, Box, Layout, lay_out
from gateway.fetch.extract.chances import guess_chances
from gateway.fetch.extract.features import Claims
from gateway.fetch.extract.needs import STATEMENT, needed_boxes
from gateway.fetch.extract.nodes import drop, length, outermost
from gateway.fetch.extract.omissions import leave_out, name_for

_SIZES = range(300, 300_000)  # characters; more is a book or a data dump
_WORTH_CUTS = 1000  # characters; a shorter page has little to save
_MOST_BLOCKS = 8000
_DOUBT = 0.22  # the chance of being content under which text goes
_SURE = 0.4  # the part of that under which even a short statement goes with its neighbours
_LIKELY = 0.5  # a block with this chance keeps the element around it
_WORTH_A_NAME = 70  # characters
_REPEAT = 40  # a shorter text may be a value that several items have
_MOST = 0.8  # of a page; if more looks like boilerplate, that is what the page is for
_PARTS = frozenset(("li", "tr", "dt", "dd", "thead", "tbody", "tfoot", "caption", "summary"))
_PARTS |= {"option", "optgroup"}


@dataclass(slots=True)
class Cut:
    """Neighbouring elements that go together, and what is written in their place."""

    boxes: list[Box]
    blocks: list[Block]
    name: str = ""


def trim(region: LexborNode, claims: Claims, *, markdown: bool) -> bool:
    """Remove the boilerplate of `region`, and say whether it is an article."""
    if length(region) not in _SIZES:
        return False
    layout = lay_out(region)
    if not 0 < len(layout.blocks) <= _MOST_BLOCKS:
        return False
    guess_chances(layout, claims)
    around, cuts = choose(layout, claims)
    twice = [] if markdown else [block.box.node for block in layout.blocks if block.echoed]
    if twice and layout.boxes[0].size >= _WORTH_CUTS:  # in plain text, a picture is only its label
        spared = {node.mem_id for node in region.css("table:has(th) img")}
        spared |= {block.box.node.mem_id for cut in cuts for block in cut.blocks}
        drop([node for node in twice if node.mem_id not in spared])
    leave_out(outermost(region, [box.node for box in around or ()]))
    for cut in cuts:
        nodes = [box.node for box in cut.boxes]
        if cut.name:
            (name := region.parser.create_node("p")).insert_child(cut.name)
            nodes[0].insert_before(name)
        drop(nodes)
    return around is not None


def choose(layout: Layout, claims: Claims) -> tuple[list[Box] | None, list[Cut]]:
    """What lies around the article, if there is one, and the cuts in the rest."""
    needed = needed_boxes(layout)
    if around := around_article(layout, needed, claims.article):
        layout.remove(around)
    return around, cuts_in(layout, needed) if layout.boxes[0].size >= _WORTH_CUTS else []


def cuts_in(layout: Layout, needed: set[Box]) -> list[Cut]:
    blocks, root = layout.blocks, layout.boxes[0]
    runs: list[Cut] = []
    end = -1
    for box in _doubtful(layout, needed):
        inside = blocks[box.span]
        surely = all(block.chance < _DOUBT * _SURE for block in inside)
        if not surely and _is_statement(box, inside):
            continue
        if box.first != end:
            runs.append(Cut([], []))
        runs[-1].boxes.append(box)
        runs[-1].blocks += inside
        end = box.end
    cuts = []
    for run in runs:
        repeats = all(block.earlier and _is_idle(block) for block in run.blocks)
        if sum(box.size for box in run.boxes) >= _WORTH_A_NAME and not repeats:
            cuts.append(Cut(run.boxes, run.blocks, _name(run.blocks)))
            continue
        for box in run.boxes:
            inside = blocks[box.span]
            if all(map(_is_idle, inside)):
                cuts.append(Cut([box], inside))
    gone = sum(box.size for cut in cuts for box in cut.boxes)
    return cuts if gone <= root.size * _MOST else [cut for cut in cuts if not cut.name]


def _doubtful(layout: Layout, needed: set[Box]) -> list[Box]:
    """The outermost elements that are best dropped whole, in reading order."""
    gain = dict.fromkeys(layout.boxes, 0.0)
    needed, worded = set(needed), set()
    for block in layout.blocks:
        box = block.box
        gain[box] += block.size * (_DOUBT - block.chance)
        if block.size - block.linked > 3:
            worded.add(box)
        if block.chance >= _LIKELY:
            needed.add(box)
    in_parts, whole = dict.fromkeys(layout.boxes, 0.0), set()
    for box in reversed(layout.boxes):
        if not (parent := box.parent):
            continue
        gain[parent] += gain[box]
        # A list or a table with a member missing, or a sentence with a hole, would mislead.
        separable = box.tag not in _PARTS and parent not in worded
        if box in needed:
            needed.add(parent)
        elif separable and gain[box] > 0 and gain[box] >= in_parts[box] * 0.8:
            whole.add(box)
        in_parts[parent] += gain[box] if box in whole else in_parts[box]
    found, end = [], 0
    for box in layout.boxes:
        if box in whole and box.first >= end:
            found.append(box)
            end = box.end
    return found


def _is_statement(box: Box, inside: list[Block]) -> bool:
    """Whether it is a few words of the page's own, which a name for its neighbours would hide."""
    plain = (block for block in inside if block.box.tag != "img" and block.box.tag not in HEADINGS)
    own = sum(block.size - block.linked for block in plain if not _is_idle(block))
    return box.size < STATEMENT and own > box.size * 2 / 3 and box.series < 3


def _is_idle(block: Block) -> bool:
    """Whether it says nothing of its own: it is a repeat, or a control with no number in it."""
    if block.echoed or (block.earlier and block.size >= _REPEAT) or not WORD.search(block.text):
        return True
    if block.linked < block.size or any(map(str.isdigit, block.text)):
        return False
    return not block.leads or block.copies > 2 or block.box.tag == "img"


def _name(blocks: list[Block]) -> str:
    first = min(blocks[:4], key=lambda each: (each.box.tag not in HEADINGS, each.box.tag == "img"))
    return name_for(first.text)
