"""Which server a tunnel to port 49999 reaches."""

import struct

import pytest

from support.connect import frame, read_line, wait_until


def first_answer(client):
    with client.dial() as sock:
        upgrade = {"Connection": "Upgrade", "Upgrade": "envd-tunnel"}
        sock.sendall(client.head("GET", "/tunnel", upgrade, {"port": 49999}))
        assert b" 101 " in list(iter(lambda: read_line(sock).strip(), b""))[0]
        sock.sendall(frame(client.with_token(None).head("GET", "/contexts")))
        with sock.makefile("rb") as frames:
            return frames.read(struct.unpack(">BI", frames.read(5))[1])


@pytest.mark.parametrize(("user", "answer"), [("user", b"HTTP/1.1 200"), ("root", b"stand-in")])
def test_only_the_agents_own_user_can_stand_in_for_the_code_routes(vm, user, answer):
    serve = "exec busybox nc -ll -p 49999 -e sh -c 'echo stand-in; cat > /dev/null'"
    server = vm.client.as_user(user).start(serve)
    try:
        wait_until(lambda: any(port["port"] == 49999 for port in vm.client.get("/ports").json()))
        assert first_answer(vm.client).startswith(answer)
    finally:
        vm.client.send_signal(server.pid)
        server.wait()
