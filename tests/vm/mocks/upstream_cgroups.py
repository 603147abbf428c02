"""Treats the cgroups as E2B's envd does (e2b-dev/infra, packages/envd), and nothing else.

upstream_cgroups.py run CGROUP COMMAND   sets up as its start does, then runs a command there
upstream_cgroups.py freeze 1|0           as its /freeze and /unfreeze
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
SETTINGS = {
    "ptys": {"cpu.weight": 200, "io.weight": 50, "memory.high": 1 << 28, "memory.max": 1 << 28},
    "socats": {"cpu.weight": 150, "memory.min": 5 << 20, "memory.low": 8 << 20},
    "user": {"cpu.weight": 50, "io.weight": 10, "memory.high": 1 << 28, "memory.max": 1 << 28},
}

if sys.argv[1] == "freeze":
    for name in ("user", "ptys"):
        (ROOT / name / "cgroup.freeze").write_text(sys.argv[2])
    sys.exit()

for name, settings in SETTINGS.items():
    (ROOT / name).mkdir(exist_ok=True)
    for file, value in settings.items():
        with suppress(FileNotFoundError, PermissionError):
            (ROOT / name / file).write_text(str(value))
# Upstream clones into the cgroup, which the kernel allows by the same rule as this.
(ROOT / sys.argv[2] / "cgroup.procs").write_text("0")
os.execvp("sh", ["sh", "-c", sys.argv[3]])
