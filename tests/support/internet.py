"""An internet of the test's own: two network namespaces, with no route to this machine's network.

The test's thread, and all that it starts, is in "the host". Every other address belongs to "the
internet", where the mocks listen, so a connection that should have been refused would be noticed.
"""

import contextlib
import ctypes
import os
import socket
import subprocess
import threading

import pytest

from support.bridge import Certificates
from support.images import Registry
from support.mock_servers import Proxy, Resolver, Web, echo, greet

CLONE_NEWNET = 0x40000000
HOST, PRIVATE_HOST, RESOLVER = "192.0.2.2", "10.9.0.2", "192.0.2.53"
API, OTHER, PROXY = "203.0.113.10", "198.51.100.20", "203.0.113.80"
ECHO_PORT, GREETING_PORT, PROXY_PORT, TLS_PROXY_PORT = 7007, 22, 1080, 1443
REGISTRY_PORT = 5000
REGISTRY = f"registry.example.com:{REGISTRY_PORT}"
libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextlib.contextmanager
def own_network():
    """Moves this thread, and all that it starts, to a network with loopback alone."""
    if os.geteuid() != 0:
        pytest.skip("only root can move one thread into a network namespace")
    with open("/proc/thread-self/ns/net") as outside:
        checked(libc.unshare(CLONE_NEWNET))
        try:
            ip("link set lo up")
            yield
        finally:
            checked(libc.setns(outside.fileno(), CLONE_NEWNET))


class Internet(contextlib.ExitStack):
    def __init__(self, directory, certificates):
        super().__init__()
        self.directory, self.certificates = directory, certificates
        self.connections = []  # The destination address and port of each accepted connection.

    def start(self):
        self.callback(self._enter, self._current())
        checked(libc.unshare(CLONE_NEWNET))
        self._far = self._current()
        checked(libc.unshare(CLONE_NEWNET))
        self._near = self._current()
        far = f"/proc/{os.getpid()}/fd/{self._far}"
        ip(
            "link set lo up",
            f"link add near up type veth peer name far netns {far}",
            f"address add {HOST}/24 dev near",
            f"address add {PRIVATE_HOST}/24 dev near",
            "route add default via 192.0.2.1",
        )
        with self.far_side():
            ip("link set lo up", "link set far up", "address add 192.0.2.1/24 dev far")
            ip(f"route add local {RESOLVER} dev lo", "route add local default dev lo")
        self.resolver = self.start_resolver(RESOLVER)
        self.web, self.proxy = Web(self.directory / "www"), Proxy(self.resolver)
        self.serve(53, self.resolver.serve_tcp)
        self.serve(80, self.web.serve)
        for port in (443, 8443):
            self.serve(port, self.web.serve, self.certificates)
        self.serve(ECHO_PORT, echo)
        self.serve(GREETING_PORT, greet)
        self.serve(PROXY_PORT, self.proxy.serve)
        self.serve(TLS_PROXY_PORT, self.proxy.serve, self.certificates)
        (self.directory / "resolv.conf").write_text(f"nameserver {RESOLVER}\nsearch corp.test\n")
        (self.directory / "hosts").write_text(f"127.0.0.1 localhost\n{API} listed.example.com\n")
        return self

    def bridge_options(self, **env):
        """`Bridge`'s arguments, for one that has our resolver, hosts file and roots."""
        script = 'for f in resolv.conf hosts; do mount --bind "$0/$f" /etc/$f; done; exec "$@"'
        return {
            "prefix": ["unshare", "--mount", "sh", "-ec", script, self.directory],
            "env": {"SSL_CERT_FILE": self.certificates.ca} | env,
        }

    @contextlib.contextmanager
    def far_side(self):
        self._enter(self._far)
        try:
            yield
        finally:
            self._enter(self._near)

    def start_resolver(self, address):
        with self.far_side():
            resolver = self.enter_context(contextlib.closing(Resolver(address)))
        resolver.records |= {"api.example.com": [API], "other.example.com": [OTHER]}
        return resolver

    def serve(self, port, handler, certificates=None):
        """Calls `handler(socket)` for each connection to this port of any address."""

        def serve_one(sock):
            with contextlib.suppress(OSError), sock:
                secured = certificates.accept(sock) if certificates else sock
                with secured:
                    handler(secured)

        def accept_all():
            with contextlib.suppress(OSError):
                while sock := listener.accept()[0]:
                    self.connections.append(sock.getsockname())
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=serve_one, args=[sock], daemon=True).start()

        with self.far_side():
            listener = self.enter_context(socket.create_server(("0.0.0.0", port), backlog=1024))
            self.callback(listener.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=accept_all, daemon=True).start()

    def _current(self):
        namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.callback(os.close, namespace)
        return namespace

    @staticmethod
    def _enter(namespace):
        checked(libc.setns(namespace, CLONE_NEWNET))


@pytest.fixture(scope="session")
def public_certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("roots"), f"DNS:*.example.com,IP:{API}")


@pytest.fixture
def registry(internet):
    """A mock image registry, served at REGISTRY."""
    served = Registry(internet.directory / "registry")
    internet.resolver.records["registry.example.com"] = [API]
    internet.serve(REGISTRY_PORT, served.serve, internet.certificates)
    return served


@pytest.fixture
def internet(tmp_path_factory, public_certificates):
    """List fixtures that install packages before this one: nothing can be downloaded after it."""
    if os.geteuid() != 0:
        pytest.skip("only root can move one thread into a network namespace")
    with Internet(tmp_path_factory.mktemp("internet"), public_certificates) as made:
        yield made.start()
