"""Sets a sandbox's rules with E2B's SDK, and prints its id. The secret is the one argument."""

import sys

from e2b import Sandbox, Secret

Secret.create("token", sys.argv[1])
assert [one.name for one in Secret.list().next_items()] == ["token"]
rule = {"transform": {"headers": {"Authorization": f"Bearer {Secret.fill('token')}"}}}
sandbox = Sandbox.create(timeout=900, allow_internet_access=False)
assert sandbox.commands.run("getent hosts api.example.com || echo none").stdout == "none\n"
sandbox.update_network(
    {"allow_out": ["*.example.com"], "deny_out": ["0.0.0.0/0"], "rules": {"*.example.com": [rule]}}
)
assert sandbox.get_info().network["allow_out"] == ["*.example.com"]
print(sandbox.sandbox_id)
