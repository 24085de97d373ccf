"""The machine's mount table."""

import os
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Mount:
    """The folder `root` of a device, as it appears at `point`."""

    device: str
    root: Path
    point: Path
    type: str


class Mounts:
    """Answers from the text of /proc/self/mountinfo. Paths must have no links in them."""

    def __init__(self, table: bytes) -> None:
        self._at: dict[Path, Mount] = {}
        for line in table.splitlines():
            fields = [_unescape(each) for each in line.split(b" ")]
            point = Path(fields[4])
            self._at[point] = Mount(
                fields[2], Path(fields[3]), point, fields[fields.index("-") + 1]
            )
        self._above = {parent for point in self._at for parent in point.parents}

    def holding(self, path: Path) -> Mount:
        found = (self._at[each] for each in (path, *path.parents) if each in self._at)
        return next(found, Mount("", Path("/"), Path("/"), ""))

    def any_below(self, folder: Path) -> bool:
        return folder in self._above

    def aliases(self, path: Path) -> set[Path]:
        """Each place where `path` appears, since a folder can be mounted twice."""
        own = self.holding(path)
        inner = own.root / path.relative_to(own.point)
        return {path} | {
            alias
            for each in self._at.values()
            if each.device == own.device and inner.is_relative_to(each.root)
            if self.holding(alias := each.point / inner.relative_to(each.root)) is each
        }


def _unescape(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))
