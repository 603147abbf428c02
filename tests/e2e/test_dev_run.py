"""`./dev run`: a command through a bridge and an agent on this machine."""

import signal
import subprocess

from support import dev
from support.agent import ENVD, clean_environment
from support.processes import state_of


def test_stdout_and_the_exit_code_are_the_commands_alone():
    assert dev.run("run", "--", "sh", "-c", "cat; exit 7", stdin=b"\0\xff") == (7, b"\0\xff")


def test_flags_that_it_does_not_know_go_to_the_bridge(tmp_path):
    assert dev.run("run", "--mount-root", str(tmp_path), "--", "echo", "-n", "--") == (0, b"--")
    assert dev.run("run", "--mount-root", f"{tmp_path}/missing", "--", "true") == (125, b"")
    assert dev.run("run", "echo", "-n", "--help") == (0, b"--help")


def test_a_daemon_of_the_command_ends_with_it():
    status, pid = dev.run("run", "--", "sh", "-c", "setsid sleep 300 >/dev/null 2>&1 & echo $!")
    assert status == 0
    assert state_of(int(pid)) is None


def test_sigterm_reaches_the_command():
    script = "trap 'exit 9' TERM; echo ready; sleep 300 & wait"
    with dev.started("run", "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
        assert process.wait() == 9


def test_with_no_command_it_serves_until_interrupted():
    with dev.started("run") as process:
        environment = clean_environment(dev.read_variables(process))
        command = [ENVD, "exec", "--", "echo", "hello"]
        assert subprocess.check_output(command, env=environment, input=b"") == b"hello\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 128 + signal.SIGINT
