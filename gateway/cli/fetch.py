"""`doorstep fetch`."""

import base64
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gateway.cli.access import ActAsOption, access, post_fetch
from gateway.cli.commands import Commands
from gateway.cli.common import JsonOption, flag, option, plain, print_json, say
from gateway.cli.installation import Installation
from gateway.cli.running import Endpoint
from gateway.model.outcome import OperatorError
from gateway.model.reading_text import page_as_text
from gateway.model.target import as_url
from gateway.util.invisible import hidden_note, unread_note

app = Commands()
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_ALL = 10**9  # the gateway cuts it down to its longest slice
_LONGEST_BATCH = 600  # seconds
Format = Literal["markdown", "text", "html"]
Render = Literal["auto", "always", "never"]


@app.command()
def fetch(
    here: Installation,
    urls: Annotated[list[str], typer.Argument(metavar="URL...")],
    format: Annotated[Format, typer.Option(help="How to give an HTML page.")] = "markdown",
    render: Annotated[Render, typer.Option(help="When to use a browser.")] = "auto",
    session: Annotated[str | None, option("ID|NAME", "Use this browser session's sign-in.")] = None,
    whole_page: Annotated[bool, flag("--whole-page", "Keep menus too.")] = False,
    max_chars: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Print one slice, not all the text.")
    ] = None,
    offset: Annotated[int | None, typer.Option(metavar="N", min=0, help="Where to start.")] = None,
    find: Annotated[str | None, option("QUESTION", "Print only the best passages.")] = None,
    outline: Annotated[bool, flag("--outline", "Print only the headings, with offsets.")] = False,
    picture: Annotated[Path | None, option("FILE", "Save a picture in this file.")] = None,
    fresh: Annotated[bool, flag("--fresh", "Ask the site, not the cache.")] = False,
    partial: Annotated[bool, flag("--partial", "Take a teaser, or part of a paid page.")] = False,
    as_json: JsonOption = False,
    agent: ActAsOption = None,
) -> None:
    """Print a page as an agent would get it. Exits with 1 if it is not content.

    Several addresses are read as one batch, which gives the first slice of each.
    """
    asked: dict[str, Any] = {
        "format": format,
        "render": render,
        "whole_page": whole_page,
        "max_chars": max_chars,
    }
    asked["fresh"] = fresh
    asked |= {"find": find, "outline": outline}
    alone = {"session": session, "offset": offset, "partial": partial}
    if len(urls) > 1 and (picture or any(alone.values())):
        raise OperatorError(
            "--session, --offset, --partial and --picture go with one address only."
        )
    with access(here, agent, "fetch") as gateway:
        if len(urls) == 1:
            answer = _one(gateway, {"url": as_url(urls[0]), **asked, **alone})
        else:
            batch = {"urls": list(map(as_url, urls)), "seconds": _LONGEST_BATCH, **asked}
            answer = post_fetch(gateway, batch, "/v1/fetch/batch", _print_progress)
    if picture and answer["outcome"] == "ok":
        if not answer["image"]:
            raise OperatorError(f"The address gave {plain(answer['content_type'])}, not a picture.")
        picture.write_bytes(base64.b64decode(answer["image"]["data"]))
    pages = answer.get("results", [answer])
    if as_json:
        print_json(answer)
    for page in [] if as_json else pages:
        if "results" in answer:
            print(f"==> {plain(page['url'])} <==", flush=True)
        (_print_page if page["outcome"] == "ok" else print_refusal)(page)
    raise typer.Exit(int(any(page["outcome"] != "ok" for page in pages)))


def _one(gateway: Endpoint, asked: dict[str, Any]) -> dict[str, Any]:
    """All the text, unless one slice was asked for."""
    if asked["max_chars"] or asked["find"] or asked["outline"]:
        return post_fetch(gateway, asked)
    asked = asked | {"max_chars": _ALL}
    page = post_fetch(gateway, asked)
    while page.get("truncated"):
        rest = {"offset": page["next_offset"], "version": page["version"], "fresh": False}
        more = post_fetch(gateway, asked | rest)
        if more["outcome"] == "ok":
            more |= {"text": page["text"] + more["text"], "offset": page["offset"]}
            more |= {"cached": page["cached"], "age": page["age"]}
        page = more
    return page


def _print_progress(progress: dict[str, int]) -> None:
    if sys.stderr.isatty():
        print(f"{progress['done']} of {progress['total']}", end="\r", file=sys.stderr)


def print_site_text(text: str) -> None:
    text = _CONTROL.sub(lambda match: plain(match[0]), text)
    sys.stdout.buffer.write(text.removesuffix("\n").encode() + b"\n")
    sys.stdout.flush()


def _print_page(page: dict[str, Any]) -> None:
    print_site_text(page_as_text(page))
    if page["passages"] == []:
        say("no passage has those words. Try others, in the page's own language.")
    if page["outline"] == []:
        say("the page has no headings.")
    if page["truncated"]:
        say(f"truncated, of {page['total_chars']} characters. Next: --offset {page['next_offset']}")
    if page["hidden_chars"]:
        say(hidden_note(page["hidden_chars"]))
    if page["unread_sheets"]:
        say(unread_note(page["unread_sheets"]))
    if page["age"] is not None:
        say(f"a cached copy, {page['age']} s old. To ask the site: --fresh")
    if page["classified"] and not page["paid"]:
        say("this is only the part before a paywall.")
    elif page["classified"]:
        say(f"this was paid for, but it looks like {page['classified']} and not like content.")


def print_refusal(problem: dict[str, Any]) -> None:
    say(f"{problem['outcome']} ({problem['reason']}): {problem['detail']}")
    for name in ("url", "mend", "hint", "retry_after", "approval_id"):
        if problem.get(name):
            print(f"  {name}: {plain(problem[name])}", file=sys.stderr)
