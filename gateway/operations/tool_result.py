"""What a model is given.

Some hosts show it only the structure, if there is one, and others the text as well. So a result
with a site's words has no structure: the words come once, and reach every model.
"""

import json
import secrets
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_WAIT = (
    "A person must approve this first. Tell your user, call wait_for_approval with "
    "`approval_id`, and once it is approved repeat the same call."
)
_FOR_HTTP = {"type", "title", "status"}


class Image(NamedTuple):
    """A picture for a model to look at."""

    data: str  # base64
    media_type: str


@dataclass(frozen=True)
class ToolResult:
    """An operation's output, as a model reads it."""

    text: str
    data: dict[str, Any]
    images: Sequence[Image] = ()
    failed: bool = False
    structured: bool = True  # if not, `data` is only for programs


def plain(data: dict[str, Any], failed: bool = False) -> ToolResult:
    """For an output that holds none of a site's words."""
    return ToolResult(fields(data), data, failed=failed)


def with_site_text(
    data: dict[str, Any], ours: Container[str], *sites: str, images: Sequence[Image] = ()
) -> ToolResult:
    """The note, the fields named in `ours`, and then the site's words inside a fence.

    Leave the bulk of those words out of `data`.
    """
    mark = f"untrusted-{secrets.token_hex(6)}"  # the site cannot guess it, so cannot close it
    words = "\n\n".join(filter(None, sites))
    text = f"{data['note']}\n\n{fields(data, ours)}\n\n<{mark}>\n{words}\n</{mark}>"
    return ToolResult(text, data, images, structured=False)


def failed(problem: dict[str, Any]) -> ToolResult:
    """A problem document, with its note first."""
    if problem["outcome"] == "approval" and "approval_id" in problem:
        problem = {**problem, "note": _WAIT}
    rest = fields(problem, problem.keys() - _FOR_HTTP - {"note"})
    return ToolResult(f"{problem['note']}\n\n{rest}", problem, failed=True)


def fields(data: dict[str, Any], only: Container[str] | None = None) -> str:
    """One line for each value that says something. JSON keeps a site's words on their line."""
    return "\n".join(
        f"{name}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in data.items()
        if value not in (None, "", [], {}) and (only is None or name in only)
    )
