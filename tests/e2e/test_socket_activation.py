"""Socket activation and readiness notification, with the test acting as systemd."""

import socket
import subprocess

from support.agent import ENVD, Daemon, clean_environment
from support.connect import TIMEOUT, Client, read_response


def activated(sock, *flags):
    """A command that passes `sock` as descriptor 3."""
    script = f'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&{sock.fileno()}'
    return ["bash", "-c", script, "bash", ENVD, "serve", *flags]


def test_a_held_listener_queues_callers_between_runs_and_readiness_is_reported(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("s")  # A socket's path must be short.
    with (
        socket.socket(socket.AF_UNIX) as held,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        held.bind(str(tmp_path / "a"))
        held.listen()
        manager.bind(str(tmp_path / "n"))
        manager.settimeout(TIMEOUT)
        client = Client(f"unix://{tmp_path}/a")
        command = activated(held, "--listen", client.address)
        options = {"env": {"NOTIFY_SOCKET": tmp_path / "n"}, "pass_fds": [held.fileno()]}
        for _ in range(2):
            with client.dial() as early:
                early.sendall(client.head("GET", "/health"))
                agent = Daemon(command, tmp_path / "log", **options)
                try:
                    assert manager.recv(64) == b"READY=1"
                    assert read_response(early).status == 204
                    inherited = client.run("echo $LISTEN_FDS$NOTIFY_SOCKET; ls /proc/$$/fd")
                    assert inherited.stdout.split() == [b"0", b"1", b"2"]
                finally:
                    agent.stop()
            assert manager.recv(64) == b"STOPPING=1"


def test_a_socket_that_is_not_a_listener_is_refused():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
        done = subprocess.run(
            activated(datagrams, "--listen", "tcp://127.0.0.1:0"),
            env=clean_environment(),
            pass_fds=[datagrams.fileno()],
            capture_output=True,
            timeout=TIMEOUT,
        )
    assert (done.returncode, b"ListenStream=" in done.stderr) == (1, True)
