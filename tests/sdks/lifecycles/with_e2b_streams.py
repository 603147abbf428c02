"""A command and a terminal across a snapshot and a fork, and pauses, by E2B's Python SDK."""

from concurrent.futures import ThreadPoolExecutor

from e2b import CommandExitException, PtySize, Sandbox

LOOP = """for i in $(seq 60); do
    echo $i; sleep 0.1
    while [ $i = 59 -a ! -e go ]; do sleep 0.1; done
done; exit 7"""


def outcome(handle, **handlers):
    try:
        return handle.wait(**handlers)
    except CommandExitException as failed:
        return failed


sandbox = Sandbox.create(timeout=900, request_timeout=300)
loop = sandbox.commands.run(LOOP, background=True, timeout=0)
terminal, screen = sandbox.pty.create(PtySize(rows=24, cols=80), timeout=0), bytearray()
with ThreadPoolExecutor() as pool:
    looping = pool.submit(outcome, loop)
    typing = pool.submit(outcome, terminal, on_pty=screen.extend)
    try:
        sandbox.pty.send_stdin(terminal.pid, b"n=$((6 * 7)); echo before$n\n")
        snapshot = sandbox.create_snapshot()
        [fork] = sandbox.fork()
        sandbox.files.write("go", "")
        sandbox.pty.send_stdin(terminal.pid, b"echo after$n; exit 5\n")
        result = looping.result(120)
        assert (result.stdout.split(), result.exit_code) == (list(map(str, range(1, 61))), 7), (
            result
        )
        assert typing.result(120).exit_code == 5
        assert (screen.count(b"before42"), screen.count(b"after42")) == (1, 1), screen
    finally:
        sandbox.kill()

fork.files.write("/dev/shm/note", "memory")
fork.pause()
assert Sandbox.connect(fork.sandbox_id).files.read("/dev/shm/note") == "memory"
fork.files.write("note", "disk")
fork.pause(keep_memory=False)
booted = Sandbox.connect(fork.sandbox_id)
assert booted.files.read("note") == "disk" and not booted.files.exists("/dev/shm/note")
assert booted.kill() and Sandbox.delete_snapshot(snapshot.snapshot_id)
