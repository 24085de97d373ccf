"""Characters that draw nothing, but that a model reads."""

import re

# Tags spell out ASCII, and a run of selectors or joiners spells out bytes. The flags of England,
# Scotland and Wales are the only use of tags that screens draw.
_TAGGED = "|".join(
    "".join(chr(0xE0000 + ord(letter)) for letter in f"gb{land}\x7f")
    for land in ("eng", "sct", "wls")
)
_SUSPECT = "\u200b-\u200d\u2060-\u2064\ufe00-\ufe0f\ufeff\U000e0000-\U000e01ef"
_RUN = re.compile(f"[{_SUSPECT}]+")
_FLAG = re.compile(f"(?<=\U0001f3f4)(?:{_TAGGED})")
_TAG = re.compile("[\U000e0000-\U000e007f]")
_LONGEST_RUN = 3  # emoji and Indic scripts put two or three together


def without_invisible(text: str) -> str:
    def drawn(run: re.Match[str]) -> str:
        if flag := _FLAG.match(text, run.start()):
            return flag[0]
        return "" if len(run[0]) > _LONGEST_RUN else _TAG.sub("", run[0])

    return text if text.isascii() else _RUN.sub(drawn, text)


def hidden_note(count: int) -> str:
    return f"{count:,} characters that the page hides from people were left out."


def unread_note(count: int) -> str:
    return (
        f"{count:,} of the page's style sheets went unread, so the text may include words that "
        "people see struck out or not at all."
    )
