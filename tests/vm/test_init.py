"""What /init changes in the machine. The tests share one guest, whose clock only moves forward."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support.connect import b64, wait_until
from support.vm import Vm

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
MOCKS = Path(__file__).parent / "mocks"


@pytest.fixture(scope="module")
def guest(new_vm_launcher):
    with new_vm_launcher() as launcher, Vm(launcher) as booted:
        yield booted


def init(guest, status=204, **fields):
    answer = guest.client.post("/init", json={"accessToken": guest.token, **fields})
    assert answer.status == status, answer
    return answer


def clock(guest):
    return guest.client.get("/metrics").json()["ts"]


def rfc3339(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def certificate(body):
    return f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"


def test_the_clock_is_set_before_the_answer_and_a_timeout_keeps_its_length(guest):
    began = time.monotonic()
    sleeper = guest.client.with_extensions().start(["sleep", "600"], timeoutMs=10_000)
    assert sleeper.pid
    ahead = clock(guest) + 3600
    init(guest, timestamp=rfc3339(ahead))
    assert ahead <= clock(guest) < ahead + 60
    assert sleeper.wait().end["timedOut"]
    assert 9.5 < time.monotonic() - began < 30


def test_a_call_older_than_the_newest_changes_nothing(guest):
    now = clock(guest) + 100
    init(guest, timestamp=rfc3339(now), envVars={"CALL": "new"})
    init(guest, timestamp=rfc3339(now - 1000), envVars={"CALL": "old"}, hyperloopIP="192.0.2.99")
    assert clock(guest) >= now
    assert guest.client.get("/envs").json()["CALL"] == "new"
    assert "192.0.2.99" not in guest.sh("cat /etc/hosts")


def test_a_wrong_token_changes_nothing(guest):
    before = clock(guest)
    fields = {"timestamp": rfc3339(before + 86400), "caBundle": certificate("wrong")}
    fields |= {"accessToken": "wrong", "envVars": {"WRONG": "1"}, "hyperloopIP": "192.0.2.98"}
    assert guest.client.with_token(None).post("/init", json=fields).status == 401
    assert clock(guest) < before + 600
    assert "WRONG" not in guest.client.get("/envs").json()
    files = guest.sh(f"cat /etc/hosts {BUNDLE} || true")
    assert "192.0.2.98" not in files
    assert "wrong" not in files


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("hyperloopIP", "192.0.2.1\n10.0.0.1 example.com"),
        ("caBundle", "not PEM"),
        ("volumeMounts", [{"nfs_target": "server:/a", "path": "/mnt/a"}]),
        ("entropy", "*"),
    ],
)
def test_a_bad_field_is_named_and_the_rest_is_not_applied(guest, field, value):
    assert field in init(guest, 400, envVars={"APPLIED": "1"}, **{field: value}).text
    assert "APPLIED" not in guest.client.get("/envs").json()


def test_the_hosts_entry_follows_the_latest_address(guest):
    guest.sh("echo '10.1.1.1 mine' >> /etc/hosts")
    for address in ("192.0.2.1", "192.0.2.2", "192.0.2.2"):
        init(guest, hyperloopIP=address, envVars={})
    assert guest.sh("grep e2b /etc/hosts") == "192.0.2.2 events.e2b.local\n"
    assert guest.sh("getent hosts mine").split() == ["10.1.1.1", "mine"]
    assert guest.sh("echo $E2B_EVENTS_ADDRESS") == "http://192.0.2.2\n"


def test_a_hosts_file_that_is_a_mount_is_written_in_place(guest):
    guest.sh("cp /etc/hosts /run/hosts && mount --bind /run/hosts /etc/hosts")
    init(guest, hyperloopIP="2001:db8::1")
    assert guest.sh("umount /etc/hosts; grep e2b /run/hosts") == "2001:db8::1 events.e2b.local\n"
    assert guest.sh("echo $E2B_EVENTS_ADDRESS") == "http://[2001:db8::1]\n"


def test_a_ca_bundle_replaces_the_one_before(guest):
    guest.push(certificate("system"), BUNDLE, "644")
    for pem in (certificate("one"), certificate("two").replace("\n", "\r\n"), certificate("two")):
        init(guest, caBundle=pem)
    anyone = guest.client.as_user("user")
    assert anyone.run(["cat", BUNDLE]).stdout.decode() == certificate("system") + certificate("two")
    assert guest.sh("cat /usr/local/share/ca-certificates/e2b-ca.crt") == certificate("two")


def test_volumes_are_mounted_once_for_each_lifecycle(guest):
    volumes = [
        {"nfs_target": "127.0.0.1:/one", "path": "/mnt/deep/one/"},
        {"nfs_target": "127.0.0.1:/two", "path": "/mnt/my data"},
    ]
    assert "no NFS client" in init(guest, 400, volumeMounts=volumes).text
    guest.insmod("sunrpc", "netfs", "fscache", "grace", "lockd", "nfs", "nfs_acl", "nfsv3")
    guest.push(MOCKS / "nfs.py", "/tmp/nfs.py")
    server = guest.client.start(["python3", "/tmp/nfs.py"])
    server.read_until(lambda output: output.stdout)

    for lifecycle in ("first", "first", "second"):
        init(guest, volumeMounts=volumes, lifecycleID=lifecycle)
        assert guest.sh(["cat", "/mnt/deep/one/name", "/mnt/my data/name"]) == "/one/two"
    mounts = guest.sh("grep ' nfs ' /proc/mounts").splitlines()
    assert len(mounts) == 2
    assert {"vers=3", "hard", "sync", "noac", "wsize=1048576"} <= set(mounts[0].split(","))

    # A mount goes on after its caller has hung up, and holds up no other route.
    guest.client.send_signal(server.pid, "SIGSTOP")
    slow = [{"nfs_target": "127.0.0.1:/slow", "path": "/mnt/slow"}]
    body = json.dumps({"accessToken": guest.token, "volumeMounts": slow}).encode()
    with guest.client.dial() as caller:
        caller.sendall(guest.client.head("POST", "/init", {"Content-Length": len(body)}) + body)
        wait_until(lambda: guest.client.run("test -d /mnt/slow").exit_code == 0)
        assert guest.client.post("/unfreeze").status == 204
    guest.client.send_signal(server.pid, "SIGCONT")
    wait_until(lambda: guest.client.run(["cat", "/mnt/slow/name"]).stdout == b"/slow")

    missing = [{"nfs_target": "127.0.0.1:/missing", "path": "/mnt/missing"}]
    assert "127.0.0.1:/missing" in init(guest, 400, volumeMounts=missing).text
    guest.sh("umount /mnt/slow /mnt/deep/one '/mnt/my data'")
    guest.client.send_signal(server.pid)
    assert server.wait().stdout.count(b"mounted /one") == 2


def test_the_first_init_is_the_hosts_and_a_rotation_may_be_repeated(start_vm):
    body = json.dumps({"accessToken": "mine", "envVars": {"MINE": "1"}})
    # The kernel's command line can hold no double quote.
    script = f"busybox wget -O- --post-data='{body}' http://127.0.0.1:49983/init"
    start = f"echo {b64(script)} | base64 -d | setpriv --reuid=1000 sh >/dev/console 2>&1"
    guest = start_vm(f"envd.start-command={start}", token=None)
    wait_until(lambda: "401" in guest.console(), what="the guest's own /init to be refused")
    assert guest.client.with_token("mine").get("/envs").status == 401

    assert guest.client.post("/init", json={"accessToken": "first"}).status == 204
    first, second = guest.client.with_token("first"), guest.client.with_token("second")
    assert "MINE" not in first.get("/envs").json()
    for _ in range(2):
        rotation = {"accessToken": "second", "entropy": b64(bytes(range(32)))}
        assert first.post("/init", json=rotation).status == 204
    assert (first.get("/envs").status, second.get("/envs").status) == (401, 200)


def test_without_guest_an_agent_leaves_the_machine_alone(guest):
    serve = ["envd", "serve", "--listen", "tcp://127.0.0.1:7001", "--allow-anonymous"]
    second = guest.client.start(serve)
    second.read_until(lambda output: b"listening" in output.stderr)
    before = clock(guest)
    calls = [(path, {}) for path in ("/freeze", "/unfreeze", "/fsfreeze", "/fsthaw")]
    calls += [
        ("/init", {"hyperloopIP": "192.0.2.97"}),
        ("/init", {"caBundle": certificate("second")}),
        ("/init", {"volumeMounts": [{"nfs_target": "127.0.0.1:/a", "path": "/mnt/a"}]}),
        ("/init", {"timestamp": rfc3339(before + 86400), "volumeMounts": []}),
    ]
    script = """for call in "$@"; do
        busybox wget -S -O- --post-data="${call#* }" "http://127.0.0.1:7001${call%% *}" 2>&1 |
        grep -m1 -o 'HTTP/1.1 ...'
    done"""
    words = [f"{path} {json.dumps(body)}" for path, body in calls]
    statuses = guest.sh(["sh", "-c", script, "sh", *words]).split()[1::2]
    guest.client.send_signal(second.pid)
    second.wait()
    assert statuses == ["412"] * 7 + ["204"]
    assert clock(guest) < before + 600
