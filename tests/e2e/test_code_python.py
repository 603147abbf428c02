"""Python contexts, with the system's bare interpreter and with a data-science one."""

import base64

import pytest

from support.agent import Agent
from support.code import Context, path_with
from support.connect import wait_until
from support.sdks import python_with


@pytest.fixture
def py(start_agent, tmp_path):
    return Context.create(start_agent(env=path_with()).client, cwd=str(tmp_path))


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    settings = {"IPYTHONDIR": str(home), "MPLCONFIGDIR": str(home)}
    with Agent(env=path_with(python_with("data-science"))) as agent:
        yield Context.create(agent.client, cwd=str(home), env_vars=settings)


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
    assert "need IPython" in py("!ls").error["value"]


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
    # Nobody was there to be told, so the next run is.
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


def test_data_frames_come_as_html_and_data(rich):
    result = rich(
        "import numpy as np, pandas as pd\n"
        "pd.DataFrame({'n': [1.5, None], 'day': pd.to_datetime(['2020-01-02', None]), 3: [1, 2]})"
    ).result
    assert result["data"] == {"n": [1.5, None], "day": ["2020-01-02T00:00:00", None], "3": [1, 2]}
    assert "<table" in result["html"]
    assert "1.5" in result["text"]
    assert rich("{'a': np.arange(2), 'b': np.int8(1)}").result["json"] == {"a": [0, 1], "b": 1}


@pytest.mark.parametrize("column", ["range(5_000_000)", "['x' * 1000] * 40_000"])
def test_a_large_data_frame_still_shows(rich, column):
    run = rich(f"import pandas as pd; pd.DataFrame({{'a': {column}}})")
    assert "rows x 1 columns" in run.text
    assert "<table" in run.result["html"] and "data" not in run.result


@pytest.mark.parametrize(
    ("code", "figures"),
    [
        ("plt.plot([1, 2]); plt.show(); plt.bar([1], [2]); plt.show()", 2),
        ("plt.plot([1, 2]);", 1),
        ("figure, axes = plt.subplots()\nfigure", 1),
        ("plt.figure();", 0),
        ("%matplotlib inline\nplt.plot([1]); plt.show()", 1),
    ],
)
def test_each_figure_comes_once_as_png(rich, code, figures):
    rich("import matplotlib.pyplot as plt")
    run = rich(code)
    assert (run.error, run.stderr) == (None, "")
    images = [base64.b64decode(result["png"])[:4] for result in run.of("result")]
    assert images == [b"\x89PNG"] * figures
    assert rich("1").of("result") == [rich("1").result]


def test_images_and_ipythons_display(rich):
    assert "png" in rich("from PIL import Image; Image.new('L', (2, 2)).show()").of("result")[0]
    run = rich("from IPython import display as d\nd.display(d.HTML('<i>')); d.JSON({'a': 1})")
    assert (run.of("result")[0]["html"], run.result["json"]) == ("<i>", {"a": 1})


def test_magics_and_shell_escapes(rich):
    run = rich("word = 'hi'\n!echo $word; echo oops >&2")
    assert (run.stdout, run.stderr) == ("hi\n", "oops\n")
    assert rich("found = !echo a; echo b\nfound").result["json"] == ["a", "b"]
    timed = rich("%%time\nword * 2")
    assert (timed.text, "Wall time" in timed.stdout) == ("hihi", True)
    assert rich("%%bash\necho $((6 * 7))").stdout == "42\n"
    assert "nosuch" in rich("%nosuch").error["value"]
    assert "%time 1 / 0" in rich("\n%time 1 / 0").error["traceback"]
    assert rich("1 +* 2 % 3").error["name"] == "SyntaxError"
