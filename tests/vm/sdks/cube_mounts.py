"""CubeSandbox's SDK mounts a git repository and a volume, and works in them."""

import json
import sys

from cubesandbox import Sandbox, Volume, VolumeMount

WORK = """set -e
cd /work
python3 -B -m unittest 2>&1 | grep -q FAILED
sed -i 's/a - b/a + b/' calculator.py
python3 -B -m unittest
git -c user.name=agent -c user.email=agent@example.com commit -qam 'Mend the sum'
git gc -q && git fsck && test -z "$(git status --short)"
git log --format=%s -1 > /cache/last
"""

mounts = [{"hostPath": sys.argv[1], "mountPath": "/work", "readOnly": False}]
metadata = {"host-mount": json.dumps(mounts)}
volume = Volume.create("cache")
with Sandbox.create(template="base", metadata=metadata, volume_mounts={"/cache": volume}) as first:
    done = first.commands.run(WORK, timeout=240)
    assert done.exit_code == 0, done

read_only = {"/kept": VolumeMount(volume, read_only=True)}
with Sandbox.create(template="base", volume_mounts=read_only) as second:
    done = second.commands.run("cat /kept/last; touch /kept/more")
    assert done.stdout == "Mend the sum\n" and "Read-only" in done.stderr, done

assert [each.name for each in Volume.list()] == ["cache"]
assert Volume.destroy(volume.volume_id) and Volume.list() == []
print("done")
