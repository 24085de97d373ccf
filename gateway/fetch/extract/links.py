"""A page's links and labels, in a form that is safe to list."""

from collections.abc import Iterable
from urllib.parse import urljoin

from gateway.fetch.extract.document import Document, Job

_LONGEST_LABEL = 300
_LONGEST_ADDRESS = 4096


def one_line(text: str) -> str:
    words = " ".join(text.split())[:_LONGEST_LABEL]
    # PDFs can hold lone surrogates, which no JSON reply can.
    return words.encode(errors="replace").decode()


def absolute(base: str, reference: str) -> str | None:
    try:
        return urljoin(base, reference.strip())
    except ValueError:
        return None


def with_links(document: Document, found: Iterable[tuple[str, str]], job: Job) -> None:
    """List each web address once, in order, leaving out those that stay on the page."""
    labels: dict[str, str] = {}
    for reference, label in found:
        address = absolute(job.url, reference) or ""
        if not address.startswith(("http://", "https://")) or len(address) > _LONGEST_ADDRESS:
            continue
        if address.partition("#")[0] == job.url:
            continue
        if address not in labels and len(labels) == job.max_links:
            document.links_truncated = True
            break
        labels[address] = labels.get(address) or one_line(label)
    document.links = list(labels.items())
