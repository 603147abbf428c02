"""Jupyter kernels: Debian's for R, and ipykernel under other settings."""

import base64

import pytest

from support.code import Context, add_kernel, image_with, path_with
from support.connect import wait_until
from support.processes import state_of
from support.sdks import python_with


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    home = tmp_path_factory.mktemp("jupyter")
    add_kernel(home, "by-message", language="python", interrupt_mode="message")
    add_kernel(home, "other", language="Snake", env={"GREETING": "hi ${HOME}"})
    add_kernel(home, "broken", ["sh", "-c", "echo no licence >&2; exit 3"], language="broken")
    add_kernel(home, "gone", ["/no/such/kernel"], language="gone")
    with image_with("notebook", home) as client:
        yield client


@pytest.fixture
def r(client, tmp_path):
    context = Context.create(client, language="R", cwd=str(tmp_path))
    yield context
    client.request("DELETE", f"/contexts/{context.id}")


def test_r_keeps_state_and_gives_output_plots_and_errors(r, tmp_path):
    assert r("x <- 6").lines[1:] == [{"type": "end_of_execution"}]
    assert r("x * 7").of("result")[0]["text"] == "[1] 42"
    run = r("cat(getwd(), 'é'); message('note'); system('echo child')")
    assert (run.stdout, run.stderr.strip()) == (f"{tmp_path} échild\n", "note")
    assert "<table" in r("data.frame(a = 1:2)").of("result")[0]["html"]
    (plot,) = r("plot(1:3)").of("result")
    assert base64.b64decode(plot["png"]).startswith(b"\x89PNG")
    assert r("cat(nchar(readline('name? ')))").stdout == "0"
    assert "bad" in r("stop('bad')").error["value"]


def test_variables_last_for_one_run_in_r(r):
    code = "cat(Sys.getenv(c('A', 'HOME'), 'unset'))"
    before = r(code).stdout
    assert r(code, env_vars={"A": 'é"\\\n', "HOME": "/x"}).stdout == 'é"\\\n /x'
    assert r(code).stdout == before


def test_r_survives_an_interrupt_and_is_replaced_after_its_end(r):
    pid = r("x <- 1; cat(Sys.getpid())").stdout
    run = r.start("cat('waiting\\n'); flush.console(); Sys.sleep(300)").until_printed("waiting")
    r.post("interrupt")
    assert run.wait().error["name"] == "Interrupted"
    assert r("cat(x)").stdout == "1"
    r.post("restart")
    wait_until(lambda: state_of(pid) in (None, "Z"))
    assert r("tools::pskill(Sys.getpid(), 9)").error["name"] == "UnexpectedEndOfExecution"
    assert r("cat(exists('x'))").stdout == "FALSE"


def test_a_kernel_that_wants_a_message_for_an_interrupt(client):
    py = Context(client, language="by-message")
    py.start("import time; x = 1; print('waiting', flush=True); time.sleep(300)").until_printed(
        "waiting"
    ).leave()
    run = py("import os; os.system('echo once'); x, os.environ['A']", env_vars={"A": "b"})
    assert (run.text, run.stdout) == ("(1, 'b')", "once\n")
    assert py("'A' in os.environ").text == "False"


def test_a_kernel_is_found_by_its_language_and_says_what_it_cannot_do(client):
    snake = Context(client, language="snake")
    assert snake("import os; os.environ['GREETING']").text.startswith("hi /")
    assert "when its context is created" in snake("1", env_vars={"A": "b"}).error["value"]


@pytest.mark.parametrize(
    ("language", "status", "named"),
    [
        ("julia", 400, "install IJulia; the image's kernels are: broken, by-message, gone, ir"),
        ("broken", 500, "no licence"),
        ("gone", 400, "/no/such/kernel"),
        ("r\n", 200, ""),
        ("a b", 400, "cannot name a language"),
    ],
)
def test_a_kernel_that_is_missing_or_broken_is_named(client, language, status, named):
    answer = client.post("/execute", json={"code": "1", "language": language})
    assert (answer.status, named in answer.text) == (status, True), answer
    assert language not in [each["language"] for each in client.get("/contexts").json()]


def test_with_no_jupyter_client_or_no_python_it_says_what_to_install(start_agent, tmp_path):
    request = {"code": "1", "language": "r"}
    bare = start_agent(env=path_with(python_with("data-science"))).client
    assert "pip install jupyter-client" in bare.post("/execute", json=request).text
    empty = start_agent(env={"PATH": tmp_path}).client
    assert "install python3" in empty.post("/execute", json=request).text
