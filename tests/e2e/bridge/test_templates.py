"""The template API, with a script in place of the builder. tests/vm has real builds."""

import json
import os
from urllib.parse import urlsplit

import pytest

from support.connect import wait_until
from support.mock_builder import begin_build, outcome_of, write_builder

HASH = "ab" * 32


class Host:
    def __init__(self, directory, launcher, start_bridge):
        self.directory, self.launcher, self._start_bridge = directory, launcher, start_bridge
        self.files = directory / "state/templates"
        write_builder(directory, launcher)
        self.start()

    def start(self, *flags):
        own = [f"--builder={self.directory}/builder", f"--state-dir={self.directory}/state"]
        self.bridge = self._start_bridge(*own, *flags, launcher=self.launcher)
        self.api = self.bridge.api

    def begin(self, name, order="", recipe=None, **fields):
        return begin_build(self.api, name, order, recipe, **fields)

    def outcome(self, build):
        return outcome_of(self.api, build)

    def build(self, name, **options):
        status = self.outcome(self.begin(name, **options))
        assert status["status"] == "ready", status
        return status["buildID"]

    def status(self, build, **query):
        return self.api.get(f"{build}/status", query=query).json()

    def booted_by(self, name):
        """The id of the build that a create gets, or None for the launcher's own template."""
        self.bridge.create(name)
        return (
            self.launcher.calls("create")[-1].get("templateDirectory", "").rpartition("/")[2]
            or None
        )

    def requests(self, verb="job"):
        calls = map(json.loads, (self.directory / "calls").read_text().splitlines())
        return [call for call in calls if call["verb"] == verb]

    def wait_for_files(self, folder, names):
        wait_until(lambda: sorted(os.listdir(self.files / folder)) == sorted(names))

    def exists(self, name):
        return self.api.get(f"/templates/aliases/{name}").status == 200


@pytest.fixture
def host(tmp_path, mock_launcher, start_bridge):
    return Host(tmp_path, mock_launcher, start_bridge)


def test_a_build_is_warmed_unseen_and_then_takes_the_name(host):
    first = host.build(" Team/App ")
    [warm_up] = host.launcher.calls("create")
    assert host.launcher.calls("kill") == [{"sandboxID": warm_up["sandboxID"]}]
    assert host.bridge.ids() == host.bridge.events() == []
    assert host.requests()[0]["baseDirectory"] == "/made/by/hand"
    assert host.booted_by("team/app") == first

    second = host.build("team/app")
    info = host.api.get("/v2/templates/team%2Fapp").json()
    assert (info["names"], info["buildCount"], info["spawnCount"]) == (["team/app"], 2, 1)
    assert host.booted_by(info["templateID"]) == info["defaultBuild"]["buildID"] == second
    host.wait_for_files("builds", [second])


def test_tags_move_and_keep_their_builds(host):
    one = host.build("app:v1", tags=["Stable"])
    assert (host.exists("app"), host.exists("app:stable"), host.exists("app:v2")) == (
        True,
        True,
        False,
    )
    two = host.build("app:v2")
    assert (
        host.api.post("/templates/tags", json={"target": "app:v2", "tags": ["stable"]}).json()[
            "buildID"
        ]
        == two
    )
    assert [host.booted_by(name) for name in ("app:v1", "APP:stable", f"app:{one}")] == [
        one,
        two,
        one,
    ]
    listed = host.api.get(
        "/templates/app/builds", query={"tags": "v1,none", "statuses": "ready"}
    ).json()
    assert [(build["buildID"], build["tags"]) for build in listed] == [(one, ["v1"])]

    def remove(tag):
        return host.api.request(
            "DELETE", "/templates/tags", json={"name": "app", "tags": [tag]}
        ).status

    assert (remove("default"), remove("v1")) == (400, 204)
    assert os.listdir(host.files / "builds") == [two]
    assert "no ready build with the tag 'v1'" in host.bridge.try_create(templateID="app:v1").text
    assert [tag["tag"] for tag in host.api.get("/templates/app/tags").json()] == ["stable", "v2"]


@pytest.mark.parametrize("order", ["fail", "crash", "start"])
def test_a_failed_build_names_its_step_and_leaves_the_old_template(host, order):
    good = host.build("app")
    if order == "start":
        host.launcher.prints("create", 1, code=500, message="the start command failed")
    outcomes = [host.outcome(host.begin(name, order)) for name in ("app", "new", "base")]
    step, cause = {
        "fail": ("2", "it broke"),
        "crash": ("2", "unexpectedly"),
        "start": ("finalize", "start command"),
    }[order]
    for outcome in outcomes:
        assert (outcome["reason"]["step"], cause in outcome["reason"]["message"]) == (step, True)
        assert outcome["logEntries"][-1]["level"] == "error"
    host.wait_for_files("builds", [good])
    host.launcher.prints("create", address=host.launcher.guest.address)
    assert (host.booted_by("app"), host.booted_by("base"), host.exists("new")) == (
        good,
        None,
        False,
    )
    assert [one["names"][0] for one in host.api.get("/templates").json()] == ["app", "base"]


def test_logs_are_live_paged_bounded_and_kept(host):
    hanging = host.begin("other", "hang")
    wait_until(lambda: host.status(hanging)["logs"] == ["line 0"])
    build, flood = host.begin("app", "talk"), host.begin("loud", "flood")
    assert "it broke" in host.outcome(flood)["reason"]["message"]
    assert host.status(flood, logsOffset=59000)["logs"] == []
    assert "log is full" in host.status(flood, level="warn")["logs"][1]
    host.outcome(build)
    host.bridge.stop()
    host.start()
    lines = []
    while page := host.status(build, logsOffset=len(lines))["logs"]:
        lines += page
    assert lines[:250] == [f"line {number}" for number in range(250)]
    assert host.status(build, level="warn")["logs"] == ["line 7"]
    newest = host.api.get(f"{build}/logs", query={"direction": "backward", "limit": 2}).json()
    assert [entry["message"] for entry in newest["logs"]] == lines[:-3:-1]


@pytest.mark.parametrize("how", ["newer build", "delete", "stop", "crash"])
def test_an_interrupted_build_stops_its_builder_and_leaves_nothing(host, how):
    good = host.build("app")
    build = host.begin("app", "hang")
    wait_until(lambda: len(os.listdir(host.files / "builds")) == 2)
    wait_until((host.files / "logs" / build.rpartition("/")[2]).exists)
    if how == "newer build":
        good = host.build("app")
    elif how == "delete":
        assert host.api.request("DELETE", "/templates/app").status == 204
    else:
        (host.bridge.stop if how == "stop" else host.bridge.kill)()
        host.start()
    wait_until((host.directory / "stopped").exists)
    host.wait_for_files("builds", [] if how == "delete" else [good])
    wait_until(lambda: len(host.requests("sweep")) > 1)
    if how == "delete":
        host.wait_for_files("logs", [])
    else:
        assert (host.outcome(build)["status"], host.booted_by("app")) == ("error", good)
        assert (host.status(build)["reason"]["step"], host.status(build)["logs"][0]) == (
            "2",
            "line 0",
        )


def test_a_build_that_is_canceled_while_it_warms_up_ends_its_guest(host):
    host.launcher.script("create", "exec sleep 1000")
    host.begin("app")
    wait_until(lambda: host.launcher.calls("create"))
    host.api.request("DELETE", "/templates/app")
    wait_until(lambda: host.launcher.calls("kill"))
    host.wait_for_files("builds", [])


def test_builds_beyond_the_limit_wait(host):
    host.bridge.stop()
    host.start("--max-builds=1")
    host.begin("first", "hang")
    second = host.begin("second")
    assert host.status(second)["logs"] == ["Waiting for other builds to finish"]
    host.api.request("DELETE", "/templates/first")
    assert host.outcome(second)["status"] == "ready"


def test_an_upload_needs_its_link_and_arrives_whole_or_not_at_all(host):
    template = host.api.post("/v3/templates", json={"name": "app"}).json()["templateID"]

    def link(digits=HASH):
        return host.api.get(f"/templates/{template}/files/{digits}")

    assert [link(bad).status for bad in ("ab", "..%2F" * 21 + "a")] == [400, 400]
    url = urlsplit(link().json()["url"])
    target, anonymous = f"{url.path}?{url.query}", host.bridge.anonymous
    assert anonymous.request("PUT", target + "0", b"forged").status == 403
    for size, status in ((100, None), (5 << 30, b"413")):
        with anonymous.dial() as sock:
            sock.sendall(anonymous.head("PUT", target, {"Content-Length": size}) + b"cut")
            assert not status or status in sock.recv(100)
    assert link().json()["present"] is False
    assert anonymous.request("PUT", target, b"x" * 3_000_000).status == 200
    assert link().json()["present"] is True
    [stored] = (host.files / "uploads").iterdir()
    assert (stored.name, stored.stat().st_size) == (f"{template}-{HASH}", 3_000_000)
    host.api.request("DELETE", "/templates/app")
    assert not stored.exists()


def test_a_template_made_by_hand_is_shown_built_on_hidden_and_never_changed(host):
    info = host.api.get("/templates/my_alias").json()
    assert (info["templateID"], info["status"], info["memoryMB"]) == ("base", "READY", 512)
    assert host.api.request("DELETE", "/templates/base").status == 501
    own = host.build("base", recipe={"fromTemplate": "base"})
    host.build("child", recipe={"fromTemplate": "base"})
    assert [one["fromDirectory"] for one in host.requests()] == [
        "/made/by/hand",
        f"{host.files}/builds/{own}",
    ]
    assert host.booted_by("base") == own
    assert host.api.request("DELETE", "/templates/base").status == 204
    assert host.booted_by("base") is None
    missing = host.outcome(host.begin("app", recipe={"fromTemplate": "typo"}))
    assert missing["reason"] == {"step": "base", "message": "base: template 'typo' was not found"}


def test_a_pool_follows_its_templates_builds(host):
    host.build("app")
    host.bridge.stop()
    host.start("--warm-pool=app=1")
    wait_until(lambda: len(host.launcher.calls("create")) == 2)
    newer = host.build("app")
    wait_until(lambda: len(host.launcher.calls("create")) == 4, 30)
    assert host.launcher.calls("create")[3]["templateDirectory"].endswith(newer)


def test_a_repeated_call_makes_one_build(host):
    keyed = host.api.with_headers({"Idempotency-Key": "one"})
    first, again = (keyed.post("/v3/templates", json={"name": "app"}).json() for _ in range(2))
    assert first == again
    assert keyed.post("/v3/templates", json={"name": "other"}).status == 409
    build = "/templates/{templateID}/builds/{buildID}".format(**first)
    assert [client.post(f"/v2{build}", json={}).status for client in (keyed, keyed, host.api)] == [
        202,
        202,
        400,
    ]
    host.outcome(build)
    assert len(host.requests()) == 1


def test_bad_requests_are_named(host, bridge):
    for fields, status, cause in [
        ({"name": ""}, 400, "name"),
        ({"name": "../a"}, 400, "name"),
        ({"name": "tags"}, 400, "route"),
        ({"name": "a:b c"}, 400, "tag"),
        ({"name": "a", "cpuCount": 0}, 400, "CPUs"),
        ({"name": "a", "memoryMB": 64}, 400, "memory"),
        ({"name": "a", "maxMemoryMB": 4096}, 501, "maxMemoryMB"),
    ]:
        answer = host.api.post("/v3/templates", json=fields)
        assert (answer.status, cause in answer.text) == (status, True), answer
    build = "/v2/templates/{templateID}/builds/{buildID}".format(
        **host.api.post("/v3/templates", json={"alias": "a"}).json()
    )
    assert host.api.post(build, json={"fromImage": "a", "fromTemplate": "b"}).status == 400
    assert (
        "get-login-password"
        in host.api.post(build, json={"fromImageRegistry": {"type": "aws"}}).text
    )
    assert "--builder" in bridge.api.post("/v3/templates", json={"name": "a"}).text
    assert bridge.api.get("/templates").json() == []


def test_cubesandbox_builds_renames_and_rebuilds_and_no_password_is_kept(host):
    fields = {"image": "a", "cpu": 1500, "writableLayerSize": "10Gi", "env": ["A=b"], "args": ["x"]}
    login = {"registryUsername": "me", "registryPassword": "hunter2"}
    job = host.api.post("/templates", json=fields | login | {"probePort": 80}).json()
    template = f"/templates/{job['templateID']}"
    host.outcome(f"{template}/builds/{job['jobID']}")
    assert host.api.request("PUT", f"{template}/alias", json={"alias": "cube"}).json()[
        "aliases"
    ] == ["cube"]
    host.outcome(f"{template}/builds/{host.api.post('/templates/cube', json={}).json()['jobID']}")
    first, second = host.requests()
    assert (first["cpuCount"], first["minFreeDiskMb"], first["password"]) == (2, 10240, "hunter2")
    assert first["recipe"]["readyUrl"] == "http://localhost:80/health"
    assert (second["recipe"], second["password"]) == (first["recipe"], "")
    kept = [path.read_text() for path in host.files.rglob("*") if path.is_file()]
    assert "hunter2" not in "".join(kept) + (host.bridge.directory / "log").read_text()
    host.outcome(host.begin("cube", "fail"))
    assert host.api.get(template).json()["status"] == "READY"
    assert host.api.post("/templates", json={"image": "me:hunter2@host/a"}).status == 400
    host.build("taken")
    assert host.api.request("PUT", f"{template}/alias", json={"alias": "taken"}).status == 409
    assert (
        "--egress" in host.api.post("/templates", json={"image": "a", "denyOut": ["1.2.3.4"]}).text
    )
