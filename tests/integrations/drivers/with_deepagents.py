"""The calls that deepagents' tools make on langchain-e2b's back ends."""

import asyncio
import os
from pathlib import Path

import e2b
from checking import EVERY_BYTE, HOME, eventually, same
from langchain_e2b import AsyncE2BSandbox, E2BSandbox


def connect():
    return E2BSandbox(sandbox=e2b.Sandbox.connect(os.environ["SANDBOX_ID"]), workdir=str(HOME))


def outcome(response):
    return response.output, response.exit_code


def check_create_and_kill(_, directory):
    sandbox = e2b.Sandbox.create(timeout=1800, envs={"A": "1"})
    backend = E2BSandbox(sandbox=sandbox, workdir=str(directory))
    same(outcome(backend.execute("echo $A; pwd")), (f"1\n{directory}\n", 0))
    same(e2b.Sandbox.kill(backend.id), True)
    assert backend.execute("true").exit_code != 0


def check_execute(backend, _):
    same(outcome(backend.execute("whoami; pwd")), (f"user\n{HOME}\n", 0))
    same(outcome(backend.execute("printf 雪; printf err >&2; exit 3")), ("雪\nerr", 3))
    same(outcome(backend.execute("cat")), ("", 0))
    same(backend.execute("no-such-program").exit_code, 127)
    same(len(backend.execute("yes | head -c 3000000").output), 3_000_000)


def check_a_timeout_kills_the_command(backend, directory):
    same(backend.execute(f"echo $$ > {directory}/pid; sleep 300", timeout=2).exit_code, 124)
    pid = int((directory / "pid").read_text())
    eventually(lambda: not Path(f"/proc/{pid}").exists())


def check_background(backend, _):
    pid = int(backend.execute("sleep 300 & echo $!", timeout=30).output)
    same(backend.execute(f"kill {pid}").exit_code, 0)


def check_file_tools(backend, directory):
    path = f"{directory}/src/雪 a.py"
    same(backend.write(path, "one\ntwo\ntwo\n").error, None)
    assert "already exists" in backend.write(path, "again").error
    assert "multiple" in backend.edit(path, "two", "2").error
    same(backend.edit(path, "two", "2", replace_all=True).occurrences, 2)
    same(backend.read(path, offset=1, limit=1).file_data["content"].strip(), "2")
    same(backend.ls(str(directory)).entries, [{"path": f"{directory}/src", "is_dir": True}])
    same(backend.grep("one", str(directory)).matches, [{"path": path, "line": 1, "text": "one"}])
    same([m["path"] for m in backend.glob("**/*.py", str(directory)).matches], ["src/雪 a.py"])
    same(Path(path).read_text(), "one\n2\n2\n")
    assert "not_found" in backend.read(f"{directory}/missing").error


def check_a_large_edit(backend, directory):
    """Its strings go up as temporary files."""
    old, new = "a" * 200_000, "b" * 200_000
    same(backend.write(f"{directory}/large", f"<{old}>").error, None)
    same(backend.edit(f"{directory}/large", old, new).occurrences, 1)
    same((directory / "large").read_text(), f"<{new}>")


def check_transfers(backend, directory):
    files = [(f"{directory}/deep/binary", EVERY_BYTE), (f"{directory}/empty", b"")]
    same([answer.error for answer in backend.upload_files(files)], [None, None])
    same([(a.path, a.content) for a in backend.download_files([p for p, _ in files])], files)
    same((directory / "deep/binary").stat().st_uid, 1000)
    same(backend.upload_files([(str(directory), b"x")])[0].error, "is_directory")
    answers = backend.download_files([f"{directory}/missing", str(directory)])
    same([answer.error for answer in answers], ["file_not_found", "is_directory"])


def check_async(_, directory):
    async def tour():
        sandbox = await e2b.AsyncSandbox.create()
        backend = AsyncE2BSandbox(sandbox=sandbox, workdir=str(directory))
        answers = await asyncio.gather(*(backend.aexecute(f"echo {n}; exit {n}") for n in range(8)))
        same(list(map(outcome, answers)), [(f"{n}\n", n) for n in range(8)])
        same((await backend.aexecute("sleep 300", timeout=1)).exit_code, 124)
        path = f"{directory}/notes/a.txt"
        same((await backend.awrite(path, "one")).error, None)
        same((await backend.aedit(path, "one", "two")).occurrences, 1)
        same((await backend.aread(path)).file_data["content"], "two")
        same((await backend.adownload_files([path]))[0].content, b"two")
        await sandbox.kill()

    asyncio.run(tour())
