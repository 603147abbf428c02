"""`envd mcp` under the official client."""

import base64
import os
import re
from pathlib import Path

import pytest

from support.code import image_with
from support.connect import wait_until
from support.mcp import McpClient
from support.processes import state_of


def variables_for(client):
    return {"ENVD_ADDRESS": client.address, "ENVD_ACCESS_TOKEN": client.token}


@pytest.fixture(scope="module")
def agent_client(tmp_path_factory):
    with image_with("data-science", tmp_path_factory.mktemp("home")) as client:
        yield client


@pytest.fixture(scope="module")
def shared_mcp(agent_client):
    with McpClient(variables_for(agent_client)) as client:
        yield client


@pytest.fixture
def mcp(shared_mcp, agent_client, tmp_path):
    settings = {"accessToken": agent_client.token, "defaultWorkdir": str(tmp_path)}
    assert agent_client.post("/init", json=settings).status == 204
    return shared_mcp


def saved_output(text):
    path = Path(re.search(r"/tmp/envd-output-\w+\.txt", text)[0])
    content = path.read_text()
    path.unlink()
    return content


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_tools_and_their_arguments_through_a_bridge(agent, bridge, mode, version):
    sandbox = bridge.register(agent)
    where = {"ENVD_ADDRESS": bridge.address, "ENVD_SANDBOX": sandbox.id}
    with McpClient(where | {"ENVD_ACCESS_TOKEN": sandbox.token}, mode) as mcp:
        tools = {tool["name"]: tool["inputSchema"] for tool in mcp.greeting["tools"]}
        assert mcp.greeting["version"] == version
        assert list(tools) == ["bash", "read", "write", "edit", "glob", "grep", "run_code"]
        assert tools["edit"]["required"] == ["file_path", "old_string", "new_string"]
        assert {"-i", "-A", "head_limit", "output_mode"} <= set(tools["grep"]["properties"])
        assert mcp("bash", command="echo hi") == "hi\n"


def test_files_are_written_found_read_and_edited_where_bash_runs(mcp, tmp_path):
    path = tmp_path / "src/a.py"
    assert mcp("write", file_path="src/a.py", content="one\ntwo é\n") == f"Wrote 11 bytes to {path}"
    assert mcp("glob", pattern="*.py") == mcp("grep", pattern="two") == f"{path}\n"
    content = mcp("grep", pattern="TWO", output_mode="content", **{"-i": True, "-B": 1})
    assert content == f"{path}-1-one\n{path}:2:two é\n"
    assert (
        mcp("grep", pattern="o", output_mode="count", glob="*.c,*.{h, py}", type="py")
        == f"{path}:2\n"
    )
    assert "1 occurrence" in mcp("edit", file_path=str(path), old_string="two", new_string="2")
    assert mcp("read", file_path="src/a.py", offset=2) == "     2\t2 é\n"
    assert mcp("bash", command="cat src/a.py >&2; echo out") == "one\n2 é\nout\n"
    assert "No file was searched" in mcp("grep", pattern="o", path="src", glob="src/*")
    assert "no results at this offset" in mcp("glob", pattern="*", offset=9)
    assert mcp("grep", pattern="three") == "No matches.\n"


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("bash", {}, "command is required"),
        ("bash", {"command": "echo no; exit 3"}, "no\n[exit code 3]"),
        ("bash", {"command": "kill -9 $$"}, "killed"),
        ("bash", {"command": "echo a; sleep 300", "timeout": 1500}, "run_in_background"),
        ("bash", {"command": "true", "timeout": 600_001}, "at most 600000"),
        ("read", {"file_path": "missing"}, "missing"),
        ("read", {"file_path": "/bin/true"}, "binary"),
        ("read", {"file_path": "f", "limit": "many"}, "'limit' must be an integer"),
        ("read", {"file_path": "f", "pages": "1"}, "pdftotext"),
        ("write", {"file_path": "f"}, "content is required"),
        ("write", {"file_path": "f/g", "content": ""}, "not a directory"),
        ("edit", {"file_path": "f", "old_string": "a"}, "new_string is required"),
        ("edit", {"file_path": "f", "old_string": "a", "new_string": ""}, "2 times"),
        ("grep", {"pattern": "a", "ignore_case": True}, "no field 'ignore_case'"),
        ("grep", {"pattern": "("}, "escape"),
        ("grep", {"pattern": "a", "output_mode": "all"}, "files_with_matches"),
        ("run_code", {"code": "1 / 0"}, "ZeroDivisionError"),
        ("run_code", {"code": "1", "language": "cobol"}, "install"),
        ("run_code", {"code": "while True: pass", "timeout": 200}, "longer timeout"),
    ],
)
def test_a_failure_is_a_tool_error_that_names_the_cause(mcp, tmp_path, tool, arguments, cause):
    (tmp_path / "f").write_text("a a")
    assert cause in mcp.fails(tool, **arguments)
    assert (tmp_path / "f").read_text() == "a a"


def test_a_sandbox_that_cannot_be_reached_is_a_tool_error(tmp_path):
    with McpClient({"ENVD_ADDRESS": f"unix://{tmp_path}/none"}) as mcp:
        assert "cannot reach the sandbox" in mcp.fails("bash", command="true")


@pytest.mark.parametrize("line", ["x" * 99, "\x01" * 99])
def test_long_answers_say_how_to_get_the_rest(mcp, tmp_path, line):
    (tmp_path / "long").write_text(f"{line}\n" * 5000)
    for tool, arguments in [
        ("read", {"file_path": "long"}),
        ("grep", {"pattern": ".", "output_mode": "content", "head_limit": 0}),
    ]:
        pages = [mcp(tool, **arguments)]
        while more := re.search(r"offset=(\d+)", pages[-1]):
            pages.append(mcp(tool, offset=int(more[1]), **arguments))
        assert (len(pages) > 2, "".join(pages).count(line)) == (True, 5000)
    for tool, arguments in [
        ("bash", {"command": "cat long; echo end"}),
        ("run_code", {"code": f"print(open({str(tmp_path / 'long')!r}).read() + 'end')"}),
    ]:
        text = mcp(tool, **arguments)
        assert text.startswith(line) and text.endswith("end\n")
        assert saved_output(text) == f"{line}\n" * 5000 + "end\n"

    (tmp_path / "wide").write_text(line * 5000 + "tail")
    command = re.search(r"run: (.*) \| head", mcp("read", file_path="wide"))[1]
    assert mcp("bash", command=f"{command} | tail -c 4") == "tail"


def test_a_command_in_the_background(mcp, tmp_path):
    command = "echo $#; echo waiting >/dev/stderr; sleep 300"
    started = mcp("bash", command=command, run_in_background=True)
    path = re.search(r"/tmp/\S+txt", started)[0]
    wait_until(lambda: "waiting" in mcp("read", file_path=path))
    mcp("bash", command=started.rpartition(": ")[2])
    wait_until(lambda: "exit code" in mcp("read", file_path=path))
    assert re.fullmatch(r"0\nwaiting\n.*\[exit code 143]\n", saved_output(started), re.DOTALL)


def test_cancelling_stops_the_work_and_calls_run_side_by_side(mcp, tmp_path):
    mcp.start("bash", command="setsid sleep 300 & echo $! > pid.new; mv pid.new pid; wait")
    mcp.start("run_code", code=f"x = 1; open('{tmp_path}/began', 'w')\nwhile True: pass")
    wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "began").exists())
    pid = mcp("bash", command="cat pid").strip()
    mcp.cancel()
    wait_until(lambda: state_of(pid) in (None, "Z"))
    assert mcp("run_code", code="x") == "1\n"


def test_figures_and_images_come_as_images(mcp, tmp_path):
    save = f"plt.savefig('{tmp_path}/a.png')"
    plot = mcp.call("run_code", code=f"import matplotlib.pyplot as plt; plt.bar([1], [2]); {save}")
    for result in (plot, mcp.call("read", file_path="a.png")):
        (image,) = result.images
        assert (image["mimeType"], base64.b64decode(image["data"])[:4]) == ("image/png", b"\x89PNG")
    noise = "import os, PIL.Image as I; I.frombytes('L', (999, 999), os.urandom(999**2))"
    assert "make it smaller" in mcp("run_code", code=noise)
    (tmp_path / "big.png").write_bytes(b"\x89PNG\0" + os.urandom(300_000))
    assert "smaller copy" in mcp.fails("read", file_path="big.png")
