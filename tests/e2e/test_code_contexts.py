"""The context routes, the code port and `envd run-code`."""

import base64
import json
import subprocess

import pytest

from support.agent import ENVD, SANITIZED, clean_environment
from support.code import Context, path_with
from support.connect import Client, wait_until
from support.namespaces import needs_root, private_network, private_users
from support.processes import state_of


@pytest.fixture
def agent(start_agent):
    return start_agent(env=path_with())


def test_a_context_costs_nothing_until_it_is_used(agent, client):
    listed = client.get("/contexts").json()
    assert [context["language"] for context in listed] == ["python", "javascript"]
    python, javascript = (Context(client, context_id=context["id"]) for context in listed)
    javascript.post("restart")
    assert agent.children() == []
    nulls = {"context_id": None, "language": None, "env_vars": None}
    Context(client, **nulls)("x = 1")
    assert Context(client, language=" Python ")("x").text == "1"
    assert (python("x").text, len(agent.children())) == ("1", 1)
    python.post("restart")
    assert Context(client)("x").error["name"] == "NameError"
    assert client.get("/contexts").json() == listed


def test_create_list_restart_and_delete(agent, client, tmp_path):
    made = client.post("/contexts", json={"name": "one", "cwd": str(tmp_path)}).json()
    assert made == {"id": made["id"], "name": "one", "language": "python", "cwd": str(tmp_path)}
    assert made in client.get("/contexts").json()
    by_id, by_name = (Context(client, context_id=made[key]) for key in ("id", "name"))
    pid = by_id("import os; os.getpid()").text
    assert by_name("os.getcwd()").text == str(tmp_path)
    assert Context(client)("os").error["name"] == "NameError"

    by_name.post("restart")
    assert state_of(pid) is None
    run = by_id("'os' in dir()")
    assert (run.text, run.count, run.stderr) == ("False", 1, "")

    answer = client.request("DELETE", "/contexts/one")
    assert (answer.status, answer.text) == (200, "null")
    assert made not in client.get("/contexts").json()
    assert len(agent.children()) == 1


def test_runs_take_turns_and_one_that_leaves_the_queue_never_runs(client, tmp_path):
    py = Context.create(client, cwd=str(tmp_path))
    first = py.start(
        "import os, time\nseen = [1]\nwhile not os.path.exists('go'): time.sleep(0.01)"
    )
    # A queued run's response headers come only with its first keepalive, so use a raw socket.
    body = json.dumps({"code": "seen.append(2)", "context_id": py.id}).encode()
    leaving = client.dial()
    leaving.sendall(client.head("POST", "/execute", {"Content-Length": len(body)}) + body)
    assert Context(client)("'another context does not wait'").error is None
    leaving.close()
    last = py.start("seen + [3]").read_until(lambda run: run.of("keepalive"))
    (tmp_path / "go").touch()
    assert first.wait().error is None
    assert (last.wait().text, last.count) == ("[1, 3]", 2)


@pytest.mark.parametrize(
    ("method", "suffix", "name"),
    [("POST", "/restart", "ContextRestarting"), ("DELETE", "", "ExecutionAborted")],
)
def test_restart_and_delete_end_a_run_and_its_children(client, method, suffix, name):
    sh = Context.create(client, language="bash")
    run = sh.start("sleep 300 & echo $!; wait").until_printed("\n")
    assert client.request(method, f"/contexts/{sh.id}{suffix}").status == 200
    assert run.wait().error["name"] == name
    wait_until(lambda: state_of(run.stdout.strip()) in (None, "Z"))


def test_a_context_is_an_ordinary_command(client):
    py = Context.create(client, name="seen", env_vars={"OWN": "1"}, seccomp_profile="no-network")
    assert py("import os, socket; os.environ['OWN']").text == "1"
    assert py("socket.socket()").error["name"] == "PermissionError"
    (listed,) = client.call("List")["processes"]
    assert listed["tag"] == "code:seen"
    client.send_signal(listed["pid"])
    wait_until(lambda: state_of(listed["pid"]) is None)
    after = py("import socket; socket.socket()")
    assert after.error["name"] == "PermissionError"
    assert "signal: killed" in after.stderr


def test_a_new_interpreter_gets_the_variables_of_init(agent, client):
    assert (
        client.post("/init", json={"accessToken": agent.token, "envVars": {"A": "b"}}).status == 204
    )
    assert Context(client, language="bash")("echo $A").stdout == "b\n"


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        ("/execute", {"code": "1", "language": "cobol"}, 400, "'cobol'"),
        ("/execute", {"code": "1", "language": "bash", "context_id": "x"}, 400, "not both"),
        ("/execute", {"code": "1", "context_id": "nosuch"}, 404, "nosuch"),
        ("/execute", {}, 400, "code"),
        ("/execute", {"code": 1}, 400, "code"),
        ("/execute", {"code": "\0", "language": "bash"}, 400, "NUL"),
        ("/execute", {"code": "", "language": "bash", "env_vars": {"a;b": ""}}, 400, "a;b"),
        ("/execute", {"code": "", "env_vars": {"A": "\0"}}, 400, "NUL"),
        ("/contexts", {"language": "cobol"}, 400, "'cobol'"),
        ("/contexts", {"name": "a/b"}, 400, "a/b"),
        ("/contexts", {"cwd": "/no/such"}, 400, "/no/such"),
        ("/contexts", {"seccomp_profile": "nosuch"}, 400, "nosuch"),
        ("/contexts/nosuch/restart", {}, 404, "nosuch"),
    ],
)
def test_bad_requests_name_the_cause(agent, client, path, body, status, named):
    answer = client.post(path, json=body)
    assert (answer.status, answer.headers.get_content_type()) == (status, "text/plain")
    assert named in answer.text
    assert agent.children() == []
    assert path == "/execute" or len(client.get("/contexts").json()) == 2  # the defaults


def test_names_are_unique_and_contexts_are_limited(start_agent):
    client = start_agent("--max-contexts", "2").client
    # The default contexts count towards the limit only once they are used.
    assert len(client.get("/contexts").json()) == 2
    Context.create(client, language="bash", name="a")
    assert client.post("/contexts", json={"name": "a"}).status == 409
    Context.create(client, language="bash")
    answer = client.post("/execute", json={"code": "1"})
    assert (answer.status, "limit of 2" in answer.text) == (429, True)


@pytest.mark.parametrize(
    ("language", "program"), [("python", "python3"), ("js", "node"), ("bash", "bash")]
)
def test_a_missing_or_broken_interpreter_is_named(start_agent, tmp_path, language, program):
    client = start_agent(env={"PATH": tmp_path}).client
    for path in ("/execute", "/contexts"):
        answer = client.post(path, json={"code": "1", "language": language})
        assert (answer.status, f"needs '{program}'" in answer.text) == (500, True), answer
    (tmp_path / program).write_text("#!/bin/sh\necho no license >&2; exit 9")
    (tmp_path / program).chmod(0o755)
    answer = client.post("/execute", json={"code": "1", "language": language})
    assert answer.text == f"'{program}' failed to start (exit status 9): no license"


def test_a_reader_that_stalls_holds_little_memory_and_is_given_up_on(start_agent):
    agent = start_agent("--max-dead-reader-time", "1s")
    sh = Context(agent.client, language="bash")
    sh("kept=yes")
    before = agent.peak_rss()
    stalled = sh.start("yes")
    assert sh("echo $kept").stdout == "yes\n"
    assert SANITIZED or agent.peak_rss() - before < 16 << 20
    stalled.leave()


def test_nothing_leaks(agent, client):
    def cycle():
        sh = Context.create(client, language="bash")
        sh("exit")
        sh.start("echo in; sleep 300").until_printed("in").leave()
        client.request("DELETE", f"/contexts/{sh.id}")

    cycle()
    before = agent.fd_count()
    for _ in range(10):
        cycle()
    wait_until(lambda: agent.fd_count() <= before and not agent.children())


def test_the_routes_need_the_token(client):
    unauthenticated = client.with_token(None)
    assert unauthenticated.post("/execute", json={"code": "1"}).status == 401
    assert unauthenticated.get("/contexts").status == 401


def test_the_code_port_serves_the_contexts_and_nothing_else(agent, client, bridge):
    sandbox = bridge.register(agent)
    port = sandbox.port(49999)
    assert port.get("/health").text == '"OK"'
    Context(port)("import time; x = 1")
    assert Context(client)("x").text == "1"
    Context(port).start("print('in'); time.sleep(300)").until_printed("in").leave()
    assert Context(port)("x").text == "1"
    for path in ("/envs", "/files?path=/etc/passwd", "/tunnel?port=1"):
        assert port.get(path).status == 404
    assert sandbox.port(49999, token=None).get("/contexts").status in (401, 403)


@needs_root
def test_contexts_belong_to_users_and_the_code_port_to_the_default_one(
    start_agent, bridge, tmp_path
):
    (tmp_path / "passwd").write_text("root:x:0:0::/:/bin/sh\nann:x:4321:4321::/tmp:/bin/sh\n")
    (tmp_path / "group").write_text("root:x:0:\nann:x:4321:\n")
    agent = start_agent(prefix=private_users(tmp_path / "passwd", tmp_path / "group"))
    port = bridge.register(agent, defaultUser="ann").port(49999)
    root = agent.client.as_user("root")
    assert Context(root, language="bash")("id -u").stdout == "0\n"
    run = Context(agent.client, language="bash")("id -u; pwd; echo e >/dev/stderr")
    assert (run.stdout, run.stderr) == ("4321\n/tmp\n", "e\n")

    assert Context(port.as_user("root"), language="bash")("id -u").stdout == "4321\n"
    of_root, of_ann, *roots_defaults = root.get("/contexts").json()
    shown = port.get("/contexts").json()
    assert [each for each in (of_root, of_ann, *roots_defaults) if each in shown] == [of_ann]
    assert port.post("/execute", json={"code": "", "context_id": of_root["id"]}).status == 404


@needs_root
@pytest.mark.parametrize(("uid", "status"), [(0, 501), (4321, 200)])
def test_only_a_server_of_the_agents_uid_takes_the_code_port(start_agent, bridge, uid, status):
    agent = start_agent(prefix=private_network(), tcp=False, env=path_with())
    server = (
        f"import os, http.server as h; os.setuid({uid})\n"
        "server = h.socketserver.TCPServer(('127.0.0.1', 49999), h.BaseHTTPRequestHandler)\n"
        "print('up', flush=True); server.serve_forever()"
    )
    with agent.client.start(["python3", "-c", server]) as stream:
        stream.read_until(lambda output: output.stdout)
        assert bridge.register(agent).port(49999).get("/contexts").status == status


def test_code_listen_asks_peers_on_this_machine_for_the_token(start_agent):
    agent = start_agent("--code-listen", "tcp://127.0.0.1:0")
    (entry,) = wait_until(lambda: agent.logged("listening for code"))
    local = Client(entry["address"])
    assert local.get("/health").text == '"OK"'
    assert local.post("/execute", json={"code": "1"}).status == 401
    assert Context(local.with_token(agent.token), language="bash")("echo in").stdout == "in\n"
    assert local.with_token(agent.token).get("/envs").status == 404


@pytest.fixture
def run_code(agent, tmp_path):
    def run(*arguments, stdin=""):
        env = clean_environment({"ENVD_ADDRESS": agent.address, "ENVD_ACCESS_TOKEN": agent.token})
        command = [ENVD, "run-code", *arguments]
        done = subprocess.run(
            command, env=env, cwd=tmp_path, input=stdin, capture_output=True, text=True
        )
        return done.returncode, done.stdout, done.stderr

    return run


def test_the_cli_prints_output_values_and_errors(run_code):
    assert run_code("import sys; x = 6; print('é', file=sys.stderr)") == (0, "", "é\n")
    assert run_code(stdin="print('out')\nx * 7") == (0, "out\n42\n", "")
    code, stdout, stderr = run_code("1 / 0")
    assert (code, stdout, stderr.splitlines()[-1]) == (1, "", "ZeroDivisionError: division by zero")
    lines = [json.loads(line) for line in run_code("--json", "{'a': [x]}")[1].splitlines()]
    assert lines[1]["json"] == {"a": [6]}
    code, _, stderr = run_code("-l", "cobol", "1")
    assert (code, "'cobol'" in stderr) == (125, True)


def test_the_cli_has_named_shells(run_code, tmp_path):
    assert run_code("-l", "bash", "-c", "build", "cd /usr") == (0, "", "")
    assert run_code("-c", "build", "-e", "A=b=c", "echo $PWD $A; (exit 7)") == (7, "/usr b=c\n", "")
    (tmp_path / "Saved.SH").write_bytes(b"\xef\xbb\xbfecho one\r\necho two\r\n")
    assert run_code("-f", "Saved.SH") == (0, "one\ntwo\n", "")


def test_the_clis_timeout_interrupts(run_code):
    run_code("import time; x = 1")
    assert run_code("--timeout", "200ms", "time.sleep(300)")[0] == 124
    assert run_code("x") == (0, "1\n", "")


def test_the_cli_saves_images_and_overwrites_nothing(run_code, tmp_path):
    (tmp_path / "result-1.png").write_text("mine")
    png = base64.b64encode(b"\x89PNG").decode()
    assert run_code("--save", ".", f"display({{'image/png': '{png}'}}, raw=True)")[0] == 0
    assert (tmp_path / "result-1.png").read_text() == "mine"
    assert (tmp_path / "result-2.png").read_bytes() == b"\x89PNG"
