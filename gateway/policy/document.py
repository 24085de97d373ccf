"""One YAML file as a tree that knows its lines.

It is built from the parser's events, so a duplicate key is seen, nesting and aliases are bounded
before they cost anything, and `no`, `1.10` or `0x1f` stay the text that was typed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from gateway.policy.faults import Fault, FilePlace, Key, PolicyError
from gateway.policy.files import SIZE_SETTING, PolicyFile

_DEEPEST = 16  # well past the deepest key of the schema
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.[0-9]{0,3}[1-9])?")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_QUOTE_STAR = 'put quotes round a value that starts with *, as in "*.example.com"'
_MENDS = {
    "alias": _QUOTE_STAR,
    "depth": "no setting is nested so deep",
    "tab": "indent with spaces, not tabs",
    "cannot start any token": "indent with spaces, and quote a value that starts with @, ` or %",
    "mapping values": "check the indentation, and quote a value that holds a colon and a space",
    "expected ':'": "write `key: value`, with a space after the colon",
    "quoted scalar": "close the quotes, and use single quotes round a backslash",
    "flow": "close the [ or {, put commas between items, and quote any that hold ? [ ] { }",
}
_PASTED = {
    "```": "remove the ``` lines that came with the pasted text",
    "\xa0": "this line or the one before holds a no-break space; retype the spaces",
}


@dataclass(slots=True)
class YamlNode:
    """A value in a policy file, with its line."""

    value: Any  # a scalar, list[YamlNode] or dict[str, YamlNode]
    line: int  # of its key, if it has one
    blank: bool = False  # nothing was typed, which is not the same as `null`


def read_document(file: PolicyFile, limit: int, faults: list[Fault]) -> YamlNode | None:
    """The file's tree, or None if it is empty or cannot be read. Adds to `faults`."""
    try:
        return _TreeBuilder(file, limit, faults).document()
    except yaml.MarkedYAMLError as error:
        said = f"{error.context or ''} {error.problem}".strip()
        mend = next((m for sign, m in _MENDS.items() if sign in said), "check the indentation")
        # What was left open is noticed only further down, so the line where it began is named.
        left_open = re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if left_open else error.problem_mark
        place = FilePlace(file.name, mark.line + 1 if mark else 1)
        nearby = b"".join(file.data.splitlines()[max(place.line - 2, 0) : place.line])
        mend = next((m for sign, m in _PASTED.items() if sign.encode() in nearby), mend)
        faults.append(Fault(place, (), f"not valid YAML ({error.problem}); {mend}"))
    except yaml.reader.ReaderError as error:
        place = FilePlace(file.name, file.data.count(b"\n", 0, error.position) + 1)
        faults.append(Fault(place, (), f"not text ({error.reason}); save the file as UTF-8"))
    except PolicyError as error:
        faults += error.faults
    return None


class _TreeBuilder:
    def __init__(self, file: PolicyFile, limit: int, faults: list[Fault]) -> None:
        self._name = file.name
        self._faults = faults
        self._limit = limit
        self._size = 0  # as if every alias were written out
        self._anchors: dict[str, tuple[YamlNode, int]] = {}
        self._events: Iterator[Any] = yaml.parse(file.data, yaml.CBaseLoader)

    def document(self) -> YamlNode | None:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and not (node := self._node(event, ())).blank:
                if found:
                    raise self._stop(node.line, (), "a second document; remove the `---` above it")
                found = node
        return found

    def _node(self, event: Any, key: Key) -> YamlNode:
        line, before, kind = event.start_mark.line + 1, self._size, type(event)
        if kind is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                raise self._stop(line, key, f"an alias with no anchor before it; {_QUOTE_STAR}")
            node, size = self._anchors[event.anchor]
            self._grow(size, line)
            return YamlNode(node.value, line, node.blank)
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            raise self._stop(line, key, "YAML tags are not used; quote a value that starts with !")
        if len(key) > _DEEPEST:
            raise self._stop(line, key[:1], "no setting is nested so deep")
        if kind is yaml.ScalarEvent:
            typed = not event.style and not event.tag
            value = _scalar(event.value) if typed else event.value
            node = YamlNode(value, line, typed and not event.value)
            self._grow(len(event.value), line)
        elif kind is yaml.SequenceStartEvent:
            items: list[YamlNode] = []
            while type(item := next(self._events)) is not yaml.SequenceEndEvent:
                items.append(self._node(item, (*key, len(items))))
            node = YamlNode(items, line)
        else:
            node = YamlNode(self._mapping(key), line)
        self._grow(8, line)  # so that many tiny values count for what they cost
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - before
        return node

    def _mapping(self, key: Key) -> dict[str, YamlNode]:
        pairs: dict[str, YamlNode] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            line = event.start_mark.line + 1
            if type(event) is not yaml.ScalarEvent:
                raise self._stop(line, key, "a key must be a plain word")
            name = event.value
            self._grow(len(name), line)
            node = self._node(next(self._events), (*key, name))
            node.line = line
            if name in pairs:
                message = f"duplicate key, first set on line {pairs[name].line}; keep one of them"
                self._faults.append(Fault(FilePlace(self._name, line), (*key, name), message))
            else:
                pairs[name] = node
        if merged := pairs.pop("<<", None):
            for base in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(base.value, dict):
                    raise self._stop(merged.line, key, "`<<` takes the alias of a mapping")
                for name, node in base.value.items():
                    pairs.setdefault(name, node)
        return pairs

    def _grow(self, size: int, line: int) -> None:
        self._size += size
        if self._size > self._limit:
            said = f"more than {self._limit} bytes of values, with aliases written out"
            raise self._stop(line, (), f"{said}; shorten it, or raise {SIZE_SETTING}")

    def _stop(self, line: int, key: Key, message: str) -> PolicyError:
        return PolicyError([Fault(FilePlace(self._name, line), key, message)])


def _scalar(text: str) -> Any:
    if len(text) < 6 and text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return text
