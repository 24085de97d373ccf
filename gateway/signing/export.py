"""The signed directory as files for a static host."""

import re
from pathlib import Path

from gateway.home import write_private
from gateway.model.outcome import OperatorError
from gateway.policy.schema.identity import DIRECTORY_PATH
from gateway.signing.directory import MEDIA_TYPE, Directory

# Our rule in a `_headers` file: its path, and the indented lines below it.
_RULE = re.compile(rb"^%s[ \t\r]*$\n?(?:[ \t].*\n?)*" % re.escape(DIRECTORY_PATH.encode()), re.M)


def export(directory: Directory, folder: Path) -> dict[str, Path]:
    """Write into `folder`, which may be a site's own: its other header rules are kept."""
    files = {
        "directory": folder / DIRECTORY_PATH.lstrip("/"),
        "headers": folder / "_headers",
        "nginx": folder / "doorstep-directory.nginx.conf",
    }
    try:
        files["directory"].parent.mkdir(parents=True, exist_ok=True)
        others = files["headers"].read_bytes() if files["headers"].exists() else b""
        contents = (directory.body.encode(), _rules(directory, others), _nginx(directory).encode())
        for path, data in zip(files.values(), contents, strict=True):
            write_private(path, data)
            path.chmod(0o644)
    except OSError as error:
        raise OperatorError(f"Cannot export to {folder}: {error.strerror}.") from None
    return files


def _rules(directory: Directory, existing: bytes) -> bytes:
    others = _RULE.sub(b"", existing.removeprefix(b"\xef\xbb\xbf")).strip()
    lines = "".join(f"  {name}: {value}\n" for name, value in directory.headers.items())
    return (others + b"\n\n" if others else b"") + f"{DIRECTORY_PATH}\n{lines}".encode()


def _nginx(directory: Directory) -> str:
    """The body is in it too, so that one reload changes body and signatures together."""
    headers = "".join(
        f"    add_header {name} '{value}';\n"
        for name, value in directory.headers.items()
        if name != "Content-Type"
    )
    return (
        f"location = {DIRECTORY_PATH} {{\n"
        f"    gzip off;\n    default_type {MEDIA_TYPE};\n{headers}"
        f"    return 200 '{directory.body}';\n}}\n"
    )
