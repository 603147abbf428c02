"""The real launchers, each with a state directory of its own that is emptied after."""

import contextlib
import json
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.agent import BIN_DIR, ENVD, ROOT, clean_environment
from support.processes import processes_in


class LauncherError(Exception):
    def __init__(self, reply):
        self.code, self.message = reply["code"], reply["message"]
        super().__init__(f"{self.code}: {self.message}")


class Launcher:
    """For a bridge, pass `--launcher` with `program`, and add `env` to its environment."""

    def __init__(self, name, **env):
        self.program = ROOT / "packaging/launchers" / name
        # Not under pytest's tmp_path, whose names can outgrow a socket address.
        self.state = Path(tempfile.mkdtemp(prefix="envd-"))
        env = {"ENVD_BIN_DIR": BIN_DIR, "ENVD_LAUNCHER_STATE": self.state} | env
        self.env = {variable: str(value) for variable, value in env.items()}

    def call(self, verb, **request):
        """Calls the launcher as the bridge does. Failure raises LauncherError."""
        done = subprocess.run(
            [self.program, verb],
            input=json.dumps(request),
            env=clean_environment(self.env),
            capture_output=True,
            text=True,
        )
        assert done.stdout, done.stderr
        if done.returncode != 0:
            raise LauncherError(json.loads(done.stdout))
        return json.loads(done.stdout)

    def refusal(self, verb, **request):
        with pytest.raises(LauncherError) as caught:
            self.call(verb, **request)
        return caught.value

    def status(self, sandbox_id):
        return self.call("status", sandboxID=sandbox_id)

    def pid(self, sandbox_id, daemon):
        return int((self.directory(sandbox_id) / f"{daemon}.pid").read_text().split()[0])

    def sandboxes(self):
        return self.names("sandboxes")

    def snapshots(self):
        return self.names("snapshots")

    def names(self, kind):
        return sorted(path.name for path in self.state.glob(f"{kind}/*"))

    def processes(self):
        return processes_in(self.state / "sandboxes")

    def sh(self, script, stdin=""):
        """Runs on the launcher's machine, in its state directory. $LAUNCHER is the program."""
        done = subprocess.run(
            ["sh", "-ec", script],
            input=stdin,
            cwd=self.state,
            env=clean_environment(self.env | {"LAUNCHER": self.program}),
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert done.returncode == 0, f"{script}: {done.stderr}"
        return done.stdout

    @contextlib.contextmanager
    def template(self, like="base", **keys):
        """Yields the name of a new template: a copy of `like` with these keys replaced."""
        name = f"test-{secrets.token_hex(4)}"
        description = json.loads(self.sh(f'cat "$ENVD_LAUNCHER_TEMPLATES"/{like}/template.json'))
        directory = f'"$ENVD_LAUNCHER_TEMPLATES"/{name}'
        text = json.dumps(description | keys, default=str)
        self.sh(f"mkdir {directory}; cat > {directory}/template.json", text)
        try:
            yield name
        finally:
            self.sh(f"rm -rf {directory}")

    def directory(self, sandbox_id):
        return self.state / "sandboxes" / sandbox_id

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for sandbox_id in self.sandboxes():
            self.call("kill", sandboxID=sandbox_id)
        shutil.rmtree(self.state)


@pytest.fixture
def local_launcher():
    with Launcher("local", ENVD_LAUNCHER_AGENT=ENVD) as launcher:
        yield launcher
