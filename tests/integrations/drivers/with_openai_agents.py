"""The calls that a SandboxAgent's runner and tools make on the E2B client of OpenAI Agents."""

import asyncio
import functools
import io
import json
import os
import re
from pathlib import Path

import e2b
from agents.extensions.sandbox.e2b import (
    E2BSandboxClient,
    E2BSandboxClientOptions,
    E2BSandboxSession,
    E2BSandboxSessionState,
)
from agents.sandbox import Manifest
from agents.sandbox.capabilities.tools import ExecCommandTool, WriteStdinTool
from agents.sandbox.entries import File, LocalDir
from agents.sandbox.errors import ExecTimeoutError, WorkspaceReadNotFoundError
from agents.sandbox.snapshot import LocalSnapshotSpec, NoopSnapshot
from checking import EVERY_BYTE, eventually, raises, same

loop = asyncio.Runner()


def connect():
    return E2BSandboxClient()


def in_loop(check):
    return functools.wraps(check)(lambda *arguments: loop.run(check(*arguments)))


async def create(client, directory, entries=None, snapshot=None, **options):
    """The `local` launcher shares this machine's files, so the root is not /workspace."""
    manifest = Manifest(root=f"{directory}/workspace", entries=entries or {})
    options = E2BSandboxClientOptions(**{"sandbox_type": "e2b"} | options)
    return await client.create(manifest=manifest, snapshot=snapshot, options=options)


async def resume(client, session):
    stored = json.dumps(client.serialize_session_state(session.state))
    return await client.resume(client.deserialize_session_state(json.loads(stored)))


async def call(tool, **arguments):
    return await tool.on_invoke_tool(None, json.dumps(arguments))


async def read_until(session, screen, text):
    """Polls a session of the shell tool, as a model does."""
    number = int(re.search(r"session ID (\d+)", screen)[1])
    async with asyncio.timeout(60):
        while text not in screen:
            screen += await call(WriteStdinTool(session=session), session_id=number)
    return screen


@in_loop
async def check_exec(client, directory):
    async with await create(client, directory, envs={"A": "雪"}) as session:
        done = await session.exec("echo $A; pwd >&2; exit 3")
        same((done.stdout.decode(), done.exit_code), ("雪\n", 3))
        same(done.stderr.decode(), f"{directory}/workspace\n")
        with raises(ExecTimeoutError):
            await session.exec("sleep 300", timeout=0.5)
        same(await session.running(), True)
    same(await session.running(), False)


@in_loop
async def check_the_code_interpreter_type(client, directory):
    async with await create(client, directory, sandbox_type="e2b_code_interpreter") as session:
        same((await session.exec("echo", "a b", shell=False)).stdout, b"a b\n")


@in_loop
async def check_a_manifest(client, directory):
    """An executable goes up through a command's stdin."""
    os.chdir(directory)
    (directory / "source").mkdir()
    (directory / "source/run").write_text("#!/bin/sh\ncat notes/a\n#" + "x" * 300_000)
    (directory / "source/run").chmod(0o755)
    entries = {"notes/a": File(content=b"hello"), "bin": LocalDir(src=Path("source"))}
    async with await create(client, directory, entries) as session:
        same((await session.exec("bin/run")).stdout, b"hello")


@in_loop
async def check_files(client, directory):
    async with await create(client, directory) as session:
        await session.mkdir("a/b", parents=True)
        await session.write(Path("a/雪"), io.BytesIO(EVERY_BYTE))
        same((await session.read(Path("a/雪"))).read(), EVERY_BYTE)
        same(await session.read_bounded(Path("a/雪"), max_bytes=3), b"\0\1\2")
        await session.apply_patch({"type": "create_file", "path": "a/c", "diff": "+one\n+two\n"})
        await session.apply_patch({"type": "update_file", "path": "a/c", "diff": "@@\n-one\n+1\n"})
        same((await session.read(Path("a/c"))).read(), b"1\ntwo")
        await session.rm("a/雪")
        same([Path(entry.path).name for entry in await session.ls("a")], ["b", "c"])
        with raises(WorkspaceReadNotFoundError):
            await session.read(Path("a/雪"))


@in_loop
async def check_the_shell_tool_in_the_background(client, directory):
    async with await create(client, directory) as session:
        tool = ExecCommandTool(session=session)
        waiting = "until [ -e go ]; do sleep 0.1; done; echo finished; exit 5"
        screen = await call(tool, cmd=waiting, yield_time_ms=250)
        await session.write(Path("go"), io.BytesIO())
        assert "finished" in await read_until(session, screen, "exited with code 5")

        screen = await call(tool, cmd="echo $$ > pid; echo up; exec sleep 300", yield_time_ms=250)
        await read_until(session, screen, "up\n")
        pid = int((await session.read(Path("pid"))).read())
        await session.pty_terminate_all()
        eventually(lambda: not Path(f"/proc/{pid}").exists())


@in_loop
async def check_the_shell_tool_on_a_terminal(client, directory):
    async with await create(client, directory) as session:
        command = 'echo "<$(stty size)>"; read line; echo "<$line>"'
        first = await call(ExecCommandTool(session=session), cmd=command, tty=True, yield_time_ms=1)
        screen = await read_until(session, first, "<24 80>")
        number = int(re.search(r"session ID (\d+)", screen)[1])
        stdin = functools.partial(call, WriteStdinTool(session=session), session_id=number)
        screen = await read_until(session, screen + await stdin(chars="typed\n"), "<typed>")
        await read_until(session, screen + await stdin(chars="exit 6\n"), "exited with code 6")


@in_loop
async def check_pause_on_exit_and_resume(client, directory):
    async with await create(client, directory, pause_on_exit=True) as first:
        pid = int((await first.exec("sleep 300 >/dev/null 2>&1 & echo $!")).stdout)
    sandbox_id = first.state.sandbox_id
    same((await e2b.AsyncSandbox.get_info(sandbox_id)).state, e2b.SandboxState.PAUSED)
    async with await resume(client, first) as second:
        same(second.state.sandbox_id, sandbox_id)
        same((await second.exec(f"kill {pid}")).exit_code, 0)
    await e2b.AsyncSandbox.kill(sandbox_id)


@in_loop
async def check_a_timeout_pauses_and_use_resumes(client, directory):
    async with await create(client, directory, timeout=3) as session:
        async with asyncio.timeout(60):
            info = functools.partial(e2b.AsyncSandbox.get_info, session.state.sandbox_id)
            while (await info()).state != e2b.SandboxState.PAUSED:
                await asyncio.sleep(0.1)
        same((await session.exec("echo awake")).stdout, b"awake\n")


@in_loop
async def check_a_workspace_moves_to_a_new_sandbox(client, directory):
    snapshot = LocalSnapshotSpec(base_path=directory / "snapshots")
    async with await create(client, directory, snapshot=snapshot) as first:
        await first.write(Path("kept"), io.BytesIO(EVERY_BYTE))
    (directory / "workspace").rename(directory / "gone")
    async with await resume(client, first) as second:
        assert second.state.sandbox_id != first.state.sandbox_id
        same((await second.read(Path("kept"))).read(), EVERY_BYTE)


@in_loop
async def check_a_workspace_that_the_user_could_not_make(client, directory):
    """As with /workspace on E2B, the file API makes it in a folder of root's."""
    os.chown(directory, 0, 0)
    state = E2BSandboxSessionState(
        sandbox_id=os.environ["SANDBOX_ID"],
        manifest=Manifest(root=f"{directory}/workspace", entries={"a/b": File(content=b"one\n")}),
        snapshot=NoopSnapshot(id="none"),
    )
    sandbox = await e2b.AsyncSandbox.connect(state.sandbox_id)
    session = E2BSandboxSession.from_state(state, sandbox=sandbox)
    await session.start()
    done = await session.exec("whoami >> a/b && cat a/b")
    same((done.stdout, done.exit_code), (b"one\nuser\n", 0))
    same((await session.exec("id", "-u", shell=False, user="root")).stdout, b"0\n")
