"""`doorstep secrets`. No command here takes a value as an argument, or prints one."""

import getpass
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from typing import Annotated, Any

import typer

from gateway.cli.common import HomeOption, JsonOption, load_policy, locate, plain, show
from gateway.cli.running import sync
from gateway.home import Home, write_private
from gateway.model.outcome import OperatorError
from gateway.policy.schema.secrets import OAuth, Secret, parse_name
from gateway.secrets import values
from gateway.secrets.oauth.tokens import TokenFile, Tokens, token_path, turn

app = typer.Typer(help="Credentials that agents never see.", no_args_is_help=True)
NameArgument = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]
_LOCK_SECONDS = 60


# Extra words are taken here, since the parser's own complaint would repeat them.
@app.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def set_value(context: typer.Context, name: NameArgument, home: HomeOption = None) -> None:
    """Store a value, typed at a hidden prompt or piped in. A policy names it with `stored`."""
    if context.args or "=" in name:
        raise OperatorError(
            "Give only the name. A value on the command line stays in the shell's history; "
            "type it at the prompt, or pipe it in."
        )
    name, found = _name(name), locate(home)
    if sys.stdin.isatty():
        data = getpass.getpass(f"Value of {name} (hidden): ").encode(errors="replace")
    else:
        data = sys.stdin.buffer.read(values.LONGEST + 1)
    value = values.clean(data, "Nothing was stored: the value")
    folder = values.stored_folder(found)
    folder.mkdir(mode=0o700, exist_ok=True)
    write_private(folder / name, value.encode())
    sync(found)
    hosts = _hosts_using(found, name)
    use = f"It goes to {hosts}." if hosts else f"Use it with `stored: {name}` under `secrets`."
    print(f"Stored {name}. {use}")


@app.command("list")
def list_all(as_json: JsonOption = False, home: HomeOption = None) -> None:
    """List the secrets, where each goes, and whether it is ready."""
    found = locate(home)
    policy = load_policy(found)
    secrets = policy.settings.secrets
    rows = [_row(secret, found, policy.where("secrets", n)) for n, secret in enumerate(secrets)]
    used = {source.stored for secret in secrets if (source := values.source_of(secret))}
    blank: dict[str, Any] = {"sets": None, "hosts": [], "agents": [], "rule": None}
    rows += [
        {"name": name, "source": "stored", **blank, "state": "not in the policy"}
        for name in values.stored_names(found)
        if name not in used
    ]
    columns = ["name", "source", "sets", "hosts", "agents", "rule", "state"]
    show(rows, columns, as_json, "No secrets. Add one under `secrets` in the policy.")


@app.command()
def remove(
    name: NameArgument,
    only_tokens: Annotated[
        bool | None,
        typer.Option("--tokens/--value", help="Which to delete, where both have this name."),
    ] = None,
    home: HomeOption = None,
) -> None:
    """Delete a stored value, or the tokens of a sign-in."""
    name, found = _name(name), locate(home)
    paths = {False: values.stored_folder(found) / name, True: token_path(found, name)}
    kinds = [kind for kind, path in paths.items() if path.exists() and only_tokens in (None, kind)]
    if not kinds:
        raise OperatorError("Nothing is stored by that name. See `doorstep secrets list`.")
    if len(kinds) > 1:
        raise OperatorError(f"{name} is both a value and a sign-in. Add --value or --tokens.")
    with turn(found, name, _LOCK_SECONDS):  # a refresh under way would put the tokens back
        paths[kinds[0]].unlink()
    sync(found)
    hosts = "" if kinds[0] else _hosts_using(found, name)
    print(f"Removed {name}." + (f" The policy still needs it for {hosts}." if hosts else ""))


@app.command()
def login(
    name: NameArgument,
    browser: Annotated[bool, typer.Option(help="Open the sign-in page here.")] = True,
    paste: Annotated[
        bool, typer.Option("--paste", help="Sign in on another machine, and paste its address.")
    ] = False,
    wait: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, max=86400, help="The wait for the browser.")
    ] = 600,
    home: HomeOption = None,
) -> None:
    """Sign in to an OAuth 2 server, once. The gateway renews the tokens from then on."""
    from gateway.secrets.oauth.callback import await_return, code_of
    from gateway.secrets.oauth.client import Client

    found = locate(home)
    settings = load_policy(found).settings
    clients = {each.oauth.name: each.oauth for each in settings.secrets if each.oauth}
    if not (oauth := clients.get(_name(name))):
        known = ", ".join(clients) or "none"
        raise OperatorError(f"No `oauth` in the policy has that name. It has: {known}.")

    def send_to(url: str, code: str = "") -> None:
        print(f"Sign in at\n\n  {plain(url)}\n", flush=True)
        if code:
            print(f"with the code {plain(code)}", flush=True)
        if browser and not paste and url.startswith("https://"):
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    def visit(url: str, state: str) -> str:
        redirect = oauth.redirect_url
        if not paste and redirect.lower().startswith("http:"):
            return code_of(await_return(redirect, state, lambda: send_to(url), wait), state)
        send_to(url)
        print("Then paste the address that the browser ends at, even if its page does not load:")
        sys.stdout.flush()
        return code_of(sys.stdin.readline(), state)

    secret = values.read(oauth.client_secret, found) if oauth.client_secret else None
    client = Client(oauth, secret, settings)
    if oauth.grant == "client_credentials":
        tokens = client.own_token()
    else:
        tokens = (
            client.by_code(visit) if oauth.grant != "device_code" else client.by_device(send_to)
        )
    _keep(found, oauth, tokens)


def _keep(home: Home, oauth: OAuth, tokens: Tokens) -> None:
    if not tokens.access:
        raise OperatorError(f"Not signed in: {tokens.ended}.")
    with turn(home, oauth.name, _LOCK_SECONDS):
        TokenFile(home, oauth).save(tokens)
    sync(home)
    print(f"Signed in to {oauth.name}.")
    if oauth.grant != "client_credentials" and tokens.expires_at and not tokens.refresh:
        print(
            "The server gave no refresh token, so this lasts "
            f"{(tokens.expires_at - tokens.issued_at) / 60:.0f} min. "
            "Many servers give one only for the scope offline_access."
        )


def _name(text: str) -> str:
    try:
        return parse_name(text)
    except ValueError as error:
        raise OperatorError(f"That is no name for a secret: {error}.") from None


def _hosts_using(home: Home, name: str) -> str:
    with suppress(OperatorError):  # a fault in the policy is for `check` to tell
        secrets = load_policy(home).settings.secrets
        using = (s for s in secrets if (source := values.source_of(s)) and source.stored == name)
        # An OAuth client's secret is only for its authorization server.
        places = ([secret.oauth.token_url] if secret.oauth else secret.hosts for secret in using)
        return ", ".join(dict.fromkeys(place for each in places for place in each))
    return ""


def _row(secret: Secret, home: Home, rule: str | None) -> dict[str, Any]:
    if secret.oauth:
        name, kind = secret.oauth.name, "oauth"
    else:
        kind = secret.sources[0]
        name = str(getattr(secret, kind))
        name = name if name in values.describe(secret) else "(not shown)"
    return {
        "name": name,
        "source": kind,
        "sets": secret.carrier,
        "hosts": [f"{host}:{host.port}" if host.port else str(host) for host in secret.hosts],
        "agents": list(secret.agents),
        "rule": rule,
        "state": _state(secret, home),
    }


def _state(secret: Secret, home: Home) -> str:
    try:
        if source := values.source_of(secret):
            values.read(source, home)
        if not secret.oauth or secret.oauth.grant == "client_credentials":
            return "ready"
        tokens = TokenFile(home, secret.oauth).load()
    except OperatorError as fault:
        return str(fault)
    if tokens.refresh or tokens.valid(time.time()):
        return "signed in"
    return f"needs `doorstep secrets login {secret.oauth.name}`"
