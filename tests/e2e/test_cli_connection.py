"""Help, finding the agent, `doctor`, `ports` and `forward`."""

import json
import os
import random
import re
import shlex
import socket
import socketserver
import subprocess
import threading

import pytest

from support.agent import ENVD, clean_environment
from support.connect import dial, read_to_end
from support.mock_guest import answer
from support.namespaces import needs_root, private_network


@pytest.fixture
def nowhere(make_cli, tmp_path):
    return make_cli(f"unix://{tmp_path}/none")


@pytest.fixture
def bridged_cli(agent, bridge, make_cli):
    sandbox = bridge.register(agent)
    return make_cli(bridge.address, sandbox.token, sandbox.id)


@pytest.fixture
def reverser():
    """The port of a server that answers, after end-of-file, with what it got reversed."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(read_to_end(self.request)[::-1])

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def on_a_machine_of_its_own(script):
    """Runs sh with a private network and an empty /run, where default addresses are harmless."""
    command = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    command += [*private_network(), "sh", "-ec", f"mount -t tmpfs none /run; {script}"]
    env = clean_environment({"PATH": f"{ENVD.parent}:{os.environ['PATH']}"})
    return subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def test_every_command_has_help_whose_examples_use_real_flags(nowhere):
    names = re.findall(r"^  (\w+)  +[A-Z]", nowhere("--help"), re.MULTILINE)
    assert {"serve", "exec", "shell", "push", "forward", "doctor", "completion"} <= set(names)
    for name in names:
        text = nowhere(name, "--help")
        assert text == nowhere("help", name)
        examples = re.findall(rf"envd {name}\b([^|)>\n]*)", text.partition("Example")[2])
        assert examples, name
        for example in examples if name != "serve" else []:
            words = shlex.split(example.split("'")[0])
            if "--" in words:
                words = words[: words.index("--")]
            assert "--address" not in example, "an example must not lead this test elsewhere"
            assert b"unknown flag" not in nowhere.run(name, *words).stderr


def test_mistakes_in_usage(nowhere):
    assert "envd exec -- uname" in nowhere.fails("uname", code=2)
    assert "comes before its flags" in nowhere.fails("--address", "x", "ls", code=2)
    assert "Usage: envd mv" in nowhere.fails("mv", "a", code=2)
    assert "unexpected argument 'x'" in nowhere.fails("ps", "x", code=2)
    assert "unknown flag --bogus" in nowhere.fails("ls", "--bogus", code=2)
    assert "bash|zsh|fish" in nowhere.fails("completion", "csh", code=2)
    assert "tcp://IP:PORT" in nowhere.fails("ls", "--address", "somewhere", code=2)
    assert "no TLS" in nowhere.fails("ls", "--address", "https://127.0.0.1:1", code=2)
    assert "9000:8000" in nowhere.fails("forward", "80:http", code=2)


def test_version(nowhere):
    versions = json.loads(nowhere("version", "--json"))
    assert nowhere("version").startswith(f"envd {versions['version']} ")
    assert nowhere("-version") == versions["protocol_version"] + "\n"


def test_no_agent(nowhere):
    assert "envd serve" in nowhere.fails("ps")
    assert "/none" in nowhere.fails("exec", "true", code=125)


def test_what_is_not_an_agent(start_mock_guest, make_cli):
    greeting = start_mock_guest(lambda peer, _: peer.send(b"SSH-2.0-x\r\n\r\n") or True)
    assert "--address" in make_cli(greeting.address).fails("exec", "true", code=125)
    hostile = start_mock_guest(lambda peer, _: peer.send(answer(b"\x1b[2J", 500)) or True)
    assert r"\x1b[2J" in make_cli(hostile.address).fails("ps")


def test_tokens(agent, make_cli, tmp_path):
    assert make_cli(agent.unix_address)("exec", "echo", "hi") == "hi\n"
    assert "ENVD_ACCESS_TOKEN" in make_cli(agent.address).fails("ps")
    wrong = make_cli(agent.address, "wrong-token")
    assert "wrong-token" not in wrong.fails("exec", "true", code=125)
    (tmp_path / "token").write_text(f"\ufeff {agent.token}\r\n")
    wrong("ps", "--token-file", tmp_path / "token")
    make_cli(agent.address)("ps", env={"ENVD_TOKEN_FILE": tmp_path / "token"})
    assert "missing" in wrong.fails("ps", "--token-file", tmp_path / "missing", code=2)


def test_a_flag_outranks_the_environment(agent, nowhere):
    assert nowhere("exec", "--address", agent.unix_address, "echo", "hi") == "hi\n"


@needs_root
def test_inside_the_guest_root_needs_no_set_up():
    ready = "until [ -S /run/envd.sock ]; do sleep 0.02; done"
    done = on_a_machine_of_its_own(f"envd 2>/dev/null & {ready}; envd exec echo hi")
    assert (done.returncode, done.stdout) == (0, "hi\n"), done


@needs_root
def test_another_user(cli, tmp_path):
    assert cli("exec", "-u", "nobody", "-w", "/", "id", "-un") == "nobody\n"
    cli("mkdir", "-u", "nobody", tmp_path / "made")
    cli("push", "-u", "nobody", __file__, tmp_path / "pushed")
    assert (tmp_path / "made").owner() == (tmp_path / "pushed").owner() == "nobody"


def test_through_a_bridge(bridged_cli, bridge, make_cli, tmp_path):
    data = random.Random(6).randbytes(2 << 20)
    assert bridged_cli.run("exec", "cat", input=data).stdout == data
    (tmp_path / "a").write_bytes(data)
    bridged_cli("push", tmp_path / "a", tmp_path / "b")
    bridged_cli("pull", tmp_path / "b", tmp_path / "c")
    assert (tmp_path / "c").read_bytes() == data
    assert bridged_cli("ls", tmp_path) == "a\nb\nc\n"
    assert "envd-bridge ls" in bridged_cli.fails("exec", "--sandbox", "other", "true", code=125)
    assert "--sandbox" in make_cli(bridge.address, "token").fails("ps")


def findings(done):
    return {finding["check"]: finding for finding in json.loads(done.stdout)}


def test_doctor(cli, agent, make_cli, nowhere):
    found = findings(cli.run("doctor", "--json"))
    assert {"agent", "token", "vsock", "cgroups", "seccomp", "devpts", "users"} <= set(found)
    assert [found[check]["status"] for check in ("agent", "token", "cgroups")] == [
        "ok",
        "ok",
        "warn",
    ]
    assert all(bool(f["advice"]) == (f["status"] != "ok") for f in found.values())
    assert "--cgroup-root" in cli("doctor")

    for done, check in [
        (make_cli(agent.address, "wrong").run("doctor", "--json"), "token"),
        (cli.run("doctor", "--json", "-u", "no-such-user"), "users"),
        (nowhere.run("doctor", "--json"), "agent"),
    ]:
        assert (done.returncode, findings(done)[check]["status"]) == (1, "fail")


def test_doctor_warns_of_an_open_agent(start_agent, make_cli):
    cli = make_cli(start_agent("--allow-anonymous", token=None).address)
    assert "whoever can connect" in findings(cli.run("doctor", "--json"))["token"]["detail"]


@needs_root
def test_doctor_with_no_agent_looks_at_this_machine():
    done = on_a_machine_of_its_own("mount -t tmpfs none /dev/pts; envd doctor --json")
    found = findings(done)
    assert (done.returncode, found["agent"]["status"], found["users"]["status"]) == (
        1,
        "fail",
        "ok",
    )
    assert "envd serve" in found["agent"]["advice"]
    assert "mount -t devpts" in found["devpts"]["advice"]


def test_ports(cli, reverser):
    assert re.search(rf"^ *{reverser}  +tcp +127\.0\.0\.1 +{os.getpid()} ", cli("ports"), re.M)
    listed = [port for port in json.loads(cli("ports", "--json")) if port["port"] == reverser]
    assert [(port["address"], port["pid"]) for port in listed] == [("127.0.0.1", os.getpid())]


@pytest.mark.parametrize("way", ["cli", "bridged_cli"])
def test_forward(request, way, reverser):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        closed_port = closed.getsockname()[1]
        process = request.getfixturevalue(way).start("forward", f"0:{reverser}", f"0:{closed_port}")
        to_open, to_closed = (process.stdout.readline().decode().split()[0] for _ in range(2))
        with dial(to_closed) as sock:
            assert sock.recv(1) == b""
        assert f"port {closed_port}" in process.stderr.readline().decode()

    assert to_open.startswith("tcp://127.0.0.1:")
    callers = [(dial(to_open), random.Random(n).randbytes(1 << 20)) for n in range(4)]
    for sock, data in reversed(callers):
        with sock:
            sock.sendall(data)
            sock.shutdown(socket.SHUT_WR)
            assert read_to_end(sock) == data[::-1]


def test_forward_fails_at_once(cli, agent, make_cli, reverser):
    assert f"0:{reverser}" in cli.fails("forward", reverser)
    assert "token" in make_cli(agent.address, "wrong").fails("forward", f"0:{reverser}")
