"""The calls that a smolagents CodeAgent makes on its E2B executor."""

import contextlib
import os

from checking import raises, same
from smolagents import AgentError, AgentLogger, FinalAnswerTool, LogLevel, tool
from smolagents.remote_executors import E2BExecutor


@tool
def double(number: int) -> int:
    """Doubles a number.

    Args:
        number: What to double.
    """
    return 2 * number


def connect():
    """Each executor creates a sandbox of its own."""

    @contextlib.contextmanager
    def executor(imports=(), **options):
        made = E2BExecutor(list(imports), AgentLogger(LogLevel.OFF), **options)
        try:
            yield made
        finally:
            made.cleanup()

    return executor


def check_state_and_output(executor, _):
    with executor(envs={"A": "1"}) as run:
        same(run("import os; x = 6; print('雪', os.environ['A'])").logs, "雪 1\n")
        answer = run("x * 7")
        same((answer.output, answer.is_final_answer), ("42", False))
        same(run("{'a': [1, 2]}").output, {"a": [1, 2]})
        same(run("'text'").output, "text")


def check_errors(executor, _):
    with executor() as run:
        with raises(AgentError, "ZeroDivisionError") as caught:
            run("x = 1; print('before'); 1 / 0")
        assert str(caught.error).startswith("before\n")
        with raises(AgentError, "SyntaxError"):
            run("def")
        same(run("x").output, "1")


def check_variables(executor, _):
    with executor() as run:
        run.send_variables({"numbers": [1, 2, 3], "pair": ("雪", b"\xff")})
        same(run("print(sum(numbers), pair)").logs, "6 ('雪', b'\\xff')\n")


def check_tools_and_the_final_answer(executor, _):
    """The answer travels as the value of an exception that derives from BaseException."""
    with executor() as run:
        run.send_tools({"double": double, "final_answer": FinalAnswerTool()})
        answer = run("print('done'); final_answer({'n': double(21), 's': '雪'})")
        same((answer.output, answer.is_final_answer), ({"n": 42, "s": "雪"}, True))
        same(answer.logs, "done\n")
        caught = run("try:\n    final_answer('x' * 500_000)\nexcept Exception:\n    pass")
        same(caught.output, "x" * 500_000)


def check_images(executor, _):
    with executor() as run:
        image = run("from PIL import Image; Image.new('RGB', (3, 2), 'red')").output
        same(image.size, (3, 2))
        run.send_tools({"final_answer": FinalAnswerTool()})
        image = run("final_answer(Image.new('RGB', (3, 2), 'red'))").output
        same(image.getpixel((0, 0)), (255, 0, 0))


def check_additional_imports(executor, directory):
    """It runs `!pip install NAME`, here from a folder."""
    settings = {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": os.environ["WHEELS"],
        "PIP_TARGET": str(directory),
    }
    with executor(["greeting"], envs=settings | {"PYTHONPATH": str(directory)}) as run:
        same(run("import greeting").logs, "from pypi\n")


def check_files_and_commands(executor, directory):
    with executor() as run:
        run.sandbox.files.write(f"{directory}/in", "雪")
        same(run(f"!cat {directory}/in").logs, "雪")
        run(f"open('{directory}/out', 'w').write('written')")
        same(run.sandbox.files.read(f"{directory}/out"), "written")
