"""A page's links and labels, in a form that is safe to list."""

import re
from collections.abc import Iterable

from gateway.fetch.extract.document import Document, Job
from gateway.model.target import join_url
from gateway.util.invisible import without_invisible

_LONGEST_LABEL = 300
_LONGEST_ADDRESS = 4096
# Most references are a site and a path that `urljoin`, which is slow, would leave as they are.
_SITE = re.compile(r"https?://[\w.:-]+(?=/|$)", re.ASCII)
_PATH = re.compile(r'(?:/(?![/.])[!"$-.0-:<->@-~]*)+(?:\?[!"$-~]+)?(?:#[!-~]+)?')


def one_line(text: str) -> str:
    words = " ".join(without_invisible(text).split())[:_LONGEST_LABEL]
    # PDFs can hold lone surrogates, which no JSON reply can.
    return words.encode(errors="replace").decode()


def absolute(base: str, reference: str) -> str | None:
    own = _SITE.match(reference)
    if _PATH.fullmatch(reference, own.end() if own else 0) and (site := own or _SITE.match(base)):
        return reference if own else site[0] + reference
    try:
        return join_url(base, without_invisible(reference).strip())
    except ValueError:
        return None


def is_route(fragment: str) -> bool:
    """Whether it names a view that the page's scripts draw, and not a place in the page."""
    return fragment.startswith(("/", "!")) and bool(fragment.strip("/!"))


def is_on_page(address: str, url: str) -> bool:
    page, _, fragment = address.partition("#")
    return page == url and not is_route(fragment)


def with_links(document: Document, found: Iterable[tuple[str, str]], job: Job) -> None:
    """List each absolute web address once, in order, leaving out those that stay on the page."""
    labels: dict[str, str] = {}
    for address, label in found:
        if not address.startswith(("http://", "https://")) or len(address) > _LONGEST_ADDRESS:
            continue
        if is_on_page(address, job.url):
            continue
        if address not in labels and len(labels) == job.max_links:
            document.links_truncated = True
            break
        labels[address] = labels.get(address) or one_line(label)
    document.links = list(labels.items())
