"""Runs in a virtualenv with crewai-tools, and calls its E2B tools directly, with no model.

The SDK that it pins sends run_code to https://49999-<id>.<domain> whatever E2B_SANDBOX_URL says.
The resolver here stands in for wildcard DNS and port 443, and refuses every other name.
"""

import os
import socket

resolve = socket.getaddrinfo


def resolve_to_bridge(host, _port, *rest, **named):
    if host != "127.0.0.1" and not host.endswith(os.environ["E2B_DOMAIN"]):
        raise socket.gaierror(f"this test may not reach {host}")
    return resolve("127.0.0.1", os.environ["BRIDGE_PORT"], *rest, **named)


socket.getaddrinfo = resolve_to_bridge

from crewai_tools import E2BExecTool, E2BFileTool, E2BPythonTool  # noqa: E402
from e2b import Sandbox  # noqa: E402

# By default each call has a sandbox of its own.
assert E2BExecTool().run(command="echo $A", envs={"A": "a"})["stdout"] == "a\n"

python = E2BPythonTool(persistent=True)
python.run(code="import sys; x = 6")
answer = python.run(code="print('out'); print('err', file=sys.stderr); x * 7")
assert ("".join(answer["stdout"]), "".join(answer["stderr"])) == ("out\n", "err\n"), answer
assert (answer["text"], answer["error"]) == ("42", None), answer
assert python.run(code="1 / 0")["error"]["name"] == "ZeroDivisionError"
assert python.run(code="echo $((6 * 7))", language="bash")["stdout"] == ["42\n"]

notes = os.path.abspath("notes")
(running,) = Sandbox.list().next_items()
files = E2BFileTool(sandbox_id=running.sandbox_id)
files.run(action="write", path=f"{notes}/a.txt", content="one two")
assert files.run(action="read", path=f"{notes}/a.txt")["content"] == "one two"
assert [entry["name"] for entry in files.run(action="list", path=notes)["entries"]] == ["a.txt"]
assert python.run(code=f"open('{notes}/a.txt').read()")["text"] == "one two"
files.run(action="delete", path=notes)
assert not files.run(action="exists", path=notes)["exists"]
python.close()
print("passed")
