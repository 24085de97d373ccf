"""A style sheet as the rules that hold on a desktop's screen.

A full parser takes a second for the megabyte of CSS that many pages carry, so rules are cut out
with regular expressions.
"""

import re
from collections.abc import Container, Iterator
from itertools import count
from typing import NamedTuple

from gateway.fetch.extract.media import off_screen, on_screen
from gateway.fetch.extract.selector import (
    LONGEST,
    NAME,
    may_be_void,
    names_in,
    nested,
    parts,
    without_arguments,
)
from gateway.fetch.extract.supports import supported
from gateway.fetch.extract.syntax import plain

Layer = tuple[str, ...]  # its name, after those of the layers around it
# One selector, the same without its arguments, the classes and ids in that, its declarations,
# its layer, and whether it surely holds.
Rule = tuple[str, str, list[str], str, Layer, bool]
REGISTERED = "@property"  # stands as the selector of a rule that names a registered variable

_INTRICATE = re.compile(r"[(\[\\]")
_AT_RULE = re.compile(r"@([\w-]*)(.*)", re.DOTALL)
_LAYERS = re.compile(r"@layer\s([^;]*)", re.IGNORECASE)
_SCOPE = re.compile(r"\s*\(((?:[^()]|\([^()]*\))++)\)")
_DEEPEST = 8  # layers within layers
# A nested rule repeats its parents' selectors. These are the characters that a sheet may spend
# on that, and more for each of its own. A selector in a list is as much work as several.
_FREE_REPEATS, _REPEATS_EACH, _PER_SELECTOR = 2000, 8, 20
_unnamed = count()


class _Context(NamedTuple):
    """What holds inside a block."""

    selectors: str = ""
    layer: Layer = ()
    sure: bool = True  # false under a condition that cannot be judged here


def rules_of(css: str, layers: list[Layer], known: Container[str] | None = None) -> Iterator[Rule]:
    """Those that hold on a desktop's screen. Most that need a name not `known` are passed over.

    Each layer that the sheet names is added to `layers`.
    """
    for selectors, block, (_, layer, sure) in _blocks(css, layers):
        if sure and "," in selectors and may_be_void(selectors):
            sure = False
        if not _INTRICATE.search(selectors):
            for selector in selectors.split(","):
                names = NAME.findall(selector)
                if known is None or not names or names[-1] in known:
                    yield selector, selector, names, block, layer, sure
            continue
        for selector in parts(selectors):
            bare = without_arguments(selector)
            yield selector, bare, names_in(bare), block, layer, sure


def _blocks(css: str, layers: list[Layer]) -> Iterator[tuple[str, str, _Context]]:
    top = _Context()
    around: list[_Context | None] = []  # None for a block that does not hold
    stray = False  # a brace or a semicolon too many, which spoils the rule after it
    repeats = _FREE_REPEATS + _REPEATS_EACH * len(css)
    for piece in plain(css).split("}"):
        *openings, last = piece.split("{")
        inside = around[-1] if around else top
        if len(openings) == 1 and not (stray or "@" in piece or ";" in openings[0]):
            if not inside:
                continue
            if not inside.selectors and len(openings[0]) <= LONGEST:  # as nearly all rules are
                yield openings[0].strip(), last, inside
                continue
        for text in openings:
            inside = around[-1] if around else top
            if inside and inside.selectors and repeats < 0:
                inside = None
            before, ended, head = text.rpartition(";")
            if inside and ended:
                layers += _listed(before, inside)
                if inside.selectors:
                    yield inside.selectors, before, inside
                else:
                    stray = "@" not in before.rpartition(";")[2]
            if inside and stray:
                inside, stray = inside._replace(sure=False), False
            opened = inside and _opened(head.strip(), inside)
            if inside and inside.selectors:
                repeats -= _weight(inside) + _weight(opened or top)
            if opened and inside and "@" in head:
                if opened.layer is not inside.layer:
                    layers.append(opened.layer)
                elif opened.selectors == REGISTERED:
                    yield REGISTERED, f"{head.split()[-1]}:", opened
                    opened = None
            around.append(opened)
        stray = not around
        if closed := around.pop() if around else top:
            if "@" in last:
                layers += _listed(last, closed)
            if closed.selectors:
                yield closed.selectors, last, closed


def _weight(context: _Context) -> int:
    return len(context.selectors) + _PER_SELECTOR * context.selectors.count(",")


def _listed(statements: str, inside: _Context) -> list[Layer]:
    names = (name for each in _LAYERS.findall(statements) for name in each.split(","))
    return [_layer(name, inside) for name in names]


def _layer(name: str, inside: _Context) -> Layer:
    return (*inside.layer, *(name.strip() or f" {next(_unnamed)}").split("."))[:_DEEPEST]


def _opened(head: str, inside: _Context) -> _Context | None:
    """What holds in the block after `head`, given what holds around it."""
    parent, layer, sure = inside
    if len(head) + len(parent) > LONGEST:
        return None
    if head.startswith("@") and (rule := _AT_RULE.match(head)):
        return _grouped(rule[1].lower(), rule[2], inside)
    if "," in head and may_be_void(head):
        sure = False
    if parent and head:
        head = nested(head, parent)
    return _Context(head, layer, sure) if head else None


def _grouped(kind: str, rest: str, inside: _Context) -> _Context | None:
    if kind == "layer":
        return inside._replace(layer=_layer(rest, inside))
    if kind == "property":
        return _Context(REGISTERED, inside.layer)
    if kind == "scope" and (root := _SCOPE.match(rest)):
        return _opened(root[1], inside._replace(sure=False))
    holds = None if kind in ("container", "scope") else False
    if kind == "supports":
        holds = supported(rest)
    elif kind == "media":
        holds = on_screen(rest) or (False if off_screen(rest) else None)
    return inside._replace(sure=False) if holds is None else inside if holds else None
