"""`envd-template`, with its disks read back by debugfs. tests/vm boots one."""

import gzip
import json
import lzma
import os
import struct
import subprocess

import pytest

from support.agent import ROOT
from support.images import link_to, write_tar
from support.templates import IMAGE, PASSWD, Template, build, run_builder, unprivileged


@pytest.fixture
def image(tmp_path):
    return write_tar(tmp_path / "image.tar.gz", IMAGE, "w:gz")


def assert_owners_and_account(template):
    assert template.ownership("/bin/su") == (0o4755, 0, 0)
    assert template.ownership("/etc/shadow") == (0o640, 0, 42)
    assert template.ownership("/home/node/file") == (0o644, 1000, 1000)
    assert template.ownership("/tmp") == (0o1777, 0, 0)
    assert template.read("/etc/passwd") == f"{PASSWD}\nuser:x:1001:1001::/home/user:/bin/bash\n"
    assert template.read("/etc/group").endswith("\nuser:x:1001:\n")
    assert template.ownership("/home/user") == (0o755, 1001, 1001)
    assert template.ownership("/home/user/.profile") == (0o644, 1001, 1001)


def test_an_exported_container_gains_an_account_and_keeps_its_owners(image, tmp_path):
    template = build(image, tmp_path / "out")
    assert_owners_and_account(template)
    assert "127.0.0.1 localhost" in template.read("/etc/hosts")
    assert template.ownership("/.dockerenv") is None
    assert template.description["defaultWorkdir"] == "/home/user"
    subprocess.run(["/sbin/e2fsck", "-fn", template.directory / "rootfs.ext4"], check=True)


def test_owners_are_kept_without_root():
    with unprivileged() as (work, options):
        image = write_tar(work / "image.tar", IMAGE)
        assert_owners_and_account(build(image, work / "out", **options))


def test_the_builder_also_answers_at_its_released_path():
    program = ROOT / "packaging/templates/envd-template"
    assert "initramfs" in subprocess.check_output([program, "--help"], text=True)


def test_a_directory_is_read_and_left_alone(tmp_path):
    (tmp_path / "root/bin").mkdir(parents=True)
    template = build(tmp_path / "root", tmp_path / "out", "--user=dev", "--size=64m")
    assert template.read("/etc/passwd").endswith("\ndev:x:1000:1000::/home/dev:/bin/sh\n")
    assert (template.directory / "rootfs.ext4").stat().st_size == 64 << 20
    assert os.listdir(tmp_path / "root") == ["bin"]


def test_an_account_of_the_image_is_kept(image, tmp_path):
    template = build(image, tmp_path / "out", "--user=node")
    assert template.read("/etc/passwd") == PASSWD
    assert template.description["defaultWorkdir"] == "/home/node"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("wrap", [lambda c: [{"Config": c}], lambda c: {"config": c}, dict])
def test_variables_come_from_the_image_config(image, tmp_path, wrap, encoding):
    config = {"Env": ["PATH=/opt/it's:/bin", "A=b=c", "LANG=C"], "WorkingDir": "/app"}
    (tmp_path / "config").write_text(json.dumps(wrap(config)), encoding)
    template = build(image, tmp_path / "out", "--config", tmp_path / "config", "--env=LANG=雪")
    assert template.read("/etc/envd/environment") == "PATH=/opt/it's:/bin\nA=b=c\nLANG=雪\n"
    assert template.description["defaultWorkdir"] == "/app"


def test_a_rebuild_keeps_what_was_tuned_by_hand(image, tmp_path):
    tuned = build(image, tmp_path / "out").description | {"memoryMB": 2048, "qemuArgs": ["-S"]}
    (tmp_path / "out/template.json").write_text(json.dumps(tuned))
    rebuilt = build(image, tmp_path / "out", "--transport=vsock")
    assert (tuned["transport"], tuned.pop("warm")) == ("tcp", True)
    assert rebuilt.description == tuned | {"transport": "vsock"}


@pytest.mark.parametrize("pack", [gzip.compress, lambda elf: lzma.compress(elf) + bytes(4)])
def test_a_warm_template_for_firecracker_has_an_elf_kernel(tmp_path, pack):
    payload, header = pack(b"\x7fELF kernel"), bytearray(1024)
    header[0x1F1], header[0x202:0x206] = 1, b"HdrS"
    struct.pack_into("<II", header, 0x248, 3, len(payload))
    (tmp_path / "bzImage").write_bytes(header + b"..." + payload + b"...")
    with_agent = write_tar(tmp_path / "image.tar", IMAGE | {"usr/bin/envd": {"mode": 0o755}})
    flags = ["--vmm=firecracker", f"--kernel={tmp_path}/bzImage"]
    flags += ["--no-agent", "--start-command=a", "--ready-command=b"]
    done = run_builder(with_agent, tmp_path / "out", *flags)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/kernel").read_bytes() == b"\x7fELF kernel"
    wanted = {"transport": "vsock", "warm": True, "startCommand": "a", "readyCommand": "b"}
    assert Template(tmp_path / "out").description.items() >= wanted.items()


def test_a_kernel_that_could_not_mount_the_disk_is_refused(image, tmp_path):
    modules = tmp_path / "modules"
    modules.mkdir()
    (modules / "modules.builtin").write_text("virtio_mmio.ko vmw_vsock_virtio_transport.ko")
    for name in ("virtio_blk", "virtio_net", "ext4"):
        (modules / f"{name}.ko").touch()
    (tmp_path / "agent").write_bytes(b"\x7fELF\x02".ljust(64, b"\0"))
    flags = [image, tmp_path / "out", "--agent", tmp_path / "agent", "--modules", modules]
    assert "--load ext4" in run_builder(*flags).stderr
    assert run_builder(*flags, "--load=ext4").returncode == 0
    assert b"002-ext4.ko" in (tmp_path / "out/initrd").read_bytes()


def test_links_in_the_image_never_lead_out_of_it(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "passwd").write_text("untouched")
    links = {"etc": link_to(outside), "home": link_to("../../../outside"), "bin/sh": {}}
    template = build(write_tar(tmp_path / "image.tar", links), tmp_path / "out", "--env=A=b")
    assert "user:x:1000" in template.read(f"{outside}/passwd")
    assert os.listdir(outside) == ["passwd"]
    assert (outside / "passwd").read_text() == "untouched"


@pytest.mark.parametrize(
    ("entries", "flags", "reason"),
    [
        ({"manifest.json": {}}, ["--no-agent"], "manifest.json"),
        ({"notes.txt": {}}, ["--no-agent"], "no root filesystem"),
        (IMAGE, ["--no-agent", "--env=A"], "NAME=VALUE"),
        (IMAGE, ["--no-agent", "--env=A\u202e b=c"], "A\\u202e b"),
        (IMAGE, ["--no-agent", "--size=lots"], "512M"),
        (IMAGE, ["--no-agent", "--size=0M"], "more than the size"),
        (IMAGE, ["--no-agent", "--user=a b"], "not a valid account name"),
        (IMAGE, ["--no-agent", "--user=a:b"], "no group 'b'"),
        (IMAGE, ["--no-agent", "--run-cmd"], "has no Cmd"),
        (IMAGE, ["--no-agent", "--config=/dev/null"], "not JSON"),
        (IMAGE, ["--no-agent", "--load=fuse"], "needs --modules"),
        (IMAGE, ["--no-agent", "--vmm=firecracker", "--kernel=/dev/null"], "nor a bzImage"),
        (IMAGE, ["--no-agent", "--vmm=firecracker", "--transport=tcp"], "no network device"),
        (IMAGE, ["--no-agent", "--start-command=\udcff"], "must be UTF-8"),
        (IMAGE, ["--no-agent", "--ready-timeout=0"], "from 1 to"),
        (IMAGE, ["--no-agent", "--kernel=/dev/null"], "nothing would bring the agent"),
        (IMAGE, ["--agent=/bin/sh"], "linked dynamically"),
        (IMAGE, ["--agent=/etc/passwd"], "not a 64-bit Linux program"),
    ],
)
def test_bad_input_is_named_and_the_old_template_stays(tmp_path, entries, flags, reason):
    old = tmp_path / "out/rootfs.ext4"
    old.parent.mkdir()
    old.write_text("old")
    done = run_builder(write_tar(tmp_path / "image.tar", entries), old.parent, *flags)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert reason in done.stderr
    assert os.listdir(old.parent) == [old.name]
    assert old.read_text() == "old"
