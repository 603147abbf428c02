"""Host folders and volumes in real guests."""

import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.bridge import Bridge, Sandbox
from support.connect import wait_until
from support.mounts import host_mount, workers_of
from support.sdks import python_with, run_tool, sdk_environment
from support.vm import GUEST_TIMEOUT

pytestmark = pytest.mark.timeout(600)

VM_TESTS = Path(__file__).parents[1]
EXERCISE = VM_TESTS / "mocks/file_exercise.py"

PROGRAMS = """
import fcntl, mmap, os, sqlite3, subprocess
for mode in ("wal", "delete"):
    one, two = (sqlite3.connect(f"{mode}.db", timeout=0) for _ in range(2))
    one.executescript(f"pragma journal_mode={mode}; create table t(n)")
    with one:
        one.executemany("insert into t values (?)", [[n] for n in range(1000)])
    assert two.execute("select sum(n) from t").fetchone() == (499500,)
    assert two.execute("pragma integrity_check").fetchone() == ("ok",)
with open("mapped", "w+b") as file:
    file.truncate(5)
    with mmap.mmap(file.fileno(), 5) as mapped:
        mapped[:] = b"hello"
    fcntl.flock(file, fcntl.LOCK_EX)
    assert subprocess.run(["flock", "-n", "mapped", "true"]).returncode == 1
"""

# Appends a line to a named file and to a deleted one, until it is told to stop.
WRITER = """
import os, time
os.chdir("/work/deep/down")
name = os.urandom(4).hex()
named, deleted = open("log", "ab", 0), open(name, "w+b", 0)
os.unlink(name)
count = 0
while not os.path.exists("/tmp/stop"):
    for file in (named, deleted):
        file.write(b"%d\\n" % count)
    count += 1
    time.sleep(0.02)
os.posix_fadvise(deleted.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
deleted.seek(0)
assert deleted.read().split() == [b"%d" % n for n in range(count)]
print(count)
"""


@pytest.fixture
def start(vm_launcher, start_bridge, mount_root, tmp_path):
    def start(*flags):
        usual = ["--mount-root", mount_root, "--state-dir", tmp_path / "state"]
        bridge = start_bridge(*usual, "--ready-timeout", "5m", *flags, launcher=vm_launcher)
        bridge.api.timeout = bridge.anonymous.timeout = GUEST_TIMEOUT
        return bridge

    return start


def run(sandbox, command):
    stream = sandbox.client.start(command)
    stream.sock.settimeout(GUEST_TIMEOUT)
    return stream.wait()


def sh(sandbox, command):
    output = run(sandbox, command)
    assert output.exit_code == 0, output
    return output.stdout.decode().strip()


def comes_to(sandbox, command, expected):
    """Waits for this output, for well under the minute after which the guest's cache expires."""
    wait_until(lambda: sh(sandbox, command) == expected, 30, f"{command} to give {expected}")


def test_the_cube_sdk_mends_a_repository_of_the_hosts(start, project):
    (project / "calculator.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "test_calculator.py").write_text(
        "import unittest, calculator\nclass Test(unittest.TestCase):\n"
        "    def test(self): self.assertEqual(calculator.add(1, 2), 3)\n"
    )
    (project / ".gitignore").write_text("__pycache__\n")
    git = ["git", "-C", project, "-c", "user.name=host", "-c", "user.email=host@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        run_tool(*git, *step)
    bridge = start("--dialect", "cubesandbox")
    script = [python_with("cubesandbox"), VM_TESTS / "sdks/cube_mounts.py", project]
    assert run_tool(*script, env=sdk_environment(bridge.url, bridge.api_key)) == "done\n"
    assert "a + b" in (project / "calculator.py").read_text()
    assert run_tool(*git, "log", "--format=%s") == "Mend the sum\nStart\n"
    wait_until(lambda: not workers_of(bridge))


def test_programs_work_as_on_the_guests_own_disk(start, project):
    bridge = start()
    assert bridge.api.post("/volumes", json={"name": "data"}).status == 201
    volumes = [{"name": "data", "path": "/data"}]
    sandbox = bridge.create(metadata=host_mount(project), volumeMounts=volumes)

    assert sandbox.client.upload("/work/exercise.py", EXERCISE.read_bytes()).status == 200
    exercise = "mkdir {0}/run; python3 /work/exercise.py {0}/run 18 1500"
    expected = sh(sandbox, exercise.format("/var/tmp"))
    for mount in ("/work", "/data"):
        assert sh(sandbox, exercise.format(mount)).splitlines() == expected.splitlines()
    on_host = run_tool(sys.executable, EXERCISE, project / "run", 0, 0)
    assert expected.endswith(on_host.strip()) and on_host.count("\n") > 10

    sh(sandbox, ["sh", "-c", 'cd /work; exec python3 -c "$0"', PROGRAMS])
    assert (project / "mapped").read_text() == "hello"

    with zipfile.ZipFile(project / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny/__init__.py", "print('tiny')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    install = (
        "cd /work; pip -q install --no-index --target site *.whl; cd site; python3 -c 'import tiny'"
    )
    assert sh(sandbox, install) == "tiny"

    owners = (
        "sudo touch /work/f /data/f; sudo chmod 6755 /work/f /data/f; stat -c %U:%a /work/f /data/f"
    )
    assert sh(sandbox, owners).split() == ["user:755", "root:755"]


def test_the_hosts_changes_show_and_read_only_holds(start, project):
    (project / "src").mkdir()
    (project / "src/a").write_text("one")
    sandbox = start().create(metadata=host_mount(project, readOnly=True))
    look = "cd /work; echo $(grep -rs . . | sort; cat src/b 2>/dev/null)"
    comes_to(sandbox, look, "./src/a:one")
    times = (project / "src/a").stat()
    (project / "src/a").write_text("two")
    os.utime(project / "src/a", ns=(times.st_atime_ns, times.st_mtime_ns))
    comes_to(sandbox, look, "./src/a:two")
    (project / "src/b").write_text("new")
    comes_to(sandbox, look, "./src/a:two ./src/b:new new")
    (project / "src/b").rename(project / "src/a")
    (project / "src").rename(project / "lib")
    comes_to(sandbox, look, "./lib/a:new")

    sh(sandbox, "sudo mount -i -o remount,rw /work && grep -q '/work fuse.envd rw' /proc/mounts")
    for change in ("touch new", "rm lib/a", "cp /etc/passwd lib/a", "chmod 777 lib", "mv lib x"):
        assert b"Read-only file system" in run(sandbox, f"cd /work; sudo {change}").stderr
    assert [path.name for path in project.rglob("*")] == ["lib", "a"]


def test_open_files_outlive_a_pause_a_snapshot_and_a_restart(start, project):
    (project / "deep/down").mkdir(parents=True)
    (project / "note").write_text("before")
    log = project / "deep/down/log"
    bridge = start()
    sandbox = bridge.create(metadata=host_mount(project))
    assert sandbox.client.upload("/tmp/writer.py", WRITER).status == 200
    sh(sandbox, "cat /work/note; (python3 /tmp/writer.py; echo ended) > /tmp/out 2>&1 &")

    def goes_on():
        size = log.stat().st_size if log.exists() else 0
        wait_until(
            lambda: log.exists() and log.stat().st_size > size + 20, GUEST_TIMEOUT, "the writer"
        )

    goes_on()
    assert sandbox.post("pause").status == 204
    assert workers_of(bridge) == []
    (project / "note").write_text("during")
    (project / "deep").rename(project / "moved")
    log = project / "moved/down/log"
    assert sandbox.post("resume").status == 201
    goes_on()
    comes_to(sandbox, "cat /work/note", "during")

    assert sandbox.post("snapshots").status == 201
    goes_on()
    for end in (Bridge.stop, Bridge.kill):
        end(bridge)
        bridge = start()
        sandbox = sandbox.on(bridge)
        goes_on()
    sh(sandbox, "touch /tmp/stop; until grep -q ended /tmp/out; do sleep 0.1; done")
    lines = log.read_text().split()
    assert sh(sandbox, "cat /tmp/out").split() == [str(len(lines)), "ended"]
    assert lines == [str(n) for n in range(len(lines))]


def test_the_first_command_after_a_resume_sees_the_hosts_changes(start, project):
    sandbox = start().create(metadata=host_mount(project))
    before = "cd /work; mkdir tmp; mv tmp out; for f in out/f log idle; do echo old > $f; done"
    sh(sandbox, f"{before}; cat idle; ls; cd out; sleep 600 < ../log > /dev/null 2>&1 &")
    assert sandbox.post("pause").status == 204
    for name in ("out", "log", "idle"):
        (project / name).rename(project / f"{name}.1")
    (project / "out").mkdir()
    for name in ("out/f", "log", "idle"):
        (project / name).write_text("new\n")
    assert sandbox.post("resume").status == 201
    append = "for f in /work/log /work/out/f /work/idle; do echo more >> $f; cat $f; done"
    assert sh(sandbox, append).split() == ["new", "more"] * 3
    assert {(project / name).read_text() for name in ("out.1/f", "log.1", "idle.1")} == {"old\n"}


def test_a_fork_shares_the_folder_and_a_restore_may_change_it(start, project, mount_root):
    bridge = start()
    parent = bridge.create(metadata=host_mount(project))
    sh(parent, "echo parent > /work/who; cat /work/who")
    [forked] = parent.post("fork").json()
    child = Sandbox(bridge, forked["sandbox"])
    sh(child, "echo child >> /work/who")
    comes_to(parent, "cat /work/who", "parent\nchild")
    assert child.kill().status == 204

    snapshot = parent.post("snapshots").json()["snapshotID"]
    (mount_root / "other").mkdir()
    (mount_root / "other/own").touch()
    for metadata, found in [
        ({}, "who"),
        (host_mount(mount_root / "other"), "own"),
        ({"host-mount": "[]"}, ""),
    ]:
        restored = bridge.create(snapshot, metadata=metadata)
        assert sh(restored, "ls /work") == found
        assert restored.kill().status == 204


def test_a_worker_that_dies_or_hangs_and_a_folder_that_vanishes(start, project):
    bridge = start("--mount-timeout", "4s")
    sandbox = bridge.create("base-vsock", metadata=host_mount(project))
    sh(
        sandbox,
        "head -c 3M /dev/urandom > /tmp/data; dd if=/tmp/data of=/work/data bs=1M conv=fsync",
    )
    os.kill(*workers_of(bridge), signal.SIGKILL)
    on_host = subprocess.run(
        ["sha256sum"], input=(project / "data").read_bytes(), capture_output=True
    )
    assert sh(sandbox, "sha256sum < /tmp/data") == on_host.stdout.decode().strip()
    sh(sandbox, "cmp /tmp/data /work/data && mkdir /work/after")

    [worker] = workers_of(bridge)
    os.kill(worker, signal.SIGSTOP)
    stuck = sandbox.client.start("mkdir /work/stuck")
    assert sh(sandbox, "echo others") == "others" and sandbox.info()["state"] == "running"
    stuck.sock.settimeout(GUEST_TIMEOUT)
    assert b"Input/output error" in stuck.wait().stderr
    os.kill(worker, signal.SIGCONT)
    comes_to(sandbox, "touch /work/again 2>&1; true", "")

    shutil.rmtree(project)
    wait_until(lambda: b"Input/output error" in run(sandbox, "ls /work").stderr, 60)
    project.mkdir()
    (project / "back").touch()
    comes_to(sandbox, "ls /work; true", "back")
    assert "a mount is not being served" in bridge.log()


def test_a_registration_mounts_and_unmounts(start_vm, start, project):
    vm, bridge = start_vm(init=False), start()
    (project / "note").write_text("hello")
    sandbox = bridge.register(vm, metadata=host_mount(project, "/srv/in here/"))
    assert sh(sandbox, "cat '/srv/in here/note'") == "hello"
    bridge.register(vm, sandbox.id, metadata={})
    assert sh(sandbox, "ls '/srv/in here'; grep -c fuse.envd /proc/mounts; true") == "0"
    refused = bridge.put(sandbox.id, vm.address, metadata=host_mount(project, "/etc/passwd"))
    assert refused.status == 400 and "/etc/passwd" in refused.text, refused
