"""The ways in which a site may write a value back.

Encoders leave letters and digits alone and disagree about every other character, so each of
those may appear in any of its spellings, whatever its neighbours do.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from html.entities import html5

DISTINCTIVE = 8  # a value of this length does not turn up by chance
UNGUESSABLE = 16  # characters
Atom = tuple[bytes, ...]  # the spellings of one stretch of a value, longest first
# A setting, a name or a number, such as Europe/London. Pages are full of these.
_WORDS = r"(?:[A-Z]?[a-z]{1,12}(?:[-_./,]|%2F|$)){1,4}"
_EVERYDAY = re.compile(rf"(?!.{{17}}){_WORDS}|[0-9]{{1,13}}")
# Other sites have their own use for a longer one, an address with no query, or a date.
_COMMON = re.compile(rf"{_WORDS}|https?://[^?]*|https?%3A(?!.*%3F).*|\d{{4}}-\d\d-\d\d[T\d:.+Z-]*")
_FILLERS = ("api_token", "x-oauth-basic")  # the passwords of APIs that take the key as the user
_SCHEME = re.compile(r"^[A-Za-z-]{1,16} (?=\S+$)")
_URL_SAFE = {"+": "+-", "/": "/_"}


class Form:
    """One encoding of one value."""

    def __init__(self, atoms: list[Atom]) -> None:
        self._atoms = atoms
        self.anchor = max((atom[0] for atom in atoms if len(atom) == 1), key=len, default=b"")
        self.longest = sum(len(atom[0]) for atom in atoms)
        self.first_bytes = {spelling[0] for spelling in atoms[0]}
        self.alphabet = set(b"".join(spelling for atom in set(atoms) for spelling in atom))

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        choices = (b"(?:%b)" % b"|".join(map(re.escape, atom)) for atom in self._atoms)
        return re.compile(b"".join(choices))

    def runs_past(self, data: bytes, start: int) -> bool:
        """Whether `data` from `start` on is the beginning of this form, and more could follow."""
        places = {start}
        for atom in self._atoms:
            reached = set()
            for at in places:
                for spelling in atom:
                    if data.startswith(spelling, at):
                        reached.add(at + len(spelling))
                    elif len(data) - at < len(spelling) and spelling.startswith(data[at:]):
                        return True
            if not (places := reached):
                break
        return False


@lru_cache(maxsize=1024)
def forms_of(value: str, *, foreign: bool = False) -> tuple[Form, ...]:
    """On a `foreign` host only the long and uncommon parts of a value count."""
    shortest = UNGUESSABLE if foreign else 0
    parts = (part for part in dict.fromkeys(_parts(value, foreign)) if len(part) >= shortest)
    return tuple(form for part in parts for form in _forms(part))


def _parts(value: str, foreign: bool) -> Iterator[str]:
    """The value, and what a site would take out of it: a token, a cookie, a password."""
    yield value
    cookies = (pair.partition("=")[2].strip(' "') for pair in value.split(";") if ";" in value)
    inner = [each for each in cookies if not _EVERYDAY.fullmatch(each)]
    inner = [each for each in inner if not (foreign and _COMMON.fullmatch(each))]
    inner.append(value.rstrip("="))  # a site may drop the padding
    if after_scheme := re.fullmatch(r"[\w-]+[ =:](\S+)", value):
        inner.append(after_scheme[1])
    yield from (part for part in (*inner, secret_part(value)) if len(part) >= DISTINCTIVE)


def secret_part(value: str) -> str:
    """The value without its scheme or its user's name, which an agent may know."""
    with suppress(ValueError):
        pair = base64.b64decode(value.rpartition(" ")[2], validate=True).decode("ascii")
        if pair.isprintable() and ":" in pair:  # RFC 7617
            user, _, password = pair.partition(":")
            if len(password) >= DISTINCTIVE and password not in _FILLERS:
                return password
            is_key = "@" not in user and not _EVERYDAY.fullmatch(user)
            return user if is_key else ""
    return _SCHEME.sub("", value)


def _forms(value: str) -> Iterator[Form]:
    yield _form(value, {" ": " +"})
    yield Form([("\0".join(value).encode(),)])  # UTF-16, in either byte order
    digits = value.encode().hex().encode()
    yield from (Form([(each,)]) for each in {digits, digits.upper()})
    for shift in range(3):  # base64 reads three bytes at a time, and the value starts at any
        data = bytes(shift) + value.encode()
        own = base64.b64encode(data).decode()[(shift * 4 + 2) // 3 : len(data) * 4 // 3]
        if len(own) >= DISTINCTIVE - 1:
            yield _form(own, _URL_SAFE)


def _form(text: str, twins: dict[str, str]) -> Form:
    stretches = re.findall(r"[A-Za-z0-9]+|.", text)
    return Form([(s.encode(),) if s.isalnum() else _spell(twins.get(s, s)) for s in stretches])


@cache
def _spell(characters: str) -> Atom:
    found = set()
    for char in characters:
        code = ord(char)
        found |= {"\\" * depth + char for depth in range(4)} | {f"&#{code};", f"&#{code:03};"}
        found |= {f"&{name}" for name, meaning in html5.items() if meaning == char and ";" in name}
        for digits in (f"{code:02x}", f"{code:02X}"):
            found |= {f"%{digits}", f"%25{digits}", f"&#x{digits};", f"\\x{digits}"}
            found |= {f"\\u00{digits}", f"\\\\u00{digits}"}  # JSON, and JSON within JSON
    return tuple(sorted((each.encode() for each in found), key=lambda s: (-len(s), s)))
