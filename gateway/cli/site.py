"""`doorstep site`."""

from typing import Annotated

import typer

from gateway.cli.access import ActAsOption, access, post_fetch
from gateway.cli.commands import Commands
from gateway.cli.common import JsonOption, option, print_json
from gateway.cli.fetch import print_refusal, print_site_text
from gateway.cli.installation import Installation
from gateway.model.reading_text import site_as_text
from gateway.model.target import as_url

app = Commands()
_PARTS = "Only robots, llms_txt, sitemap, feed or hints. May be repeated."


@app.command()
def site(
    here: Installation,
    url: Annotated[str, typer.Argument(metavar="URL")],
    part: Annotated[list[str] | None, option("NAME", _PARTS)] = None,
    filter: Annotated[str | None, option("WORDS", "Only entries with all these words.")] = None,
    since: Annotated[str | None, option("YYYY-MM-DD", "Only entries of this day or later.")] = None,
    limit: Annotated[int | None, option("N", "The most entries in each list.")] = None,
    cursor: Annotated[str | None, option("TEXT", "Go on with a list.")] = None,
    as_json: JsonOption = False,
    agent: ActAsOption = None,
) -> None:
    """Print what a site offers: its rules, llms.txt, sitemaps, feeds and pointers to APIs."""
    lists = {"filter": filter, "since": since, "limit": limit, "cursor": cursor}
    with access(here, agent, "site") as gateway:
        answer = post_fetch(gateway, {"url": as_url(url), "parts": part, **lists}, "/v1/site")
    if as_json:
        print_json(answer)
    elif answer["outcome"] != "ok":
        print_refusal(answer)
    else:
        signals = ", ".join(f"{name}={value}" for name, value in answer["signals"].items())
        print_site_text((f"signals: {signals}\n\n" if signals else "") + site_as_text(answer))
    raise typer.Exit(int(answer["outcome"] != "ok"))
