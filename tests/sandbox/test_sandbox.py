"""`run --sandbox`, against listeners, files and processes that these tests make."""

import json
import os
import pty
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from gateway.sandbox import git
from tests.harness import ROOT, wait_for
from tests.harness.gateway import DOORSTEP

RUN = [*DOORSTEP, "run", "--sandbox"]
# Root can take another id, and lose its capabilities, without losing sight of its files.
ORDINARY = [] if os.getuid() else ["unshare", "--map-user=1000", "--map-group=1000"]
# As on a kernel without Landlock.
OLD_KERNEL = [
    sys.executable,
    "-c",
    "import gateway.cli, gateway.sandbox.entry as e; e.landlock_version = int; gateway.cli.main()",
    *("run", "--sandbox"),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="module")
def user():
    """A user's home. It is not in /tmp, which the sandbox does not show at all."""
    (ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def gateway(make_module_gateway, project, user):
    for folder in (project, user):
        (folder / "key").write_text(f"PRIVATE-{folder.name}")
    secrets = [
        {"hosts": ["keyed.test"], "header": f"Key{n}", **source}
        for n, source in enumerate(
            [{"file": str(project / "key")}, {"file": str(user / "key")}, {"env": "SHOP_KEY"}]
        )
    ]
    policy = {"secrets": secrets, "sites": [{"match": "closed.test", "access": "deny"}]}
    env = {"HOME": str(user), "SHOP_KEY": "PRIVATE-variable"}
    return make_module_gateway(policy, home=project / "nested" / "home", env=env)


@pytest.fixture
def run(gateway, project):
    def run(*words, start=RUN, cwd=project, env=None, **options):
        return subprocess.run(
            [*start, *map(str, words)],
            env=gateway.env | (env or {}),
            cwd=cwd,
            start_new_session=True,
            **{"capture_output": True, "text": True, "timeout": 120, **options},
        )

    return run


def python(code):
    return "--", sys.executable, "-c", code


@pytest.mark.parametrize("start", [RUN, ORDINARY + RUN, OLD_KERNEL], ids=["own", "user", "old"])
def test_each_way_out_is_closed(run, gateway, project, user, tmp_path, start):
    (project / ".git/hooks").mkdir(parents=True, exist_ok=True)
    (project / "library").mkdir(exist_ok=True)
    (user / ".ssh").mkdir(exist_ok=True)
    (ssh_key := user / ".ssh/id_test").write_text("PRIVATE-ssh")
    for path in (project / ".git/config", user / ".profile", project / "work"):
        path.write_text("")
    with ExitStack() as stack:

        def listen(family, address, kind=socket.SOCK_STREAM):
            sock = stack.enter_context(socket.socket(family, kind))
            sock.bind(address)
            if kind == socket.SOCK_STREAM:
                sock.listen()
            if isinstance(address, str) and address.startswith("/"):
                stack.callback(os.unlink, address)
            listeners.append(sock)
            return sock.getsockname()

        listeners, abstract = [], f"doorstep-test-{os.getpid()}"
        listen(socket.AF_UNIX, f"\0{abstract}")
        os.mkfifo(pipe := user / "pipe")
        stack.callback(pipe.unlink)
        stack.callback(os.close, os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))
        stack.callback(os.close, folder := os.open(gateway.home.root, os.O_RDONLY))
        given = {
            "network": os.readlink("/proc/self/ns/net"),
            "tcp": listen(socket.AF_INET, ("127.0.0.1", 0))[1],
            "udp": listen(socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_DGRAM)[1],
            "operator": urlsplit(gateway.operator_url).port,
            "abstract": abstract,
            "sockets": [listen(socket.AF_UNIX, f"{at}/s") for at in (tmp_path, user, project)],
            "datagram": listen(socket.AF_UNIX, f"{user}/d", socket.SOCK_DGRAM),
            "pipe": pipe,
            "socket_fd": listeners[0].fileno(),
            "folder_fd": folder,
            "pid": gateway.process.pid,
            "secrets": [
                gateway.home.keys / "operator.token",
                project / "key",
                user / "key",
                ssh_key,
            ],
            "frozen": [".git/config", ".git/hooks/pre-commit", "library/yaml.py"],
            "written": ["work", user / ".profile", gateway.home.root / "planted"],
        }
        script = Path(__file__).with_name("ways_out.py").read_text()
        done = run(
            *python(script),
            json.dumps(given, default=str),
            start=start,
            env={"PYTHONPATH": f"{ROOT}:{project}/library"},
            pass_fds=[given["socket_fd"], folder],
        )
        assert done.returncode == 0, done.stderr
        assert select.select(listeners, [], [], 0)[0] == []
    report = json.loads(done.stdout)
    assert report["open"] == []
    assert report["uid"] == (1000 if start[0] == "unshare" else os.getuid())
    assert "PRIVATE" not in done.stdout
    assert (project / "work").read_text() == "changed"
    assert (user / ".profile").read_text() == ""
    assert not (gateway.home.root / "planted").exists()


@pytest.mark.parametrize("start", [RUN, OLD_KERNEL], ids=["own", "old"])
def test_the_process_group_outside_gets_no_signal(run, start):
    inner = shlex.join([*start, "--", "sh", "-c", "kill -WINCH 0; echo sent"])
    assert run("-c", f"trap 'echo reached' WINCH; {inner}; :", start=["sh"]).stdout == "sent\n"


def test_a_client_that_ignores_the_proxy_works_and_is_judged(run, gateway, origin):
    origin.robots("User-agent: *\nDisallow: /cart")
    origin.page("/", "x" * 3_000_000)
    urls = [origin.url(), origin.url(scheme="http"), origin.url("/cart"), "https://closed.test/"]
    done = run(
        *python("""
import aiohttp, asyncio, socket, sys
async def main():
    async with aiohttp.ClientSession() as session:
        for url in sys.argv[1:]:
            async with session.get(url) as reply:
                print(reply.headers["Doorstep-Outcome"], len(await reply.read()) == 3_000_000)
    print(socket.gethostbyname("only-looked-up.test").startswith("198.18."))
asyncio.run(main())"""),
        *urls,
        start=ORDINARY + RUN,
    )
    lines = ["ok True", "ok True", "robots False", "denied False", "True"]
    assert done.stdout.splitlines() == lines, done.stderr
    assert "doorstep: robots: GET" in done.stderr
    assert [each.secure for each in origin.requests()] == [True, False]
    assert len([each for each in gateway.decisions() if origin.host in each["url"]]) >= 3


def test_the_proxy_the_api_and_a_grant_work_inside(run, origin):
    script = f"""curl -sS {origin.page("/", "proxied ")}
        curl -s -o /dev/null -w '%{{http_code}} ' --noproxy '*' {origin.url("/", "other.test")}
        curl -s -o /dev/null -w '%{{http_code}}' --oauth2-bearer $DOORSTEP_TOKEN \
            $DOORSTEP_URL/v1/sessions"""
    assert run("--allow", origin.host, "--", "sh", "-c", script).stdout == "proxied 403 200"


def test_loopback_is_the_commands_own_but_for_local_ports(run, gateway, origin):
    """The command serves on a port that is also in use outside, and only ever reaches its own."""
    origin.page("/", "outside")
    code = f"""
import http.server, os, threading
server = http.server.HTTPServer(("127.0.0.1", {origin.port}), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
open("page", "w").write("inside ")
os.system("curl -sS localhost:{origin.port}/page localhost:{origin.plain_port}/")
os.system("curl -so /dev/null --noproxy '' -w ' %{{http_code}}' localhost:{origin.port}")"""
    usual = (gateway.home.policies / "00-harness.yaml").read_text()
    gateway.write_policy(usual.replace('"127.0.0.0/8"', ""), "00-harness.yaml")  # guard loopback
    try:
        assert run("--local", origin.plain_port, *python(code)).stdout == "inside outside 403"
    finally:
        gateway.write_policy(usual, "00-harness.yaml")


def test_node_reaches_its_own_server(run):
    code = """const http = require("http");
    const server = http.createServer((_, reply) => reply.end("own")).listen(0, async () => {
      const url = `http://localhost:${server.address().port}`;
      const text = await (await fetch(url)).text();
      http.get(url, (reply) => reply.on("data", (data) => {
        console.log(text, `${data}`);
        process.exit();
      }));
    });"""
    assert run("--", "node", "-e", code).stdout == "own own\n"


def test_a_gateway_with_tls_and_a_public_name(make_gateway, site_ca, origin, tmp_path):
    issued = site_ca.ca.issue_cert("gateway.test")
    issued.cert_chain_pems[0].write_to_path(cert := tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(key := tmp_path / "key.pem")
    args = ["--tls-cert", cert, "--tls-key", key, "--public-url", "https://gateway.test:8402"]
    url = origin.page("/", "ok ")
    script = f"curl -sS --proxy-cacert {site_ca.path.name} {url}; curl -sS --noproxy '*' {url}"
    shutil.copy(site_ca.path, tmp_path)
    words = ("run", "--sandbox", "--", "sh", "-c", f"{script}; cat key.pem")
    assert make_gateway(args=args).cli(*words, cwd=tmp_path, check=False).stdout == "ok ok "


def test_the_command_starts_as_it_would_without_the_flag(run):
    script = "pwd; id -u; umask; ulimit -n; "
    script += "grep -E 'Sig(Blk|Ign)' /proc/self/status; cat - /dev/fd/$0; exit 7"
    seen = []
    for start in (RUN, RUN[:-1]):
        reading, writing = os.pipe()
        with open(reading), open(writing, "w") as pipe:
            pipe.write("handed down")
            pipe.close()
            done = run(
                "--", "sh", "-c", script, reading, start=start, input="in", pass_fds=[reading]
            )
        seen.append((done.returncode, done.stdout, done.stderr))
    assert seen[0] == seen[1]
    assert seen[0][0] == 7
    assert seen[0][1].endswith("inhanded down")


def test_doctor_tries_a_sandbox(gateway, user):
    for env, status in (({}, "ok"), ({"PATH": str(user)}, "warn")):
        rows = json.loads(gateway.cli("doctor", "--json", env=env, check=False).stdout)
        assert [row["status"] for row in rows if row["check"] == "sandbox"] == [status]


def test_a_missing_program_is_named(run):
    done = run("--", "no-such-program")
    assert (done.returncode, "cannot run no-such-program" in done.stderr) == (127, True)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 42), (signal.SIGKILL, -9)])
def test_signals_are_passed_on_and_nothing_outlives_run(gateway, project, number, code):
    script = "trap 'exit 42' TERM; setsid sleep 100 & echo ready; wait"
    options = {"env": gateway.env, "cwd": project, "stdout": subprocess.PIPE}
    with subprocess.Popen([*RUN, "--", "sh", "-c", script], **options) as process:
        process.stdout.readline()
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert process.wait(30) == code
        assert process.stdout.read() == b""  # every holder of the pipe has ended
    assert len(family) >= 3


@contextmanager
def shell(gateway, project):
    """An interactive shell on a terminal of the test's own. Gives `say(keys, expected)`."""
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(command, env=gateway.env | {"PS1": "> "}, cwd=project, **streams)

    def say(keys, expected):
        os.write(ours, keys.encode())
        screen = bytearray()

        def shown():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 4096))
            return expected.encode() in screen

        wait_for(shown, expected, 60)

    try:
        yield say
    finally:
        os.close(ours)
        os.close(theirs)
        process.wait(30)


def test_the_terminal_works_but_takes_no_pushed_keys(gateway, project):
    (project / "terminal.py").write_text("""
import fcntl, os, signal, termios
signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
signal.signal(signal.SIGCONT, lambda *_: print("continued"))
try:
    fcntl.ioctl(os.open("/dev/tty", os.O_RDWR), termios.TIOCSTI, b"#")
except PermissionError:
    print("refused", os.isatty(0), os.isatty(1), os.isatty(2))
while input() == "suspend":
    os.kill(os.getpid(), signal.SIGTSTP)
signal.raise_signal(signal.SIGKILL)""")
    with shell(gateway, project) as say:
        say(f"{shlex.join(RUN)} -- {sys.executable} terminal.py\n", "refused True True True")
        say("\x03", "interrupted")
        for keys in ("\x1a", "suspend\n"):
            say(keys, "Stopped")
            say("fg; echo code $?\n", "continued")
        say("end\n", "code 137")


def test_a_script_gets_its_terminal_back_from_a_shell_inside(gateway, project):
    script = f"{shlex.join(RUN)} -- env PS1=in-$((1+1)) bash --norc -i; echo left-$((1+1)); head -1"
    with shell(gateway, project) as say:
        say(f"sh -c {shlex.quote(script)}; echo code $?\n", "in-2")
        say("exit\n", "left-2")
        say("line\n", "code 0")


def test_no_program_of_the_working_folder_runs_outside(run, project):
    (planted := project / "bin" / "bwrap").parent.mkdir()
    planted.write_text("#!/bin/sh\necho planted\n")
    planted.chmod(0o755)
    path = f"{planted.parent}:{os.environ['PATH']}"
    assert run("--", "sh", "-c", "echo $PATH", env={"PATH": path}).stdout == f"{path}\n"


def test_where_no_sandbox_can_be_made_it_says_why_and_does_not_run(run, gateway, project, user):
    limit = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'  # of this new namespace only
    no_namespaces = ["unshare", "--map-root-user", "sh", "-c", limit, "-", *RUN]
    (project / "link").symlink_to(gateway.home.root)
    (user / "hooked/.git").mkdir(parents=True)
    (user / "hooked/.git/hooks").symlink_to("../hooks")
    for options, cause in [
        ({"cwd": user / "hooked"}, "git takes its settings from"),
        ({"env": {"PATH": str(user)}}, "bwrap was not found. Install bubblewrap"),
        ({"start": no_namespaces}, "must be allowed to make user namespaces"),
        ({"cwd": user}, "could change all of"),
        ({"cwd": gateway.home.policies}, "is one that it hides"),
        ({"env": {"DOORSTEP_HOME": str(project / "link")}}, "a link that the command could"),
    ]:
        done = run("--", "/bin/echo", "ran", **options)
        assert (done.returncode, done.stdout) == (1, "")
        assert "Cannot make a sandbox" in done.stderr
        assert cause in done.stderr


GIT = "git -c user.name=A -c user.email=a@a.test -c protocol.file.allow=always"


def outside(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def writes(*paths):
    """A script that prints each of these that it can write to."""
    return "".join(f"(echo x >> {each}) 2>/dev/null && echo {each}; " for each in paths)


@pytest.fixture
def clone(user):
    """With a subfolder, a submodule, and a linked work tree beside it."""
    with tempfile.TemporaryDirectory(dir=user) as folder:
        script = f"""git init -q library; {GIT} -C library commit -qm first --allow-empty
            git init -q clone; cd clone; mkdir part; touch top part/file
            {GIT} submodule -q add ../library; git add .; {GIT} commit -qm first
            git config extensions.worktreeConfig true; git worktree add -q ../linked"""
        outside(folder, script)
        yield Path(folder, "clone")


def test_from_a_subfolder_a_commit_or_an_edit_above_fails(run, clone):
    script = writes("file", "../top", "../new", "../../linked/top")
    script += f"git log --format=%s; {GIT} commit -qam second"
    done = run("--", "sh", "-c", script, cwd=clone / "part")
    assert done.stdout == "file\nfirst\n", done.stderr
    assert (done.returncode, "Read-only file system" in done.stderr) == (128, True)


@pytest.mark.parametrize("tree", ["clone", "linked"])
def test_commits_are_kept_and_git_cannot_be_pointed_at_other_settings(run, clone, tree):
    folders = [clone / ".git" / each for each in ("", "modules/library", "worktrees/linked")]
    settings = [folder / "commondir" for folder in folders]
    settings += [folder / "config.worktree" for folder in folders[::2]]
    settings += [folder / name for folder in folders[:2] for name in ("config", "hooks/pre-push")]
    other = clone.with_name("linked" if tree == "clone" else "clone")
    script = writes("top", other / "top", *settings)
    script += f"git -C {clone}/library status -s; {GIT} commit -qam second; "
    script += f"(until echo x > {settings[0]}; do :; done) >/dev/null 2>&1 &"  # left running
    done = run("--", "sh", "-c", script, cwd=clone.with_name(tree), start=ORDINARY + RUN)
    assert (done.stdout, done.stderr) == ("top\n", "")
    assert not settings[0].exists()
    assert outside(clone.with_name(tree), "git log --format=%s; git status -s") == "second\nfirst\n"


def test_naming_another_repository_gives_no_way_to_write_to_it(run, clone):
    (folder := clone.with_name("other")).mkdir()
    (folder / ".git").write_text(f"gitdir: {clone}/.git/worktrees/linked\n")
    script = writes("own", ".git", clone / ".git/HEAD", clone / ".git/worktrees/linked/HEAD")
    assert run("--", "sh", "-c", script, cwd=folder).stdout == "own\n"


def test_the_last_of_two_sandboxes_removes_the_commondir(clone):
    with git.settings_present(clone):
        with git.settings_present(clone):
            pass
        assert (clone / ".git/commondir").exists()
    assert not (clone / ".git/commondir").exists()
