"""`doorstep fetch`."""

import re
import sys
from typing import Annotated, Any, Literal

import typer

from gateway.cli.access import ActAsOption, access, post_fetch
from gateway.cli.commands import Commands
from gateway.cli.common import JsonOption, flag, option, plain, print_json, say
from gateway.cli.installation import Installation
from gateway.model.target import as_url

app = Commands()
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_ALL = 10**9  # the gateway cuts it down to its longest slice
Format = Literal["markdown", "text", "html"]
Render = Literal["auto", "always", "never"]


@app.command()
def fetch(
    here: Installation,
    url: Annotated[str, typer.Argument(metavar="URL")],
    format: Annotated[Format, typer.Option(help="How to give an HTML page.")] = "markdown",
    render: Annotated[Render, typer.Option(help="When to use a browser.")] = "auto",
    session: Annotated[str | None, option("ID|NAME", "Use this browser session's sign-in.")] = None,
    whole_page: Annotated[bool, flag("--whole-page", "Keep menus too.")] = False,
    max_chars: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Print one slice, not all the text.")
    ] = None,
    offset: Annotated[int, typer.Option(metavar="N", min=0, help="Where to start.")] = 0,
    partial: Annotated[bool, flag("--partial", "Take the part that came of a paid page.")] = False,
    as_json: JsonOption = False,
    agent: ActAsOption = None,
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
    with access(here, agent, "fetch") as gateway:
        page = post_fetch(gateway, asked)
        while page.get("truncated") and not max_chars:
            rest = {"offset": page["next_offset"], "version": page["version"]}
            more = post_fetch(gateway, asked | rest)
            if more["outcome"] == "ok":
                more |= {"text": page["text"] + more["text"], "offset": offset}
                more["cached"] = page["cached"]
            page = more
    if as_json:
        print_json(page)
    elif page["outcome"] == "ok":
        _print_page(page)
    else:
        _print_refusal(page)
    raise typer.Exit(int(page["outcome"] != "ok"))


def _print_page(page: dict[str, Any]) -> None:
    text = _CONTROL.sub(lambda match: plain(match[0]), page["text"])
    sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")
    sys.stdout.flush()
    if page["truncated"]:
        say(f"truncated, of {page['total_chars']} characters. Next: --offset {page['next_offset']}")
    if page["classified"]:
        say(f"this was paid for, but it looks like {page['classified']} and not like content.")


def _print_refusal(problem: dict[str, Any]) -> None:
    say(f"{problem['outcome']} ({problem['reason']}): {problem['detail']}")
    for name in ("url", "mend", "hint", "retry_after", "approval_id"):
        if problem.get(name):
            print(f"  {name}: {plain(problem[name])}", file=sys.stderr)
