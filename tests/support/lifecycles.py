"""Runs the scripts of tests/sdks/lifecycles, in which a stock SDK drives a bridge."""

import subprocess

from support.sdks import PINS_DIR, node_with, python_with, sdk_environment

SCRIPTS = PINS_DIR / "lifecycles"


def lifecycle_command(sdk, workdir, script=None):
    """Installs the SDK if need be, so call it from a fixture."""
    if sdk == "e2b-js":
        return node_with(sdk).command(SCRIPTS / (script or "with_e2b.mjs"), workdir)
    return [python_with(sdk), SCRIPTS / (script or f"with_{sdk}.py")]


def run_lifecycle(command, bridge, **env):
    env = sdk_environment(bridge.url, bridge.api_key, **env)
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}\n{bridge.log()[-4000:]}"
    assert bridge.ids() == []
