"""Whether a reply is a document for reading, or data for a program. Its head alone decides."""

import re
from enum import Enum
from functools import lru_cache

from gateway.model.message import Reply
from gateway.model.target import Target

# A browser sniffs a body with no usable type, and may well find HTML.
# Some sites give the same page as Markdown to a client that asks for it.
_PAGE_TYPE = re.compile(r"text/html|application/xhtml|text/(?:x-)?markdown|unknown|^\s*\*/\*")
_DOCUMENT_TYPE = re.compile(
    r"image/|audio/|video/|pdf|msword|rtf|epub|officedocument|opendocument"
    r"|vnd\.(?:ms-(?:word|excel|powerpoint)|apple\.(?:pages|numbers|keynote))"
)
_VAGUE_TYPE = re.compile(r"octet-stream|text/plain|download|application/(?:x-)?zip")
_DOCUMENT_NAME = re.compile(
    r"\.(?:x?html?|md|markdown|pdf|rtf|epub|(?:doc|xls|ppt)[xm]?|od[tsp]"
    r"|png|jpe?g|gif|webp|avif|svg|tiff?|bmp|heic)[\"']?\s*(?:;|$)",
    re.IGNORECASE,
)
_DATA_NAME = re.compile(
    r"\.(?:json|jsonl|csv|parquet|zip|tar|t?gz|bz2|xz|zst|whl|metadata|crate|gem|jar|deb|rpm|conda"
    r"|bin|safetensors|gguf|onnx)(?:\?|$)"
)
_FILE_NAME = "Content-Disposition"


class Content(Enum):
    """What a reply carries."""

    PAGE = "page"  # HTML or Markdown
    DOCUMENT = "document"  # PDF, an office file, a picture, sound or film
    DATA = "data"  # anything else that has a type, and a redirect to it
    NOTHING = "nothing"  # an error page, another redirect, or no body


def content_of(target: Target, reply: Reply) -> Content:
    status, headers = reply.status, reply.headers
    typed, vague = _by_type(*headers.getall("Content-Type", ()))
    if 300 <= status < 400:
        name = target.path if status == 304 else headers.get("Location", "")
        return Content.DATA if _DATA_NAME.search(name) else Content.NOTHING
    if vague and _DOCUMENT_NAME.search(f"{target.path[-12:]};{headers.get(_FILE_NAME, '')}"):
        typed = Content.DOCUMENT
    if typed is Content.DATA:
        return typed
    empty = status in (204, 205) or headers.get("Content-Length") == "0"
    return typed if 200 <= status < 300 and not empty else Content.NOTHING


@lru_cache(maxsize=256)
def _by_type(*types: str) -> tuple[Content, bool]:
    """Also whether the type says so little that the file's name counts."""
    stated = [each.partition(";")[0].strip().lower() for each in types]
    text = ",".join(types).lower()
    if not (stated and all(stated)) or _PAGE_TYPE.search(text):
        return Content.PAGE, False
    if _DOCUMENT_TYPE.search(",".join(stated)):
        return Content.DOCUMENT, False
    return Content.DATA, bool(_VAGUE_TYPE.search(text))
