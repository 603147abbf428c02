"""Every command, terminal and file call of CubeSandbox's Python SDK."""

import itertools
from pathlib import Path

import httpx
from checking import EVERY_BYTE, NO_SUCH_PID, ODD_NAMES, TOKEN, eventually, raises, same
from cubesandbox import Config, CubeSandboxError, PtySize, Sandbox


def connect(token=TOKEN):
    """What `Sandbox.connect` builds from the control plane's answer."""
    return Sandbox({"sandboxID": "test", "envdAccessToken": token}, Config())


def read_until(output, text):
    screen = b""
    while text not in screen:
        screen += next(output)


def check_run(sandbox, directory):
    result = sandbox.commands.run("whoami; pwd; echo $A >&2", cwd=str(directory), envs={"A": "1"})
    same((result.stdout, result.stderr, result.exit_code), (f"root\n{directory}\n", "1\n", 0))
    same(sandbox.commands.run("whoami", user="user").stdout, "user\n")


def check_exit_codes(sandbox, _):
    lines = ["exit 42", "no-such-program", "kill -9 $$"]
    same([sandbox.commands.run(line).exit_code for line in lines], [42, 127, -1])


def check_run_failures(sandbox, directory):
    with raises(RuntimeError, "invalid_argument: cwd"):
        sandbox.commands.run("true", cwd=f"{directory}/missing")
    with raises(RuntimeError, "invalid username: 'stranger'"):
        sandbox.commands.run("true", user="stranger")
    with raises(RuntimeError, "HTTP 401"):
        connect("wrong").commands.run("true")


def check_timeout_kills_it(sandbox, _):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80), timeout=2)
    with raises((RuntimeError, httpx.ReadTimeout)):
        terminal.wait()
    eventually(lambda: not Path(f"/proc/{terminal.pid}").exists())


def check_terminal(sandbox, directory):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80), cwd=str(directory), envs={"A": "1"})
    output = iter(terminal)
    terminal.send_stdin('echo "<$(stty size) $A $PWD>"\n')
    read_until(output, f"<24 80 1 {directory}>".encode())
    terminal.resize(PtySize(rows=50, cols=132))
    terminal.send_stdin(b'echo "<$(stty size)>"; exit 0\n')
    assert b"<50 132>" in b"".join(output)
    same((terminal.exit_code, terminal.error), (0, None))


def check_terminal_connect_and_kill(sandbox, _):
    first = sandbox.pty.create(PtySize(rows=24, cols=80))
    first.disconnect()
    second = sandbox.pty.connect(first.pid)
    same(second.kill(), True)
    with raises(CubeSandboxError, "signal: killed"):
        second.wait()
    same(sandbox.pty.kill(NO_SUCH_PID), False)
    with raises(CubeSandboxError, "not found"):
        sandbox.pty.resize(NO_SUCH_PID, PtySize(rows=1, cols=1))


def check_write_and_read(sandbox, directory):
    same(sandbox.files.write_files([(f"{directory}/{name}", name) for name in ODD_NAMES]), 4)
    same([sandbox.files.read(f"{directory}/{name}") for name in ODD_NAMES], ODD_NAMES)
    sandbox.files.write(f"{directory}/deep/binary", EVERY_BYTE, user="user")
    same((directory / "deep/binary").read_bytes(), EVERY_BYTE)
    same((directory / "deep/binary").stat().st_uid, 1000)


def check_directories(sandbox, directory):
    same(sandbox.files.make_dir(f"{directory}/a/b")["type"], "FILE_TYPE_DIRECTORY")
    sandbox.files.write(f"{directory}/file", "12345")
    same(sandbox.files.rename(f"{directory}/file", f"{directory}/a/c")["name"], "c")
    same([entry["name"] for entry in sandbox.files.list(f"{directory}/a")], ["b", "c"])
    entry = sandbox.files.stat(f"{directory}/a/c")
    same((entry["size"], entry["mode"], entry["owner"]), ("5", 0o644, "root"))
    same(sandbox.files.exists(f"{directory}/a"), True)
    sandbox.files.remove(f"{directory}/a")
    same((sandbox.files.exists(f"{directory}/a"), sandbox.files.list(str(directory))), (False, []))


def check_file_failures(sandbox, directory):
    with raises(OSError, "does not exist"):
        sandbox.files.read(f"{directory}/missing")
    with raises(OSError, "is a directory"):
        sandbox.files.write(str(directory), "x")
    with raises(OSError, "already_exists"):
        sandbox.files.make_dir(str(directory))
    with raises(CubeSandboxError, "not_found"):
        sandbox.files.rename(f"{directory}/missing", f"{directory}/other")
    with raises(OSError, "missing"):
        next(sandbox.files.watch_dir(f"{directory}/missing"))


def check_watch(sandbox, directory):
    # This client does not wait for `start`, so the watch must be armed before the answer's head.
    with sandbox.files.watch_dir(str(directory)) as watcher:
        (directory / "a").write_text("x")
        events = [(event.type, event.name) for event in itertools.islice(watcher, 2)]
    same(events, [("EVENT_TYPE_CREATE", "a"), ("EVENT_TYPE_WRITE", "a")])
