"""Has CubeSandbox's SDK add a header to one host's requests, as its own guide does."""

from cubesandbox import Sandbox

with Sandbox.create(
    network={
        "allow_out": ["api.example.com"],
        "deny_out": ["0.0.0.0/0"],
        "rules": {"api.example.com": [{"transform": {"headers": {"X-Header": "Content"}}}]},
    }
) as sandbox:
    ran = sandbox.run_code("import requests; requests.get('https://api.example.com/')")
    assert ran.error is None, ran.error
    sandbox.update_network({"allow_internet_access": False})
    assert sandbox.commands.run("curl -s https://api.example.com/").exit_code != 0
print("done")
