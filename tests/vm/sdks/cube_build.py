"""CubeSandbox's SDK makes a template of the image that the argument names."""

import sys
import time

from cubesandbox import Sandbox, Template

assert Template.get("base").status == "READY"
job = Template.build(
    image=sys.argv[1],
    name="cube",
    cpu_count=1000,
    memory_mb=256,
    envs={"MORE": "more"},
    probe_port=8080,
    probe_path="/whose",
    allow_internet_access=False,
)
while (status := Template.get_build_status(job.template_id, job.job_id)).status == "building":
    time.sleep(0.2)
assert status.status == "ready", status
assert "cube" in [info.name for info in Template.list()]
sandbox = Sandbox.create(template="cube")
said = sandbox.commands.run(
    "wget -qO- localhost:8080/whose; wget -qO- api.example.com || echo closed"
)
assert said.stdout == "svc more\nclosed\n", said
Template.delete(job.template_id)
