"""The `walls:` section."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from gateway.policy.schema.values import HostPattern, Many, Section, Size, Timeout, requires


def _word(value: str) -> str:
    if not value.isascii() or not value.replace("_", "").replace("-", "").isalnum():
        raise ValueError("write one word of letters, digits, - and _")
    return value.lower()


_TELLING = requires(
    lambda text: any(map(str.isalnum, text)),
    "must hold a letter or a digit, or it would match every page",
)
_ENOUGH = requires(
    lambda n: n >= 1024, "must be at least 1KiB; to read no bodies, give a site `walls: ignore`"
)
Word = Annotated[str, StringConstraints(max_length=64), AfterValidator(_word)]
Phrase = Annotated[str, _TELLING]


class Signature(Section):
    """A kind of reply. Every condition that is given must hold; in a list, any one will do."""

    name: Word
    """What the evidence calls it."""
    outcome: Literal[
        "wall",
        "login",
        "paywall",
        "consent",
        "needs_js",
        "not_found",
        "rate_limited",
        "error",
        "ok",
    ] = "wall"
    """`ok` exempts the replies that match."""
    vendor: Word | None = None
    """For `Doorstep-Vendor`."""
    reason: Word | None = None
    """For `Doorstep-Reason`. By default, the signature's name."""
    match: Many[HostPattern] = ()
    """The hosts that it is for. By default, all."""
    status: Many[Annotated[int, Field(ge=200, le=999)]] = ()
    """The reply's status."""
    headers: dict[str, str] = {}
    """For each header, text that its value holds. Empty text asks only that it is there."""
    title: Many[Phrase] = ()
    """Words in the title. Case, accents and punctuation do not count."""
    text: Many[Phrase] = ()
    """Words in the page's text, compared in the same way."""
    markup: Many[Phrase] = ()
    """Exact text, in any case, inside a tag, script or comment."""
    max_text: Annotated[int, Field(ge=0, le=50_000)] = 2000
    """A page with more characters of its own text than this does not match."""

    @property
    def reads_body(self) -> bool:
        return bool(self.title or self.text or self.markup)

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not (self.reads_body or self.status or self.headers):
            raise ValueError("give at least one of title, text, markup, headers and status")
        return self


class Walls(Section):
    """How replies are held and classified."""

    hold_size: Annotated[Size, _ENOUGH] = 2 * 1024 * 1024
    """The most of an HTML body, after decompression, that is held back to be judged."""
    hold_time: Timeout = 1
    """The longest that a reply is held back to be judged."""
    signatures: Many[Signature] = ()
    """Your own signatures. They are tried in order, before the shipped ones."""
