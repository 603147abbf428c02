"""The local launcher, and all that the qemu launcher refuses before it boots a guest."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.agent import BIN_DIR, ROOT, clean_environment
from support.connect import Client, wait_until
from support.launcher import Launcher
from support.processes import processes_in, state_of
from support.vm import sha512


def create(launcher, name="box"):
    made = launcher.call("create", sandboxID=name, templateID="base", tokenSha512=sha512("secret"))
    client = Client(made["address"], "secret")
    assert client.post("/init", json={"accessToken": "secret"}).status == 204
    return client


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def write_template(directory, **description):
    directory.mkdir(parents=True)
    (directory / "kernel").touch()
    (directory / "template.json").write_text(json.dumps(description), "utf-8-sig")


def run(command, request="{}", **env):
    """The exit code and the answer of a launcher that is started in some other way."""
    done = subprocess.run(
        command, input=request, env=clean_environment(env), capture_output=True, text=True
    )
    return done.returncode, json.loads(done.stdout)


def start_daemon(client):
    return int(client.run("setsid sleep 300 >/dev/null 2>&1 & echo $!").stdout)


def test_kill_ends_orphans_too_and_may_be_repeated(local_launcher):
    victim, spared = create(local_launcher), create(local_launcher, "other")
    orphan, bystander = start_daemon(victim), start_daemon(spared)
    for _ in range(2):
        assert local_launcher.call("kill", sandboxID="box") == {}
    assert state_of(orphan) is None
    assert state_of(bystander) is not None
    assert local_launcher.sandboxes() == ["other"]


def test_pause_stops_the_whole_sandbox(local_launcher):
    client = create(local_launcher)
    orphan = start_daemon(client)
    local_launcher.call("pause", sandboxID="box")
    wait_until(lambda: state_of(orphan) == "T")
    local_launcher.call("resume", sandboxID="box")
    wait_until(lambda: state_of(orphan) == "S")
    assert client.run("echo back").stdout == b"back\n"


def test_a_pause_takes_hold_while_commands_are_starting(local_launcher):
    client, done = create(local_launcher), threading.Event()

    def start_commands():
        while not done.is_set():
            assert client.run(["true"]).exit_code == 0

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(start_commands) for _ in range(4)]
        try:
            for _ in range(20):
                local_launcher.call("pause", sandboxID="box")
                assert local_launcher.status("box") == {"state": "paused"}
                local_launcher.call("resume", sandboxID="box")
        finally:
            done.set()
        for worker in workers:
            worker.result()


def test_the_home_is_inside_the_sandbox(local_launcher):
    client, home = create(local_launcher), local_launcher.directory("box") / "work"
    assert client.run("echo ~").stdout.decode() == f"{home}\n"
    assert client.upload("notes", b"1").json()[0]["path"] == str(home / "notes")


def test_the_bridge_ends_a_sandbox_whose_guest_has_crashed(local_launcher, start_bridge):
    bridge = start_bridge("--guest-timeout", "2s", launcher=local_launcher)
    crashing, sound = bridge.create(), bridge.create()
    os.kill(int(crashing.client.run("echo $PPID").stdout), signal.SIGKILL)
    wait_until(lambda: bridge.ids() == local_launcher.sandboxes() == [sound.id])
    assert crashing.get().status == 404


def test_a_second_create_leaves_the_first_alone(local_launcher):
    client = create(local_launcher)
    assert local_launcher.refusal("create", sandboxID="box", templateID="base").code == 409
    assert client.get("/health").status == 204


def test_kill_spares_a_process_that_took_over_the_pid(local_launcher):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as unrelated:
        local_launcher.directory("box").mkdir(parents=True)
        (local_launcher.directory("box") / "agent.pid").write_text(
            f"{unrelated.pid} 1 earlier-boot"
        )
        local_launcher.call("kill", sandboxID="box")
        assert unrelated.poll() is None


@pytest.mark.parametrize(
    ("verb", "request_", "code", "reason"),
    [
        ("create", {"sandboxID": "../box", "templateID": "base"}, 400, "sandboxID"),
        ("create", {"sandboxID": "a", "templateID": "base", "tokenSha512": "0 b"}, 400, "hex"),
        ("create", {"sandboxID": "box", "templateID": "nope"}, 404, "template nope"),
        ("create", {"sandboxID": "box", "templateID": "team/nope"}, 404, "template"),
        ("kill", {"sandboxID": ".."}, 400, "sandboxID"),
        ("kill", {}, 400, "sandboxID"),
        ("pause", {"sandboxID": "box"}, 404, "box"),
        ("status", {"sandboxID": "box"}, 404, "box"),
        ("status", {"sandboxID": 7}, 400, "sandboxID"),
        ("create", {"sandboxID": "box", "snapshotID": "s"}, 501, "no snapshots"),
        ("snapshot", {"sandboxID": "box", "snapshotID": "s"}, 501, "cannot snapshot"),
    ],
)
def test_refusals_name_their_cause(local_launcher, verb, request_, code, reason):
    error = local_launcher.refusal(verb, **request_)
    assert (error.code, reason in error.message) == (code, True), error
    assert local_launcher.sandboxes() == []


def test_an_agent_that_cannot_start_is_quoted(tmp_path):
    agent = write_script(tmp_path / "envd", "echo out of cheese >&2")
    with Launcher("local", ENVD_LAUNCHER_AGENT=agent) as launcher:
        error = launcher.refusal("create", sandboxID="box", templateID="base")
        assert "out of cheese" in error.message
        assert launcher.sandboxes() == []


@pytest.mark.parametrize(
    ("description", "reason"),
    [
        ({}, "kernel is required"),
        ({"kernel": "absent"}, "kernel absent does not exist"),
        ({"kernel": "kernel", "memoryMb": 1}, "memoryMb is an unknown field; there are kernel, "),
        ({"kernel": "kernel", "defaultuser": ""}, "defaultuser is an unknown field"),
        ({"kernel": "kernel", "memoryMB": "1G"}, "memoryMB must be a whole number"),
        ({"kernel": "kernel", "kernelArgs": [1]}, "an array of strings"),
        ({"kernel": "kernel", "transport": "serial"}, "vsock or tcp"),
        ({"kernel": "kernel", "transport": "tcp", "kernelArgs": ['a="b']}, "double quote"),
    ],
)
def test_a_faulty_template_is_explained(tmp_path, description, reason):
    write_template(tmp_path / "base", **description)
    with Launcher("qemu", ENVD_LAUNCHER_TEMPLATES=tmp_path) as launcher:
        error = launcher.refusal("create", sandboxID="box", templateID="base")
        assert (error.code, reason in error.message) == (500, True), error
        assert launcher.sandboxes() == []
        assert processes_in(launcher.state) == []


def test_a_missing_firecracker_is_named(tmp_path):
    write_template(tmp_path / "base", kernel="kernel")
    env = {"ENVD_LAUNCHER_TEMPLATES": tmp_path, "ENVD_LAUNCHER_FIRECRACKER": tmp_path / "absent"}
    with Launcher("firecracker", **env) as launcher:
        error = launcher.refusal("create", sandboxID="box", templateID="base")
        assert "absent was not found; name it in ENVD_LAUNCHER_FIRECRACKER" in error.message
        assert launcher.sandboxes() == []


def test_a_failed_system_call_is_never_a_404():
    """The bridge would take a 404 to mean that the guest is gone."""
    with Launcher("qemu") as launcher:
        launcher.directory("box").mkdir(parents=True)
        error = launcher.refusal("snapshot", sandboxID="box", snapshotID="s")
        assert (error.code, "template.json" in error.message) == (500, True), error


@pytest.mark.parametrize("text", ["{", "[]", "\0"])
def test_a_request_must_be_an_object(local_launcher, text):
    status, answer = run([local_launcher.program, "kill"], text, **local_launcher.env)
    assert (status, answer["code"], "JSON object" in answer["message"]) == (1, 400, True)


NEST = """
import os
for _ in range(10_000):
    os.mkdir("d")
    os.symlink({outside!r}, "link")
    os.chdir("d")
    os.chmod("..", 0)
"""


def test_kill_removes_a_tree_of_any_depth_and_any_modes():
    with tempfile.TemporaryDirectory() as scratch:
        work, state = Path(scratch), Path(scratch, "state")
        work.chmod(0o777)
        program = shutil.copy(BIN_DIR / "envd-launcher", work / "local")
        # Root bypasses file modes, so run as another user.
        account = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
        setup = (
            "mkdir -p state/sandboxes/box/work outside && touch outside/kept && chmod 500 outside"
        )
        subprocess.run(["sh", "-c", setup], cwd=work, check=True, **account)
        box = state / "sandboxes/box"
        nest = NEST.format(outside=str(work / "outside"))
        if account:
            nest = f"import os; os.setgid(65534); os.setuid(65534){nest}"
        subprocess.run([sys.executable, "-c", nest], cwd=box / "work", check=True)
        box.chmod(0)

        killed = subprocess.run(
            ["prlimit", "--nofile=64", program, "kill"],
            input=b'{"sandboxID": "box"}',
            env=clean_environment({"ENVD_LAUNCHER_STATE": state}),
            capture_output=True,
            **account,
        )
        assert (killed.returncode, killed.stdout) == (0, b"{}\n")
        assert not box.exists()
        assert (work / "outside").stat().st_mode & 0o777 == 0o500
        assert (work / "outside/kept").exists()


def test_the_bridge_kills_a_sandbox_that_made_deep_directories(local_launcher, start_bridge):
    sandbox = start_bridge(launcher=local_launcher).create()
    assert sandbox.client.run(["mkdir", "-p", "d/" * 1500]).exit_code == 0
    assert sandbox.kill().status == 204
    assert local_launcher.sandboxes() == []


def test_the_agent_gets_neither_the_bridges_settings_nor_its_descriptors(local_launcher, tmp_path):
    with (tmp_path / "held").open("w") as held:
        subprocess.run(
            [local_launcher.program, "create"],
            input=b'{"sandboxID": "box", "templateID": "base"}',
            env=clean_environment(local_launcher.env | {"ENVD_BRIDGE_API_KEY": "k", "KEPT": "1"}),
            pass_fds=[held.fileno()],
            check=True,
        )
    agent = Path(f"/proc/{local_launcher.pid('box', 'agent')}")
    variables = (agent / "environ").read_bytes().split(b"\0")
    assert b"KEPT=1" in variables
    assert [one for one in variables if one.startswith(b"ENVD_")] == []
    links = subprocess.run(["ls", "-l", agent / "fd"], capture_output=True, text=True).stdout
    assert "agent.log" in links and held.name not in links


def test_status_follows_a_sandbox_to_its_end(local_launcher):
    create(local_launcher)
    assert local_launcher.status("box") == {"state": "running"}
    local_launcher.call("pause", sandboxID="box")
    assert local_launcher.status("box") == {"state": "paused"}

    agent = local_launcher.pid("box", "agent")
    os.kill(agent, signal.SIGKILL)
    wait_until(lambda: state_of(agent) is None)
    status = local_launcher.status("box")
    assert (status["state"], status["reason"]) == ("exited", "agent has exited")
    assert "listening" in status["console"]
    assert local_launcher.refusal("resume", sandboxID="box").code == 404


@pytest.mark.parametrize("filler", [b"x", b"\xff", "\u96ea".encode(), b"\x80"])
def test_the_console_is_short_and_valid_whatever_was_printed(local_launcher, filler):
    local_launcher.directory("box").mkdir(parents=True)
    (local_launcher.directory("box") / "agent.log").write_bytes(filler * 9000 + b"last words.")
    console = local_launcher.status("box")["console"]
    assert 4090 < len(console.encode()) <= 4096
    assert set(console.removesuffix("last words.")) == {filler.decode(errors="replace")}


def test_status_does_not_wait_for_another_verb(local_launcher):
    create(local_launcher)
    lock = os.open(local_launcher.directory("box"), os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert local_launcher.status("box") == {"state": "running"}
    finally:
        os.close(lock)


def test_a_guest_that_is_still_being_created_has_not_exited(tmp_path):
    write_template(tmp_path / "base", kernel="kernel", transport="tcp")
    os.mkfifo(tmp_path / "gate")
    write_script(tmp_path / "cp", f"cat {tmp_path}/gate; exit 1")
    env = {"ENVD_LAUNCHER_TEMPLATES": tmp_path, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with Launcher("qemu", **env) as launcher, ThreadPoolExecutor() as pool:
        creation = pool.submit(launcher.refusal, "create", sandboxID="box", templateID="base")
        with (tmp_path / "gate").open("w") as gate:
            assert launcher.status("box") == {"state": "running"}
            gate.write("the disk is full")
        assert "the disk is full" in creation.result().message
        assert launcher.refusal("status", sandboxID="box").code == 404


# Stands in for a QEMU whose guest floods its console and dies before `create` has finished.
DYING_QEMU = r"""
for word; do case $word in file:*) console=${word#file:};; esac; done
{ seq 100000; printf 'Kernel panic\033[2J\r\n'; } > "$console"
cp console.log "$KEPT"
"""


def test_a_create_that_sees_its_guest_die_ends_with_the_console(tmp_path):
    write_template(tmp_path / "base", kernel="kernel", transport="tcp")
    write_script(tmp_path / "qemu-system-x86_64", DYING_QEMU)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "KEPT": tmp_path / "kept"}
    with Launcher("qemu", ENVD_LAUNCHER_TEMPLATES=tmp_path, **env) as launcher:
        message = launcher.refusal("create", sandboxID="box", templateID="base").message
        assert processes_in(launcher.state) == []
    assert message.startswith("qemu has exited") and len(message) < 4300
    *numbers, last = message.splitlines()[3:]
    assert last == r"Kernel panic\x1b[2J"
    assert numbers == [str(n) for n in range(100001 - len(numbers), 100001)]
    assert 32 << 10 <= (tmp_path / "kept").stat().st_size <= 64 << 10


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("local", set()),
        *(
            (vmm, {"snapshot", "share-snapshot", "forget-snapshot", "export-disk"})
            for vmm in ("qemu", "firecracker")
        ),
    ],
)
def test_every_way_of_starting_a_launcher_tells_its_capabilities(tmp_path, name, own):
    program, script = BIN_DIR / "envd-launcher", ROOT / "packaging/launchers" / name
    (tmp_path / name).symlink_to(program)
    (tmp_path / "link-to-link").symlink_to(name)
    (tmp_path / "link-to-script").symlink_to(script)
    links = ([tmp_path / link] for link in (name, "link-to-link", "link-to-script"))
    common = {"create", "kill", "pause", "resume", "status", "templates", "capabilities"}
    for command in ([program, name], [script], *links):
        status, answer = run([*command, "capabilities"], ENVD_BIN_DIR=BIN_DIR)
        assert (status, set(answer["verbs"])) == (0, common | own), command
    assert subprocess.run([program, name, "explode"]).returncode == 2


def test_a_checkouts_launcher_finds_its_build_or_says_that_there_is_none(tmp_path):
    checkout = tmp_path / 'a "checkout"'
    shutil.copytree(ROOT / "packaging/launchers", checkout / "packaging/launchers")
    command = [checkout / "packaging/launchers/local", "capabilities"]
    for folder, env in [("build/bin", {}), ("build/asan/bin", {"ENVD_PRESET": "asan"})]:
        status, answer = run(command, **env)
        assert (status, answer["code"]) == (1, 500)
        assert f"{folder}/envd-launcher is not built" in answer["message"]
        (checkout / folder).mkdir(parents=True)
        (checkout / folder / "envd-launcher").symlink_to(BIN_DIR / "envd-launcher")
        assert run(command, **env)[0] == 0


def test_templates_are_listed_with_their_aliases_and_without_the_broken(tmp_path):
    root = tmp_path / "templates"
    write_template(root / "python", kernel="kernel", disk="disk", cpuCount=2, memoryMB=256)
    with (root / "python/disk").open("wb") as disk:
        disk.truncate(3 << 20)
    write_template(root / "broken", kernel="absent")
    write_template(tmp_path / "elsewhere", kernel="kernel")
    links = {"base": "python", "py": "base", "far": "../elsewhere", "dangling": "absent"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    with Launcher("qemu", ENVD_LAUNCHER_TEMPLATES=root) as launcher:
        listed = launcher.call("templates")["templates"]
    keys = ("templateID", "aliases", "cpuCount", "memoryMB", "diskSizeMB")
    assert [[one[key] for key in keys] for one in listed] == [
        ["python", ["base", "py"], 2, 256, 3],
        ["far", [], 1, 512, 0],
    ]
    with Launcher("qemu", ENVD_LAUNCHER_TEMPLATES=tmp_path / "absent") as launcher:
        assert launcher.call("templates") == {"templates": []}


def test_the_local_launcher_lists_what_it_creates(local_launcher):
    (listed,) = local_launcher.call("templates")["templates"]
    for name in (listed["templateID"], *listed["aliases"]):
        made = local_launcher.call("create", sandboxID=name, templateID=name)
        assert all(made[key] == listed[key] > 0 for key in ("cpuCount", "memoryMB", "diskSizeMB"))
    assert local_launcher.sandboxes() == ["base", "code-interpreter-v1"]
