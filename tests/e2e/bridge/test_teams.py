"""The key file, and what one team can see and do of another's. Guests and builds are mocks."""

import json
import re
import subprocess

import pytest

from support.agent import clean_environment
from support.bridge import BRIDGE, team_key, team_keys
from support.connect import wait_until
from support.mock_builder import begin_build, outcome_of, write_builder

ACME, OTHER = team_key("acme"), team_key("other")
TEAMS = team_keys("acme", "other")


def status_with(bridge, key):
    return bridge.anonymous.get("/v2/sandboxes", headers={"X-API-Key": key}).status


def test_a_key_file_is_read_as_people_save_it(bridge):
    lines = [f"\ufeff# keys\r\n\r\n  {bridge.api_key}  # ours\r\n", f"{ACME}\t Acme \r\n"]
    lines += ["has#hash ACME\r\n", "Team acme  Sandboxes=0 ALLOW=Metrics,"]
    bridge.key_file.write_text("".join(lines))
    assert bridge.hang_up()["keys"] == 3
    acme = bridge.as_team("acme")
    assert [status_with(bridge, key) for key in (ACME, "has#hash", "has", OTHER)] == [
        200,
        200,
        401,
        401,
    ]
    assert acme.api.get("/metrics").status == 200
    assert bridge.command("nodes", ENVD_BRIDGE_API_KEY_FILE=bridge.key_file).returncode == 0

    bridge.key_file.write_text(bridge.api_key)
    bridge.hang_up()
    assert (status_with(bridge, ACME), status_with(bridge, bridge.api_key)) == (401, 200)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no key"),
        ("# only\n# comments\n", "no key"),
        ("first\nhush too many words\n", "line 2: expected KEY"),
        ("hush a\nhush b\n", "line 2: an earlier line"),
        ("hush bad/name\n", "line 1: a team's name"),
        ("hush\nteam a memory=512\n", "line 2: memory takes a size with its unit"),
        ("hush\nteam a sandboxes=-1\n", "line 2: sandboxes takes a count"),
        ("hush\nteam a cpus=1\n", "line 2: a team's settings"),
        ("hush\nteam a allow=all\n", "line 2: allow takes"),
        ("hush\nacme hush0123456789abcdef\n", "line 2: the key comes first"),
        ("hush acme\nacme\n", "stands where a key should"),
        ("hushé\n", "printable ASCII"),
    ],
)
def test_a_bad_key_file_is_logged_and_not_used(start_bridge, text, cause):
    bridge = start_bridge(keys=TEAMS)
    bridge.key_file.write_text(text)
    assert cause in bridge.hang_up("keeping the old keys")["error"]
    assert [status_with(bridge, key) for key in (bridge.api_key, ACME, "hush")] == [200, 200, 401]
    assert "hush" not in bridge.log()


@pytest.mark.parametrize(
    "key", ["my secret", "correct horse battery staple", "#1-key", "correct-horse-battery staple"]
)
def test_a_key_of_the_first_release_is_still_one_key(start_bridge, key):
    bridge = start_bridge(api_key=key)
    bridge.hang_up()
    assert bridge.api.get("/nodes").status == 200
    assert status_with(bridge, "my") == status_with(bridge, "correct") == 401


@pytest.mark.parametrize("line", ["# no keys for now", "team * sandboxes=1", f"{ACME} bad.name"])
def test_one_bad_line_is_not_taken_for_such_a_key(start_bridge, line):
    with pytest.raises(AssertionError, match="the key file"):
        start_bridge(api_key=line)


def test_likely_slips_in_the_key_file_are_warned_of(start_bridge):
    bridge = start_bridge(keys=f"{TEAMS}short\nteam acmee sandboxes=1")
    assert bridge.logged("a team has settings and no key")[0]["team"] == "acmee"
    assert bridge.logged("a key is short enough to be guessed")


def test_no_key_reaches_a_guest(mock_guest, start_bridge):
    sandbox = start_bridge(keys=TEAMS).register(mock_guest)
    sandbox.port(80).get("/", headers={"X-API-Key": ACME, "Authorization": f"Bearer {OTHER}"})
    assert not {"x-api-key", "authorization"} & set(mock_guest.requests[-1].headers)


class World:
    """A bridge in which the team `acme` has one of everything, each named "acmes"."""

    def __init__(self, directory, launcher, start_bridge, internet):
        self.launcher, self.folder = launcher, directory / "folder"
        self.folder.mkdir()
        flags = [f"--builder={write_builder(directory, launcher)}", "--egress"]
        flags += [f"--state-dir={directory}/state", f"--mount-root={self.folder}"]
        options = internet.bridge_options()
        self.start = lambda: start_bridge(*flags, launcher=launcher, keys=TEAMS, **options)
        self.use(self.start())

        api = self.acme.api
        self.sandbox = self.acme.create()
        build = outcome_of(api, begin_build(api, "acmes"))
        self.ids = {
            "sandbox": self.sandbox.id,
            "template": build["templateID"],
            "build": build["buildID"],
            "snapshot": self.sandbox.post("snapshots", name="acmes-too").json()["snapshotID"],
            "secret": api.post("/secrets", json={"name": "acmes", "value": "v"}).json()["secretID"],
            "volume": api.post("/volumes", json={"name": "acmes"}).json()["volumeID"],
        }

    def use(self, bridge):
        self.operator, self.acme, self.other = bridge, *map(bridge.as_team, ["acme", "other"])

    def listed_by(self, bridge):
        return {path: bridge.api.get(path).json() for path in LISTS}


@pytest.fixture
def world(tmp_path, internet, mock_launcher, start_bridge):
    return World(tmp_path, mock_launcher, start_bridge, internet)


LISTS = {
    "/sandboxes": "sandbox",
    "/v2/sandboxes": "sandbox",
    "/events/sandboxes": "sandbox",
    "/snapshots": "snapshot",
    "/templates": "template",
    "/v2/templates": "template",
    "/secrets": "secret",
    "/volumes": "volume",
}
# Calls on something that acme has, in which {template} and the like are its id and then its name.
# The other team gets what it would get if there were no such thing.
ON_AN_OBJECT = [
    ("POST", "/sandboxes", {"templateID": "{template}"}),
    ("POST", "/v2/sandboxes", {"templateID": "{snapshot}"}),
    ("GET", "/sandboxes/{sandbox}", None),
    ("POST", "/sandboxes/{sandbox}/connect", None),
    ("POST", "/v2/sandboxes/{sandbox}/connect", None),
    ("POST", "/sandboxes/{sandbox}/pause", None),
    ("POST", "/sandboxes/{sandbox}/resume", None),
    ("POST", "/sandboxes/{sandbox}/timeout", {"timeout": 900}),
    ("POST", "/sandboxes/{sandbox}/refreshes", {"duration": 900}),
    ("PUT", "/sandboxes/{sandbox}/paused-retention", {"pausedRetentionSeconds": 900}),
    ("PUT", "/sandboxes/{sandbox}/network", {"allowPublicTraffic": True}),
    ("GET", "/sandboxes/{sandbox}/network/refusals", None),
    ("GET", "/sandboxes/{sandbox}/metrics", None),
    ("GET", "/sandboxes/{sandbox}/logs", None),
    ("GET", "/v2/sandboxes/{sandbox}/logs", None),
    ("GET", "/events/sandboxes/{sandbox}", None),
    ("POST", "/sandboxes/{sandbox}/snapshots", None),
    ("POST", "/sandboxes/{sandbox}/fork", None),
    ("POST", "/sandboxes/{sandbox}/rollback", {"snapshotID": "{snapshot}"}),
    ("POST", "/sandboxes/{sandbox}/upgrade", None),
    ("DELETE", "/sandboxes/{sandbox}", None),
    ("GET", "/templates/aliases/{template}", None),
    ("POST", "/templates/tags", {"target": "{template}", "tags": ["v1"]}),
    ("DELETE", "/templates/tags", {"name": "{template}", "tags": ["v1"]}),
    ("GET", "/templates/{template}", None),
    ("GET", "/v2/templates/{template}", None),
    ("PATCH", "/templates/{template}", {"public": True}),
    ("PATCH", "/v2/templates/{template}", {"public": True}),
    ("POST", "/templates/{template}", None),
    ("PUT", "/templates/{template}/alias", {"alias": "acmes"}),
    ("GET", "/templates/{template}/tags", None),
    ("GET", "/templates/{template}/files/{hash}", None),
    ("GET", "/templates/{template}/builds", None),
    ("POST", "/v2/templates/{template}/builds/{build}", {"fromImage": "a"}),
    ("GET", "/templates/{template}/builds/{build}/status", None),
    ("GET", "/templates/{template}/builds/{build}/logs", None),
    ("DELETE", "/templates/{snapshot}", None),
    ("DELETE", "/templates/{template}", None),
    ("GET", "/secrets/{secret}", None),
    ("POST", "/secrets/{secret}", {"value": "w"}),
    ("DELETE", "/secrets/{secret}", None),
    ("GET", "/volumes/{volume}", None),
    ("DELETE", "/volumes/{volume}", None),
]
NAMES = {"template": "acmes", "snapshot": "acmes-too", "secret": "acmes", "volume": "acmes"}
# The other team makes its own under the name that acme has used.
MAKING = [
    ("POST", "/v3/templates", {"name": "acmes"}),
    ("POST", "/templates", {"name": "acmes", "image": "a"}),
    ("POST", "/secrets", {"name": "acmes", "value": "w"}),
    ("POST", "/volumes", {"name": "acmes"}),
]
OPERATORS = [
    ("PUT", "/sandboxes/{sandbox}", {"address": "unix:///none"}),
    ("GET", "/metrics", None),
    ("GET", "/nodes", None),
    ("DELETE", "/nodes/{node}", None),
    ("POST", "/nodes/{node}", {"status": "draining"}),
]


def send(bridge, call, values):
    def fill(text):
        return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], "ab" * 32), text)

    method, path, body = call
    return bridge.api.request(method, fill(path), json=body and json.loads(fill(json.dumps(body))))


def test_the_tables_here_know_every_route():
    listed = subprocess.check_output([BRIDGE, "routes"], env=clean_environment(), text=True)
    served = {tuple(line.split()[:2]) for line in listed.splitlines()[1:]}
    calls = [*ON_AN_OBJECT, *MAKING, *OPERATORS, *(("GET", path, None) for path in LISTS)]
    assert {(method, re.sub(r"\{\w+\}", "*", path)) for method, path, _ in calls} == served


@pytest.mark.parametrize("restarts", [False, True], ids=["at once", "after a restart"])
def test_another_teams_things_do_not_exist(world, restarts):
    if restarts:
        world.operator.stop()
        world.use(world.start())
    # Answer 404 as the real launchers do, for a template name that the bridge passes on to them.
    missing = """echo '{"code": 404, "message": "no such template"}'; exit 1"""
    guest = json.dumps({"address": world.launcher.guest.address})
    known = "*templateDirectory*|*'\"snapshotID\"'*"
    world.launcher.script(
        "create", f"case $request in {known}) echo '{guest}';; *) {missing};; esac"
    )
    before = world.listed_by(world.acme)

    for path, kind in LISTS.items():
        texts = [bridge.api.get(path).text for bridge in (world.acme, world.operator, world.other)]
        assert [world.ids[kind] in text for text in texts] == [True, True, False], path
    absent = dict.fromkeys(world.ids, "absent")
    for call in ON_AN_OBJECT:
        expected = send(world.other, call, absent)
        for values in (world.ids, world.ids | NAMES):
            answer = send(world.other, call, values)
            message = re.sub(
                "|".join([*world.ids.values(), "acmes-too|acmes"]), "absent", answer.text
            )
            assert (answer.status, message) == (404, expected.text), call
    for call in MAKING:
        answer = send(world.other, call, {})
        assert answer.status in (201, 202), (call, answer)
        assert not any(value in answer.text for value in world.ids.values()), call
    for call in OPERATORS:
        assert send(world.other, call, world.ids).status == 403, call
    assert world.listed_by(world.acme) == before

    for call in ON_AN_OBJECT:
        assert send(world.acme, call, world.ids).status not in (401, 403, 404), call


def test_a_body_cannot_name_another_teams_things(world):
    own = world.other.create()
    for volume in (world.ids["volume"], "acmes"):
        refused = world.other.try_create(volumeMounts=[{"name": volume, "path": "/mnt"}])
        assert (refused.status, "there is no volume" in refused.text) == (400, True)
    for snapshot in (world.ids["snapshot"], "acmes-too"):
        assert own.post("rollback", snapshotID=snapshot).status == 404
    for template in (world.ids["template"], "acmes"):
        build = begin_build(world.other.api, "copy", recipe={"fromTemplate": template})
        assert "was not found" in outcome_of(world.other.api, build)["reason"]["message"]
    asked = world.other.api.post("/v3/templates", json={"name": world.ids["template"]})
    assert asked.json()["templateID"] != world.ids["template"]


def test_an_idempotency_key_is_its_teams(world):
    def made_by(bridge):
        return bridge.try_create({"Idempotency-Key": "same"}).json()["sandboxID"]

    def built_by(bridge):
        asked = bridge.api.post(
            "/v3/templates", json={"name": "a"}, headers={"Idempotency-Key": "b"}
        )
        return asked.json()["buildID"]

    for call in (made_by, built_by):
        ids = [call(bridge) for bridge in (world.acme, world.other, world.operator) * 2]
        assert ids[:3] == ids[3:] and len(set(ids)) == 3


def test_what_the_operator_does_to_a_teams_sandbox_stays_the_teams(world):
    sandbox = world.sandbox.on(world.operator)
    assert sandbox.info()["team"] == "acme"
    [copy] = sandbox.post("fork").json()
    snapshot = sandbox.post("snapshots").json()["snapshotID"]
    assert copy["sandbox"]["sandboxID"] in world.acme.ids()
    assert snapshot in world.acme.api.get("/snapshots").text
    assert world.operator.create(snapshot).id in world.acme.ids()


def test_only_the_operator_publishes_a_template_and_its_log_stays_private(world):
    api = world.operator.api
    build = begin_build(api, "common")
    assert outcome_of(api, build)["status"] == "ready"
    assert world.other.api.get("/templates/common").status == 404
    api.request("PATCH", "/templates/common", json={"public": True})
    world.acme.api.request("PATCH", "/templates/acmes", json={"public": True})

    world.other.create("common")
    assert world.launcher.calls("create")[-1]["templateDirectory"].endswith(build[-36:])
    assert world.other.api.get(f"/templates/{world.ids['template']}").status == 404
    assert world.other.api.get(f"{build}/logs").status == 403
    assert world.other.api.request("DELETE", "/templates/common").status == 403


def test_a_pool_serves_a_team_only_what_the_name_means_to_it(tmp_path, mock_launcher, start_bridge):
    flags = [f"--builder={write_builder(tmp_path, mock_launcher)}", f"--state-dir={tmp_path}/state"]
    bridge = start_bridge(*flags, "--warm-pool=base=1", launcher=mock_launcher, keys=TEAMS)
    wait_until(lambda: bridge.metric('pooled_sandboxes{template="base"}'))
    pooled = mock_launcher.calls("create")[0]["sandboxID"]
    acme, other = bridge.as_team("acme"), bridge.as_team("other")
    outcome_of(acme.api, begin_build(acme.api, "base"))
    assert acme.create().id != pooled
    assert [other.create().id] == other.ids() == [pooled]


def test_grants(world):
    def attempts():
        mounts = json.dumps([{"hostPath": str(world.folder), "mountPath": "/mnt"}])
        return [
            world.other.put("mine", world.launcher.guest.address).status,
            world.other.api.get("/metrics").status,
            world.other.try_create(metadata={"host-mount": mounts}).status == 403,
        ]

    assert attempts() == [403, 403, True]
    assert "allow=metrics for team 'other'" in world.other.api.get("/metrics").text
    with world.operator.key_file.open("a") as keys:
        keys.write("team other allow=register,mounts,metrics\n")
    world.operator.hang_up()
    assert attempts() == [201, 200, False]
    assert world.other.put(world.sandbox.id, world.launcher.guest.address).status == 404
    assert "mine" not in world.acme.ids()
