"""What `./dev package` makes, and the other ways to install, each tried outside the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from support.agent import ROOT, Agent
from tools import package

pytestmark = pytest.mark.timeout(3600)

MAX_AGENT_SIZE = 4300 << 10

UNDER_QEMU_USER = [
    *(f"process/test_{part}.py" for part in ("input", "output", "signals", "start")),
    "test_connect.py",
    *(path.name for path in sorted(ROOT.glob("tests/e2e/test_files_*.py"))),
]
# Prefixes of the tests that cannot pass under qemu-user.
BEYOND_QEMU_USER = [
    # qemu-user keeps two real-time signals for itself.
    "process/test_signals.py::test_every_signal_can_be_sent",
    # qemu-user runs vfork as fork, so the agent cannot read why a child failed before exec.
    "process/test_start.py::test_a_missing_directory_that_nobody_asked_for",
    "process/test_start.py::test_a_user_added_a_moment_ago",
    "process/test_start.py::test_what_cannot_start_names_the_cause[['true']-{'cwd'",
    "process/test_start.py::test_what_cannot_start_names_the_cause[['true', 'xxx",
]


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def assert_serves(binary, **options):
    with Agent(binary=binary, **options) as agent:
        assert agent.client.run("echo hello").stdout == b"hello\n"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    return shutil.copytree(package.package(), tmp_path_factory.mktemp("release") / "dist")


def test_checksums_cover_every_file(dist):
    checked = output("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=dist).splitlines()
    assert len(checked) == sum(path.is_file() for path in dist.rglob("*")) - 1


@pytest.mark.parametrize("name", ["envd", "envd-e2b"])
@pytest.mark.parametrize(("architecture", "machine"), [("amd64", "x86-64"), ("arm64", "aarch64")])
def test_agents_are_static_stripped_and_small(dist, name, architecture, machine):
    agent = dist / f"{name}-linux-{architecture}"
    kind = output("file", "--brief", agent)
    assert machine in kind and "static-pie linked" in kind and ", stripped" in kind, kind
    assert agent.stat().st_size < MAX_AGENT_SIZE


def test_the_agent_serves_from_wherever_it_is_put(dist):
    assert_serves(dist / "envd-linux-amd64", cwd="/")


def test_the_arm64_package_holds_the_arm64_agent(dist, tmp_path):
    (deb,) = dist.glob("envd_*_arm64.deb")
    assert output("dpkg-deb", "--field", deb, "Architecture") == "arm64\n"
    output("dpkg-deb", "--extract", deb, tmp_path)
    for notices in (dist, tmp_path / "usr/share/doc/envd"):
        assert {"NOTICE", "LGPL-2.1"} <= set(os.listdir(notices))
    assert_serves(tmp_path / "usr/bin/envd", prefix=["qemu-aarch64"])


@pytest.fixture
def public_arm64_agent(dist):
    """A copy that any user can reach, since one test runs it as another."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield shutil.copy(dist / "envd-linux-arm64", directory)


def test_arm64_passes_end_to_end_tests(public_arm64_agent, tmp_path):
    (tmp_path / "envd").write_text(f'#!/bin/sh\nexec qemu-aarch64 {public_arm64_agent} "$@"\n')
    (tmp_path / "envd").chmod(0o755)
    files = [f"tests/e2e/{name}" for name in UNDER_QEMU_USER]
    left_out = [f"--deselect=tests/e2e/{name}" for name in BEYOND_QEMU_USER]
    command = [sys.executable, "-m", "pytest", "-q", *left_out, *files]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"ENVD_BIN_DIR": tmp_path}, check=True)


def test_vector_base64_equals_the_plain_one_on_arm64(dist, tmp_path):
    sources = ["base/base64.cpp", "base/base64_vector.cpp", "tests/unit/base/base64_test.cpp"]
    compiler = ["aarch64-linux-gnu-g++", "-std=c++20", "-static", "-I.", "-idirafter/usr/include"]
    output(*compiler, "-O2", "-DCATCH_CONFIG_MAIN", *sources, "-o", tmp_path / "test", cwd=ROOT)
    assert "All tests passed" in output("qemu-aarch64", tmp_path / "test")


def test_cmake_installs_under_any_prefix(dist, tmp_path):
    output("cmake", "--install", ROOT / "build/release", "--prefix", tmp_path)
    assert_serves(tmp_path / "bin/envd")
    assert "serve" in output(tmp_path / "bin/envd-bridge", "--help")
    assert "initramfs" in output(tmp_path / "bin/envd-template", "--help")
    unit = (tmp_path / "lib/systemd/system/envd.service").read_text()
    assert f"ExecStart={tmp_path}/bin/envd serve" in unit
    assert os.access(tmp_path / "bin/envd-vsock", os.X_OK)
    env = os.environ | {"ENVD_LAUNCHER_STATE": tmp_path / "state"}
    for launcher in (
        tmp_path / "lib/envd/launchers" / name for name in ("firecracker", "local", "qemu")
    ):
        assert output(launcher, "kill", input='{"sandboxID": "a"}', env=env) == "{}\n"


def test_a_fresh_clone_builds_and_runs(tmp_path):
    clone = tmp_path / "a clone"
    output("git", "clone", "--quiet", ROOT.as_uri(), clone)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("ENVD_")}
    assert output(clone / "dev", "run", "--", "uname", env=environment, input="") == "Linux\n"
    assert output("git", "status", "--porcelain", cwd=clone) == ""
