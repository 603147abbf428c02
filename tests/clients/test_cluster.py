"""E2B's SDKs and its CLI, at a node that runs none of their sandboxes."""

import subprocess

import pytest

from support.cluster import drain
from support.lifecycles import lifecycle_command, run_lifecycle
from support.sdks import node, node_with, sdk_environment


@pytest.fixture(params=["e2b", "e2b-js"])
def command(request, tmp_path_factory):
    return lifecycle_command(request.param, tmp_path_factory.mktemp("sdk"))


@pytest.fixture
def e2b_cli():
    return [node(), node_with("e2b-cli").directory / "node_modules/.bin/e2b"]


def test_a_whole_life_through_another_node(command, local_launcher, cluster, certificates):
    front, _ = cluster.start_all(["front", "back"], launcher=local_launcher, tls=certificates)
    drain(front, "front")
    run_lifecycle(
        command, front, SSL_CERT_FILE=certificates.ca, NODE_EXTRA_CA_CERTS=certificates.ca
    )


def test_e2b_sandbox_logs(e2b_cli, local_launcher, cluster, tmp_path):
    front, back = cluster.start_all(["front", "back"], launcher=local_launcher)
    sandbox = back.create()
    sandbox.client.run(["false"])
    env = sdk_environment(front.url, front.api_key, HOME=tmp_path, NO_UPDATE_NOTIFIER=1)
    command = [*e2b_cli, "sandbox", "logs", sandbox.id]
    with subprocess.Popen(
        [*command, "--follow"], env=env, stdout=subprocess.PIPE, text=True
    ) as cli:
        assert any("command ended" in line for line in cli.stdout)
        sandbox.kill()
        assert "sandbox is closed" in cli.stdout.read()
    printed = subprocess.check_output([*command, "--loggers", "process"], env=env, text=True)
    assert printed.count("command started") == 1 and "sandbox created" not in printed
