"""Real microVMs, booted by a real launcher with the agent under test as PID 1.

A guest is Debian 12 with bash, coreutils, util-linux, procps, python3, `busybox` (for ip, nc, wget
and insmod) and the account `user`. It can reach no network, and its disk is thrown away.
"""

import contextlib
import functools
import hashlib
import http.client
import secrets
import shlex
from pathlib import Path

import pytest

from support import firecracker
from support.agent import ENVD
from support.connect import Client, dial, read_response, wait_until
from support.launcher import Launcher
from tools import guest

GUEST_TIMEOUT = (
    300  # Seconds: enough for an emulated systemd on a busy machine. Most boots take a few.
)


def sha512(token):
    return hashlib.sha512(token.encode()).hexdigest()


def is_serving(address):
    # A forwarded port accepts, and stays silent, while the guest is still booting.
    with contextlib.suppress(OSError, http.client.HTTPException), dial(address, 3) as sock:
        sock.sendall(Client(address).head("GET", "/health"))
        return read_response(sock).status == 204
    return False


class Vm:
    """One guest, reached with no bridge. `client` has the token, and runs commands as root.

    `kernel_args` join the kernel's command line, as in "envd.hostname=box". `token=None` boots
    with no token hash. `init=False` leaves the first /init to the test. Other keywords replace
    keys of template.json: `transport="tcp"`, `memoryMB=256`, `cpuCount=2`, `initArgs=[...]`.
    `snapshot` restores one instead of booting; `token` is then the one that it was saved with.
    """

    def __init__(self, launcher, *kernel_args, token="", init=True, snapshot=None, **template):
        self.launcher = launcher
        self.id = f"vm-{secrets.token_hex(4)}"
        self.token = secrets.token_hex(16) if token == "" else token
        request = {"sandboxID": self.id, "tokenSha512": self.token and sha512(self.token)}
        keys = {"kernelArgs": kernel_args} | template
        with launcher.template("base-vsock", **keys) as name:
            source = {"snapshotID": snapshot} if snapshot else {"templateID": name}
            self.address = launcher.call("create", **request, **source)["address"]
        self.directory = launcher.directory(self.id)
        self.client = Client(self.address, self.token)
        try:
            self.wait_until_serving()
            if init and self.token:
                answer = self.client.post("/init", json={"accessToken": self.token})
                assert answer.status == 204, answer
        except BaseException:
            self.close()
            raise

    def wait_until_serving(self):
        def serving():
            assert self.is_running(), "the guest has stopped"
            return is_serving(self.address)

        wait_until(serving, GUEST_TIMEOUT, "the guest's agent")

    def is_running(self):
        """False once the guest has powered off, rebooted or panicked."""
        return self.launcher.status(self.id)["state"] != "exited"

    def console(self):
        """All that the guest has written to its console, the agent's log included."""
        return self.launcher.sh(f"cat {self.directory}/console.log || true")

    def sh(self, command, **fields):
        """Runs a shell line or an argument list that must succeed, and returns its stdout."""
        stream = self.client.start(command, **fields)
        stream.sock.settimeout(GUEST_TIMEOUT)
        output = stream.wait()
        assert output.exit_code == 0, f"{command}: {output.end}\n{output.stderr.decode()}"
        return output.stdout.decode()

    def push(self, source, path, mode="755"):
        """Puts a file of this machine (a Path), or else text or bytes, into the guest."""
        answer = self.client.upload(
            path, source.read_bytes() if isinstance(source, Path) else source
        )
        assert answer.status == 200, answer
        self.sh(f"chmod {mode} {shlex.quote(str(path))}")

    def insmod(self, *names):
        """Loads modules of the guest's kernel, such as "vsock_loopback", in the order given."""
        for name in names:
            self.push(next(guest.kernel_modules().rglob(f"{name}.ko")), f"/tmp/{name}.ko", "644")
            self.sh(f"test -d /sys/module/{name} || busybox insmod /tmp/{name}.ko")

    def pause(self):
        self.launcher.call("pause", sandboxID=self.id)

    def resume(self):
        self.address = self.launcher.call("resume", sandboxID=self.id)["address"]
        self.client.address = self.address

    def snapshot(self):
        """Saves a guest whose transport is "tcp", and returns the snapshot's id."""
        name = f"snapshot-{secrets.token_hex(4)}"
        self.launcher.call("snapshot", sandboxID=self.id, snapshotID=name)
        return name

    def close(self):
        print(f"--- console of {self.id} ---\n{self.console()[-6000:]}")  # Shown on failure.
        self.launcher.call("kill", sandboxID=self.id)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def new_qemu_launcher(templates):
    return Launcher("qemu", ENVD_LAUNCHER_TEMPLATES=templates)


@pytest.fixture(scope="session")
def vm_templates(tmp_path_factory):
    """`base` and `code-interpreter-v1`, which are warm and on TCP, and `base-vsock`."""
    directory = tmp_path_factory.mktemp("templates")
    guest.write_templates(ENVD, directory)
    return directory


@pytest.fixture(scope="session")
def new_vm_launcher(vm_templates, tmp_path_factory):
    """Makes launchers: `qemu`, or `firecracker` under `./dev test firecracker`."""
    if not firecracker.PROGRAM:
        yield lambda: new_qemu_launcher(vm_templates)
        return
    work = tmp_path_factory.mktemp("firecracker")
    with (
        new_qemu_launcher(vm_templates) as qemu,
        firecracker.launchers(vm_templates, work, functools.partial(Vm, qemu)) as make,
    ):
        yield make


@pytest.fixture
def vm_launcher(new_vm_launcher):
    """A launcher whose template copies and warm images are shared between tests.

    Run `rm bases files` in its state directory to stop sharing.
    """
    with new_vm_launcher() as launcher:
        launcher.sh("""for kind in bases files; do
            shared="$ENVD_LAUNCHER_TEMPLATES/.shared/$kind"; mkdir -p "$shared"; ln -s "$shared" .
        done""")
        yield launcher


@pytest.fixture
def qemu_launcher(vm_launcher):
    """For a test that is about QEMU."""
    return vm_launcher


@pytest.fixture
def make_template(vm_launcher):
    """Takes `Launcher.template`'s arguments, and gives the name."""
    with contextlib.ExitStack() as made:
        yield lambda *args, **keys: made.enter_context(vm_launcher.template(*args, **keys))


@pytest.fixture(scope="session")
def vm(new_vm_launcher):
    """One guest for the whole session. Leave it as you found it, or take one from `start_vm`."""
    with new_vm_launcher() as launcher, Vm(launcher) as shared:
        yield shared


@pytest.fixture
def start_vm(vm_launcher):
    """Boots guests, taking `Vm`'s arguments, and ends them with the test."""
    with contextlib.ExitStack() as guests:
        yield lambda *args, **options: guests.enter_context(Vm(vm_launcher, *args, **options))


def is_about(item):
    """The VMM that a test needs, if it matters."""
    if item.get_closest_marker("qemu") or "qemu_launcher" in item.fixturenames:
        return "qemu"
    return "firecracker" if item.get_closest_marker("firecracker") else None


def pytest_collection_modifyitems(config, items):
    other = "qemu" if firecracker.PROGRAM else "firecracker"
    config.hook.pytest_deselected(items=[item for item in items if is_about(item) == other])
    items[:] = [item for item in items if is_about(item) != other]
    if firecracker.PROGRAM:  # A guest within an emulated guest is slow.
        Client.timeout = GUEST_TIMEOUT
        for item in items:
            item.add_marker(pytest.mark.timeout(1200), append=False)
