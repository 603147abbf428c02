"""`envd-template build` from each kind of image, and what of Docker's set-up reaches the disk."""

import base64
import os
import struct
import subprocess
import tarfile

import pytest

from envd_template import TemplateError
from envd_template.image import archives
from envd_template.image.layout import Image
from envd_template.image.registry import Skopeo
from envd_template.image.unpack import unpack
from support.images import folder, link_to, tar_bytes, write_layout, write_tar
from support.internet import REGISTRY
from support.templates import IMAGE, build, run_builder, unprivileged

NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
ATTRIBUTES = {"security.capability": NET_RAW, "user.origin": b"\xffhere"}
LOWER = IMAGE | {
    "gone": {},
    "emptied": folder(),
    "emptied/old": {},
    "sealed": folder(0o500, uid=7),
    "sealed/secret": {"content": "x", "mode": 0, "uid": 7, "gid": 8},
    "sbin": link_to("bin"),
}
UPPER = {
    ".wh.gone": {},
    "emptied/.wh..wh..opq": {},
    "emptied/new": {"content": "upper"},
    "sbin/mine": {"uid": 5, "gid": 6, "mode": 0o2755},
    "link": link_to("nowhere") | {"uid": 9},
}
SERVICE = {"etc/passwd": {"content": "root:x:0:0::/root:/bin/sh\nsvc:x:300:301::/srv:/bin/sh\n"}}


def assert_flattened(template):
    assert template.ownership("/gone") is template.ownership("/emptied/old") is None
    assert template.read("/emptied/new") == "upper"
    assert template.ownership("/bin/su") == (0o4755, 0, 0)
    assert template.ownership("/bin/mine") == (0o2755, 5, 6)
    assert template.ownership("/sealed") == (0o500, 7, 0)
    assert template.ownership("/sealed/secret") == (0, 7, 8)
    assert template.ownership("/link") == (0o777, 9, 0)
    assert "rootless" not in template.debugfs("ea_list /bin/mine")
    assert template.read("/etc/envd/environment") == "A=b\n"


@pytest.mark.parametrize("form", ["oci", "oci-archive", "docker-archive", "gzip", "zstd"])
def test_a_saved_image_is_flattened(tmp_path, form):
    source = layout = write_layout(tmp_path / "layout", LOWER, UPPER, Env=["A=b"])
    if form != "oci":
        source = tmp_path / "saved"
        transport = {"gzip": "docker-archive", "zstd": "oci"}.get(form, form)
        flags = ["--dest-compress-format=zstd"] if form == "zstd" else []
        subprocess.run(
            ["skopeo", "copy", "-q", *flags, f"oci:{layout}", f"{transport}:{source}"], check=True
        )
    if form == "gzip":
        subprocess.run(["gzip", source], check=True)
        source = source.with_suffix(".gz")
    assert_flattened(build(source.rename(tmp_path / "a: b"), tmp_path / "out"))


def test_layers_keep_their_owners_without_root():
    with unprivileged() as (work, options):
        layout = write_layout(work / "layout", LOWER, UPPER, Env=["A=b"])
        assert_flattened(build(layout, work / "out", **options))


def test_an_image_is_pulled_from_a_registry(internet, registry, tmp_path):
    registry.add("team/app", LOWER, UPPER, Env=["A=b"])
    options = internet.bridge_options(PATH=os.environ["PATH"], HOME=tmp_path)
    assert_flattened(build(f"{REGISTRY}/team/app:1", tmp_path / "out", **options))
    missing = run_builder(f"{REGISTRY}/nothing", tmp_path / "none", "--no-agent", **options)
    assert f"cannot pull {REGISTRY}/nothing:latest" in missing.stderr
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("kind", ["tar", "layout", "directory"])
def test_attributes_are_kept_without_root(kind):
    headers = {
        f"SCHILY.xattr.{k}": v.decode(errors="surrogateescape") for k, v in ATTRIBUTES.items()
    }
    entries = IMAGE | {"bin/ping": {"mode": 0o755, "pax_headers": headers}}
    with unprivileged() as (work, options):
        source, wanted = work / "source", ATTRIBUTES
        if kind == "directory":
            (source / "bin").mkdir(parents=True)
            (source / "bin/ping").touch()
            wanted = {"user.origin": b"here"}
            os.setxattr(source / "bin/ping", "user.origin", b"here")
        else:
            (write_tar if kind == "tar" else write_layout)(source, entries)
        template = build(source, work / "out", **options)
        for name, value in wanted.items():
            template.debugfs(f"ea_get -f {work}/value /bin/ping {name}")
            assert (work / "value").read_bytes() == value


@pytest.mark.parametrize("as_root", [True, False])
@pytest.mark.parametrize("attack", ["dots", "link", "hard link", "root", "whiteout"])
def test_layers_reach_nothing_outside(attack, as_root):
    with unprivileged() as (work, options):
        outside = work / "outside"
        outside.mkdir()
        (outside / "file").write_text("untouched")
        for path in (outside, outside / "file"):
            path.chmod(0o777)
            os.chown(path, options.get("user", -1), -1)
        planted = {"content": "planted", "mode": 0o600}
        layers = {
            "dots": [{f"{'../' * 20}{outside}/file": planted}],
            "link": [{"out": link_to(outside)}, {"out/file": planted, "out/new": planted}],
            "hard link": [{"h": {"type": tarfile.LNKTYPE, "linkname": f"{outside}/file"}}],
            "root": [{".": link_to(outside)}, {"file": planted}],
            "whiteout": [{"out": link_to(outside)}, {"out/.wh.file": {}}],
        }[attack]
        layout = write_layout(work / "layout", IMAGE, *layers)
        done = run_builder(layout, work / "out", "--no-agent", **({} if as_root else options))
        assert "Traceback" not in done.stderr
        assert [(p.name, p.read_text()) for p in outside.iterdir()] == [("file", "untouched")]
        assert {p.stat().st_mode & 0o777 for p in (outside, outside / "file")} == {0o777}


def header_claiming(size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo("big")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("layer", "fields", "reason"),
    [
        (header_claiming(33 << 30), {}, "layer 1 of the image: it unpacks to more than 32 GiB"),
        (header_claiming(1 << 30, tarfile.XHDTYPE), {}, "header is too large"),
        (b"text" * 200, {}, "not a sound tar file"),
        (tar_bytes(IMAGE), {"architecture": "arm64"}, "is for linux/arm64"),
    ],
    ids=["bomb", "header", "text", "architecture"],
)
def test_a_bad_image_is_named(tmp_path, layer, fields, reason):
    layout = write_layout(tmp_path / "layout", layer, **fields)
    done = run_builder(layout, tmp_path / "out", "--no-agent")
    assert (done.returncode, reason in done.stderr) == (1, True), done.stderr


def test_the_limit_holds_where_a_header_lies(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_BYTES", 1 << 20)
    lying = {"content": bytes(2 << 20), "pax_headers": {"GNU.sparse.realsize": "0"}}
    image = Image.of_layout(
        Skopeo(tmp_path).fetch(f"oci:{write_layout(tmp_path / 'in', {'a': lying})}"), "amd64"
    )
    with pytest.raises(TemplateError, match="unpacks to more"):
        unpack(image, tmp_path / "root")


@pytest.mark.parametrize("source", ["typo.tar", "./typo", "Not An Image", "a:b@c/d"])
def test_a_source_that_is_nothing_is_not_pulled(internet, tmp_path, source):
    done = run_builder(source, tmp_path / "out", "--no-agent", cwd=tmp_path)
    assert "does not exist" in done.stderr or "not an image's name" in done.stderr


@pytest.mark.parametrize(
    ("user", "flags", "name", "ids"),
    [
        ("svc", [], "svc", (300, 301)),
        ("300", [], "svc", (300, 301)),
        ("svc:root", [], "svc-g0", (300, 0)),
        ("4000", [], "user4000", (4000, 0)),
        ("4000:5", [], "user4000", (4000, 5)),
        ("svc", ["--user=user"], "user", (1001, 1001)),
        ("", [], "user", (1001, 1001)),
    ],
)
def test_commands_run_as_the_images_user(tmp_path, user, flags, name, ids):
    config = {"User": user, "WorkingDir": "/work", "Volumes": {"/data": {}}}
    template = build(
        write_layout(tmp_path / "in", IMAGE, SERVICE, **config), tmp_path / "out", *flags
    )
    assert (template.description["defaultUser"], template.description["defaultWorkdir"]) == (
        name,
        "/work",
    )
    assert f"{name}:x:{ids[0]}:{ids[1]}:" in template.read("/etc/passwd")
    assert template.ownership("/work") == template.ownership("/data") == (0o755, *ids)


@pytest.mark.parametrize(
    ("user", "home", "is_kept"), [("svc", "/srv", 1), ("", "/data", 1), ("", "/srv/home", 0)]
)
def test_home_is_kept_unless_it_is_another_accounts(tmp_path, user, home, is_kept):
    layout = write_layout(tmp_path / "in", IMAGE, SERVICE, User=user, Env=[f"HOME={home}"])
    assert (
        build(layout, tmp_path / "out").read("/etc/envd/environment") == f"HOME={home}\n" * is_kept
    )


def test_any_value_of_a_variable_survives(tmp_path):
    layout = write_layout(tmp_path / "in", IMAGE, Env=["PS1=$ ", "UNSET"])
    stored = build(layout, tmp_path / "out", "--env=KEY=a\nb").read("/etc/envd/environment")
    encoded = [base64.b64encode(value).decode() for value in (b"$ ", b"a\nb")]
    assert stored == "PS1:base64={}\nKEY:base64={}\n".format(*encoded)


def test_a_configuration_may_say_nothing(tmp_path):
    (tmp_path / "config").write_text('[{"Config": {"WorkingDir": "/app"}}]')
    template = build(
        write_tar(tmp_path / "in", IMAGE), tmp_path / "out", f"--config={tmp_path}/config"
    )
    assert template.description["defaultWorkdir"] == "/app"


def test_the_images_command_runs_on_request(tmp_path):
    layout = write_layout(
        tmp_path / "in", IMAGE, SERVICE, User="svc", Entrypoint=["/e"], Cmd=["a b"]
    )
    assert (
        "add --run-cmd to start it: /e 'a b'"
        in run_builder(layout, tmp_path / "out", "--no-agent").stderr
    )
    description = build(layout, tmp_path / "out", "--run-cmd").description
    assert (description["startCommand"], description["startUser"]) == ("/e 'a b'", "svc")


def test_provisioning_with_no_network_gives_sudo_and_names_what_is_missing(tmp_path):
    flags = ["--no-agent", "--provision", "--no-egress"]
    source = write_tar(tmp_path / "in", IMAGE | {"usr/bin/sudo": {}})
    assert (
        "curl, git, ss, pgrep stay missing" in run_builder(source, tmp_path / "out", *flags).stderr
    )
    template = build(source, tmp_path / "out", *flags)
    assert template.read("/etc/sudoers.d/envd-1001") == "user ALL=(ALL:ALL) NOPASSWD: ALL\n"
    assert template.ownership("/usr/local/bin") == (0o777, 0, 0)
