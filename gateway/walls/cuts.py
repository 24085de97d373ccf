"""Signs that a text stops before its end. With a firm demand, they let a teaser be any length."""

import re
from itertools import pairwise

from gateway.walls.features import Line
from gateway.walls.page import H2, Block
from gateway.walls.thresholds import Chars

_TRAILS_OFF = ("...", "…", "[…]", "[...]", "(…)", "(...)")
_NEIGHBOURS = 4  # lines in which another summary would stand
_OPEN_ENDED = re.compile(r" (\w++),?\Z")
_SHARE = r"\d[\d.,]{0,5}+ ?(?:%|percent|prozent|words|wörter)"
_UNREAD = re.compile(
    rf"(?:vous reste|pozostało(?: jeszcze)?|zbývá vám(?: ještě)?|lesen sie noch) {_SHARE}"
    rf"|{_SHARE} (?:of (?:this|the) \w++ )?(?:remaining|left to read)"
    r"|残り[:：]? ?\d[\d,]{0,6}+文字|剩余 ?\d{1,2}+%"
)


def trails_off(line: Line) -> bool:
    return line.block.size >= Chars.BUTTON and line.block.text.endswith(_TRAILS_OFF)


def is_summary(lines: list[Line], n: int) -> bool:
    """Whether line `n` is about another story: under a linked headline, or among its like."""
    above = lines[n - 1].block
    if not above.size and (above.place & H2 or len(above.text) >= Chars.BUTTON):
        return True
    return any(map(trails_off, lines[max(n - _NEIGHBOURS, 0) : n]))


def has_dots_beneath(blocks: list[Block], paragraph: Block) -> bool:
    """Whether a plain block of only "[…]" follows it. Having no words, that is no line."""
    beneath = next((after for block, after in pairwise(blocks) if block is paragraph), None)
    return bool(beneath and not beneath.place and beneath.text in _TRAILS_OFF)


def stops_mid_sentence(lines: list[Line], n: int) -> bool:
    """Whether paragraph `n` ends on a plain word, in a text that ends its sentences."""
    before, last = lines[n - 1], lines[n]
    if not (before.narrates and last.narrates) or before.block.text[-1].isalnum():
        return False
    word = _OPEN_ENDED.search(last.block.text[-Chars.BUTTON :])
    return bool(word and word[1].isalpha() and word[1].islower())  # a credit ends on a name


def counts_unread(line: Line) -> bool:
    """Whether it says how much of the text is left, as in "1,200 words remaining"."""
    return line.block.size <= Chars.NOTICE and bool(_UNREAD.search(line.block.text.lower()))
