"""CrewAI's command and file tools, called as a crew calls them."""

import base64
import os
from pathlib import Path

from checking import EVERY_BYTE, eventually, raises, same
from crewai_tools import E2BExecTool, E2BFileTool
from e2b import CommandExitException, NotFoundException, TimeoutException


def connect():
    return os.environ["SANDBOX_ID"]


def check_a_sandbox_for_each_call(_, directory):
    tool = E2BExecTool(envs={"A": "1"}, metadata={"crew": "test"})
    answer = tool.run(command="echo $A $B; pwd >&2", cwd=str(directory), envs={"B": "雪"})
    same((answer["stdout"], answer["stderr"], answer["exit_code"]), ("1 雪\n", f"{directory}\n", 0))
    with raises(CommandExitException) as caught:
        tool.run(command="echo out; exit 3")
    same((caught.error.stdout, caught.error.exit_code), ("out\n", 3))


def check_a_persistent_sandbox(*_):
    tool = E2BExecTool(persistent=True)
    pid = int(tool.run(command="echo kept > note; sleep 300 & echo $!")["stdout"])
    same(tool.run(command=f"kill -0 {pid} && cat note")["stdout"], "kept\n")
    with raises(TimeoutException):
        tool.run(command="sleep 300", timeout=0.5)
    tool.close()
    eventually(lambda: not Path(f"/proc/{pid}").exists())


def check_files(_, directory):
    tool = E2BFileTool(persistent=True)
    path = f"{directory}/a/雪.bin"
    tool.run(action="write", path=path)
    same(tool.run(action="read", path=path)["content"], "")
    # Not "append": this SDK refuses to write the bytearray that it has read.
    tool.run(action="write", path=path, content=base64.b64encode(EVERY_BYTE).decode(), binary=True)
    content = tool.run(action="read", path=path, binary=True)["content"]
    same(base64.b64decode(content), EVERY_BYTE)
    same(tool.run(action="info", path=path)["size"], len(EVERY_BYTE))
    made = [tool.run(action="mkdir", path=f"{directory}/b")["created"] for _ in range(2)]
    same(made, [True, False])
    entries = tool.run(action="list", path=str(directory), depth=2)["entries"]
    same([entry["name"] for entry in entries], ["a", "雪.bin", "b"])
    tool.run(action="delete", path=f"{directory}/a")
    same(tool.run(action="exists", path=path)["exists"], False)
    with raises(NotFoundException):
        tool.run(action="read", path=path)
    tool.close()
