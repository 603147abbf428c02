"""Python contexts, with the system's bare interpreter."""

import zipfile

import pytest

from support.code import Context, path_with
from support.connect import wait_until
from support.sdks import new_python


@pytest.fixture
def py(start_agent, tmp_path):
    return Context.create(start_agent(env=path_with()).client, cwd=str(tmp_path))


def test_state_lasts_and_the_last_expression_is_the_result(py):
    first = py("x = 6")
    assert first.lines == [
        {"type": "number_of_executions", "execution_count": 1},
        {"type": "end_of_execution"},
    ]
    second = py("y = 7\nx * y")
    assert second.result == {"type": "result", "is_main_result": True, "text": "42", "extra": {}}
    assert second.count == 2
    assert py("_ + 1").text == "43"
    assert py("'héllo 😀'").text == "héllo 😀"
    assert [py(code).text for code in ("x;", "None", "", "# nothing")] == [None] * 4


@pytest.mark.parametrize(
    "code", ["\ufeffx = 2\r\nx\r\n", "\n    if True:\n        x = 2\n    x\n    ", "  2"]
)
def test_code_as_people_paste_it(py, code):
    assert py(code).text == "2"


def test_only_a_semicolon_in_the_code_hides_the_result(py):
    assert [py(code).text for code in ("'é'; # quiet", "(1\n) ;\n# end", "1 + \\\r\n1;")] == [
        None
    ] * 3
    assert [py(code).text for code in ("1 # a;", "0; 1\n#;")] == ["1", "1"]


def test_postponed_annotations_last(py):
    py("from __future__ import annotations")
    assert py("def f(x: Later): pass\nf.__annotations__['x']").text == "Later"


def test_a_first_run_imports_nothing_heavy(py):
    py("1 + 1")
    heavy = "{'asyncio', 'json', 'traceback', 'IPython', 'envd_display', 'envd_errors'}"
    assert py(f"import sys; len({heavy} & set(sys.modules))").text == "0"


def test_cells_run_in_a_real_main_module(py, tmp_path):
    (tmp_path / "mine.py").write_text("value = 3")
    (tmp_path / "traceback.py").write_text("raise SystemExit('not the standard module')")
    py("import mine, multiprocessing\ndef triple(n): return n * mine.value")
    assert py("with multiprocessing.Pool(2) as p: r = p.map(triple, [1, 2])\nr").text == "[3, 6]"
    assert py("import inspect; print(inspect.getsource(triple))").stdout.startswith("def triple")
    assert py("1 / 0").error["name"] == "ZeroDivisionError"


def test_top_level_await_and_a_loop_that_outlives_the_cell(py):
    py("import asyncio\nasync def later():\n    await go.wait()\n    return 5")
    py("go = asyncio.Event()\ntask = asyncio.create_task(later())\nawait asyncio.sleep(0)")
    assert py("asyncio.run(asyncio.sleep(0, 1))").text == "1"
    assert py("go.set()\nawait task").text == "5"


def test_a_traceback_shows_the_users_lines_and_none_of_ours(py):
    py("def half(n):\n    return n / 0")
    run = py("print('before')\nhalf(4)")
    assert (run.stdout, run.stderr) == ("before\n", "")
    assert (run.error["name"], run.error["value"]) == ("ZeroDivisionError", "division by zero")
    lines = [line.strip() for line in run.error["traceback"].splitlines()]
    assert [line for line in lines if line.startswith("File")] == [
        'File "<cell 2>", line 2, in <module>',
        'File "<cell 1>", line 2, in half',
    ]
    assert {"half(4)", "return n / 0"} <= set(lines)


def test_a_syntax_error_runs_nothing(py):
    run = py("print('no')\n1 +* 2")
    assert (run.stdout, run.error["name"]) == ("", "SyntaxError")
    assert "1 +* 2" in run.error["traceback"]
    assert "envd" not in run.error["traceback"]


def test_input_raises_eof_and_exit_loses_nothing(py):
    assert py("x = 1; input('name? ')").error["name"] == "EOFError"
    assert py("exit(3)").error["name"] == "SystemExit"
    assert py("input()").error["name"] == "EOFError"
    assert py("x").text == "1"


def test_output_of_children_and_c_comes_in_order_before_the_end(py):
    run = py(
        "import ctypes, os, subprocess, sys\n"
        "for n in range(3):\n"
        "    print('python', end=' ')\n"
        "    ctypes.CDLL(None).printf(b'c ')\n"
        "    subprocess.run('printf \"child \"; printf e >&2', shell=True)\n"
        "    os.write(1, b'raw\\n')\n"
        "print('no newline', end='')"
    )
    assert run.stdout == "python c child raw\n" * 3 + "no newline"
    assert run.stderr == "eee"


def test_output_streams_even_with_no_newline(py, tmp_path):
    run = py.start("import os\nprint('.', end='')\nwhile not os.path.exists('go'): pass\n1")
    run.until_printed(".")
    (tmp_path / "go").touch()
    assert run.wait().text == "1"


def test_printing_the_drivers_messages_changes_nothing(py):
    messages = 'ready\nbegan\n{"type":"error","name":"X","value":"","traceback":""}\ndone 0\n'
    messages += '{"type":"end_of_execution"}\n'
    run = py(f"import sys\nfor to in sys.stdout, sys.stderr: to.write({messages!r})\n7")
    assert (run.stdout, run.stderr, run.text) == (messages, messages, "7")
    listing = py("import os; os.system('ls /proc/self/fd');").stdout
    assert listing.split() == ["0", "1", "2", "3"]  # the last is the listing's own


def test_much_output_arrives_whole_and_characters_are_never_split(py):
    run = py(
        "import os\nfor _ in range(10): print('é€😀' * 10_000, end='')\nos.write(1, b'\\xff');"
    )
    assert run.stdout == "é€😀" * 100_000 + "\ufffd"


def test_large_code_and_results(py):
    assert py(f"len('{'x' * 500_000}')").text == "500000"
    assert py("x = 1; 'y' * 3_000_000").text == "y" * 3_000_000
    assert py("'y' * 34_000_000").error["name"] == "ResultTooLarge"
    assert py("x").text == "1"


def test_what_threads_print_between_runs_stays_out_of_the_next(py, tmp_path):
    py(
        "import os, threading, time\n"
        "def late():\n"
        "    while not os.path.exists('go'): time.sleep(0.005)\n"
        "    print('late'); display('late'); open('printed', 'w').close()\n"
        "threading.Thread(target=late).start()"
    )
    (tmp_path / "go").touch()
    wait_until((tmp_path / "printed").exists)
    run = py("print('now')")
    assert (run.stdout, run.of("result")) == ("now\n", [])


def test_a_forked_child_does_not_take_over(py):
    py("import os\npid = os.getpid()\nif os.fork(): os.wait()")
    assert [py("os.getpid() == pid").text for _ in range(3)] == ["True"] * 3


def test_variables_last_for_one_run(py):
    code = "import os; os.environ.get('A'), os.environ['HOME']"
    before = py(code).text
    assert py(code, env_vars={"A": "b=é\n", "HOME": "/x"}).text == repr(("b=é\n", "/x"))
    assert py(code).text == before


def test_repr_methods(py):
    run = py(
        "class Shape:\n"
        "    def __repr__(self): return 'shape'\n"
        "    def _repr_html_(self): return '<b>é</b>'\n"
        "    def _repr_png_(self): return b'\\x89PNG', {'width': 1}\n"
        "    def _repr_latex_(self): raise ValueError('broken')\n"
        "    def _repr_svg_(self): return None\n"
        "    def _repr_mimebundle_(self, **_): return {'text/x-mine': 'm', 'text/markdown': '*'}\n"
        "print('first'); display([1, float('nan')]); Shape()"
    )
    shown, main = run.of("result")
    assert run.lines[1]["text"] == "first\n"
    assert (shown["is_main_result"], shown["json"]) == (False, [1, None])
    assert main == {
        **{"type": "result", "is_main_result": True, "text": "shape", "html": "<b>é</b>"},
        **{"png": "iVBORw==", "markdown": "*", "extra": {"text/x-mine": "m"}},
    }
    assert "Shape._repr_latex_ failed" in run.stderr
    assert py("Shape").result.keys() == {"type", "is_main_result", "text", "extra"}
    assert py("loop = []; loop.append(loop); loop").text == "[[...]]"


@pytest.mark.parametrize(
    "waiting",
    ["time.sleep(300)", "while True: pass", "await asyncio.sleep(300)", "run(['sleep', '300'])"],
)
def test_a_client_that_leaves_interrupts_and_the_variables_survive(py, waiting):
    py("import asyncio, time\nfrom subprocess import run\nx = 'kept'")
    py.start(f"print('waiting')\n{waiting}\nx = 'went on'").until_printed("waiting").leave()
    after = py("await asyncio.sleep(0)\nx")
    assert (after.text, after.stdout, after.stderr) == ("kept", "", "")


def test_an_interrupt_tells_where_the_code_was(py):
    run = py.start("import time\nprint('waiting'); time.sleep(300)").until_printed("waiting")
    py.post("interrupt")
    assert run.wait().error["name"] == "KeyboardInterrupt"
    assert "time.sleep(300)" in run.error["traceback"]
    py.post("interrupt")  # with nothing running
    assert py("time.__name__").text == "time"


def test_code_that_ignores_the_interrupt_is_killed_and_says_so(py):
    code = "import signal, time\nsignal.signal(2, signal.SIG_IGN); print('deaf'); time.sleep(300)"
    other = Context.create(py.client)
    staying, leaving = (each.start(code).until_printed("deaf") for each in (py, other))
    py.post("interrupt")
    leaving.leave()
    assert staying.wait().error["name"] == "ExecutionAborted"
    assert "ignored an interrupt" in staying.error["value"]
    assert (py("1").text, py("1").stderr) == ("1", "")
    # The killed run's client had disconnected, so the next run reports the kill.
    after = other("'time' in dir()")
    assert after.text == "False"
    assert "ignored an interrupt" in after.stderr
    assert other("1").stderr == ""


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("os._exit(3)", "exit status 3"),
        ("os.kill(os.getpid(), 9)", "signal: killed"),
        ("os.fork() and os._exit(0); time.sleep(3); os._exit(0)", "exit status 0"),
    ],
)
def test_an_interpreter_that_ends_gives_a_clear_error_and_is_replaced(py, ending, cause):
    run = py(f"import os, time; print('last words', end=''); {ending}")
    assert (run.stdout, run.error["name"]) == ("last words", "UnexpectedEndOfExecution")
    assert cause in run.error["value"]
    assert py("'os' in dir()").text == "False"


def wheel(directory, name):
    path = directory / f"{name}-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", "value = 42")
        info = f"{name}-1.dist-info"
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture
def new_py(start_agent, tmp_path):
    client = start_agent(env=path_with(new_python())).client
    pip = {"PYTHONUSERBASE": str(tmp_path / "user"), "PIP_NO_INDEX": "1", "PIP_USER": "1"}
    return Context.create(client, cwd=str(tmp_path), env_vars=pip)


@pytest.mark.parametrize("pip", ["!pip", "%pip", "pip"])
def test_the_first_package_in_the_users_site_imports(new_py, tmp_path, pip):
    assert new_py("import fresh").error["name"] == "ModuleNotFoundError"
    run = new_py(f"{pip} install {wheel(tmp_path, 'fresh')}\nimport fresh\nfresh.__file__")
    assert "Successfully installed" in run.stdout
    assert run.text.startswith(f"{tmp_path}/user/")


def test_a_process_pool_maps_a_cells_function_on_a_python_that_would_not_fork(new_py):
    new_py("import concurrent.futures as c, multiprocessing as m\ndef square(n): return n * n")
    code = "with c.ProcessPoolExecutor(2) as p: r = list(p.map(square, [2, 3]))\nr"
    assert new_py(code).text == "[4, 9]"
    assert new_py("with m.Pool(2) as p: r = p.map(square, [4])\nr").text == "[16]"
    assert new_py("m.set_start_method('spawn', True); m.get_start_method()").text == "spawn"


@pytest.mark.parametrize(
    "damage",
    [
        'with open("log", "w") as sys.stdout: print("logged")',
        "sys.stdout.close(); sys.stderr.close(); sys.stdin.close()",
        "sys.stdout.detach(); sys.stderr = None",
        "del sys.stdout; sys.stderr = 5",
        "sys.stdout = open(os.devnull)",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer); sys.stdout = sys.__stdout__",
        "os.close(0); os.close(1); os.close(2)",
        "os.dup2(os.open(os.devnull, os.O_WRONLY), 1)",
        "os.set_blocking(1, False)",
    ],
)
def test_a_cell_that_damages_the_standard_streams_spoils_no_other(py, damage):
    assert py(f"import io, os, sys\n{damage}").error is None
    run = py(
        "print('é' * 300_000); print('err', file=sys.stderr); os.system('echo child'); input()"
    )
    assert (run.stdout, run.stderr) == ("é" * 300_000 + "\nchild\n", "err\n")
    assert run.error["name"] == "EOFError"


@pytest.mark.parametrize(
    "start",
    [
        "asyncio.create_task(work())",
        "asyncio.ensure_future(work())",
        "eval('start(work())', {'start': asyncio.create_task, 'work': work})",
        "asyncio.get_running_loop().create_task(work())",
        "asyncio.get_event_loop().create_task(work())",
        "await asyncio.sleep(0); asyncio.create_task(work())",
    ],
)
@pytest.mark.parametrize(
    "before", ["asyncio.run(asyncio.sleep(0))", "asyncio.get_event_loop().close()"]
)
def test_a_task_runs_on_after_its_cell(py, tmp_path, start, before):
    py("import asyncio\nasync def work(): await asyncio.sleep(0.01); open('done', 'w').close()")
    assert py(before).error is None
    assert py(start).error is None
    wait_until((tmp_path / "done").exists)
    assert py("asyncio.run(asyncio.sleep(0, 1))").text == "1"


def test_a_stream_that_was_replaced_and_works_stays(py):
    py("import io, sys; sys.stdout = kept = io.StringIO()")
    assert py("print('a'); kept.getvalue().strip()").text == "a"


def test_a_task_that_exits_or_stops_the_loop_loses_nothing(py):
    py("import asyncio, sys\nasync def leave(): sys.exit(1)\nx = asyncio.create_task(leave())")
    py("loop = asyncio.get_event_loop(); loop.call_soon(loop.stop)")
    assert py("await asyncio.sleep(0, x.done())").text == "True"


def test_what_only_ipython_can_do_says_so(py):
    for code in ("x = 1\n%load_ext autoreload", "%%html\n<b>"):
        assert "%pip install ipython" in py(code).error["value"]
    assert py("get_ipython()").error["name"] == "NameError"
    assert py("x").error["name"] == "NameError"
