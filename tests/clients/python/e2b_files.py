"""Files and watches, in every release of E2B's Python SDK from 2.0."""

import io
import json
import os
from pathlib import Path

from checking import EVERY_BYTE, HOME, ODD_NAMES, USER, fetch, raises, same
from e2b import AuthenticationException, FileType, InvalidArgumentException, NotFoundException
from e2b_flavours import Watch, read_all
from e2b_flavours import connect as connect


def check_write_and_read(sandbox, directory):
    path = directory / "new/parents/雪.txt"
    written = sandbox.files.write(str(path), "snow 雪\n")
    same((written.name, written.path), ("雪.txt", str(path)))
    same(path.read_text(), "snow 雪\n")
    same(sandbox.files.read(str(path)), "snow 雪\n")

    sandbox.files.write(str(path), "")
    same(sandbox.files.read(str(path)), "")


def check_binary_content(sandbox, directory):
    for name, data in [("bytes", EVERY_BYTE), ("file", io.BytesIO(EVERY_BYTE))]:
        path = f"{directory}/{name}"
        sandbox.files.write(path, data)
        same(sandbox.files.read(path, format="bytes"), EVERY_BYTE)
        same(read_all(sandbox.files.read(path, format="stream")), EVERY_BYTE)


def check_write_files(sandbox, directory):
    contents = {f"{directory}/a": "first", f"{directory}/deep/雪 b": "second"}
    written = sandbox.files.write_files([{"path": p, "data": d} for p, d in contents.items()])
    same([entry.path for entry in written], list(contents))
    same({path: Path(path).read_text() for path in contents}, contents)


def check_odd_names(sandbox, directory):
    for name in ODD_NAMES:
        same(sandbox.files.write(f"{directory}/{name}", name).name, name)
        same(sandbox.files.read(f"{directory}/{name}"), name)
    same([entry.name for entry in sandbox.files.list(str(directory))], sorted(ODD_NAMES))


def check_paths_and_owners_as_root(sandbox, directory):
    same(sandbox.files.write("notes/a.txt", "mine").path, f"{HOME}/notes/a.txt")
    same(sandbox.files.read("~/notes/a.txt"), "mine")
    same([(HOME / name).stat().st_uid for name in ("notes", "notes/a.txt")], [1000, 1000])

    sandbox.files.write(f"{directory}/file", "", user="root")
    sandbox.files.make_dir(f"{directory}/folder", user="root")
    same([(e.owner, e.group) for e in sandbox.files.list(str(directory))], [("root", "root")] * 2)


def check_read_and_write_failures(sandbox, directory):
    with raises(NotFoundException, f"path '{directory}/missing' does not exist"):
        sandbox.files.read(f"{directory}/missing")
    with raises(InvalidArgumentException, "is a directory"):
        sandbox.files.read(str(directory))
    with raises(InvalidArgumentException, "is a directory"):
        sandbox.files.write(str(directory), "x")
    with raises(AuthenticationException, "stranger"):
        sandbox.files.write(f"{directory}/a", "x", user="stranger")


def check_get_info(sandbox, directory):
    path = directory / "a.txt"
    sandbox.files.write(str(path), "twelve bytes")
    os.utime(path, (1_700_000_000, 1_700_000_000))
    info = sandbox.files.get_info(str(path))
    same((info.name, info.path, info.type), ("a.txt", str(path), FileType.FILE))
    same((info.size, info.mode, info.permissions, info.owner), (12, 0o644, "-rw-r--r--", USER))
    same(info.modified_time.strftime("%F %T"), "2023-11-14 22:13:20")

    (directory / "link").symlink_to("a.txt")
    same(sandbox.files.get_info(f"{directory}/link").symlink_target, str(path))
    with raises(NotFoundException):
        sandbox.files.get_info(f"{directory}/missing")


def check_list(sandbox, directory):
    (directory / "b/c").mkdir(parents=True)
    for name in (".hidden", "b/c/deep", "z"):
        (directory / name).touch()

    def listed(**options):
        entries = sandbox.files.list(str(directory), **options)
        return [(os.path.relpath(entry.path, directory), entry.type.value) for entry in entries]

    same(listed(), [(".hidden", "file"), ("b", "dir"), ("z", "file")])
    same(listed(depth=2), [(".hidden", "file"), ("b", "dir"), ("b/c", "dir"), ("z", "file")])
    with raises(NotFoundException):
        sandbox.files.list(f"{directory}/missing")
    with raises(InvalidArgumentException):
        sandbox.files.list(f"{directory}/z")


def check_make_dir_exists_and_remove(sandbox, directory):
    path = f"{directory}/a/b"
    same(sandbox.files.exists(path), False)
    same([sandbox.files.make_dir(path), sandbox.files.make_dir(path)], [True, False])
    same((sandbox.files.exists(path), sandbox.files.list(path)), (True, []))
    same(sandbox.files.get_info(path).permissions, "drwxr-xr-x")

    sandbox.files.write(f"{path}/file", "x")
    with raises(InvalidArgumentException):
        sandbox.files.make_dir(f"{path}/file")
    for _ in range(2):
        sandbox.files.remove(f"{directory}/a")
        same(list(directory.iterdir()), [])


def check_rename(sandbox, directory):
    (directory / "old").write_text("content")
    moved = sandbox.files.rename(f"{directory}/old", f"{directory}/sub/new")
    same((moved.name, moved.path, moved.size), ("new", f"{directory}/sub/new", 7))
    same((directory / "sub/new").read_text(), "content")
    with raises(NotFoundException):
        sandbox.files.rename(f"{directory}/old", f"{directory}/other")


def check_watch(sandbox, directory):
    watch = Watch(sandbox, directory)
    sandbox.commands.run("echo x > a; chmod 600 a; mv a b; rm b", cwd=str(directory))
    watch.expect("remove", "b")
    same(
        [f"{event.type.value} {event.name}" for event in watch.events],
        ["create a", "write a", "chmod a", "rename a", "create b", "remove b"],
    )
    sandbox.files.write(f"{directory}/uploaded", "x")
    watch.expect("write", "uploaded")
    watch.handle.stop()


def check_recursive_watch(sandbox, directory):
    watch = Watch(sandbox, directory, recursive=True)
    sandbox.commands.run("mkdir -p x/y; touch x/y/z", cwd=str(directory))
    watch.expect("create", "x/y/z")
    watch.handle.stop()


def check_watch_failures(sandbox, directory):
    with raises(NotFoundException):
        Watch(sandbox, directory / "missing")
    with raises(InvalidArgumentException):
        Watch(sandbox, "/etc/passwd")


def check_signed_urls(sandbox, directory):
    path = f"{directory}/a b+雪.txt"
    same(fetch(sandbox.upload_url(path, use_signature_expiration=600), b"signed")[0], 200)
    same(fetch(sandbox.download_url(path)), (200, b"signed"))
    same(fetch(sandbox.download_url(path, user=USER)), (200, b"signed"))
    same(fetch(sandbox.download_url(path), b"a read signature cannot write")[0], 401)

    status, body = fetch(sandbox.download_url(path, use_signature_expiration=-600))
    same(
        (status, json.loads(body)), (401, {"code": 401, "message": "signature is already expired"})
    )
