"""Unmodified code-interpreter clients, and the examples, through the bridge."""

import subprocess
from pathlib import Path

import pytest

from support.agent import ENVD, ROOT, clean_environment
from support.code import path_with
from support.internet import own_network
from support.sdks import node, node_with, python_with, sdk_environment

SCRIPTS = Path(__file__).parent / "code"
EXAMPLES = ROOT / "examples"


def output_of(command, environment, cwd):
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sdk_python():
    return python_with("code-interpreter")


@pytest.fixture(scope="module")
def sdk_js():
    return node_with("code-interpreter-js")


@pytest.fixture
def crewai_python():
    """CrewAI has telemetry, so once it is installed the test has a network with loopback alone."""
    python = python_with("crewai")
    with own_network():
        yield python


@pytest.fixture
def bridge(local_launcher, start_bridge):
    path = path_with(python_with("data-science"), node())
    return start_bridge(launcher=local_launcher, env=path)


def test_python_sdk(sdk_python, bridge, tmp_path):
    environment = sdk_environment(bridge.url, bridge.api_key)
    assert output_of([sdk_python, SCRIPTS / "interpreter.py"], environment, tmp_path) == "passed\n"


def test_javascript_sdk(sdk_js, bridge, tmp_path):
    command = sdk_js.command(SCRIPTS / "interpreter.mjs", tmp_path)
    assert output_of(command, sdk_environment(bridge.url, bridge.api_key), tmp_path) == "passed\n"


@pytest.mark.timeout(600)  # importing CrewAI alone takes over a minute on a busy machine
def test_crewai_tools(crewai_python, local_launcher, start_bridge, certificates, tmp_path):
    bridge = start_bridge(launcher=local_launcher, tls=certificates, env=path_with())
    environment = sdk_environment(
        bridge.url,
        bridge.api_key,
        BRIDGE_PORT=bridge.port,
        SSL_CERT_FILE=certificates.ca,
        HOME=tmp_path,
        CREWAI_DISABLE_TELEMETRY="true",
        CREWAI_DISABLE_TRACKING="true",
        CREWAI_DISABLE_VERSION_CHECK="true",
        CREWAI_TRACING_ENABLED="false",
        OTEL_SDK_DISABLED="true",
    )
    del environment["E2B_SANDBOX_URL"]  # after connect(), this SDK names the sandbox by host alone
    command = [crewai_python, SCRIPTS / "crewai_tools_check.py"]
    assert output_of(command, environment, tmp_path).endswith("passed\n")
    assert bridge.ids() == []


def test_the_sdk_example(sdk_python, bridge, tmp_path):
    command = [sdk_python, EXAMPLES / "csv_chart.py", EXAMPLES / "sales.csv", "chart.png"]
    printed = output_of(command, sdk_environment(bridge.url, bridge.api_key), tmp_path)
    assert printed == "north: 440\nsouth: 305\n"
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_the_cli_example(bridge, tmp_path):
    sandbox = bridge.create(envVars={"TMPDIR": str(tmp_path)})
    where = {"ENVD_ADDRESS": bridge.address, "ENVD_SANDBOX": sandbox.id}
    environment = clean_environment(where | {"ENVD_ACCESS_TOKEN": sandbox.token} | path_with(ENVD))
    printed = output_of([EXAMPLES / "csv_chart.sh", EXAMPLES / "sales.csv"], environment, tmp_path)
    assert printed.startswith("{'north': 440, 'south': 305}\n")
    assert (tmp_path / "result-1.png").read_bytes().startswith(b"\x89PNG")
