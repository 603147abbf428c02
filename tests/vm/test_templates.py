"""Templates from `envd-template` boot and serve."""

import json
import subprocess

import pytest

from support import stock_initramfs
from support.agent import ENVD
from support.mcp import McpClient
from tools import guest

pytestmark = pytest.mark.qemu


def build(source, output, *flags):
    """Returns the template's description, with absolute paths."""
    agent = output.with_name("envd")
    subprocess.run(["strip", "--strip-debug", "-o", agent, ENVD], check=True)
    options = [f"--agent={agent}", f"--kernel={guest.kernel()}", *flags]
    subprocess.run([guest.TEMPLATE_BUILDER, "build", source, output, *options], check=True)
    description = json.loads((output / "template.json").read_text())
    files = {
        key: output / description[key] for key in ("kernel", "initrd", "disk") if key in description
    }
    return description | files


@pytest.fixture
def busybox_root(tmp_path):
    programs = tmp_path / "root/bin"
    programs.mkdir(parents=True)
    (programs / "busybox").write_bytes(stock_initramfs.busybox())
    (programs / "busybox").chmod(0o755)
    (programs / "sh").symlink_to("busybox")
    return programs.parent


def test_an_mcp_client_mends_a_repository_in_a_guest_with_no_python(
    start_vm, busybox_root, tmp_path
):
    repository = busybox_root / "src"
    files = {
        "lib/sum.sh": "sum() {\n  echo $(($1 - $2))\n}\n",
        "build/sum.sh": "sum() { : an old copy; }\n",
        "test.sh": '. lib/sum.sh; test "$(sum 2 3)" = 5 && echo passed\n',
        ".gitignore": "build/\n",
    }
    for name, text in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_text(text)
    subprocess.run(["git", "init", "-q", repository], check=True)
    modules = f"--modules={guest.kernel_modules()}"
    vm = start_vm(**build(busybox_root, tmp_path / "template", modules))

    with McpClient({"ENVD_ADDRESS": vm.address, "ENVD_ACCESS_TOKEN": vm.token}) as mcp:
        assert "'python3', which is not installed" in mcp.fails("run_code", code="1")
        assert "exit code 1" in mcp.fails("bash", command="cd /src && sh test.sh")
        assert mcp("glob", pattern="*.sh", path="/src") == "/src/lib/sum.sh\n/src/test.sh\n"
        path = mcp("grep", pattern=r"^sum\(", path="/src").strip()
        assert "     2\t  echo $(($1 - $2))\n" in mcp("read", file_path=path)
        mcp("edit", file_path=path, old_string="$1 - $2", new_string="$1 + $2")
        assert mcp("bash", command="cd /src && sh test.sh") == "passed\n"


def test_the_disks_own_agent_is_pid_1_beside_only_busybox(start_vm, busybox_root, tmp_path):
    template = build(busybox_root, tmp_path / "template")
    # Debian's kernel cannot reach a disk by itself, so a stock initramfs stands in for `init=`.
    template["initrd"] = stock_initramfs.write(tmp_path / "initrd")
    assert "init=/usr/bin/envd" in template["kernelArgs"]
    template["kernelArgs"].append("disk_init=/usr/bin/envd")
    vm = start_vm(**template)

    assert vm.sh("readlink /proc/1/exe; hostname") == "/usr/bin/envd\nsandbox\n"
    user = vm.client.as_user("user")
    assert user.upload("note", b"hello", username="user").status == 200
    assert user.run("id -un; pwd; cat note").stdout == b"user\n/home/user\nhello"
    assert b"/dev/pts/" in user.run("tty", pty={"size": {"cols": 80, "rows": 24}}).pty
    assert vm.sh("envd exec -- busybox echo inside") == "inside\n"


def test_an_images_variables_and_path_reach_commands(start_vm, tmp_path):
    variables = ["PATH=/opt/app/bin:/usr/bin:/bin", 'GREETING=it\'s "a b" $HOME=雪']
    (tmp_path / "config").write_text(json.dumps([{"Config": {"Env": variables}}]))
    flags = [f"--config={tmp_path}/config", f"--modules={guest.kernel_modules()}"]
    vm = start_vm(**build(guest.root_tarball("base"), tmp_path / "template", *flags))

    vm.push('#!/bin/sh\necho "$GREETING"', "/opt/app/bin/greet")
    for command in (["greet"], ["/bin/bash", "-l", "-c", "greet"]):  # The second is the SDKs' way.
        assert vm.client.as_user("user").run(command).stdout.decode() == 'it\'s "a b" $HOME=雪\n'
