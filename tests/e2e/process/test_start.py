"""What a command starts with, and how it is seen to end."""

import contextlib
import os
import shutil
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.agent import ENVD
from support.connect import RpcError, wait_until
from support.namespaces import needs_root, private_users
from support.processes import state_of


def environment(client, **fields):
    lines = client.run(["env"], **fields).stdout.decode().splitlines()
    return dict(line.split("=", 1) for line in lines)


def refusal(client, command, headers=None, **fields):
    """The error of a Start that must send no event."""
    stream = client.start(command, headers, **fields)
    with pytest.raises(RpcError) as raised:
        stream.wait()
    assert stream.output.events == []
    return raised.value


def test_output_is_live_and_apart(client):
    stream = client.start("echo $$; echo oops >&2; read line; echo $line", stdin=True)
    output = stream.read_until(lambda output: output.stdout and output.stderr)
    assert (output.stdout, output.stderr, output.end) == (b"%d\n" % output.pid, b"oops\n", None)
    client.send_input(output.pid, "bye\n")
    assert stream.wait().stdout.endswith(b"\nbye\n")


@pytest.mark.parametrize(
    ("command", "code", "status"),
    [
        ("true", 0, "exit status 0"),
        ("exit 137", 137, "exit status 137"),
        ("kill -9 $$", -1, "signal: killed"),
        ("kill $$", -1, "signal: terminated"),
    ],
)
def test_endings(client, command, code, status):
    expected = {"exitCode": code, "status": status}
    expected |= {"exited": True} if code >= 0 else {}
    expected |= {"error": status} if code else {}
    assert client.run(command).end == expected


def test_extensions_tell_the_signal_and_the_usage(client):
    program = "import os, time; x = bytes(1) * (64 << 20); time.sleep(.1); os.kill(os.getpid(), 10)"
    end = client.with_extensions().run(["python3", "-c", program]).end
    assert end["signal"] == signal.SIGUSR1
    usage = {name: int(value) for name, value in end["usage"].items()}
    assert usage["wallMicros"] >= 100_000
    assert usage.get("userMicros", 0) + usage.get("systemMicros", 0) > 0
    assert usage["peakMemoryBytes"] >= 64 << 20


def test_a_program_that_cannot_run_ends_as_in_a_shell(client, tmp_path):
    missing = client.run(["no-such-program"])
    assert (missing.exit_code, missing.stderr) == (127, b"envd: no-such-program: not found\n")

    (tmp_path / "plain").write_text("echo no")
    (tmp_path / "foreign").write_bytes(b"\x7fELF\0\0\0\0")
    (tmp_path / "foreign").chmod(0o755)
    for program, reason in [("plain", b"Permission denied"), ("foreign", b"Exec format error")]:
        output = client.run([program], envs={"PATH": str(tmp_path)})
        assert output.exit_code == 126
        assert reason in output.stderr


@pytest.mark.parametrize("first_line", [b"#!/no/such/shell\n", b"#!/bin/sh\r\n"])
def test_a_script_whose_interpreter_is_missing_is_not_called_missing(client, tmp_path, first_line):
    (tmp_path / "script").write_bytes(first_line)
    (tmp_path / "script").chmod(0o755)
    for name in ("script", tmp_path / "script"):
        output = client.run([name], envs={"PATH": f"/no/such:{tmp_path}"})
        assert output.exit_code == 127
        assert b"script: the interpreter on its #! line is not found" in output.stderr


def test_a_missing_directory_that_nobody_asked_for_is_called_the_default(agent, tmp_path):
    assert agent.client.post("/init", json={"defaultWorkdir": f"{tmp_path}/gone"}).status == 204
    with pytest.raises(RpcError, match="gone' does not exist; it is the default for"):
        agent.client.run(["true"])


def test_a_script_with_no_shebang_is_found_on_the_requests_path(client, tmp_path):
    (tmp_path / "greet").write_text('echo "hello $1"')
    (tmp_path / "greet").chmod(0o755)
    output = client.run(["greet", "a b"], envs={"PATH": f"/nowhere:{tmp_path}"})
    assert output.stdout == b"hello a b\n"


def test_the_environment_is_layered_and_inherits_only_path(start_agent):
    client = start_agent(env={"LEAK": "1"}).client
    assert client.post("/init", json={"envVars": {"A": "init", "B": "init"}}).status == 204
    env = environment(client, envs={"B": "x=y\u96ea", "EMPTY": ""})
    assert env.keys() == {"PATH", "HOME", "USER", "LOGNAME", "E2B_SANDBOX", "A", "B", "EMPTY"}
    assert (env["PATH"], env["A"], env["B"]) == (os.environ["PATH"], "init", "x=y\u96ea")


def test_the_directory_is_the_requests_then_the_default_then_home(client, tmp_path):
    def directory(**fields):
        return client.run(["pwd"], **fields).stdout.decode().strip()

    home = environment(client)["HOME"]
    assert directory() == home
    assert client.post("/init", json={"defaultWorkdir": str(tmp_path)}).status == 204
    assert directory() == str(tmp_path)
    assert [directory(cwd=cwd) for cwd in ("/usr", "~", ".")] == ["/usr", home, home]


@pytest.mark.parametrize(
    ("command", "fields", "code", "cause"),
    [
        (["true"], {"cwd": "/no/such"}, "invalid_argument", "cwd '/no/such' does not exist"),
        (["true"], {"cwd": "/etc/passwd"}, "invalid_argument", "not a directory"),
        ([""], {}, "invalid_argument", "cmd is empty"),
        (["echo", "a\0b"], {}, "invalid_argument", "NUL"),
        (["true"], {"envs": {"A=B": "c"}}, "invalid_argument", "variable 'A'"),
        (["true", "x" * 200_000], {}, "invalid_argument", "128 KiB in one argument"),
        (["true"], {"timeoutMs": -1}, "invalid_argument", "timeoutMs"),
        (["true"], {"limits": {"memoryBytes": 1 << 26}}, "failed_precondition", "memoryBytes"),
        (["true"], {"limits": {"cpuMillis": 250}}, "failed_precondition", "cpuMillis"),
        (["true"], {"limits": {"pids": 64}}, "failed_precondition", "pids"),
        (["true"], {"seccompProfile": "lax"}, "invalid_argument", "unknown seccomp profile 'lax'"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_cannot_start_names_the_cause(agent, command, fields, code, cause):
    error = refusal(agent.client, command, **fields)
    assert error.code == code
    assert cause in error.message
    assert agent.client.call("List") == {}
    wait_until(lambda: not agent.children())


def test_a_command_inherits_nothing_of_the_agents_state(start_agent, tmp_path):
    def spoil():
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    with (tmp_path / "leaked").open("w") as leaked:
        client = start_agent(
            prefix=["prlimit", "--nofile=777:"], preexec_fn=spoil, pass_fds=[leaked.fileno()]
        ).client
    masks = client.run(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).stdout.split()
    assert [int(mask, 16) for mask in masks[1::2]] == [0, 0]
    assert client.run("ulimit -n").stdout == b"777\n"

    with client.start(["cat"], stdin=True) as stream:
        client.send_input(stream.pid, "up")
        stream.read_until(lambda output: output.stdout)
        assert sorted(os.listdir(f"/proc/{stream.pid}/fd")) == ["0", "1", "2"]
        assert os.getsid(stream.pid) == os.getpgid(stream.pid) == stream.pid


@needs_root
def test_a_user_added_a_moment_ago_runs_with_all_their_groups(start_agent, tmp_path):
    passwd, group = tmp_path / "passwd", tmp_path / "group"
    passwd.write_text("root:x:0:0::/root:/bin/sh\n")
    group.write_text("root:x:0:\n")
    ann = start_agent(prefix=private_users(passwd, group)).client.as_user("ann")
    assert refusal(ann, ["id"]).message == "invalid username: 'ann'"

    passwd.write_text(passwd.read_text() + "ann:x:4001:4002::/tmp:/bin/sh\n")
    group.write_text("ann:x:4002:\ndev:x:4003:bob,ann\nops:x:4004:ann\n")
    output = ann.run("id -u; id -G; echo $USER $HOME $PWD > /dev/stdout")
    assert output.stdout == b"4001\n4002 4003 4004\nann /tmp /tmp\n"
    assert ann.run("echo mine > $(tty)", pty={}).pty == b"mine\r\n"
    assert "permission denied" in refusal(ann, ["true"], cwd=tmp_path).message


@needs_root
def test_an_agent_that_is_not_root_acts_as_itself_alone(start_agent):
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        binary = Path(shutil.copy(ENVD, directory))
        client = start_agent(binary=binary, user=4001, group=4001, cwd="/").client
        assert client.run(["id", "-u"], cwd="/").stdout == b"4001\n"
        assert refusal(client.as_user("root"), ["id"], cwd="/").code == "permission_denied"


def test_thousands_of_short_commands_each_give_start_output_end(agent):
    def kinds(_):
        output = agent.client.run(["printf", "x"])
        return [next(iter(event)) for event in output.events], output.stdout, output.exit_code

    before = agent.fd_count()
    with ThreadPoolExecutor(32) as pool:
        outcomes = list(pool.map(kinds, range(2000)))
    assert outcomes == [(["start", "data", "end"], b"x", 0)] * 2000
    wait_until(lambda: agent.fd_count() <= before and not agent.children())


def test_exits_that_share_one_sigchld_are_seen_among_many_children(agent):
    with contextlib.ExitStack() as streams:
        commands = [streams.enter_context(agent.client.start(["sleep", "600"])) for _ in range(300)]
        for batch in (commands[:1], commands[1:50], commands[50:]):
            os.kill(agent.pid, signal.SIGSTOP)  # so that the signals merge
            for command in batch:
                os.kill(command.pid, signal.SIGKILL)
            wait_until(lambda batch=batch: not any(state_of(command.pid) for command in batch))
            os.kill(agent.pid, signal.SIGCONT)
            assert [command.wait().exit_code for command in batch] == [-1] * len(batch)
    assert not agent.children()


def test_as_pid_1_it_reaps_orphans_and_keeps_every_exit(start_agent):
    namespaces = ["unshare", "--pid", "--mount-proc", "--fork", "--kill-child"]
    agent = start_agent(prefix=namespaces + ([] if os.geteuid() == 0 else ["--map-root-user"]))
    assert agent.client.run("echo $PPID").stdout == b"1\n"
    with ThreadPoolExecutor(32) as pool:
        codes = pool.map(lambda _: agent.client.run("sleep .1 & exit 7").exit_code, range(500))
        assert list(codes) == [7] * 500
    wait_until(lambda: not agent.children(), what="every child to be reaped")


def test_a_repeated_request_id_runs_nothing_and_replays_from_the_start(client, tmp_path):
    def start():
        return client.start(
            "echo run >> log; echo one; cat", cwd=tmp_path, stdin=True, requestId="r"
        )

    with ThreadPoolExecutor(4) as pool:
        streams = list(pool.map(lambda _: start(), range(4)))
    (pid,) = {stream.pid for stream in streams}
    client.call("CloseStdin", {"process": {"pid": pid}})
    outputs = [stream.wait() for stream in streams] + [start().wait()]
    assert [(output.pid, output.stdout) for output in outputs] == [(pid, b"one\n")] * 5
    assert (tmp_path / "log").read_text() == "run\n"
    assert refusal(client, "echo other", requestId="r").code == "already_exists"


def test_list_and_tags(client):
    first = client.start(["sleep", "300"], tag="a", cwd="~", envs={"K": "v"})
    second = client.start(["sleep", "301"], tag="b")
    config = {"cmd": "sleep", "args": ["300"], "envs": {"K": "v"}, "cwd": "~"}
    assert client.call("List")["processes"] == [
        {"config": config, "pid": first.pid, "tag": "a"},
        {"config": {"cmd": "sleep", "args": ["301"]}, "pid": second.pid, "tag": "b"},
    ]
    for tag, stream in (("b", second), ("a", first)):
        client.call("SendSignal", {"process": {"tag": tag}, "signal": "SIGNAL_SIGTERM"})
        assert stream.wait().end["status"] == "signal: terminated"
    assert client.call("List") == {}

    kept = client.stream("Connect", {"process": {"tag": "b"}}).wait()
    assert (kept.pid, kept.end["status"]) == (second.pid, "signal: terminated")
    with pytest.raises(RpcError, match="not_found: process with tag b not found"):
        client.call("SendSignal", {"process": {"tag": "b"}, "signal": 9})
    with pytest.raises(RpcError, match="unimplemented"):
        client.call("CloseStdin", {"process": {}})


@pytest.mark.parametrize("limit", [("--max-ended-commands", "1"), ("--max-ended-time", "200ms")])
def test_ended_commands_are_forgotten(start_agent, limit):
    client = start_agent(*limit).client
    pid = client.run("true").pid
    client.run("true")

    def forgotten():
        try:
            client.stream("Connect", {"process": {"pid": pid}}).wait()
        except RpcError as error:
            return error.code == "not_found"
        return False

    wait_until(forgotten)


def test_the_name_of_a_missing_program_stays_text(client):
    complaint = client.run(["no\u202e\x1b[31m"]).stderr
    assert complaint.isascii() and b"\x1b" not in complaint and b"not found" in complaint
