"""E2B's Python SDK from before July 2025, which rejects any field that it does not know."""

from checking import HOME, eventually, raises, same
from e2b import CommandExitException, FileType, NotFoundException, PtySize, Sandbox


def connect():
    return Sandbox(debug=True)


def check_commands(sandbox, _):
    same(sandbox.commands.run("whoami; pwd").stdout, f"user\n{HOME}\n")
    with raises(CommandExitException) as caught:
        sandbox.commands.run("echo problem >&2; exit 42")
    same((caught.error.exit_code, caught.error.stderr), (42, "problem\n"))


def check_background_commands(sandbox, _):
    handle = sandbox.commands.run("head -n 1", background=True)
    same([p.args[-1] for p in sandbox.commands.list() if p.pid == handle.pid], ["head -n 1"])
    other = sandbox.commands.connect(handle.pid)
    sandbox.commands.send_stdin(handle.pid, "line\n")
    same((handle.wait().stdout, other.wait().stdout), ("line\n", "line\n"))
    same(handle.kill(), False)


def check_terminal(sandbox, _):
    screen = bytearray()
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
    sandbox.pty.send_stdin(terminal.pid, b'echo "<$(stty size)>"; exit 0\n')
    same(terminal.wait(on_pty=screen.extend).exit_code, 0)
    assert b"<50 132>" in screen, screen


def check_files(sandbox, directory):
    same(sandbox.files.write(f"{directory}/a", "content").path, f"{directory}/a")
    same(sandbox.files.make_dir(f"{directory}/folder"), True)
    same(sandbox.files.rename(f"{directory}/a", f"{directory}/b").name, "b")
    (directory / "link").symlink_to("b")
    same(
        [(entry.name, entry.type) for entry in sandbox.files.list(str(directory))],
        [("b", FileType.FILE), ("folder", FileType.DIR), ("link", FileType.FILE)],
    )
    same(sandbox.files.exists(f"{directory}/b"), True)
    same(sandbox.files.read(f"{directory}/b"), "content")
    sandbox.files.remove(f"{directory}/b")
    with raises(NotFoundException):
        sandbox.files.read(f"{directory}/b")


def check_watch(sandbox, directory):
    events = []
    watch = sandbox.files.watch_dir(str(directory))
    (directory / "folder").mkdir()
    eventually(lambda: events.extend(watch.get_new_events()) or events)
    same([(event.type.value, event.name) for event in events], [("create", "folder")])
    watch.stop()
