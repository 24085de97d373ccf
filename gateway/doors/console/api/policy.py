"""The policy in force, for commands: a bad file must not stop them while the gateway runs."""

import base64
import hmac

from aiohttp import web
from pydantic import RootModel

from gateway.doors.console.replies import Rejected, body_of
from gateway.secrets.values import fingerprint, source_of
from gateway.services import Services


def mount(app: web.Application, services: Services) -> None:
    rt = services.rt

    def commands_only(request: web.Request) -> None:
        """The files can hold a proxy's password, so a console sign-in is not enough."""
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {rt.home.operator_secret()}".encode()):
            raise Rejected(403, "commands_only", "This needs the operator's secret.")

    async def in_force(request: web.Request) -> web.Response:
        commands_only(request)
        await rt.policy.refresh()
        error = rt.policy.error
        files = rt.policy.current.files if error else ()
        return web.json_response(
            {
                "error": error and services.secrets.redact(error),
                "files": [(file.name, base64.b64encode(file.data).decode()) for file in files],
            }
        )

    async def variables(request: web.Request) -> web.Response:
        """Which of the secrets' variables have another value here than the command's."""
        commands_only(request)
        theirs = (await body_of(request, RootModel[dict[str, str]])).root
        named = {source.env for source in map(source_of, rt.settings.secrets) if source}
        differing = [n for n in theirs if n in named and theirs[n] != fingerprint(n, rt.home)]
        return web.json_response({"differing": differing})

    app.router.add_post("/api/policy", in_force)
    app.router.add_post("/api/policy/variables", variables)
