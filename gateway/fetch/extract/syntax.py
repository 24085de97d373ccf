"""CSS in which every brace and semicolon is one of its structure, so that it can be cut at them."""

import re

# One pass finds them all, since each may hold what looks like the start of another.
_OPAQUE = re.compile(
    r"/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"
    r'|"(?:[^"\\\n]++|\\\r?.)*+"?'
    r"|'(?:[^'\\\n]++|\\\r?.)*+'?"
    r"""|\((?<=[uU][rR][lL]\()(?!\s*+["'])(?:[^)\\]++|\\.)*+"""
    r"""|\\[{};"'/\\]""",
    re.DOTALL,
)
_MEANINGFUL = re.compile(r"\\\\|\\?([{};:,&!()\[\]])")
_ESCAPE = re.compile(r"\\([0-9a-fA-F]{1,6}) ?")
_SHORT = 12  # characters of a string, which is enough for one escaped sign


def plain(css: str) -> str:
    return _OPAQUE.sub(_harmless, css).replace("<!--", "").replace("-->", "")


def _harmless(opaque: re.Match[str]) -> str:
    text, at = opaque[0], opaque.start()
    if text[0] == "/":
        return ""
    if text[0] == "(":
        return "("
    if len(text) > _SHORT and "=" not in opaque.string[max(at - 3, 0) : at]:
        return '""'  # only a selector has use for a long one
    return _MEANINGFUL.sub(_escaped, text)


def _escaped(sign: re.Match[str]) -> str:
    return f"\\{ord(sign[1]):x} " if sign[1] else sign[0]


def unescaped(css: str, but: str = "") -> str:
    """An escaped space stays: in `none\\9` it spoils the value for all but old browsers."""

    def letter(escape: re.Match[str]) -> str:
        code = int(escape[1], 16)
        return chr(code) if 32 < code < 0x2300 and chr(code) not in but else escape[0]

    return _ESCAPE.sub(letter, css) if "\\" in css else css
