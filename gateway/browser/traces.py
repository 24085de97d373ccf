"""A session's Playwright trace, which Playwright writes to `trace/` in its folder as it goes.

The file `trace/on` asks for recording, so any replica can switch it and read it.
Every method blocks.
"""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from gateway.browser.profile import Profile


class TraceFolder:
    """The folder that holds one session's trace."""

    def __init__(self, profile: Profile) -> None:
        self.folder = profile.folder / "trace"
        self._switch = self.folder / "on"

    def switch(self, on: bool) -> None:
        if on:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self._switch.touch(0o600)
        else:
            self._switch.unlink(missing_ok=True)

    def wanted(self, limit: int) -> bool:
        return self._switch.exists() and self._size() < limit

    def status(self, limit: int) -> dict[str, Any]:
        size = self._size()
        return {"on": self._switch.exists(), "size": size, "full": size >= limit}

    def pack(self, archive: IO[bytes]) -> None:
        """Write the zip file that `playwright show-trace` opens."""
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            for path in self._files():
                with suppress(FileNotFoundError):
                    packed.write(path, path.relative_to(self.folder))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _files(self) -> list[Path]:
        with suppress(FileNotFoundError):
            return [p for p in self.folder.rglob("*") if p.is_file() and p != self._switch]
        return []

    def _size(self) -> int:
        with suppress(FileNotFoundError):
            return sum(path.stat().st_size for path in self._files())
        return 0
