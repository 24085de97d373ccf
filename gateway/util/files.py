"""Noticing that a file has changed."""

import os
from pathlib import Path


def file_stamp(path: Path | str) -> str:
    """Differs whenever the file is written, replaced, made or removed, through links too."""
    try:
        seen = os.stat(path)
    except OSError as error:
        return f"errno {error.errno}"
    return f"{seen.st_ino} {seen.st_size} {seen.st_mtime_ns} {seen.st_ctime_ns}"
