"""The bridge's Kubernetes and Nomad files, as far as they can be checked with no cluster."""

import re
import shutil
import subprocess

import pytest
import yaml

from support.agent import BIN_DIR, ROOT, Daemon, clean_environment
from support.namespaces import private_network
from tools import install
from tools.cache import cached

pytestmark = pytest.mark.timeout(600)

DAEMON_SET = ROOT / "packaging/kubernetes/envd-bridge.yaml"
NOMAD_JOB = ROOT / "packaging/nomad/envd-bridge.nomad.hcl"
NOMAD_VERSION = "1.11.3"


def nomad():
    def make(directory):
        assert shutil.which("micromamba"), "install nomad, or micromamba"
        channel = ["--override-channels", "--channel=conda-forge"]
        create = ["micromamba", "create", "--yes", "--prefix", directory / "env", *channel]
        subprocess.run([*create, f"nomad={NOMAD_VERSION}"], check=True)

    own = shutil.which("nomad")
    return own or cached(f"nomad-{NOMAD_VERSION}", "installing nomad", make) / "env/bin/nomad"


def test_the_daemon_set_fits_kubernetes_schemas():
    validate = install.virtualenv("tests/package/requirements.txt") / "kubernetes-validate"
    subprocess.run([validate, "--strict", DAEMON_SET], check=True)


def test_nomad_accepts_the_job():
    # With no agent in reach, nomad checks the job by itself.
    command = [*private_network(), nomad(), "job", "validate", NOMAD_JOB]
    said = subprocess.check_output(command, env=clean_environment({"CHECKPOINT_DISABLE": 1}))
    assert b"Job validation successful" in said


def daemon_set_arguments():
    return yaml.safe_load(DAEMON_SET.read_text())["spec"]["template"]["spec"]["containers"][0][
        "args"
    ]


def nomad_arguments():
    job = NOMAD_JOB.read_text().replace("${NOMAD_PORT_https}", "8443")
    arguments = re.search(r"args = \[(.*?)\]", job, re.DOTALL)[1]
    return re.findall(r'"(.*)"', arguments.replace("${NOMAD_SECRETS_DIR}", "/secrets"))


@pytest.mark.parametrize("arguments", [daemon_set_arguments, nomad_arguments])
def test_the_bridge_starts_with_their_flags(arguments, tmp_path):
    (tmp_path / "api-key").write_text("key")
    certificate = "req -x509 -newkey ed25519 -nodes -subj /CN=bridge -keyout tls.key -out tls.crt"
    subprocess.run(["openssl", *certificate.split()], cwd=tmp_path, check=True)
    flags = [re.sub(r"=/.*/", f"={tmp_path}/", flag) for flag in arguments()]
    bridge = Daemon([*private_network(), BIN_DIR / "envd-bridge", *flags], tmp_path / "log")
    bridge.stop()
    assert bridge.addresses == ["tcp://0.0.0.0:8443"]
