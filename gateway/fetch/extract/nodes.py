"""Measuring, choosing and removing elements."""

from collections.abc import Iterator, Sequence

from selectolax.lexbor import LexborNode

_SPACES = " \n\t\xa0\u3000"


def length(node: LexborNode) -> int:
    """Its characters, less the usual spaces."""
    text = node.text(skip_empty=True)
    return len(text) - sum(map(text.count, _SPACES))


def drop(nodes: Sequence[LexborNode]) -> None:
    for node in reversed(nodes):  # inner ones first
        node.decompose()


def outermost(root: LexborNode, nodes: Sequence[LexborNode]) -> list[LexborNode]:
    """Each of `nodes` that is not inside another of them, once."""
    ids, found = {node.mem_id for node in nodes}, {}
    inside = {root.mem_id: False}  # whether an element is one of them, or within one
    for node in nodes:
        path, above = [], node.parent
        while above is not None and above.mem_id not in inside and above.mem_id not in ids:
            path.append(above.mem_id)
            above = above.parent
        covered = above is not None and inside.get(above.mem_id, True)
        inside.update(dict.fromkeys(path, covered))
        if not covered:
            found[node.mem_id] = node
    return list(found.values())


def beside(node: LexborNode, *, forward: bool) -> LexborNode | None:
    other = node.next if forward else node.prev
    while other is not None and not other.is_element_node:
        other = other.next if forward else other.prev
    return other


def ancestors(node: LexborNode) -> Iterator[LexborNode]:
    """From its parent, as far as the body and without it."""
    while (parent := node.parent) and parent.tag not in ("body", "html"):
        yield (node := parent)
