"""The same cells in a real ipykernel and in our driver, with IPython and without."""

import pytest

from support.code import Context, add_kernel, image_with

# Each is a notebook: its cells run in turn.
WITH_OR_WITHOUT_IPYTHON = {
    "shell": ["w = 'hi'\n!echo $w {w * 2} '$w'", "!echo $HOME", "!exit 3\n_exit_code"],
    "shell in a block": ["def f(n):\n    !echo {n}\nf(1)", "for n in 1, 2:\n  !echo $n \\\n  x"],
    "shell with odd quotes": ["!echo \"it's\" # (\n!echo a | awk '{print $1}'"],
    "captured lines": ["found = !echo a; echo b\nlist(found)"],
    "not magics": ["!true\ns = '''\n!a\n%b'''\nn = (7\n% 4)\nn != 1, s"],
    "directory": ["%mkdir -p sub\n%cd sub\nhere = %pwd\n%cd ..\nhere"],
    "variables": ["%env A=b c", "import os; os.environ['A']", "%env A"],
    "scripts": ["%%bash\necho $((6 * 7))", "%%sh\nexit 1"],
    "file": ["!rm -f f", "%%writefile f\none", "%%writefile -a f\ntwo\n", "open('f').read()"],
    "silence": ["%%capture\nprint('no')\n!echo no\nx = 1", "x"],
    "wide frames": [
        "import pandas; print(pandas.DataFrame({f'column_{n}': [n] for n in range(12)}))"
    ],
    "underscore": ["from gettext import gettext as _\n1", "_('a')"],
    "updates": ["display(1, display_id=True).update(2)"],
    "settings": ["%matplotlib inline\n%config InlineBackend.figure_format = 'retina'\n1"],
    "tasks": [
        "import asyncio\nasync def five(): return 5\ntask = asyncio.create_task(five())",
        "await task",
    ],
    "nested loops": [
        "import asyncio, nest_asyncio; nest_asyncio.apply()",
        "await asyncio.sleep(0); asyncio.run(asyncio.sleep(0, 2))",
        "asyncio.run(asyncio.sleep(0, 3))",
    ],
}
WITH_IPYTHON = {
    "events": [
        "seen = []\n"
        "for name in 'pre_execute', 'pre_run_cell', 'post_execute', 'post_run_cell':\n"
        "    get_ipython().events.register(name, lambda *_, name=name: seen.append(name))",
        "1 / 0",
        "print(seen)",
    ],
    "events from an import": [
        "from IPython import get_ipython as g\n"
        "g().events.register('post_run_cell', lambda r: print(r.info.raw_cell[:4], r.success))",
        "1 / 0",
    ],
    "events from a module": [
        "open('ext.py', 'w').write("
        '\'import IPython as I; I.get_ipython().events.register("post_run_cell", '
        "lambda r: print(r.result))');",
        "import ext; 4",
        "5",
    ],
    "autoreload": [
        "%load_ext autoreload\n%autoreload 2",
        "import os; open('m.py', 'w').write('n = 1'); os.utime('m.py', (1, 1)); import m; m.n",
        "open('m.py', 'w').write('n = 22');",
        "m.n",
    ],
    "history": ["1 + 1", "%pwd\n3", "4", "print(In[1], Out[2], _, __, _i, len(In))"],
    "input transformers": [
        "get_ipython().input_transformers_post.append(lambda l: [x.replace('7', '8') for x in l])",
        "7",
    ],
    "every expression": ["get_ipython().ast_node_interactivity = 'all'", "1\n2"],
    "formatters": [
        "class A:\n  def _repr_pretty_(self, p, _): p.text('pretty')",
        "get_ipython().display_formatter.formatters['text/html'].for_type(A, lambda _: '<b>');",
        "A()",
    ],
    "capture": ["%%capture out\nprint(1); display(2)", "out.stdout, len(out.outputs)"],
    "prompts": [">>> x = 1\n>>> x"],
    "names": ["a = 1", "%who", "%reset -f", "a"],
    "display": ["from IPython.display import HTML, display\ndisplay(HTML('<i>')); HTML('<b>')"],
}


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    home = tmp_path_factory.mktemp("full")
    add_kernel(home, "real", language="python")
    with image_with("data-science", home, ipython=True) as client:
        yield client


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    with image_with("data-science", tmp_path_factory.mktemp("bare")) as client:
        yield client


def transcript(client, language, cells, directory):
    context = Context.create(client, language=language, cwd=str(directory))
    runs = [context(cell) for cell in cells]
    client.request("DELETE", f"/contexts/{context.id}")
    return [
        (
            run.stdout.replace("\r\n", "\n"),  # ipykernel runs a command on a terminal
            [
                (each.get("text"), each.get("html"), each["is_main_result"])
                for each in run.of("result")
            ],
            run.error and run.error["name"],
        )
        for run in runs
    ]


@pytest.mark.parametrize("name", [*WITH_OR_WITHOUT_IPYTHON, *WITH_IPYTHON])
def test_cells_do_what_they_do_in_ipykernel(full, bare, tmp_path, name):
    cells = (WITH_OR_WITHOUT_IPYTHON | WITH_IPYTHON)[name]
    expected = transcript(full, "real", cells, tmp_path)
    assert any(stdout or results for stdout, results, _ in expected), expected
    assert transcript(full, "python", cells, tmp_path) == expected
    if name in WITH_OR_WITHOUT_IPYTHON:
        assert transcript(bare, "python", cells, tmp_path) == expected


@pytest.mark.parametrize("image", ["bare", "full"])
def test_time_gives_the_value_and_errors_show_the_cell(request, image):
    py = Context.create(request.getfixturevalue(image))
    timed = py("%%time\n'hi' * 2")
    assert (timed.text, "Wall time" in timed.stdout) == ("hihi", True)
    assert "nosuch" in py("%nosuch").error["value"]
    assert py("x = 1\n%time 1 / 0").error["name"] == "ZeroDivisionError"
    assert py("pass\n\n!true\nx / 0").error["traceback"].count('File "<cell 4>", line 4') == 1
    broken = py("1 +* 2 % 3").error
    assert (broken["name"], "IPython" in broken["traceback"]) == ("SyntaxError", False)
    assert py("exit()").error["name"] == "SystemExit"
    for waiting in ("time.sleep(300)", "await asyncio.sleep(300)", "\nwhile True:\n  !sleep 300"):
        run = py.start(f"import asyncio, time; print('waiting'); {waiting}").until_printed(
            "waiting"
        )
        py.post("interrupt")
        assert run.wait().error["name"] == "KeyboardInterrupt"
    py('import sys\nwith open("/dev/null", "w") as sys.stdout: pass')
    assert py("print(x)").stdout == "1\n"
