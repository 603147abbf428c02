"""A script in place of envd-template. tests/vm has real builds."""

from support.connect import wait_until

# The recipe's start command selects the behaviour: talk, flood, hang, fail or crash.
BUILDER = """#!/usr/bin/env python3
import json, pathlib, sys
request = json.loads(sys.stdin.readline())
here = pathlib.Path(__file__).parent
with (here / "calls").open("a") as calls:
    print(json.dumps(request | {"verb": sys.argv[1]}), file=calls)
if sys.argv[1] == "sweep":
    sys.exit()
order = request["recipe"].get("startCmd")
def say(level, message):
    print(json.dumps({"level": level, "step": "2", "message": message}), flush=True)
for number in range({"talk": 250, "flood": 60000}.get(order, 1)):
    say("warn" if number == 7 else "info", f"line {number}")
pathlib.Path(request["output"]).mkdir()
if order == "hang":
    sys.stdin.read()
    (here / "stopped").touch()
if order in ("fail", "hang", "flood"):
    say("error", "it broke")
sys.exit(order in ("fail", "hang", "flood", "crash"))
"""


def write_builder(directory, launcher):
    """Gives the program, and has the mock launcher list a template named `base`."""
    (directory / "builder").write_text(BUILDER)
    (directory / "builder").chmod(0o755)
    launcher.prints("capabilities", verbs=["templates"])
    base = {"templateID": "base", "aliases": ["my_alias"], "directory": "/made/by/hand"}
    launcher.prints("templates", templates=[base | {"memoryMB": 512}])
    return directory / "builder"


def begin_build(api, name, order="", recipe=None, **fields):
    """Starts a build, and returns its API path."""
    asked = api.post("/v3/templates", json={"name": name, **fields})
    assert asked.status == 202, asked
    build = "/templates/{templateID}/builds/{buildID}".format(**asked.json())
    started = api.post(f"/v2{build}", json=recipe or {"fromImage": "a", "startCmd": order})
    assert started.status == 202, started
    return build


def outcome_of(api, build):
    wait_until(lambda: api.get(f"{build}/status").json()["status"] != "building")
    return api.get(f"{build}/status").json()
