"""`envd exec` is a pipe; and `ps`, `logs`, `attach` and `kill`."""

import json
import os
import random
import signal
import subprocess
from subprocess import PIPE

import pytest

from support.connect import wait_until
from support.processes import state_of

# Prints its pid, then waits in a way that a trap can interrupt.
WAITS = "echo $$; while :; do sleep 0.05; done"


def test_streams_are_binary_clean_and_apart(cli):
    data = random.Random(1).randbytes(6 << 20)
    assert cli.run("exec", "cat", input=data).stdout == data
    done = cli.run("exec", "--", "sh", "-c", "cat >&2; printf out", input=data)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"out", data)


def test_input_and_output_are_live(cli):
    process = cli.start("exec", "cat", stdin=PIPE, bufsize=0)
    for line in (b"one\n", b"two\n"):
        process.stdin.write(line)
        assert process.stdout.readline() == line
    process.stdin.close()
    assert process.wait() == 0


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -TERM $$"], 143),
        (["sh", "-c", "kill -KILL $$"], 137),
        (["no-such-program"], 127),
        (["/dev/null"], 126),
        (["--timeout", "100ms", "sleep", "60"], 124),
        (["--timeout", "1h", "true"], 0),
    ],
)
def test_exit_codes(cli, words, code):
    assert cli.run("exec", *words).returncode == code


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ([], "needs [--] PROGRAM"),
        (["--timeout", "soon", "true"], "not a duration"),
        (["--memory", "lots", "true"], "--memory"),
        (["--cpus", "nan", "true"], "--cpus"),
        (["--pids", "0", "true"], "--pids"),
        (["-e", "=x", "true"], "NAME=VALUE"),
        (["--name", "12", "true"], "taken for a pid"),
        (["--detach-key", "ctrl-[", "true"], "--detach-key"),
        (["echo", b"\xff"], "not UTF-8"),
        (["-w", "/no/such/place", "true"], "/no/such/place"),
        (["-u", "no-such-user", "true"], "--user"),
        (["--seccomp", "no-such-profile", "true"], "no-such-profile"),
        (["--memory", "64M", "true"], "cgroup"),
    ],
)
def test_our_own_failures_are_125(cli, words, says):
    assert says in cli.fails("exec", *words, code=125)


def test_arguments_directory_and_variables(cli, tmp_path):
    assert cli("exec", "printf", "[%s]", "a b", "", "$HOME", "-u", "--") == "[a b][][$HOME][-u][--]"
    assert cli("exec", "-w", tmp_path, "pwd") == f"{tmp_path}\n"
    flags = ["-e", "A=b=c", "-e", "PASSED", "-e", "EMPTY=", "-e", "UNSET"]
    seen = cli("exec", *flags, "env", env={"PASSED": "on", "PRIVATE": "x"}).splitlines()
    assert {"A=b=c", "PASSED=on", "EMPTY="} <= set(seen)
    assert not [line for line in seen if line.startswith(("UNSET", "PRIVATE", "ENVD_ACCESS"))]


def test_a_seccomp_profile_applies(cli):
    assert "Seccomp:\t2" in cli("exec", "--seccomp", "no-network", "cat", "/proc/self/status")


def test_a_terminal_on_request_even_from_a_pipe(cli):
    assert cli("exec", "-t", "stty", "size") == "24 80\r\n"
    assert cli("exec", "-it", "wc", "-c", input=b"no newline").endswith("10\r\n")


def test_no_stdin_leaves_input_for_others(cli, tmp_path):
    (tmp_path / "in").write_text("kept")
    with (tmp_path / "in").open() as file:
        assert cli("exec", "-n", "cat", stdin=file) == ""
        assert file.read() == "kept"


def test_a_command_may_ignore_its_input(cli):
    with open("/dev/zero") as endless:
        assert cli("exec", "head", "-c", "3", stdin=endless) == "\0\0\0"
        assert cli("exec", "sh", "-c", "exec <&-; sleep 0.2; echo ok", stdin=endless) == "ok\n"


def test_unreadable_input_is_not_taken_for_its_end(cli, tmp_path):
    directory = os.open(tmp_path, os.O_RDONLY)
    assert "input was lost" in cli.fails("exec", "cat", stdin=directory, code=125)
    os.close(directory)


@pytest.mark.parametrize("blocking", [True, False])
def test_shared_descriptors_keep_their_mode(cli, blocking):
    (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
    for theirs in (their_in, their_out):
        os.set_blocking(theirs, blocking)
    script = "read line; head -c 1000000 /dev/zero; read line"
    process = cli.start("exec", "sh", "-c", script, stdin=their_in, stdout=their_out)
    with open(our_in, "rb") as output, open(our_out, "wb", buffering=0) as keyboard:
        keyboard.write(b"\n")
        assert output.read(1000000) == bytes(1000000)
        assert os.get_blocking(their_in) == os.get_blocking(their_out) == blocking
        keyboard.write(b"\n")
        assert process.wait() == 0
    os.close(their_in)
    os.close(their_out)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1", "USR2"])
def test_signals_are_forwarded(cli, name):
    number = signal.Signals["SIG" + name]
    script = f"trap 'echo caught; exit 9' {name}; {WAITS}"
    process = cli.start(
        "exec", "sh", "-c", script, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    process.stdout.readline()
    process.send_signal(number)
    assert (process.stdout.read(), process.wait()) == (b"caught\n", 9)


def test_a_signal_that_we_were_told_to_ignore_is_not_forwarded(cli):
    process = cli.start(
        "exec", "sh", "-c", WAITS, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
    )
    process.stdout.readline()
    process.send_signal(signal.SIGHUP)
    process.terminate()
    assert process.wait() == 143


def test_a_signal_ends_it_even_if_nobody_reads_its_output(cli):
    process = cli.start("exec", "yes")
    process.stdout.readline()
    process.terminate()
    assert process.wait() == 143


def test_a_reader_that_leaves_ends_the_command(cli):
    process = cli.start("exec", "sh", "-c", "echo $$; exec yes")
    pid = int(process.stdout.readline())
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")
    wait_until(lambda: state_of(pid) is None)


def test_output_that_cannot_be_written_is_a_failure(cli):
    with open("/dev/full", "wb") as full:
        assert "output was lost" in cli.fails("exec", "echo", "hi", stdout=full, code=125)


def test_detach_ps_logs_and_kill(cli):
    script = "echo out; echo err >&2; exec sleep 60"
    pid = int(cli("exec", "-d", "--name", "job", "-e", "SECRET=hunter2", "sh", "-c", script))
    header, row = cli("ps").splitlines()
    assert header.split() == ["PID", "NAME", "USER", "TTY", "AGE", "COMMAND"]
    assert row.split()[:2] == [str(pid), "job"]
    assert row.endswith(f"sh -c '{script}'")
    (listed,) = json.loads(cli("ps", "--json"))
    assert (listed["pid"], listed["name"], listed["command"]) == (pid, "job", ["sh", "-c", script])
    assert listed["user"] == subprocess.check_output(["id", "-un"], text=True).strip()
    assert "hunter2" not in json.dumps(listed)

    wait_until(lambda: cli.run("logs", "job").stderr == b"err\n")
    follower = cli.start("logs", "-f", pid)
    assert follower.stdout.readline() == b"out\n"
    assert cli("kill", "job") == ""
    assert follower.wait() == 0
    assert cli("ps", "--json") == "[]\n"
    assert cli.run("logs", pid).stdout == b"out\n"
    assert cli.run("attach", pid).returncode == 143
    assert "envd ps" in cli.fails("kill", pid)


def test_a_name_is_taken_while_its_command_runs(cli):
    pid = cli("exec", "-d", "--name", "job", "sleep", "60").strip()
    for flags in (["-d"], []):
        assert f"envd kill {pid}" in cli.fails("exec", *flags, "--name", "job", "true", code=125)
    cli("kill", "job")
    cli.run("attach", pid)
    assert cli("exec", "--name", "job", "echo", "again") == "again\n"


def test_logs_of_a_silent_command_do_not_wait(cli):
    assert cli("logs", cli("exec", "-d", "sleep", "60").strip()) == ""


def test_interrupting_logs_leaves_the_command(cli):
    pid = int(cli("exec", "-d", "sh", "-c", WAITS))
    follower = cli.start("logs", "-f", pid)
    follower.stdout.readline()
    follower.terminate()
    assert follower.wait() == 143
    assert state_of(pid)


def test_logs_say_what_is_no_longer_held(cli):
    pid = int(cli("exec", "-d", "head", "-c", "3000000", "/dev/zero"))
    wait_until(lambda: cli("ps", "--json") == "[]\n")
    done = cli.run("logs", pid)
    assert done.returncode == 0
    assert f"the first {3000000 - len(done.stdout)} bytes" in done.stderr.decode()


def test_attach_gives_input_and_takes_the_exit_code(cli):
    cli("exec", "-di", "--name", "job", "sh", "-c", "echo before; cat; exit 3")
    done = cli.run("attach", "job", input=b"after\n")
    assert (done.returncode, done.stdout) == (3, b"before\nafter\n")
    assert "envd ps" in cli.fails("attach", "no-such-job", code=125)


@pytest.mark.parametrize(("flags", "code"), [(["-9"], 137), (["-HUP"], 129), (["-s", "usr1"], 138)])
def test_kill_spells_signals_as_kill_does(cli, flags, code):
    pid = cli("exec", "-d", "sleep", "60").strip()
    assert "no-such-job" in cli.fails("kill", *flags, "no-such-job", pid)
    assert cli.run("attach", pid).returncode == code


def test_kill_tree_reaches_what_left_the_group(cli):
    process = cli.start(
        "exec", "--name", "job", "sh", "-c", "setsid sh -c 'echo $$; exec sleep 60' & wait"
    )
    stray = int(process.stdout.readline())
    cli("kill", "--tree", "-KILL", "job")
    wait_until(lambda: state_of(stray) is None)


def test_ps_shows_control_characters_as_text(cli):
    cli("exec", "-d", "--name", "a\x1b[2Jb", "sh", "-c", "sleep 60\n", "\x9b")
    assert r"a\x1b[2Jb" in cli("ps")
    for listing in (cli("ps"), cli("ps", "--json")):
        assert all(line.isprintable() for line in listing.split("\n"))


def test_shell_without_a_terminal_is_a_pipe(cli, client, tmp_path):
    client.post(
        "/init",
        json={
            "accessToken": cli.variables["ENVD_ACCESS_TOKEN"],
            "envVars": {"HOME": str(tmp_path)},
        },
    )
    assert cli("shell", "echo a b", "|", "wc -w") == "2\n"
    assert cli.run("shell", input=b"exit 4\n").returncode == 4
    assert "needs a terminal" in cli.fails("shell", "--name", "work", code=125)
