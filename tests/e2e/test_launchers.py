"""The local launcher, and all that the qemu launcher refuses before it boots a guest."""

import json
import os
import signal
import subprocess

import pytest

from support.connect import Client, wait_until
from support.launcher import Launcher, LauncherError
from support.processes import processes_in, state_of
from support.vm import sha512


def refusal(launcher, verb, **request):
    with pytest.raises(LauncherError) as caught:
        launcher.call(verb, **request)
    return caught.value


def create(launcher, name="box"):
    made = launcher.call("create", sandboxID=name, templateID="base", tokenSha512=sha512("secret"))
    client = Client(made["address"], "secret")
    assert client.post("/init", json={"accessToken": "secret"}).status == 204
    return client


def start_daemon(client):
    return int(client.run("setsid sleep 300 >/dev/null 2>&1 & echo $!").stdout)


def test_kill_ends_orphans_too_and_may_be_repeated(local_launcher):
    doomed, spared = create(local_launcher), create(local_launcher, "other")
    orphan, bystander = start_daemon(doomed), start_daemon(spared)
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
    assert refusal(local_launcher, "create", sandboxID="box", templateID="base").code == 409
    assert client.get("/health").status == 204


def test_kill_spares_a_process_that_took_over_the_pid(local_launcher):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        local_launcher.directory("box").mkdir(parents=True)
        (local_launcher.directory("box") / "agent.pid").write_text(f"{stranger.pid} 1 earlier-boot")
        local_launcher.call("kill", sandboxID="box")
        assert stranger.poll() is None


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
        ("snapshot", {"sandboxID": "box", "snapshotID": "s"}, 501, "cannot snapshot"),
    ],
)
def test_refusals_name_their_cause(local_launcher, verb, request_, code, reason):
    error = refusal(local_launcher, verb, **request_)
    assert (error.code, reason in error.message) == (code, True), error
    assert local_launcher.sandboxes() == []


def test_an_agent_that_cannot_start_is_quoted(tmp_path):
    agent = tmp_path / "envd"
    agent.write_text("#!/bin/sh\necho out of cheese >&2")
    agent.chmod(0o755)
    with Launcher("local", ENVD_LAUNCHER_AGENT=agent) as launcher:
        error = refusal(launcher, "create", sandboxID="box", templateID="base")
        assert "out of cheese" in error.message
        assert launcher.sandboxes() == []


@pytest.mark.parametrize(
    ("description", "reason"),
    [
        ({}, "names no kernel"),
        ({"kernel": "absent"}, "kernel absent does not exist"),
        ({"kernel": "kernel", "memoryMb": 1}, "unknown key 'memoryMb'"),
        ({"kernel": "kernel", "memoryMB": "1G"}, "memoryMB must be of type int"),
        ({"kernel": "kernel", "kernelArgs": [1]}, "only strings"),
        ({"kernel": "kernel", "transport": "serial"}, "vsock or tcp"),
        ({"kernel": "kernel", "transport": "tcp", "kernelArgs": ['a="b']}, "double quote"),
    ],
)
def test_a_faulty_template_is_explained(tmp_path, description, reason):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/kernel").touch()
    (tmp_path / "base/template.json").write_text(json.dumps(description), "utf-8-sig")
    with Launcher("qemu", ENVD_LAUNCHER_TEMPLATES=tmp_path) as launcher:
        assert reason in refusal(launcher, "create", sandboxID="box", templateID="base").message
        assert launcher.sandboxes() == []
        assert processes_in(launcher.state) == []
