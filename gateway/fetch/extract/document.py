"""What goes to a worker and what comes back. The gateway imports no parser, only this."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NamedTuple, TypedDict

Format = Literal["markdown", "text", "html"]
Given = Literal["markdown", "text", "html", "json", "base64"]
Wanted = Literal["entries", "robots", "llms_txt", "hint"]
SNIFF = 1024  # bytes enough to tell a body's kind when the site does not
JUDGED = 2**21  # characters of a page: more than the classifier reads, so it knows of the rest


class Media(StrEnum):
    """The kinds of body that text can be extracted from."""

    HTML = "html"
    MARKDOWN = "markdown"
    JSON = "json"
    TEXT = "text"
    PDF = "pdf"
    OFFICE = "office"
    PICTURE = "picture"


class Query(TypedDict):
    """What to take from one of a site's files about itself."""

    wanted: Wanted
    filter: str
    since: str
    skip: int
    limit: int
    links: str  # the reply's Link headers


class Focus(TypedDict, total=False):
    """What to look for in the text, from `offset` on and in at most `room` characters."""

    offset: int
    room: int
    find: str
    outline: bool
    fragment: str
    query: Query  # in place of the text and all the above


class Passage(TypedDict):
    """A piece of the text that answers `find`."""

    headings: list[str]
    offset: int
    text: str
    table_head: str | None
    whole_page: bool


class Section(TypedDict):
    """An entry of the outline."""

    level: int
    heading: str
    offset: int
    chars: int
    whole_page: bool


class Sheet(NamedTuple):
    """A style sheet that a page links."""

    content_type: str
    imports: list[str]  # their addresses, in order
    body: bytes

    @property
    def size(self) -> int:
        return len(self.body) + sum(map(len, self.imports))


Sheets = dict[str, Sheet]  # by the address that names each


@dataclass(frozen=True, slots=True)
class Job:
    """What a worker is asked to make of one body."""

    media: Media
    content_type: str
    url: str
    format: Format = "markdown"
    whole_page: bool = False
    max_links: int = 1000
    focus: Focus = field(default_factory=Focus)
    sheets: Sheets | None = field(default_factory=dict)  # None to be told first which it needs


@dataclass(slots=True)
class Document:
    """The text, title and links that were extracted from one body."""

    text: str
    format: Given  # the caller's choice only for an HTML page
    title: str = ""
    links: list[tuple[str, str]] = field(default_factory=list)  # address, text
    links_truncated: bool = False
    scope: Literal["article", "main", "whole"] = "whole"
    empty: bool = False  # nothing that a person could read, even if `text` holds markup
    scripted: bool = False
    refresh: str | None = None  # where a page that only forwards its visitors sends them
    leaves: bool = False  # its scripts forward its visitors, and only running them tells where
    brief: bool = False  # it says so little that it may only be there to forward
    hidden_chars: int = 0  # left out because no visitor would see them
    wanted_sheets: list[str] = field(default_factory=list)  # if any, it has not been read yet
    unread_sheets: int = 0
    unread: str | None = None  # why a paid reply is given as it came
    meta: dict[str, Any] = field(default_factory=dict)
    image: dict[str, Any] | None = None
    # These stay in the worker.
    html: str = ""  # the decoded page
    whole: str = ""  # the text with `whole_page`, if a search is to cover what was cut
    # These answer the job's focus.
    start: int | None = None
    routed: bool = False  # the fragment names no element, so it may be for the scripts to read
    passages: list[Passage] | None = None
    outline: list[Section] | None = None
    outline_next: int | None = None


class Unreadable(Exception):
    """A body that gives no trustworthy text. `detail` holds nothing from the site."""

    def __init__(self, reason: str, detail: str, mend: str | None = None) -> None:
        super().__init__(detail)
        self.reason, self.detail, self.mend = reason, detail, mend


_TYPE = re.compile(r"\s*([a-z0-9][\w.+-]{0,40}/[a-z0-9][\w.+-]{0,80})\s*(?:[;,]|$)", re.ASCII)
_UNSTATED = {"", "application/octet-stream", "binary/octet-stream", "application/unknown"}
_HTML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body|script|title|meta|div|h1|p|!--)[\s>]",
    re.IGNORECASE,
)
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")
_KNOWN = {
    "text/html": Media.HTML,
    "application/xhtml+xml": Media.HTML,
    "text/markdown": Media.MARKDOWN,
    "text/x-markdown": Media.MARKDOWN,
    "application/json": Media.JSON,
    "text/json": Media.JSON,
    "application/pdf": Media.PDF,
    "application/x-pdf": Media.PDF,
    **{
        f"image/{name}": Media.PICTURE
        for name in ("png", "jpeg", "jpg", "gif", "webp", "avif", "bmp")
    },
    **{
        f"application/vnd.openxmlformats-officedocument.{name}": Media.OFFICE
        for name in (
            "wordprocessingml.document",
            "spreadsheetml.sheet",
            "presentationml.presentation",
        )
    },
}
# Servers give the new office formats these types too, so the body must tell.
_PERHAPS_OFFICE = {
    *("application/zip", "application/msword"),
    *("application/vnd.ms-excel", "application/vnd.ms-powerpoint"),
}
_OFFICE_START = re.compile(
    rb"PK\x03\x04.{26}(?:\[Content_Types|\[trash|_rels/|doc[PM]|customXml/|word/|xl/|ppt/)",
    re.DOTALL,
)
_PICTURE_START = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP", re.DOTALL)
_TEXTUAL = re.compile(
    r"text/(?!event-stream$).*"
    r"|application/(?:.*\+)?(?:x-)?(?:xml|yaml|toml|javascript|ndjson|jsonl|sh|sql)"
)


def media_type(content_type: str) -> str:
    """The bare type, or "" if the header does not hold one."""
    match = _TYPE.match(content_type.lower())
    return match[1] if match else ""


def is_unstated(content_type: str) -> bool:
    """Whether the start of the body must tell its kind."""
    name = media_type(content_type)
    return name in _UNSTATED or name in _PERHAPS_OFFICE


def media_of(content_type: str, start: bytes = b"") -> Media | None:
    """How to read a body, or None if fetch cannot. `start` counts only if no type is stated."""
    name = media_type(content_type)
    if is_unstated(name) and _OFFICE_START.match(start):
        return Media.OFFICE
    if name in _UNSTATED:  # the few rules of WHATWG MIME Sniffing §7.1 that fetch has a use for
        if _PICTURE_START.match(start):
            return Media.PICTURE
        if start.startswith(b"%PDF-"):
            return Media.PDF
        if _HTML_START.match(start):
            return Media.HTML
        return None if _BINARY.search(start) else Media.TEXT
    if name.endswith("+json"):
        return Media.JSON
    return _KNOWN.get(name) or (Media.TEXT if _TEXTUAL.fullmatch(name) else None)
