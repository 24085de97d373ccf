"""Text reduced to what a search should compare, in any script."""

import re
import unicodedata

# Accents and vowel points, which writers often leave out: Latin to Cyrillic, Hebrew, Arabic.
_OPTIONAL = re.compile("[\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\xad]")
_ADDRESS = re.compile(r"\]\((?:[^\s()]|\([^\s()]{0,200}\)){0,2000}+(?: \"[^\"\n]{0,300}\")?\)")
_MARKUP = re.compile(r"\\(?=[^\w\s])|\*\*|`|!?\[(?=[^\[\]]*\]\0)|\]\0")


class _Folding(dict[int, str]):
    """A table for `str.translate` that learns each character on first meeting it."""

    def __missing__(self, code: int) -> str:
        bare = _OPTIONAL.sub("", unicodedata.normalize("NFKD", chr(code)).casefold())
        whole = unicodedata.normalize("NFC", bare).replace("ı", "i")
        self[code] = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in whole)
        return self[code]


_FOLDING = _Folding()


def words(text: str) -> list[str]:
    """Without case, accents, punctuation or the addresses of Markdown links."""
    return unicodedata.normalize("NFC", _ADDRESS.sub("", text)).translate(_FOLDING).split()


def letters(text: str) -> str:
    """The same with no spaces, which differ between a page's markup and its text."""
    return "".join(words(text))


def unmarked(markdown: str) -> str:
    """A line of Markdown without its links and emphasis."""
    return _MARKUP.sub("", _ADDRESS.sub("]\0", markdown)).replace("\0", "")
