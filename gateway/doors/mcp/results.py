"""Tool results. Hosts show a model either the text or the structure, so each says everything."""

import json
import secrets
from typing import Any

from mcp import types

from gateway.model.call import new_id
from gateway.model.outcome import Outcome, Refusal
from gateway.model.problem import problem

_WAIT = (
    "A person must approve this first. Tell your user, call wait_for_approval with "
    "`approval_id`, and once it is approved repeat the same call."
)
_FOR_HTTP = ("type", "title", "status")


def answer(text: str, data: dict[str, Any], *more: types.ContentBlock) -> types.CallToolResult:
    content = [types.TextContent(type="text", text=text), *more]
    return types.CallToolResult(content=content, structured_content=data)


def fields(data: dict[str, Any]) -> str:
    """One line for each value that says something. JSON keeps a site's words on their line."""
    said = ((name, value) for name, value in data.items() if value not in (None, "", [], {}))
    return "\n".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in said)


def untrusted(text: str) -> str:
    """Fence in a site's words, with a mark that the site cannot guess and so cannot close."""
    mark = f"untrusted-{secrets.token_hex(6)}"
    return f"<{mark}>\n{text}\n</{mark}>"


def refused(refusal: Refusal) -> types.CallToolResult:
    document = problem(refusal, None, new_id())
    if refusal.outcome is Outcome.APPROVAL and refusal.approval_id:
        document["note"] = _WAIT
    rest = {name: value for name, value in document.items() if name not in (*_FOR_HTTP, "note")}
    result = answer(f"{document['note']}\n\n{fields(rest)}", document)
    result.is_error = True
    return result
