"""Reading one robots.txt for one product token (RFC 9309), in slices of the loop's time."""

import codecs
import io
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.model.target import Target
from gateway.robots import signals
from gateway.robots.patterns import Pattern, canonical_path
from gateway.util.time_slice import TimeSlice

_LONGEST_LINE = 16 * 1024
_TOKEN = re.compile(r"[^\s/]*")
_DOT_SEGMENT = re.compile(r"/\.\.?(?:/|$)")
_UNPRINTABLE = re.compile(r"[^!-~]")
_USAGE = ("content-signal", "content-usage")
_SIGNALS = (*_USAGE, "license")
# The records of a group, by each spelling that sites use (§2.3.1.5 asks for leniency).
# Any other record, such as Sitemap, does not come between the User-agent lines of a group.
_RECORDS = {
    spelling: spellings[0]
    for spellings in (
        ("user-agent", "user agent", "useragent"),
        ("disallow", "dissallow", "dissalow", "disalow", "diasllow", "disallaw"),
        ("crawl-delay", "crawl delay"),
        ("request-rate", "request rate"),
        *((record,) for record in ("allow", *_SIGNALS)),
    )
    for spelling in spellings
}
_LINE = re.compile(rf"((?ai:{'|'.join(_RECORDS)}))(?:\s*+(:)|\s|$)\s*+(.*)")


class Rule(NamedTuple):
    """An Allow or Disallow line."""

    pattern: Pattern
    allows: bool
    line: int
    value: str

    def __str__(self) -> str:
        """The rule as one word of ASCII, so that a site cannot write prose into a refusal."""
        value = _UNPRINTABLE.sub(_escape, self.value[:200])
        return f"{'Allow' if self.allows else 'Disallow'}: {value}"


class Usage(NamedTuple):
    """A Content-Signal or Content-Usage line."""

    pattern: Pattern
    record: str
    stated: dict[str, str]


@dataclass(frozen=True, slots=True)
class Ruling:
    """What a site's robots.txt says about one address."""

    rule: Rule | None = None
    crawl_delay: float = 0.0
    signals: Mapping[str, str] = field(default_factory=dict)

    @property
    def allowed(self) -> bool:
        return self.rule is None or self.rule.allows


@dataclass(slots=True)
class Group:
    """All the records for one product token. Rules and usages are kept most specific first."""

    rules: list[Rule] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    crawl_delay: float = 0.0
    licence: dict[str, str] = field(default_factory=dict)
    weight: int = 400  # roughly, in bytes
    # One call rules out all the plain prefixes, which leaves few rules to try for most paths.
    prefixes: tuple[str, ...] = ()
    wildcards: list[Rule] = field(default_factory=list)

    def add(self, record: str, value: str, line: int) -> None:
        if record == "crawl-delay":
            self.crawl_delay = max(self.crawl_delay, _seconds(value))
        elif record == "license":
            self.licence = self.licence or signals.licence(value)
        elif record in _USAGE:
            path, *rest = value.split(None, 1) if value[0] in "/*" else ("/", value)
            stated = signals.preferences("".join(rest))
            self.usages.append(Usage(Pattern(path), record, stated))
            self.weight += 600 + 4 * len(value)
        elif record in ("allow", "disallow"):
            self.rules.append(Rule(Pattern(value), record == "allow", line, value))
            self.weight += 450 + 4 * len(value) + 60 * value.count("*")

    async def judge(self, target: Target) -> Ruling:
        """Where the path can be read in several ways, any reading that is refused decides."""
        stated = dict(self.licence)
        if not (self.rules or self.usages):
            return Ruling(None, self.crawl_delay, stated)
        time_slice, decisive = TimeSlice(), None
        for path in _readings(target):
            rule = await self._rule(path, time_slice)
            if decisive is None or (rule and decisive.allows and not rule.allows):
                decisive = rule
            if self.usages:
                signals.combine(stated, await self._usage(path, time_slice))
        return Ruling(decisive, self.crawl_delay, stated)

    async def _rule(self, path: str, time_slice: TimeSlice) -> Rule | None:
        rules = self.rules if path.startswith(self.prefixes) else self.wildcards
        for index, rule in enumerate(rules):
            if rule.pattern.matches(path):
                return rule
            if index % 16 == 15 and time_slice.expired():
                await time_slice.pause()
        return None

    async def _usage(self, path: str, time_slice: TimeSlice) -> dict[str, str]:
        stated: dict[str, str] = {}
        longest: dict[tuple[str, str], int] = {}
        for pattern, record, answers in self.usages:
            if pattern.matches(path):
                for purpose, answer in answers.items():
                    if longest.setdefault((record, purpose), pattern.length) == pattern.length:
                        signals.combine(stated, {purpose: answer})
            if time_slice.expired():
                await time_slice.pause()
        return stated


async def parse(content: bytes, token: str) -> Group:
    """The groups that name `token`, merged; failing that, those for `*` (§2.2.1)."""
    token = token.lower()
    groups = {"*": Group()}
    loose = Group()  # signals ahead of every group speak for the whole site
    names: set[str] | None = None
    naming = False
    time_slice = TimeSlice()
    for number, line in enumerate(_lines(content), 1):
        if time_slice.expired():
            await time_slice.pause()
        record, value = _record(line)
        if record == "user-agent":
            if names is None or not naming:
                names, naming = set(), True
            name = _name(value)
            if name and name in (token, "*"):
                names.add(name)
                groups.setdefault(name, Group())
        elif record:
            naming = False
            if value and names is None and record in _SIGNALS:
                loose.add(record, value, number)
            for name in names if value and names else ():
                groups[name].add(record, value, number)
    group = groups.get(token, groups["*"])
    group.usages = group.usages or loose.usages
    group.licence = group.licence or loose.licence
    group.weight += loose.weight
    group.rules.sort(key=lambda rule: -2 * rule.pattern.length - rule.allows)  # §2.2.2
    group.usages.sort(key=lambda usage: -usage.pattern.length)
    if time_slice.expired():
        await time_slice.pause()
    group.wildcards = [rule for rule in group.rules if rule.pattern.parts]
    group.prefixes = tuple(rule.pattern.start for rule in group.rules if not rule.pattern.parts)
    return group


def is_robots_txt(target: Target) -> bool:
    """The file itself is always allowed (§2.2.2)."""
    return target.paths == ("/robots.txt",)


def _lines(content: bytes) -> Iterator[str]:
    return io.StringIO(codecs.decode(content, "utf-8-sig", "replace"), newline=None)


def _record(line: str) -> tuple[str, str]:
    """A line's record and value, or blanks. Only the older records may lack their colon."""
    if found := _LINE.match(line[:_LONGEST_LINE].partition("#")[0].strip()):
        record = _RECORDS[found[1].lower()]
        if found[2] or record not in _SIGNALS:
            return record, found[3]
    return "", ""


def _name(value: str) -> str:
    name: str = _TOKEN.findall(value.lower())[0]
    return name if name == "*" else name.strip("*")


def _readings(target: Target) -> list[str]:
    sent, mark, query = target.raw.partition("?")
    paths = target.paths
    if sent not in paths and not _DOT_SEGMENT.search(sent):  # a rule may itself hold `//`
        paths = (*paths, sent)
    return [canonical_path(path + mark + query) for path in paths]


def _seconds(value: str) -> float:
    try:  # a site that writes `5s` or `1,5` has still asked for a gap
        seconds = float(re.sub(r" ?s(?:ec(?:ond)?s?)?$", "", value.lower()).replace(",", "."))
    except ValueError:
        return 0.0
    return 0.0 if math.isnan(seconds) else seconds


def _escape(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())
