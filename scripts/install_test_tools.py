"""Install what the tests drive, each in its own folder of `.tools/`.

`tests/envs/NAME.pip` and `NAME.npm` list pinned packages. Separate folders keep other people's
clients, sellers and verifiers from sharing, or constraining, the gateway's dependencies.
`releases.git` lists Doorstep's own releases. Each is installed with the dependencies that it had.
Arguments name lists, or folders of them: `tests/envs/clients` is for `make test-clients`.
"""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent


def entries(listing: Path) -> list[str]:
    return [line for line in listing.read_text().splitlines() if line and not line.startswith("#")]


def pip_install(folder: Path, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "--no-compile", *arguments], check=True)


def install(listing: Path) -> None:
    if listing.suffix == ".git":
        for entry in entries(listing):
            install_release(*entry.split())
    else:
        install_packages(listing)


def install_release(version: str, commit: str) -> None:
    folder = ROOT / ".tools" / f"doorstep-{version}"
    stamp = folder / "installed.git"
    if stamp.exists() and stamp.read_text() == commit:
        return
    print(f"Installing Doorstep {version}", flush=True)
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        sys.exit(
            f"The tests need Doorstep {version}, and git cannot read its commit {commit} here "
            f"({archive.stderr.decode().strip()}). Run them in a clone with the whole history; "
            "`git fetch --unshallow` completes a shallow one."
        )
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as source:
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        pip_install(folder, "-c", f"{source}/constraints.txt", source)
    stamp.write_text(commit)


def install_packages(listing: Path) -> None:
    folder = ROOT / ".tools" / listing.stem
    stamp = folder / f"installed{listing.suffix}"
    wanted = listing.read_text()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {listing.name}", flush=True)
    if listing.suffix == ".pip":
        pip_install(folder, "-r", listing)
    else:
        shutil.rmtree(folder / "node_modules", ignore_errors=True)
        command = ["npm", "install", "--no-save", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run([*command, "--prefix", folder, *entries(listing)], check=True)
    stamp.write_text(wanted)


def listings_in(path: Path) -> list[Path]:
    return sorted(each for each in path.iterdir() if each.is_file()) if path.is_dir() else [path]


if __name__ == "__main__":
    paths = [Path(name).absolute() for name in sys.argv[1:]] or [ROOT / "tests" / "envs"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(install, [listing for path in paths for listing in listings_in(path)]))
