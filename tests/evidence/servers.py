"""Small but true servers for programs' protocols, each on an `Origin`."""

import asyncio
import base64
import hashlib
import io
import json
import os
import subprocess
import tarfile
import zipfile

from aiohttp import web

NAMES = [f"pkg{n}" for n in range(30)]
BYTES = "application/octet-stream"
KEY = "sk-right"


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def git(origin, folder):
    """git's own HTTP backend, for `folder/search.git`. A push needs a password."""
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder / "search.git"], check=True)

    @origin.route("*")
    async def backend(request):
        if "receive-pack" in request.raw_path and "Authorization" not in request.headers:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "me",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        options = {"input": await request.read(), "env": variables, "capture_output": True}
        done = await asyncio.to_thread(subprocess.run, ["git", "http-backend"], **options)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(
            status=int(headers.pop("Status", "200")[:3]), headers=headers, body=body
        )


def python_index(origin, files_host):
    """The plainest kind: HTML with no marks, and the files on another host."""
    for name in NAMES:
        info = f"{name}-1.0.dist-info"
        wheel = {
            f"{name}.py": "",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        file = f"{name}-1.0-py3-none-any.whl"
        url = origin.page(f"/f/{file}", zipped(wheel), type=BYTES, host=files_host)
        origin.page(f"/simple/{name}/", f'<html><body><a href="{url}">{file}</a></body></html>')


def npm_registry(origin):
    for name in NAMES:
        package = {"name": name, "version": "1.0.0"}
        archive = tarred({"package/package.json": json.dumps(package)})
        dist = {
            "tarball": origin.page(f"/{name}/-/{name}-1.0.0.tgz", archive, type=BYTES),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(archive).digest()).decode(),
        }
        versions = {"1.0.0": package | {"dist": dist}}
        packument = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        origin.page(f"/{name}", json.dumps(packument), type="application/json")


def cargo_registry(origin):
    origin.page("/config.json", json.dumps({"dl": origin.url("/dl")}), type="application/json")
    for name in NAMES:
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\n'
        crate = tarred({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": ""})
        origin.page(f"/dl/{name}/1.0.0/download", crate, type=BYTES)
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        entry["cksum"] = hashlib.sha256(crate).hexdigest()
        origin.page(f"/{name[:2]}/{name[2:4]}/{name}", json.dumps(entry), type="text/plain")


def go_proxy(origin):
    for name in NAMES:
        module = f"modules.test/{name}"
        mod, at = f"module {module}\n", f"/{module}/@v/v1.0.0"
        origin.page(f"{at}.info", '{"Version": "v1.0.0"}', type="application/json")
        origin.page(f"{at}.mod", mod, type="text/plain")
        origin.page(f"{at}.zip", zipped({f"{module}@v1.0.0/go.mod": mod}), type="application/zip")


def model_hub(origin):
    commit, files = "a" * 40, ["README.md", *(f"part{n}.bin" for n in range(19))]
    model = {"id": "org/model", "sha": commit, "siblings": [{"rfilename": f} for f in files]}
    tree = [
        {"type": "file", "path": f, "size": len(f), "oid": f"{n:040}"} for n, f in enumerate(files)
    ]
    for path, value in (("revision/main", model), (f"tree/{commit}", tree)):
        origin.page(f"/api/models/org/model/{path}", json.dumps(value), type="application/json")
    for n, file in enumerate(files):
        headers = {"X-Repo-Commit": commit, "ETag": f'"{n:040}"'}
        origin.page(f"/org/model/resolve/{commit}/{file}", file, headers=headers, type=BYTES)


def model_api(origin):
    """As in most frameworks, the method is checked before the key."""

    @origin.route("*")
    async def answer(request):
        if request.method != ("GET" if request.path == "/v1/models" else "POST"):
            return web.json_response({"detail": "Method Not Allowed"}, status=405)
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return web.json_response({"error": {"message": "Bad key"}}, status=401)
        return web.json_response({"choices": [{"message": {"content": "Hi"}}], "data": []})
