"""Snapshots and forks, by E2B's Python SDK."""

import os
import time
import urllib.error
import urllib.request

from e2b import Sandbox

RANDOM = "head -c 16 /dev/urandom | od -An -tx1"


def token_of(sandbox):
    return sandbox.connection_config.sandbox_headers["X-Access-Token"]


def accepts(sandbox, token):
    url = f"{os.environ['E2B_API_URL']}/49983-{sandbox.sandbox_id}/envs"
    try:
        urllib.request.urlopen(urllib.request.Request(url, headers={"X-Access-Token": token}))
    except urllib.error.HTTPError as error:
        assert error.code == 401, error
        return False
    return True


def check_copies(parent, copies, pid):
    everyone = [parent, *copies]
    # First, since the more a guest does the more its generator would drift by itself.
    assert len({each.commands.run(RANDOM).stdout for each in copies}) == len(copies)
    for copy in copies:
        assert [accepts(copy, token_of(each)) for each in everyone] == [
            each is copy for each in everyone
        ]
        assert copy.files.read("before.txt") == "saved" and not copy.files.exists("after.txt")
        before, now = time.time(), float(copy.commands.run("date +%s.%N").stdout)
        assert before - 30 < now < time.time() + 30, now
        command = copy.commands.connect(pid)
        copy.commands.send_stdin(pid, f"{copy.sandbox_id}\n")
        assert command.wait().stdout == f"world {copy.sandbox_id}\n"
        assert copy.kill()


parent = Sandbox.create("base-tcp", envs={"WHO": "world"})
parent.files.write("before.txt", "saved")
pid = parent.commands.run("read x; echo $WHO $x", background=True, stdin=True, timeout=0).pid

# As if the snapshot were an hour old by the time it is restored.
parent.commands.run("date -s '-1 hour'", user="root")
snapshot = parent.create_snapshot("ready")
check_copies(parent, parent.fork(count=2), pid)

parent.files.write("after.txt", "not saved")
assert accepts(parent, token_of(parent)) and parent.kill()
assert Sandbox.list_snapshots().next_items() == [snapshot]
check_copies(parent, [Sandbox.create(snapshot.snapshot_id), Sandbox.create("ready")], pid)
assert Sandbox.delete_snapshot(snapshot.snapshot_id)
assert not Sandbox.delete_snapshot(snapshot.snapshot_id)
