"""Calls and options that only the newest release of E2B's Python SDK has."""

import hashlib

from checking import EVERY_BYTE, NO_SUCH_PID, raises, same
from e2b import CommandExitException, FileType, NotFoundException, PtySize
from e2b_flavours import Terminal, Watch, as_stream, stream_input
from e2b_flavours import connect as connect

DIGEST = f"{hashlib.sha256(EVERY_BYTE).hexdigest()}  -\n"


def check_close_stdin(sandbox, _):
    handle = sandbox.commands.run("sha256sum", background=True, stdin=True)
    handle.send_stdin(EVERY_BYTE)
    handle.close_stdin()
    same(handle.wait().stdout, DIGEST)
    with raises(NotFoundException):
        sandbox.commands.close_stdin(handle.pid)


def check_stream_input(sandbox, _):
    handle = sandbox.commands.run("sha256sum", background=True, stdin=True)
    pieces = [EVERY_BYTE[at : at + 10_000] for at in range(0, len(EVERY_BYTE), 10_000)]
    stream_input(sandbox.commands, handle.pid, pieces)
    sandbox.commands.close_stdin(handle.pid)
    same(handle.wait().stdout, DIGEST)
    with raises(NotFoundException):
        stream_input(sandbox.commands, NO_SUCH_PID, [b"x"])


def check_terminal_stream_input(sandbox, _):
    terminal = Terminal(sandbox.pty.create, PtySize(rows=24, cols=80))
    stream_input(sandbox.pty, terminal.pid, ["exit $((", "6 * 7))\n"])
    with raises(CommandExitException) as caught:
        terminal.wait()
    same(caught.error.exit_code, 42)


def check_another_shell(sandbox, _):
    same(sandbox.commands.run("echo $0", shell=["sh", "-c"]).stdout, "sh\n")
    with raises(CommandExitException, "no-such-shell") as caught:
        sandbox.commands.run("true", shell=["no-such-shell"])
    same(caught.error.exit_code, 127)


def check_character_split_across_events(sandbox, _):
    same(sandbox.commands.run(r"printf '\xe2\x82'; sleep 0.1; printf '\xac'").stdout, "€")


def check_upload_encodings(sandbox, directory):
    path = directory / "file"
    for data, options in [
        (EVERY_BYTE, {"use_octet_stream": True}),
        (EVERY_BYTE, {"gzip": True}),
        (as_stream([EVERY_BYTE[:7], EVERY_BYTE[7:]]), {}),
        (as_stream([EVERY_BYTE[:7], EVERY_BYTE[7:]]), {"gzip": True}),
    ]:
        same(sandbox.files.write(str(path), data, **options).type, FileType.FILE)
        same(sandbox.files.read(str(path), format="bytes", gzip=True), EVERY_BYTE)
        path.unlink()


def check_metadata(sandbox, directory):
    path = f"{directory}/file"
    same(sandbox.files.write(path, "x", metadata={"Author": "a b"}).metadata, {"author": "a b"})
    same(sandbox.files.get_info(path).metadata, {"author": "a b"})
    sandbox.files.write(path, "y")
    same(sandbox.files.get_info(path).metadata, None)


def check_symlinks(sandbox, directory):
    (directory / "link").symlink_to("/etc")
    [entry] = sandbox.files.list(str(directory))
    same((entry.type, entry.symlink_target_type), (FileType.SYMLINK, FileType.DIR))
    same((entry.symlink_target, entry.permissions), ("/etc", "Lrwxrwxrwx"))


def check_watch_with_entries(sandbox, directory):
    watch = Watch(sandbox, directory, include_entry=True, allow_network_mounts=True)
    (directory / "folder").mkdir()
    entry = watch.expect("create", "folder").entry
    same((entry.path, entry.type), (f"{directory}/folder", FileType.DIR))
    (directory / "folder").rmdir()
    same(watch.expect("remove", "folder").entry, None)
    watch.handle.stop()
