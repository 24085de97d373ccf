"""Which replies a browser takes for each `Sec-Fetch-Dest`."""

import re
from typing import NamedTuple

from gateway.evidence.claim import Sample
from gateway.model.call import Call
from gateway.model.content import Content, content_of


class Format(NamedTuple):
    """What a page can embed from any site. Under a vague type, its name or first bytes tell."""

    type: str
    name: str = ""
    start: bytes = b""


_IMAGE = Format(
    "image/",
    start=rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|....ftypavi[fs]|\0\0\x01\0|BM....\0{4}",
)
_FONT = Format(
    r"font/|application/(?:x-)?font|application/vnd\.ms-(?:font|opentype)",
    start=rb"wOF[F2]|OTTO|ttcf|\0\x01\0\0",
)
_MEDIA = Format(  # asked for in ranges, which have no start
    r"audio/|video/|application/(?:ogg|(?:x-|vnd\.apple\.)mpegurl)",
    r"mp[34]|m4[av]|mov|webm|og[agv]|opus|wav|flac|aac|m3u8",
)
_SCRIPT = Format(r"(?:text|application)/(?:x-)?(?:java|ecma)script", r"[cm]?js")
_FORMATS = {
    "image": _IMAGE,
    "font": _FONT,
    "audio": _MEDIA,
    "video": _MEDIA,
    "track": Format("text/vtt", "vtt"),
    "style": Format("text/css", "css"),
    "script": _SCRIPT,
    "worker": _SCRIPT,
    "sharedworker": _SCRIPT,
    "serviceworker": _SCRIPT,
    "audioworklet": _SCRIPT,
    "paintworklet": _SCRIPT,
}
# A service worker fetches any of them as `empty`, and plain HTTP names no destination.
_ANY = tuple(dict.fromkeys(_FORMATS.values()))
_VAGUE = re.compile(r"\w+/octet-stream|text/plain")


def is_scripted(call: Call) -> bool:
    """Whether a script may have sent it, which can write, and can read any type."""
    return call.headers.get("Sec-Fetch-Dest") not in _FORMATS


def is_document(sample: Sample) -> bool:
    return content_of(sample.request.target, sample.reply) is not Content.DATA


async def fits(sample: Sample) -> bool:
    """Whether the reply is in the format of the request's destination."""
    wanted = _FORMATS.get(sample.request.headers.get("Sec-Fetch-Dest", ""))
    formats, stated = (wanted,) if wanted else _ANY, sample.type
    if any(re.match(each.type, stated) for each in formats):
        return True
    if not _VAGUE.match(stated):
        return False
    suffixes = {path.rpartition(".")[2].lower() for path in sample.request.target.paths}
    for each in formats:
        if each.name and all(re.fullmatch(each.name, suffix) for suffix in suffixes):
            return not is_document(sample)
    starts = b"|".join(each.start for each in formats if each.start)
    return bool(starts and re.match(starts, await sample.start(), re.DOTALL))
