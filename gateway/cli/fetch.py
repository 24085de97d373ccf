"""`doorstep fetch`."""

import http.client
import json
import re
import sys
from contextlib import closing
from enum import StrEnum
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from gateway.cli.access import Access, ActAsOption, access
from gateway.cli.common import HomeOption, JsonOption, StoreOption, plain
from gateway.model.outcome import OperatorError
from gateway.model.target import as_url

app = typer.Typer()
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_ALL = 10**9  # the gateway cuts it down to its longest slice


class Format(StrEnum):
    markdown = "markdown"
    text = "text"
    html = "html"


class Render(StrEnum):
    auto = "auto"
    always = "always"
    never = "never"


@app.command()
def fetch(
    url: Annotated[str, typer.Argument(metavar="URL", show_default=False)],
    format: Annotated[Format, typer.Option(help="How to give an HTML page.")] = Format.markdown,
    render: Annotated[Render, typer.Option(help="When to use a browser.")] = Render.auto,
    session: Annotated[
        str | None, typer.Option(metavar="ID|NAME", help="Use this browser session's sign-in.")
    ] = None,
    whole_page: Annotated[bool, typer.Option("--whole-page", help="Keep menus too.")] = False,
    max_chars: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Print one slice, not all the text.")
    ] = None,
    offset: Annotated[int, typer.Option(metavar="N", min=0, help="Where to start.")] = 0,
    partial: Annotated[
        bool, typer.Option("--partial", help="Take the part that came of a paid page.")
    ] = False,
    as_json: JsonOption = False,
    agent: ActAsOption = None,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Print a page as an agent would get it. Exits with 1 if it is not content."""
    asked = {
        "url": as_url(url),
        "format": format,
        "render": render,
        "session": session,
        "whole_page": whole_page,
        "max_chars": max_chars or _ALL,
        "offset": offset,
        "partial": partial,
    }
    with access(home, store, agent, "fetch") as gateway:
        page = post_fetch(gateway, asked)
        while page.get("truncated") and not max_chars:
            rest = {"offset": page["next_offset"], "version": page["version"]}
            more = post_fetch(gateway, asked | rest)
            if more["outcome"] == "ok":
                more |= {"text": page["text"] + more["text"], "offset": offset}
                more["cached"] = page["cached"]
            page = more
    if as_json:
        print(json.dumps(page, indent=1))
    elif page["outcome"] == "ok":
        _print_page(page)
    else:
        _print_refusal(page)
    raise typer.Exit(int(page["outcome"] != "ok"))


def post_fetch(gateway: Access, asked: dict[str, Any]) -> dict[str, Any]:
    try:
        address = urlsplit(gateway.url)
        connection = (
            http.client.HTTPSConnection(address.netloc, context=gateway.tls)
            if address.scheme == "https"
            else http.client.HTTPConnection(address.netloc)
        )
        with closing(connection):
            headers = {**gateway.headers, "Content-Type": "application/json"}
            connection.request("POST", f"{address.path}/v1/fetch", json.dumps(asked), headers)
            answer = json.load(connection.getresponse())
    except (OSError, http.client.HTTPException) as error:
        raise OperatorError(f"The gateway at {gateway.url} did not answer: {error}") from None
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or "outcome" not in answer:
        raise OperatorError(f"{gateway.url} is not a Doorstep gateway's agents' port.")
    return answer


def _print_page(page: dict[str, Any]) -> None:
    text = _CONTROL.sub(lambda match: plain(match[0]), page["text"])
    sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")
    sys.stdout.flush()
    if page["truncated"]:
        _say(
            f"truncated, of {page['total_chars']} characters. Next: --offset {page['next_offset']}"
        )
    if page["classified"]:
        _say(f"this was paid for, but it looks like {page['classified']} and not like content.")


def _print_refusal(problem: dict[str, Any]) -> None:
    _say(f"{problem['outcome']} ({problem['reason']}): {problem['detail']}")
    for name in ("url", "mend", "hint", "retry_after", "approval_id"):
        if problem.get(name):
            print(f"  {name}: {plain(problem[name])}", file=sys.stderr)


def _say(text: str) -> None:
    print(f"doorstep: {plain(text)}", file=sys.stderr)
