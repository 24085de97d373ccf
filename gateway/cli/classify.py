"""`doorstep classify`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.cli.access import ActAsOption, access, post_fetch
from gateway.cli.commands import Commands
from gateway.cli.common import JsonOption, plain, print_json
from gateway.cli.installation import Installation
from gateway.model.outcome import OperatorError
from gateway.policy.schema.values import parse_host

app = Commands()
_SAVED_HEAD = re.compile(rb"HTTP/[0-9.]++ ([0-9]{3})[^\n]*+\n((?:[^\r\n]++\r?\n)*+)\r?\n")
_PACKED = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}


@app.command()
def classify(
    here: Installation,
    source: Annotated[
        str,
        typer.Argument(metavar="FILE|URL", help="A saved page or `curl -i` output; - for stdin."),
    ],
    status: Annotated[
        int | None, typer.Option(min=200, max=999, help="A file's status.", show_default="200")
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="A file's response header."),
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="A file's host, for signatures that have `match`.")
    ] = None,
    as_json: JsonOption = False,
    agent: ActAsOption = None,
) -> None:
    """Say whether a file or page is content or a wall, and why.

    An address is fetched through the gateway, under its policy.
    """
    if not re.match(r"\s*https?://", source, re.IGNORECASE):
        found = _of_file(here, source, status, header or [], host)
    elif status or header or host:
        raise OperatorError("--status, --header and --host describe a file, not an address.")
    else:
        found = _of_url(here, source, agent)
    if as_json:
        print_json(found)
        return
    for name, value in found.items():
        for line in value if isinstance(value, list) else [value] if value else []:
            print(f"{name:<9}{plain(line)}")
            name = ""


def _of_file(
    here: Installation, name: str, status: int | None, lines: list[str], host: str | None
) -> dict[str, Any]:
    from gateway.net.codings import decode_html
    from gateway.walls.classifier import Classifier
    from gateway.walls.signatures import Head

    settings = here.policy.settings
    limit = settings.fetch.max_size
    body = _read(name, limit)
    saved_status, headers = 200, {}
    while saved := _SAVED_HEAD.match(body):  # the last head counts: curl prints every hop's
        saved_status, body = int(saved[1]), body[saved.end() :]
        fields = (line.partition(":") for line in saved[2].decode("latin-1").split("\n"))
        headers = {key.lower(): value.strip() for key, _, value in fields}
    # Whether a saved body is still packed does not follow from its head: curl may have undone it.
    headers["content-encoding"] = _PACKED.get(body[:2], "br" if name.endswith(".br") else "")
    for line in lines:
        key, colon, value = line.partition(":")
        if not colon:
            raise OperatorError(f"Write a header as 'Name: value', not {line!r}.")
        headers[key.strip().lower()] = value.strip()
    try:
        head = Head(status or saved_status, headers, parse_host(host) if host else "")
    except ValueError as error:
        raise OperatorError(f"--host: {error}") from None
    body = _unpacked(name, body, headers["content-encoding"], limit)
    text = decode_html(body, headers.get("content-type"))
    verdict = Classifier(settings.walls.signatures).of_page(head, text)
    return {
        "outcome": verdict.outcome.value,
        "reason": verdict.reason or None,
        "vendor": verdict.vendor,
        "status": head.status,
        "evidence": list(verdict.evidence),
    }


def _read(name: str, limit: int) -> bytes:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            body = file.read(limit + 1)
    except OSError as error:
        raise OperatorError(
            f"Cannot read {name}: {error.strerror}. An address begins with http:// or https://."
        ) from None
    if len(body) > limit:
        raise _too_large(name, limit)
    return body


def _unpacked(name: str, body: bytes, coding: str, limit: int) -> bytes:
    from gateway.net.codings import CodingError, Decoder

    try:
        decoder = Decoder(coding, limit)
        body = b"".join(decoder.feed(body))
    except CodingError as error:
        raise OperatorError(f"Cannot read {name}. {error}") from None
    if decoder.overflowed:
        raise _too_large(name, limit)
    if not decoder.complete:
        raise OperatorError(f"Cannot read {name}: its compressed data is cut short.")
    return body


def _too_large(name: str, limit: int) -> OperatorError:
    return OperatorError(f"{name} holds more than {limit} bytes (fetch.max_size).")


def _of_url(here: Installation, url: str, agent: str | None) -> dict[str, Any]:
    from gateway.observe.search import Filter, search

    with access(here, agent, "classify") as gateway:
        answer = post_fetch(gateway, {"url": url, "render": "never", "max_chars": 1})
        if answer.get("source") == "gateway":
            said = " ".join(filter(None, (answer["detail"], answer.get("mend"))))
            raise OperatorError(f"Not fetched ({answer['outcome']}): {said}")
        # The evidence repeats a wall's words, so agents are not sent it. The log has it.
        evidence = [answer["detail"]] if "detail" in answer else []
        if request_id := answer.get("request_id"):
            with here.reading() as conn:
                for record in search(conn, Filter(request_id=request_id), 1):
                    if noted := record["notes"].get("evidence"):
                        evidence = noted.split("; ")
    return {
        "outcome": answer["outcome"],
        "reason": answer.get("reason"),
        "vendor": answer.get("vendor"),
        "status": answer.get("upstream_status" if "source" in answer else "status"),
        "url": answer["url"],
        "evidence": evidence,
    }
