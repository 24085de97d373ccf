"""What a model is given. Hosts show it either the text or the structure, so each says it all."""

import json
import secrets
from collections.abc import Container
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ToolResult:
    """An operation's output, as a model reads it."""

    text: str
    data: dict[str, Any]
    jpeg: str | None = None  # base64
    failed: bool = False


def plain(data: dict[str, Any], failed: bool = False) -> ToolResult:
    """For an output that holds none of a site's words."""
    return ToolResult(fields(data), data, failed=failed)


def with_site_text(
    data: dict[str, Any], ours: Container[str], *sites: str, jpeg: str | None = None
) -> ToolResult:
    """The note, the fields named in `ours`, and then the site's words inside a fence."""
    mark = f"untrusted-{secrets.token_hex(6)}"  # the site cannot guess it, so cannot close it
    words = "\n\n".join(filter(None, sites))
    text = f"{data['note']}\n\n{fields(data, ours)}\n\n<{mark}>\n{words}\n</{mark}>"
    return ToolResult(text, data, jpeg)


def fields(data: dict[str, Any], only: Container[str] | None = None) -> str:
    """One line for each value that says something. JSON keeps a site's words on their line."""
    return "\n".join(
        f"{name}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in data.items()
        if value not in (None, "", [], {}) and (only is None or name in only)
    )
