"""A client generated from our .proto files by connect-go, speaking binary protobuf."""

import contextlib
import os
import shutil

import pytest

from clients.harness import HERE, Sandbox, checks_in
from support.schema import PROTO_FILES, PROTOC, SPEC_DIR
from support.sdks import cached, go, run_tool

SOURCES = sorted((HERE / "go").iterdir())


def build(directory):
    def go_run(*arguments):
        settings = {"GOBIN": str(directory), "CGO_ENABLED": "0"}
        run_tool(go(), *arguments, cwd=directory, env=os.environ | settings)

    shutil.copytree(HERE / "go", directory)
    go_run("install", "tool")
    options = ["module=client", *(f"M{n}=client/{n.removesuffix('.proto')}" for n in PROTO_FILES)]
    for plugin in ("go", "connect-go"):
        output = f"--{plugin}_out={','.join(options)}:{directory}"
        run_tool(*PROTOC, f"--plugin={directory}/protoc-gen-{plugin}", output, *PROTO_FILES)
    go_run("vet", ".")  # Here and not in ./dev lint, since it needs the generated packages.
    go_run("test", "-c", "-o", "checks")


@pytest.fixture(scope="module")
def checks():
    return cached("go-client", [*SOURCES, *(SPEC_DIR / n for n in PROTO_FILES)], build) / "checks"


@pytest.fixture(scope="module")
def sandbox():
    with contextlib.ExitStack() as stack:
        yield Sandbox(stack)


@pytest.mark.parametrize("check", checks_in("go/commands_test.go", "go/files_test.go"))
def test_go(checks, sandbox, check):
    environment = sandbox.environment(SANDBOX_DIRECTORY=sandbox.new_directory())
    output = run_tool(checks, "-test.v", f"-test.run=^Test{check}$", env=environment)
    assert f"--- PASS: Test{check} " in output
