"""The release binaries are built with the usual defences."""

import re

import pytest

from support.agent import BIN_DIR, ROOT
from tools.build import configure
from tools.shell import output
from tools.tidy import compile_commands

AGENTS = ["envd", "envd-e2b"]


def readelf(program, part):
    return output("readelf", "--wide", part, BIN_DIR / program, env={"LC_ALL": "C"})


@pytest.mark.parametrize("program", [*AGENTS, "envd-bridge", "envd-launcher", "envd-vsock"])
def test_a_binary_is_position_independent_and_writes_to_no_code(program):
    dynamic = readelf(program, "--dynamic")
    assert re.search(r"\(FLAGS_1\).* PIE", dynamic) and "BIND_NOW" in dynamic
    assert "TEXTREL" not in dynamic and "PATH)" not in dynamic
    segments = re.findall(r"^ +(\w+)(?: +0x\w+){5} (...) ", readelf(program, "--segments"), re.M)
    assert {("GNU_RELRO", "R  "), ("GNU_STACK", "RW ")} <= set(segments)
    assert not any("WE" in access for _, access in segments)


@pytest.mark.parametrize("program", AGENTS)
def test_an_agent_is_static(program):
    assert "INTERP" not in readelf(program, "--segments")
    assert "(NEEDED)" not in readelf(program, "--dynamic")


def test_the_bridge_calls_the_checks_of_stacks_and_buffers():
    checks = set(re.findall(r" (__\w+_chk\w*)@", readelf("envd-bridge", "--dyn-syms")))
    assert checks > {"__stack_chk_fail"}


def test_every_source_is_compiled_with_those_checks():
    """Checks the flags, since a static binary's libc has these checks either way."""
    wanted = {"-fstack-protector-strong", "-fstack-clash-protection", "-D_FORTIFY_SOURCE=2"}
    commands = compile_commands(configure("release"))
    assert ROOT / "cli/main.cpp" in commands
    for source, words in commands.items():
        if "tests" not in source.relative_to(ROOT).parts:
            assert wanted <= set(words), source
            assert not {"-fno-stack-protector", "-U_FORTIFY_SOURCE", "-O0"} & set(words), source
