"""The bridge's Kubernetes and Nomad files, as far as they can be checked with no cluster."""

import re
import subprocess

import pytest
import yaml

from support.agent import BIN_DIR, ROOT, Daemon, clean_environment
from support.namespaces import private_network
from support.nomad import nomad_program
from tools import install

pytestmark = pytest.mark.timeout(600)

DAEMON_SET = ROOT / "packaging/kubernetes/envd-bridge.yaml"


def test_the_daemon_set_fits_kubernetes_schemas():
    validate = install.virtualenv("tests/package/requirements.txt") / "kubernetes-validate"
    subprocess.run([validate, "--strict", DAEMON_SET], check=True)


@pytest.mark.parametrize(("job", "flags"), [("bridge", ["-var=domain=a.test"]), ("balancer", [])])
def test_nomad_accepts_the_jobs(job, flags):
    # With no agent in reach, nomad checks the job by itself.
    command = [*private_network(), nomad_program(), "job", "validate", *flags]
    command.append(ROOT / f"packaging/nomad/envd-{job}.nomad.hcl")
    said = subprocess.check_output(command, env=clean_environment({"CHECKPOINT_DISABLE": 1}))
    assert b"Job validation successful" in said


def test_the_bridge_starts_with_the_daemon_sets_flags(tmp_path):
    *_, daemon_set = yaml.safe_load_all(DAEMON_SET.read_text())
    arguments = " ".join(daemon_set["spec"]["template"]["spec"]["containers"][0]["args"])
    arguments = arguments.replace("$(POD_IP)", "127.0.0.1").replace("$(NODE_NAME)", "node-1.test")
    (tmp_path / "envd").mkdir()
    (tmp_path / "qemu").symlink_to(BIN_DIR / "envd-launcher")
    (tmp_path / "api-key").write_text("key")
    certificate = "req -x509 -newkey ed25519 -nodes -subj /CN=bridge -keyout tls.key -out tls.crt"
    subprocess.run(["openssl", *certificate.split()], cwd=tmp_path, check=True)
    flags = [re.sub(r"=/.*/", f"={tmp_path}/", flag) for flag in arguments.split()]
    bridge = Daemon([*private_network(), BIN_DIR / "envd-bridge", *flags], tmp_path / "log")
    bridge.stop()
    assert bridge.addresses == ["tcp://0.0.0.0:8443"]
