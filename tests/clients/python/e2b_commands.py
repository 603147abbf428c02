"""Commands and terminals, in every release of E2B's Python SDK from 2.0."""

from pathlib import Path

from checking import HOME, NO_SUCH_PID, USER, eventually, raises, same
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    SandboxException,
    TimeoutException,
)
from e2b_flavours import Terminal, connect


def pids(sandbox):
    return [process.pid for process in sandbox.commands.list()]


def check_is_running(sandbox, _):
    same(sandbox.is_running(), True)


def check_run(sandbox, _):
    result = sandbox.commands.run("echo 雪😀; printf problem >&2")
    same((result.stdout, result.stderr, result.exit_code), ("雪😀\n", "problem", 0))
    assert not result.error


def check_large_output(sandbox, _):
    expected = "".join(f"{n}\n" for n in range(1, 200_001))
    same(sandbox.commands.run("seq 200000").stdout, expected)


def check_callbacks_fire_while_it_runs(sandbox, directory):
    out, err = [], []

    def on_stdout(text):
        out.append(text)
        (directory / "seen").touch()

    line = "printf first; until [ -e seen ]; do sleep 0.01; done; printf second >&2"
    sandbox.commands.run(line, cwd=str(directory), on_stdout=on_stdout, on_stderr=err.append)
    same((out, err), (["first"], ["second"]))


def check_exit_code(sandbox, _):
    with raises(CommandExitException) as caught:
        sandbox.commands.run("echo out; echo err >&2; exit 42")
    error = caught.error
    same((error.exit_code, error.stdout, error.stderr), (42, "out\n", "err\n"))
    same(error.error, "exit status 42")


def check_unknown_command(sandbox, _):
    with raises(CommandExitException, "no-such-program: command not found") as caught:
        sandbox.commands.run("no-such-program")
    same(caught.error.exit_code, 127)


def check_defaults(sandbox, _):
    result = sandbox.commands.run("whoami; pwd; echo $HOME $FROM_INIT; cat")
    same(result.stdout, f"{USER}\n{HOME}\n{HOME} sandbox-wide\n")


def check_cwd_and_envs(sandbox, directory):
    envs = {"FROM_INIT": "overridden", "ODD": "a=b 'c'\n雪"}
    result = sandbox.commands.run('pwd; echo "$FROM_INIT $ODD"', cwd=str(directory), envs=envs)
    same(result.stdout, f"{directory}\noverridden a=b 'c'\n雪\n")


def check_missing_cwd(sandbox, directory):
    with raises(InvalidArgumentException, f"cwd '{directory}/missing' does not exist"):
        sandbox.commands.run("true", cwd=f"{directory}/missing")


def check_run_as_root(sandbox, _):
    same(sandbox.commands.run("id -un; id -G", user="root").stdout, "root\n0\n")
    same(sandbox.commands.run("id -un; id -G", user="user").stdout, "user\n1000\n")


def check_unknown_user(sandbox, _):
    with raises(AuthenticationException, "invalid username: 'stranger'"):
        sandbox.commands.run("true", user="stranger")


def check_timeout_kills_it(sandbox, _):
    handle = sandbox.commands.run("sleep 300", background=True, timeout=2)
    with raises(Exception) as caught:
        handle.wait()
    # The SDK keeps the same deadline for its own reads, so either side may notice first.
    assert isinstance(caught.error, TimeoutException) or "Timeout" in type(caught.error).__name__
    eventually(lambda: not Path(f"/proc/{handle.pid}").exists())


def check_list_and_kill(sandbox, directory):
    options = {"cwd": str(directory), "envs": {"A": "1"}}
    handle = sandbox.commands.run("sleep 300", background=True, **options)
    [listed] = [process for process in sandbox.commands.list() if process.pid == handle.pid]
    same((listed.cmd, list(listed.args)), ("/bin/bash", ["-l", "-c", "sleep 300"]))
    same((listed.cwd, dict(listed.envs)), (str(directory), {"A": "1"}))

    same(sandbox.commands.kill(handle.pid), True)
    with raises(CommandExitException) as caught:
        handle.wait()
    same((caught.error.exit_code, caught.error.error), (-1, "signal: killed"))
    assert handle.pid not in pids(sandbox)
    same(handle.kill(), False)


def check_stdin(sandbox, _):
    handle = sandbox.commands.run("head -n 2", background=True, stdin=True)
    sandbox.commands.send_stdin(handle.pid, "one\n")
    sandbox.commands.send_stdin(handle.pid, "雪\nthree\n")
    same(handle.wait().stdout, "one\n雪\n")


def check_stdin_when_disabled(sandbox, _):
    handle = sandbox.commands.run("sleep 300", background=True)
    with raises(SandboxException, "stdin"):
        sandbox.commands.send_stdin(handle.pid, "x")
    same(handle.kill(), True)
    with raises(CommandExitException):
        handle.wait()


def check_disconnect_and_connect(sandbox, _):
    first = sandbox.commands.run("read word; echo got $word", background=True, stdin=True)
    first.disconnect()
    second = connect().commands.connect(first.pid)
    sandbox.commands.send_stdin(first.pid, "it\n")
    same((second.pid, second.wait().stdout), (first.pid, "got it\n"))


def check_connect_after_the_end(sandbox, _):
    handle = sandbox.commands.run("exit 3", background=True)
    with raises(CommandExitException):
        handle.wait()
    with raises(CommandExitException) as caught:
        sandbox.commands.connect(handle.pid).wait()
    same(caught.error.exit_code, 3)


def check_unknown_pid(sandbox, _):
    message = f"process with pid {NO_SUCH_PID} not found"
    with raises(NotFoundException, message):
        sandbox.commands.connect(NO_SUCH_PID)
    with raises(NotFoundException, message):
        sandbox.commands.send_stdin(NO_SUCH_PID, "x")
    with raises(NotFoundException, message):
        sandbox.pty.send_stdin(NO_SUCH_PID, b"x")
    with raises(Exception, message):  # Older releases do not translate this one.
        sandbox.pty.resize(NO_SUCH_PID, PtySize(rows=1, cols=1))
    same((sandbox.commands.kill(NO_SUCH_PID), sandbox.pty.kill(NO_SUCH_PID)), (False, False))


def check_wrong_token(_, directory):
    unauthenticated = connect("wrong")
    with raises(AuthenticationException):
        unauthenticated.commands.run(f"touch {directory}/ran")
    with raises(AuthenticationException):
        unauthenticated.commands.list()
    with raises(AuthenticationException):
        unauthenticated.files.write(f"{directory}/written", "x")
    with raises(AuthenticationException):
        unauthenticated.files.read("/etc/passwd")
    with raises(AuthenticationException):
        unauthenticated.files.list("/")
    same(list(directory.iterdir()), [])


def check_terminal(sandbox, directory):
    options = {"cwd": str(directory), "envs": {"A": "1"}}
    terminal = Terminal(sandbox.pty.create, PtySize(rows=24, cols=80), **options)
    sandbox.pty.send_stdin(terminal.pid, b'echo "<$(stty size) $TERM $A $PWD>"\n')
    terminal.expect(f"<24 80 xterm-256color 1 {directory}>\r\n")

    sandbox.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
    sandbox.pty.send_stdin(terminal.pid, b'echo "<$(stty size)>"; exit 0\n')
    same(terminal.wait().exit_code, 0)
    terminal.expect("<50 132>\r\n")


def check_terminal_connect_and_kill(sandbox, _):
    first = Terminal(sandbox.pty.create, PtySize(rows=24, cols=80))
    second = Terminal(sandbox.pty.connect, first.pid)
    sandbox.pty.send_stdin(first.pid, b"echo $((6 * 7))!\n")
    for terminal in (first, second):
        terminal.expect("42!")
    same(sandbox.pty.kill(first.pid), True)
    for terminal in (first, second):
        with raises(CommandExitException) as caught:
            terminal.wait()
        same(caught.error.exit_code, -1)
