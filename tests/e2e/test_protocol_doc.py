"""Runs the examples of docs/protocol.md in one shell. In their output, `...` matches anything."""

import re
import subprocess

from support.agent import ROOT, clean_environment

EXAMPLE = re.compile(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ |```).*\n)*)", re.MULTILINE)


def test_every_example_prints_what_the_page_says(agent, tmp_path):
    page = (ROOT / "docs/protocol.md").read_text().replace("/tmp/demo", f"{tmp_path}/demo")
    examples = [(command.replace("\n> ", "\n"), shown) for command, shown in EXAMPLE.findall(page)]
    assert len(examples) > 20

    script = "".join(f"{command}printf '\\f'\n" for command, _ in examples)
    environment = clean_environment({"URL": agent.url, "TOKEN": agent.token})
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert done.stderr == ""
    for (command, shown), printed in zip(examples, done.stdout.split("\f")[:-1], strict=True):
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert re.fullmatch(pattern, printed.strip()), f"$ {command}{printed}"
