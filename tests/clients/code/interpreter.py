"""Runs in a virtualenv with e2b-code-interpreter, which the environment points at a bridge."""

import asyncio
import os

from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

# This cell ends only if the callback fires while it is still running.
WAITS_FOR_CALLBACK = """
import os, sys, time
print("out é")
while not os.path.exists(os.environ["HEARD"]): time.sleep(0.01)
print("err", file=sys.stderr)
display({"a": 1})
raise ValueError("bad")
"""


def raised(kind, call):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__}")


with Sandbox.create(envs={"WIDE": "w"}) as sandbox:
    heard = os.path.abspath("heard")
    sandbox.run_code("x = 6")
    execution = sandbox.run_code("x * 7")
    assert (execution.text, execution.execution_count) == ("42", 2), execution

    calls = []
    execution = sandbox.run_code(
        WAITS_FOR_CALLBACK,
        envs={"HEARD": heard},
        on_stdout=lambda out: (calls.append(out.line), sandbox.files.write(heard, "")),
        on_stderr=lambda err: calls.append(err.line),
        on_result=lambda result: calls.append(result.json),
        on_error=lambda error: calls.append(error.name),
    )
    assert ["".join(calls[:-2]), *calls[-2:]] == ["out é\nerr\n", {"a": 1}, "ValueError"], calls
    logs = execution.logs
    assert ("".join(logs.stdout), "".join(logs.stderr)) == ("out é\n", "err\n"), logs
    assert 'raise ValueError("bad")' in execution.error.traceback

    assert sandbox.run_code("os.environ['WIDE'] + os.environ['A']", envs={"A": "a"}).text == "wa"
    raised(TimeoutException, lambda: sandbox.run_code("time.sleep(300)", timeout=1))
    assert sandbox.run_code("x").text == "6"

    assert sandbox.run_code("await Promise.resolve(1)", language="js").text == "1"
    assert sandbox.run_code("false", language="bash").error.value == "1"
    assert "'cobol'" in raised(SandboxException, lambda: sandbox.run_code("1", language="cobol"))
    assert {"python", "javascript"} <= {each.language for each in sandbox.list_code_contexts()}

    context = sandbox.create_code_context(cwd="/usr")
    assert (context.language, context.cwd) == ("python", "/usr")
    assert sandbox.run_code("import os; os.getcwd()", context=context).text == "/usr"
    assert context.id in [each.id for each in sandbox.list_code_contexts()]
    sandbox.restart_code_context(context)
    assert sandbox.run_code("os", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    raised(NotFoundException, lambda: sandbox.run_code("1", context=context))

    async def side_by_side():
        same = await AsyncSandbox.connect(sandbox.sandbox_id)
        runs = await asyncio.gather(*(same.run_code(f"x + {n}") for n in range(5)))
        return [run.text for run in runs]

    assert asyncio.run(side_by_side()) == ["6", "7", "8", "9", "10"]

print("passed")
