"""envd-bridge's commands for a sandbox's whole life."""

import json
import subprocess

import pytest

from support.agent import clean_environment
from support.bridge import BRIDGE, team_keys


@pytest.fixture
def bridge(local_launcher, start_bridge):
    return start_bridge(launcher=local_launcher, keys=team_keys("acme"))


def run(bridge, *arguments, **env):
    done = bridge.command(*arguments, **env)
    assert (done.returncode, done.stderr) == (0, ""), done
    return done.stdout


def start(bridge, *arguments, **options):
    env = clean_environment({"ENVD_BRIDGE_URL": bridge.url, "ENVD_BRIDGE_API_KEY": bridge.api_key})
    return subprocess.Popen(
        [BRIDGE, *arguments], env=env, text=True, stdout=subprocess.PIPE, **options
    )


def test_the_sdks_variables_serve_unless_a_flag_overrides_them(bridge, tmp_path):
    as_sdk = {"ENVD_BRIDGE_URL": "", "ENVD_BRIDGE_API_KEY": "", "E2B_API_URL": bridge.url}
    run(bridge, "ls", E2B_API_KEY=bridge.api_key, **as_sdk)
    (tmp_path / "key").write_text(bridge.api_key)
    run(bridge, "ls", "--api-key-file", tmp_path / "key", E2B_API_KEY="another-key", **as_sdk)
    assert bridge.command("ls", E2B_API_KEY="another-key", **as_sdk).returncode != 0


def test_a_whole_life(bridge):
    box = run(
        bridge, "create", "-e", "WHO=world", "--metadata", "note=\x1b[2J b", "--timeout=1h"
    ).strip()
    details = run(bridge, "inspect", box)
    info = json.loads(run(bridge, "inspect", box, "--json"))
    assert "running" in details and "59m" in details.replace("1h00m", "59m")
    assert "\x1b" not in details and info["envdAccessToken"] not in details
    assert info["network"]["allowPublicTraffic"] is False

    done = bridge.command("exec", box, "sh", "-c", "echo hello $WHO; exit 7")
    assert (done.returncode, done.stdout) == (7, "hello world\n")
    run(bridge, "pause", box)
    assert f"envd-bridge resume {box}" in bridge.command("shell", box).stderr
    assert json.loads(run(bridge, "resume", box, "--json"))["sandboxID"] == box

    with start(bridge, "logs", box, "--follow") as following:
        assert "sandbox created" in following.stdout.readline()
        run(bridge, "rm", box)
        assert "sandbox killed" in following.stdout.readlines()[-1]
    assert following.returncode == 0
    assert "exitCode=7" in run(bridge, "logs", box)
    assert len([json.loads(line) for line in run(bridge, "logs", box, "--json").splitlines()]) == 6

    events = [line.split()[1] for line in run(bridge, "events", box).splitlines()]
    assert events == ["EVENT", "created", "paused", "resumed", "killed"]
    assert [event["type"] for event in json.loads(run(bridge, "events", "-n1", "--json"))] == [
        "sandbox.lifecycle.killed"
    ]


def test_the_operator_gets_a_shell_in_a_teams_sandbox_over_tls(
    local_launcher, start_bridge, certificates, monkeypatch
):
    bridge = start_bridge(launcher=local_launcher, keys=team_keys("acme"), tls=certificates)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
    box = bridge.as_team("acme").create(envVars={"WHO": "acme"}).id
    assert run(bridge, "ls").splitlines()[1].split()[-1] == "acme"
    with start(bridge, "shell", box, stdin=subprocess.PIPE) as shell:
        assert "it is acme" in shell.communicate("echo it is $WHO; exit 3\n")[0]
    assert shell.returncode == 3


def test_a_snapshot_is_what_create_takes(mock_launcher, start_bridge):
    bridge = start_bridge(launcher=mock_launcher)
    snapshot = run(bridge, "snapshot", run(bridge, "create").strip(), "saved").strip()
    run(bridge, "create", "saved")
    assert mock_launcher.calls("create")[-1]["snapshotID"] == snapshot


def test_a_drained_host_takes_no_create_even_after_a_restart(mock_launcher, start_bridge, tmp_path):
    flags = ["--node=One", f"--state-dir={tmp_path}", "--warm-pool=base=1"]
    bridge = start_bridge(*flags, launcher=mock_launcher)
    box = bridge.create()
    assert "still has" in bridge.command("drain", "one", "--wait=1ms").stderr
    bridge.stop()
    bridge = start_bridge(*flags, launcher=mock_launcher)
    assert run(bridge, "nodes").splitlines()[1].split()[:2] == ["one", "draining"]
    assert "draining" in bridge.command("create").stderr
    run(bridge, "rm", box.id)
    run(bridge, "drain", "one", "--wait=1m")
    run(bridge, "drain", "one", "--undo")
    run(bridge, "create")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["inspect"], 2, "usage: inspect ID"),
        (["create", "a", "b"], 2, "takes no 'b'"),
        (["create", "--memory=512"], 2, "needs a unit"),
        (["create", "absent"], 1, "template absent was not found"),
        (["exec", "absent"], 2, "usage: exec"),
        (["drain", "absent"], 1, "node 'absent' was not found"),
        *(([verb, "absent"], 1, "'absent' was not found") for verb in ["shell", "logs", "pause"]),
    ],
)
def test_mistakes_are_named(bridge, arguments, code, cause):
    done = bridge.command(*arguments)
    assert (done.returncode, done.stdout, cause in done.stderr) == (code, "", True), done
