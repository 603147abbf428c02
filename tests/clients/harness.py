"""Runs checks inside each SDK's own interpreter, and reports each as a test of its own.

A runner reads one `[check, directory]` line at a time, and answers with `null` or a traceback.
It lives as long as its SDK's tests, because loading an SDK costs more than most checks.
"""

import contextlib
import json
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.agent import Agent
from support.namespaces import needs_root, private_users
from support.sdks import sdk_environment

HERE = Path(__file__).parent
USER_ID = 1000


def checks_in(*names):
    """Parameters for the checks that these files define."""
    source = "".join((HERE / name).read_text() for name in names)
    start = "(?:async )?def check_|export async function check|func Test"
    found = re.findall(rf"^(?:{start})(\w+)", source, re.M)
    assert found, names
    return [
        pytest.param(name, marks=[needs_root] if re.search("(?i)as_?root$", name) else [])
        for name in found
    ]


class Sandbox:
    """An agent set up as E2B's templates are: the default user is `user`, in a home of its own.

    Without root the agent cannot switch users, so the default user is the one running the tests.
    """

    def __init__(self, stack, *flags, prefix=(), **options):
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="envd-sandbox-")))
        self.root.chmod(0o755)
        if os.geteuid() == 0:
            self.user, self.uid, self.home = "user", USER_ID, self.root / "user"
            prefix = [*prefix, *self._make_users()]
        else:
            me = pwd.getpwuid(os.geteuid())
            self.user, self.uid, self.home = me.pw_name, me.pw_uid, Path(me.pw_dir)
        self.agent = stack.enter_context(Agent(*flags, prefix=prefix, umask=0o022, **options))

        settings = {"defaultUser": self.user, "envVars": {"FROM_INIT": "sandbox-wide"}}
        if self.agent.token:
            settings["accessToken"] = self.agent.token
        response = self.agent.client.post("/init", json=settings)
        assert response.status == 204, response
        self.version = response.headers["X-Envd-Version"]

    def _make_users(self):
        for name in ("root", "user"):
            (self.root / name).mkdir()
        os.chown(self.home, USER_ID, USER_ID)
        passwd, group = self.root / "passwd", self.root / "group"
        passwd.write_text(
            f"root:x:0:0::{self.root}/root:/bin/bash\n"
            f"user:x:{USER_ID}:{USER_ID}::{self.home}:/bin/bash\n"
        )
        group.write_text(f"root:x:0:\nuser:x:{USER_ID}:\n")
        return private_users(passwd, group)

    def environment(self, url=None, **extra):
        return sdk_environment(
            url or self.agent.url,
            SANDBOX_URL=url or self.agent.url,
            SANDBOX_TOKEN=self.agent.token or "",
            SANDBOX_VERSION=self.version,
            SANDBOX_USER=self.user,
            SANDBOX_HOME=self.home,
            **extra,
        )

    def new_directory(self):
        directory = tempfile.mkdtemp(dir=self.root)
        os.chmod(directory, 0o755)
        shutil.chown(directory, self.uid)
        return directory


class Runner:
    def __init__(self, stack, sandbox, command, environment):
        self.sandbox = sandbox
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = stack.enter_context(
            subprocess.Popen(list(map(str, command)), env=environment, text=True, **pipes)
        )
        stack.callback(self.process.kill)

    def check(self, name):
        __tracebackhide__ = True
        print(json.dumps([name, self.sandbox.new_directory()]), file=self.process.stdin, flush=True)
        try:
            answer = self.process.stdout.readline()
        except BaseException:
            # Timed out. A late answer would be taken for that of the next check.
            self.process.kill()
            raise
        assert answer, "the runner has ended"
        if failure := json.loads(answer):
            pytest.fail(failure, pytrace=False)


@contextlib.contextmanager
def runner(command):
    """A runner, with a sandbox of its own."""
    with contextlib.ExitStack() as stack:
        sandbox = Sandbox(stack)
        yield Runner(stack, sandbox, command, sandbox.environment())


def python_runner(python, *arguments):
    return [python, HERE / "python/runner.py", *arguments]
