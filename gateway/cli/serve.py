"""`doorstep serve`."""

import logging
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from gateway.cli.commands import Commands
from gateway.cli.installation import Installation

app = Commands()


def _option(name: str, metavar: str, text: str, **more: Any) -> Any:
    variable = "DOORSTEP_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", metavar=metavar, envvar=variable, help=text, **more)


def _origin(url: str | None) -> str | None:
    try:
        parts = urlsplit(url or "http://unset")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.path.strip("/") or parts.username:
        raise typer.BadParameter("write it as http://HOST:PORT or https://HOST:PORT")
    return url and url.rstrip("/")


@app.command()
def serve(
    here: Installation,
    listen: Annotated[str, _option("listen", "HOST:PORT", "The agents' port.")] = "127.0.0.1:8402",
    admin_listen: Annotated[
        str, _option("admin-listen", "HOST:PORT", "The operator's port.")
    ] = "127.0.0.1:8403",
    directory_listen: Annotated[
        str | None, _option("directory-listen", "HOST:PORT", "Serve the key directory here.")
    ] = None,
    tls_cert: Annotated[
        Path | None, _option("tls-cert", "FILE", "Serve TLS on every port with this PEM chain.")
    ] = None,
    tls_key: Annotated[Path | None, _option("tls-key", "FILE", "Its private key.")] = None,
    public_url: Annotated[
        str | None,
        _option("public-url", "URL", "The agents' port as agents reach it.", callback=_origin),
    ] = None,
    peer_url: Annotated[
        str | None,
        _option("peer-url", "URL", "The agents' port as replicas reach it.", callback=_origin),
    ] = None,
    temporary: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the gateway until it is stopped."""
    from gateway.app import serving

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S")
    logging.getLogger("gateway").setLevel(logging.INFO)
    ports, urls = (listen, admin_listen, directory_listen), (public_url, peer_url)
    options = serving.Options(*ports, here.store_url, tls_cert, tls_key, *urls, temporary)
    serving.serve(here.home, options)
