"""A plain client of the code routes."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field

from support.agent import Agent
from support.sdks import python_with

IPYKERNEL = ["python3", "-m", "ipykernel_launcher", "-f", "{connection_file}"]


@dataclass
class Execution:
    """One run, read only when asked. `lines` holds what has been read."""

    stream: object = field(repr=False)
    lines: list = field(default_factory=list)

    def read_until(self, condition):
        while not condition(self):
            line = self.stream.response.readline()
            assert line.endswith(b"\n") and line.isascii(), (line, self.lines)
            self.lines.append(json.loads(line))
        return self

    def until_printed(self, text):
        return self.read_until(lambda run: text in run.stdout)

    def wait(self):
        with self.stream:
            self.read_until(lambda run: run.lines and run.lines[-1]["type"] == "end_of_execution")
            assert self.stream.response.read() == b""
        return self

    def leave(self):
        self.stream.close()

    def of(self, kind):
        return [line for line in self.lines if line["type"] == kind]

    @property
    def stdout(self):
        return "".join(line["text"] for line in self.of("stdout"))

    @property
    def stderr(self):
        return "".join(line["text"] for line in self.of("stderr"))

    @property
    def error(self):
        return next(iter(self.of("error")), None)

    @property
    def result(self):
        return next((line for line in self.of("result") if line["is_main_result"]), None)

    @property
    def text(self):
        """The last expression's value, of a run that must have had no error."""
        assert not self.error, self.error
        return self.result and self.result["text"]

    @property
    def count(self):
        return self.of("number_of_executions")[0]["execution_count"]

    @property
    def exit_code(self):
        return self.lines[-1]["exit_code"]


class Context:
    """Runs code where `selector` says: `language=` or `context_id=`. A call waits for the end."""

    def __init__(self, client, **selector):
        self.client, self.selector = client, selector
        self.id = selector.get("context_id")

    @classmethod
    def create(cls, client, **fields):
        answer = client.post("/contexts", json=fields)
        assert answer.status == 200, answer
        return cls(client, context_id=answer.json()["id"])

    def start(self, code, **fields):
        stream = self.client.open(
            "POST", "/execute", json={"code": code, **self.selector, **fields}
        )
        assert stream.status == 200, stream.rest()
        return Execution(stream)

    def __call__(self, code, **fields):
        return self.start(code, **fields).wait()

    def post(self, action):
        answer = self.client.post(f"/contexts/{self.id}/{action}")
        assert (answer.status, answer.text) == (200, "null")


@contextmanager
def image_with(packages, home, *, ipython=False):
    """Yields a client of an agent whose Python has tests/sdks/PACKAGES.txt.

    Jupyter kernel specs may be put in `home`.
    """
    variables = dict.fromkeys(["IPYTHONDIR", "MPLCONFIGDIR", "JUPYTER_PATH"], str(home))
    if ipython:
        (site,) = python_with("notebook").parent.parent.glob("lib/*/site-packages")
        variables["PYTHONPATH"] = str(site)
    with Agent(env=path_with(python_with(packages))) as agent:
        answer = agent.client.post("/init", json={"accessToken": agent.token, "envVars": variables})
        assert answer.status == 204, answer
        yield agent.client


def add_kernel(home, name, argv=IPYKERNEL, **spec):
    (home / "kernels" / name).mkdir(parents=True)
    spec |= {"argv": argv, "display_name": name}
    (home / "kernels" / name / "kernel.json").write_text(json.dumps(spec))


def path_with(*programs):
    """An agent's PATH, with these programs first. It skips shims, which start slowly."""
    directories = [str(program.parent) for program in programs]
    return {"PATH": ":".join([*directories, "/usr/bin", "/bin"])}
