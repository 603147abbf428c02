"""The firecracker launcher on a machine with no KVM: in a QEMU guest that emulates AMD-V.

Only the launcher and Firecracker run in that outer guest. A script stands in for the launcher here,
and a relay passes the bytes of each dial to Firecracker's own socket, handshake included.
"""

import contextlib
import inspect
import secrets
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

from support.agent import BIN_DIR, ENVD, clean_environment
from support.connect import dial, read_line
from support.launcher import Launcher

RELAY_PORT = 7000


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


# In the outer guest. A connection begins with a socket's path, padded to 256 bytes.
INNER_RELAY = f"""
import contextlib, socket, threading

{inspect.getsource(copy)}
def serve(outer):
    with contextlib.suppress(OSError), outer, socket.socket(socket.AF_UNIX) as inner:
        inner.connect(outer.recv(256, socket.MSG_WAITALL).strip())
        back = threading.Thread(target=copy, args=[inner, outer])
        back.start()
        copy(outer, inner)
        back.join()

server = socket.create_server((0xFFFFFFFF, {RELAY_PORT}), family=socket.AF_VSOCK, backlog=128)
print("listening", flush=True)
while True:
    threading.Thread(target=serve, args=[server.accept()[0]]).start()
"""

# The local stand-in for the launcher. All guests share one relay socket, so the port in an address
# identifies the guest.
STAND_IN = """#!{python}
import json, pathlib, subprocess, sys, zlib
done = subprocess.run({command!r} + sys.argv[1:], env={env!r}, stdout=subprocess.PIPE)
answer = json.loads(done.stdout)
if "address" in answer:
    path = answer["address"].removeprefix("hvsock://").rpartition(":")[0]
    number = zlib.crc32(path.encode()) // 2 + 1
    pathlib.Path({directory!r}, str(number)).write_text(path)
    answer["address"] = "hvsock://{directory}/relay.sock:%d" % number
print(json.dumps(answer))
sys.exit(done.returncode)
"""


def disk_options(name, path):
    drive = f"id={name},if=none,format=raw,cache=unsafe,file={path}"
    return ["-drive", drive, "-device", f"virtio-blk-device,drive={name},serial={name}"]


def outer_template(work, files):
    """Keys for the outer guest's template. `prepare` unpacks the directory `files` in /srv."""
    subprocess.run(["tar", "-cSf", work / "files.tar", "-C", files, "."], check=True)
    with (work / "xfs").open("wb") as disk:
        disk.truncate(32 << 30)
    subprocess.run(["/sbin/mkfs.xfs", "-q", work / "xfs"], check=True)
    disks = disk_options("files", work / "files.tar") + disk_options("srv", work / "xfs")
    return {"memoryMB": 4096, "qemuArgs": disks}


def prepare(outer):
    outer.insmod("irqbypass", "kvm", "kvm-amd", "libcrc32c", "xfs")
    outer.sh("""set -e
        disk() { echo /dev/$(grep -lx $1 /sys/block/*/serial | cut -d/ -f4); }
        chmod 660 /dev/kvm
        mount $(disk srv) /srv
        tar -xSf $(disk files) -C /srv""")
    outer.push(BIN_DIR / "envd-launcher", "/srv/firecracker")
    with outer.client.start(["python3", "-c", INNER_RELAY]) as relay:
        relay.read_until(lambda output: output.stdout)


class NestedLauncher(Launcher):
    """Its `state` is a path in the outer guest."""

    def __init__(self, outer):
        super().__init__("firecracker")
        self._outer, self._local = outer, self.state
        self.state, self.env = Path(f"/srv/{secrets.token_hex(4)}"), {}
        outer.sh(f"mkdir {self.state}")
        self._client = {"ENVD_ADDRESS": outer.address, "ENVD_ACCESS_TOKEN": outer.token}
        self._exec = [str(ENVD), "exec", "--", "env", "-C", str(self.state)]
        self._exec += [
            "LAUNCHER=/srv/firecracker",
            f"ENVD_LAUNCHER_STATE={self.state}",
            "ENVD_LAUNCHER_TEMPLATES=/srv/templates",
            "ENVD_LAUNCHER_FIRECRACKER=/srv/bin/firecracker",
        ]
        self.program = self._local / "launcher"
        self.program.write_text(
            STAND_IN.format(
                python=sys.executable,
                command=[*self._exec, "/srv/firecracker"],
                env=self._client,
                directory=str(self._local),
            )
        )
        self.program.chmod(0o755)
        self._relay = socket.create_server(str(self._local / "relay.sock"), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while sock := self._relay.accept()[0]:
                threading.Thread(target=self._serve, args=[sock], daemon=True).start()

    def _serve(self, near):
        address = f"{self._outer.address.rpartition(':')[0]}:{RELAY_PORT}"
        with contextlib.suppress(OSError, IndexError), near, dial(address) as far:
            path = (self._local / read_line(near).split()[1].decode()).read_bytes()
            far.settimeout(None)
            far.sendall(path.ljust(256) + b"CONNECT 49983\n")
            back = threading.Thread(target=copy, args=[far, near], daemon=True)
            back.start()
            copy(near, far)
            back.join()

    def sh(self, script, stdin=""):
        done = subprocess.run(
            [*self._exec, "sh", "-ec", script],
            input=stdin,
            env=clean_environment(self._client),
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert done.returncode == 0, f"{script}: {done.stderr}"
        return done.stdout

    def names(self, kind):
        return sorted(self.sh(f"[ ! -d {kind} ] || ls {kind}").split())

    def processes(self):
        """Finds the sandboxes' processes by their stderr, a log in the state directory."""
        look = f"find /proc/[0-9]*/fd/2 -lname '*{self.state}/sandboxes/*' 2>/dev/null || true"
        return self.sh(look).splitlines()

    def __exit__(self, *_):
        for sandbox_id in self.sandboxes():
            self.call("kill", sandboxID=sandbox_id)
        self._relay.shutdown(socket.SHUT_RDWR)
        self._relay.close()
        self._outer.sh(f"rm -rf {self.state}")
        shutil.rmtree(self._local)
