"""Runs in the SDK's own virtualenv."""

import queue
import time
from urllib.request import urlopen

from sandbox import Sandbox
from sandbox.cmd import ProxyRequest
from sandbox.core import NotFoundError


def same(actual, expected):
    assert actual == expected, f"got {actual!r}, expected {expected!r}"


def commands(sandbox):
    run = sandbox.commands.run
    result = run(
        "sh", args=["-c", "whoami; echo $A $B; cat >&2; exit 3"], envs={"B": "2"}, stdin="in"
    )
    same((result["stdout"], result["stderr"], result["exit_code"]), ("root\n1 2\n", "in", 3))
    result = run("sleep", args=["300"], timeout_ms=200)
    same((result["exit_code"], result["error"]), (-1, "timed out; signal: killed"))

    live = []
    result = run("sh", args=["-c", "printf 雪; exit 4"], on_stdout=live.append, timeout_ms=60_000)
    same((live, result["stdout"], result["exit_code"]), (["雪"], "雪", 4))

    head = run("head", args=["-n", "1"], background=True)
    same([process["pid"] for process in sandbox.commands.list()], [head.pid])
    head.send_stdin("line\n")
    same(head.wait(), {"stdout": "line\n", "stderr": "", "pty": "", "exit_code": 0})
    same(head.kill(), False)

    terminal = sandbox.pty.create("sh", args=["-c", "read line; stty size"])
    sandbox.pty.resize(terminal.pid, {"cols": 132, "rows": 50})
    terminal.send_stdin("go\n")
    same(terminal.wait()["pty"], "go\r\n50 132\r\n")


def files(sandbox):
    same([sandbox.files.make_dir("/srv/site") for _ in range(2)], [True, False])
    same(sandbox.files.list("/srv/site"), [])
    events = queue.Queue()
    sandbox.files.watch_dir("/srv/site", events.put)

    sandbox.files.write("/srv/site/index.html", "<p>雪</p>")
    same(events.get(timeout=60)["name"], "index.html")
    sandbox.files.write_files([{"path": "/srv/site/a", "data": b"\xff\0"}])
    same(sandbox.files.rename("/srv/site/a", "/srv/site/b")["name"], "b")
    same(
        [(e["name"], e["size"]) for e in sandbox.files.list("/srv/site")],
        [("b", 2), ("index.html", 10)],
    )
    same(sandbox.files.read("/srv/site/index.html"), "<p>雪</p>")
    same(sandbox.files.read("/srv/site/b", format="bytes"), b"\xff\0")
    same(urlopen(sandbox.download_url("/srv/site/b")).read(), b"\xff\0")
    sandbox.files.remove("/srv/site/b")
    same(sandbox.files.exists("/srv/site/b"), False)


def ports(sandbox):
    sandbox.commands.run(
        "busybox", args=["httpd", "-f", "-p", "3000", "-h", "/srv/site"], background=True
    )
    while sandbox.proxy(ProxyRequest(port=3000)).status != 200:
        time.sleep(0.1)
    same(urlopen(sandbox.get_host(3000) + "index.html").read().decode(), "<p>雪</p>")


def code(sandbox):
    same(sandbox.run_code("x = 6; print('set')").logs.stdout, ["set\n"])
    same(sandbox.run_code("x * 7").text, "42")
    same(sandbox.run_code("1 / 0").error.name, "ZeroDivisionError")
    same(sandbox.run_code("echo $((6 * 7))", language="bash").logs.stdout, ["42\n"])


def lifecycle(sandbox):
    same([item["sandboxID"] for item in Sandbox.list(limit=1)], [sandbox.sandbox_id])
    same(sandbox.pause(), True)
    same(sandbox.get_info()["state"], "paused")
    same(sandbox.resume().files.read("/srv/site/index.html"), "<p>雪</p>")
    sandbox.delete()
    try:
        sandbox.get_info()
    except NotFoundError:
        return
    raise AssertionError("the sandbox outlived delete()")


created = Sandbox.create(
    "base",
    timeout=600,
    waitReady=True,
    autoResume=True,
    envs={"A": "1"},
    request_timeout_ms=200_000,
)
for stage in (commands, files, ports, code, lifecycle):
    stage(created)
print("done")
