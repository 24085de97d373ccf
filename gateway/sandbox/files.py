"""What a sandbox sees of the file system, as bubblewrap's arguments.

Only the working folder and its commits are real. The rest is an overlay. A plain read-only mount
would not do: sockets and named pipes work through one, and are dead in an overlay.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gateway.sandbox import NoSandbox, git
from gateway.sandbox.mounts import Mounts

_EMPTY = tuple(map(Path, ("/tmp", "/var/tmp", "/run")))
_KERNELS = tuple(map(Path, ("/proc", "/sys", "/dev")))
_NOT_COPIED = {*_EMPTY, *_KERNELS, *map(Path, ("/boot", "/mnt", "/media", "/snap"))}
# What an overlay can be laid on. Any other file system is left out.
_COPIED_TYPES = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "ecryptfs"),
    *("tmpfs", "overlay", "squashfs", "erofs", "nfs", "nfs4", "virtiofs", "9p"),
}
# In the user's home. No client needs these to reach a site through the gateway.
_CREDENTIALS = (
    *(".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".local/share/kwalletd"),
    *(".mozilla", ".thunderbird", ".config/mozilla", ".config/google-chrome", ".config/chromium"),
    *(".config/BraveSoftware", ".config/microsoft-edge", "snap/firefox", "snap/chromium"),
)
Step = tuple[str, ...]


@dataclass(frozen=True)
class View:
    """The paths that get other treatment than the rest."""

    working: Path
    hidden: tuple[Path, ...] = ()
    shown: tuple[Path, ...] = ()  # read-only, even inside what is hidden
    trusted: tuple[Path, ...] = ()  # read or run outside later, so never to be changed


def own_code() -> tuple[Path, ...]:
    """Wherever this Python imports from."""
    paths = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[1]), *filter(None, sys.path))
    return tuple(Path(each).absolute() for each in paths)


def arguments(view: View) -> list[str]:
    mounts = Mounts(Path("/proc/self/mountinfo").read_bytes())
    working, user = view.working, Path(os.path.expanduser("~")).resolve()
    real = real_folders(working)
    keys = _existing(user / each for each in _CREDENTIALS)
    keys = {each for each in keys if not _within(each, real) and not _within(working, [each])}
    hidden = _existing(
        alias for path in _existing(view.hidden) | keys for alias in mounts.aliases(path)
    )
    _check(view, user, hidden)
    steps = [*_copy_entries(Path("/"), mounts), ("--dev", "/dev"), ("--proc", "/proc")]
    # Root's sandbox could otherwise set the kernel's parameters.
    steps += [("--ro-bind", each, each) for each in ("/proc/sys", "/sys")]
    steps += [("--perms", "1777", "--tmpfs", str(each)) for each in _EMPTY]
    steps += _layers(real, user, mounts)
    frozen = frozen_paths(view)
    # A mount point cannot be renamed, so nothing can be put in the place of these folders.
    above = {parent for each in (*frozen, *hidden) for parent in each.parents}
    pinned = sorted(each for each in above if each not in real and _within(each, real))
    steps += [("--bind", str(each), str(each)) for each in pinned]
    steps += [("--ro-bind", str(each), str(each)) for each in frozen]
    for each in _outermost(hidden):
        steps.append(
            ("--tmpfs", str(each)) if each.is_dir() else ("--ro-bind", os.devnull, str(each))
        )
    for each in view.shown:  # a link on the way to it is there only if its folder is copied
        place = each.resolve() if _NOT_COPIED.isdisjoint(each.parents) else each
        steps.append(("--ro-bind", str(each), str(place)))
    steps.append(("--chdir", str(working)))
    return [word for step in steps for word in step]


def real_folders(working: Path) -> list[Path]:
    """Where a change lasts."""
    return [working, *filter(None, [git.shared_data(working)])]


def frozen_paths(view: View) -> list[Path]:
    """What is read-only in the real folders."""
    kept = _existing((*view.trusted, *own_code(), *git.settings(view.working)))
    real = real_folders(view.working)
    return _outermost(each for each in kept if _within(each, real))


def _layers(real: list[Path], user: Path, mounts: Mounts) -> list[Step]:
    """The folders that are mounted over the copy of the machine, outer ones first."""
    layers: dict[Path, Iterable[Step]] = {}
    # An edit or a commit in the rest of the repository must fail, not seem to work and be lost.
    around = [
        each
        for each in git.surroundings(real[0])
        if not (_is_too_wide(each, user) or _within(each, real[:1]))
    ]
    for each in _outermost(_existing(own_code())):
        if each.is_dir() and not (_NOT_COPIED.isdisjoint(each.parents) or _within(each, around)):
            layers[each] = _copy(each, mounts)
    scratch = (os.environ.get(name, "") for name in ("TMPDIR", "XDG_RUNTIME_DIR"))
    for each in _existing(Path(each) for each in scratch if os.path.isabs(each)) - {*_EMPTY}:
        layers[each] = [("--perms", "0700", "--tmpfs", str(each))]
    # The user's own overlay: a write needs each folder above it, up to the overlay, to be theirs.
    if len(user.parts) > 2 and user.is_dir():
        layers[user] = _copy(user, mounts)
    layers = {each: steps for each, steps in layers.items() if not _within(each, real)}
    layers |= {each: _copy(each, mounts, read_only=True) for each in _outermost(around)}
    layers |= {each: [("--bind", str(each), str(each))] for each in real}
    return [step for each in sorted(layers) for step in layers[each]]


def sockets_in(folder: Path) -> tuple[Path, ...]:
    """The Unix sockets in use under `folder`, for a kernel that cannot fence them off."""
    rows = (line.split(None, 7) for line in Path("/proc/net/unix").read_bytes().splitlines()[1:])
    named = (folder / os.fsdecode(row[7]) for row in rows if len(row) == 8)
    return tuple(each for each in named if each.is_relative_to(folder) and os.path.exists(each))


def _check(view: View, user: Path, hidden: set[Path]) -> None:
    working, mend = view.working, "Run it from a project's folder."
    if _is_too_wide(working, user):
        raise NoSandbox(f"the command could change all of {working}, the working folder", mend)
    if any(working.is_relative_to(each) for each in (*hidden, *_KERNELS)):
        raise NoSandbox(f"the working folder, {working}, is one that it hides", mend)

    def changeable(path: Path) -> bool:
        return _within(path, real) and not _within(path, safe)

    real, safe = real_folders(working), (*hidden, *frozen_paths(view))
    for path in (working / ".git", *git.settings(working)):
        if path.is_symlink() and changeable(path.parent.resolve()):
            raise NoSandbox(
                f"git takes its settings from {path}, a link that the command could replace",
                "Put its target in its place. For hooks, core.hooksPath can name the target.",
            )
    for path in (*view.hidden, *view.trusted, *own_code()):
        for step in (path, *path.parents):
            if os.path.islink(step) and changeable(step.parent.resolve()):
                raise NoSandbox(
                    f"Doorstep relies on {step}, a link that the command could replace",
                    "Name its target instead, or run from another folder.",
                )
    for path in (each.resolve() for each in own_code() if not os.path.exists(each)):
        if changeable(path):
            raise NoSandbox(
                f"Doorstep would import from {path}, which the command could make",
                "Take it out of PYTHONPATH.",
            )
    for path in (each.resolve() for each in view.hidden if not os.path.exists(each)):
        if changeable(path):  # as a link to another secret, say
            raise NoSandbox(
                f"Doorstep would read {path}, which the command could make",
                "Make it first, or run from another folder.",
            )


def _is_too_wide(folder: Path, user: Path) -> bool:
    return user.is_relative_to(folder) or folder in _EMPTY or folder == Path("/")


def _copy(folder: Path, mounts: Mounts, *, read_only: bool = False) -> Iterator[Step]:
    if not os.access(folder, os.X_OK):
        return
    if mounts.any_below(folder):  # the kernel refuses an overlay that would uncover something
        yield "--tmpfs", str(folder)
        yield from _copy_entries(folder, mounts, read_only=read_only)
    else:
        yield "--overlay-src", str(folder), "--tmp-overlay", str(folder)
    if read_only:
        yield "--remount-ro", str(folder)


def _copy_entries(folder: Path, mounts: Mounts, *, read_only: bool = False) -> Iterator[Step]:
    if not os.access(folder, os.R_OK):
        return
    for path in sorted(folder.iterdir()):
        if path in _NOT_COPIED or mounts.holding(path).type not in _COPIED_TYPES:
            continue
        if path.is_symlink():
            yield "--symlink", os.readlink(path), str(path)
        elif path.is_dir():
            yield from _copy(path, mounts, read_only=read_only)
        elif path.is_file():
            yield "--ro-bind-try", str(path), str(path)


def _existing(paths: Iterable[Path]) -> set[Path]:
    return {each.resolve() for each in paths if os.path.exists(each)}


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _outermost(paths: Iterable[Path]) -> list[Path]:
    every = set(paths)
    return sorted(each for each in every if every.isdisjoint(each.parents))
