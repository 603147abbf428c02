"""Profiles in the formats of the OCI, Docker and Podman. Most of these filter getpid(2).

It ignores its arguments, which a filter still sees, and it cannot fail by itself.
"""

import ctypes
import errno
import json
import os
import platform
import re
import signal
import subprocess
import sys

import pytest

from support.agent import ENVD, clean_environment
from support.connect import RpcError

IS_X86 = platform.machine() == "x86_64"
GO_NAME, OWN = ("amd64", "SCMP_ARCH_X86_64") if IS_X86 else ("arm64", "SCMP_ARCH_AARCH64")
MAJOR, MINOR = map(int, re.match(r"(\d+)\.(\d+)", platform.release()).groups())
LARGEST = 2**64 - 1

LIBSECCOMP = ctypes.CDLL("libseccomp.so.2")
LIBSECCOMP.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p
GETPID = LIBSECCOMP.seccomp_syscall_resolve_name(b"getpid")
CLONE3 = LIBSECCOMP.seccomp_syscall_resolve_name(b"clone3")

# Prints the errno of each call, or 0.
CALL = """
import ctypes, json, sys
libc = ctypes.CDLL(None, use_errno=True)
for call in json.loads(sys.argv[1]):
    print(ctypes.get_errno() if libc.syscall(*map(ctypes.c_ulong, call)) == -1 else 0)
"""


def rule(**fields):
    return {"names": ["getpid"], "action": "SCMP_ACT_ERRNO", **fields}


def allowing(*rules, **fields):
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": list(rules), **fields}


def condition(index, op, value, **fields):
    return {"index": index, "op": f"SCMP_CMP_{op}", "value": value, **fields}


def long_rule(number):
    name = LIBSECCOMP.seccomp_syscall_resolve_num_arch(0, number).decode()
    return rule(names=[name], args=[condition(i, "GT", (number + 1) << 33 | i) for i in range(6)])


@pytest.fixture
def run_calls(start_agent, tmp_path):
    def run(profile, calls, *flags):
        (tmp_path / "own.json").write_text(json.dumps(profile))
        client = start_agent("--seccomp-dir", tmp_path, *flags).client
        command = [sys.executable, "-Sc", CALL, json.dumps(calls)]
        return client.run(command, seccompProfile="own")

    return run


@pytest.fixture
def errnos(run_calls):
    return lambda profile, *calls: list(map(int, run_calls(profile, calls).stdout.split()))


@pytest.mark.parametrize(
    ("conditions", "matching", "others"),
    [
        ([condition(0, "EQ", LARGEST)], [[LARGEST]], [[LARGEST - 1], [2**32 - 1]]),
        ([condition(0, "EQ", -1)], [[LARGEST]], [[2**32 - 1]]),
        ([condition(0, "GT", 2**63)], [[2**63 + 1]], [[2**63], [1]]),
        ([condition(0, "MASKED_EQ", LARGEST, valueTwo=2**63)], [[2**63]], [[0], [LARGEST]]),
        ([condition(0, "MASKED_EQ", 0xF0)], [[0x0F]], [[0x10]]),
        (
            [condition(0, "NE", 1), condition(5, "LE", 2)],
            [[0, 0, 0, 0, 0, 2]],
            [[1, 0, 0, 0, 0, 2]],
        ),
        ([condition(0, "GE", 1), condition(1, "LT", 2)], [[1, 1]], [[0, 1], [1, 2]]),
        # With two conditions on one argument, any one match is enough, even on another argument.
        ([condition(0, "EQ", 1), condition(0, "EQ", 2)], [[1], [2]], [[3]]),
        (
            [condition(0, "EQ", 1), condition(1, "EQ", 7), condition(0, "EQ", 2)],
            [[1, 0], [2, 0], [3, 7]],
            [[3, 0]],
        ),
    ],
)
def test_conditions_on_arguments(errnos, conditions, matching, others):
    calls = [[GETPID, *arguments] for arguments in matching + others]
    expected = [errno.EPERM] * len(matching) + [0] * len(others)
    assert errnos(allowing(rule(args=conditions)), *calls) == expected


def test_includes_and_excludes(errnos):
    this, later = f"{MAJOR}.{MINOR}", f"{MAJOR}.{MINOR + 1}"
    cases = [
        ({"includes": {}, "excludes": None, "comment": "always"}, True),
        ({"includes": {"arches": ["s390x", GO_NAME]}}, True),
        ({"includes": {"arches": ["s390x"]}}, False),
        ({"excludes": {"arches": ["s390x", GO_NAME]}}, False),
        ({"excludes": {"arches": ["s390x"]}}, True),
        ({"includes": {"caps": ["CAP_SYS_ADMIN"]}}, False),
        ({"excludes": {"caps": ["CAP_SYS_ADMIN"]}}, True),
        ({"includes": {"minKernel": this}}, True),
        ({"includes": {"minKernel": f"{MAJOR - 1}.99"}}, True),
        ({"includes": {"minKernel": later}}, False),
        ({"includes": {"minKernel": f"{MAJOR + 10}.0"}}, False),
        ({"excludes": {"minKernel": this}}, False),
        ({"excludes": {"minKernel": later}}, True),
        ({"includes": {"minKernel": later, "arches": [GO_NAME]}}, False),
        ({"includes": {"minKernel": this}, "excludes": {"arches": [GO_NAME]}}, False),
    ]
    rules = [rule(args=[condition(0, "EQ", i)], **case) for i, (case, _) in enumerate(cases)]
    found = errnos(allowing(*rules), *([GETPID, i] for i in range(len(cases))))
    assert [(case, bool(error)) for (case, _), error in zip(cases, found, strict=True)] == cases


def test_each_way_to_choose_an_errno(errnos):
    cases = [
        ({}, errno.EPERM),
        ({"errnoRet": errno.EROFS}, errno.EROFS),
        ({"errno": "EINVAL", "errnoRet": errno.EROFS}, errno.EINVAL),
        ({"errno": "ENOTSUP"}, errno.ENOTSUP),
        ({"errno": "33"}, 33),
        ({"names": None, "name": "getpid"}, errno.EPERM),
        ({"action": "SCMP_ACT_TRACE"}, errno.ENOSYS),  # There is no tracer.
        ({"action": "SCMP_ACT_LOG"}, 0),
        ({"action": "SCMP_ACT_ALLOW"}, 0),
        ({"names": ["not_a_call"]}, 0),
    ]
    rules = [rule(args=[condition(0, "EQ", i)], **case) for i, (case, _) in enumerate(cases)]
    profile = allowing(*rules, defaultErrnoRet=errno.EDOM)
    assert errnos(profile, *([GETPID, i] for i in range(len(cases)))) == [e for _, e in cases]


@pytest.mark.parametrize(
    ("default", "refusal"),
    [
        ({}, errno.EPERM),
        ({"defaultErrnoRet": errno.EROFS}, errno.EROFS),
        ({"defaultErrnoRet": errno.EROFS, "defaultErrno": "EDOM"}, errno.EDOM),
    ],
)
def test_a_list_of_allowed_calls_makes_newer_ones_look_absent(errnos, default, refusal):
    numbers = [number for number in range(CLONE3) if number != GETPID]
    names = [LIBSECCOMP.seccomp_syscall_resolve_num_arch(0, number) for number in numbers]
    profile = {
        "defaultAction": "SCMP_ACT_ERRNO",
        "archMap": [{"architecture": OWN, "subArchitectures": ["SCMP_ARCH_X86", "SCMP_ARCH_X32"]}],
        "syscalls": [{"names": [n.decode() for n in names if n], "action": "SCMP_ACT_ALLOW"}],
        **default,
    }
    # With no filter, this clone3 would get EINVAL.
    assert errnos(profile, [GETPID], [CLONE3, 0, 0]) == [refusal, errno.ENOSYS]


if IS_X86:  # Only there can a 64-bit program make another architecture's call, x32's, so easily.

    @pytest.mark.parametrize(
        ("fields", "is_covered"),
        [
            ({}, True),
            ({"architectures": [OWN, "SCMP_ARCH_X32", "SCMP_ARCH_S390X"]}, True),
            ({"architectures": [OWN]}, False),
            ({"archMap": [{"architecture": OWN, "subArchitectures": ["SCMP_ARCH_X32"]}]}, True),
            ({"archMap": [{"architecture": OWN, "subArchitectures": None}]}, False),
        ],
    )
    def test_a_call_of_an_architecture_that_is_not_listed_kills(run_calls, fields, is_covered):
        output = run_calls(allowing(rule(), **fields), [[0x40000000 | GETPID]])
        if is_covered:
            assert int(output.stdout) == errno.EPERM
        else:
            assert signal.strsignal(signal.SIGSYS).lower() in output.end["status"]


@pytest.mark.parametrize(
    ("flags", "bits"),
    [
        (["LOG"], 2),
        (["SPEC_ALLOW"], 4),
        (["TSYNC", "LOG", "SPEC_ALLOW", "WAIT_KILLABLE_RECV"], 6),
    ],
)
def test_flags_reach_the_kernel(run_calls, errnos, tmp_path, flags, bits):
    profile = allowing(rule(), flags=[f"SECCOMP_FILTER_FLAG_{flag}" for flag in flags])
    assert errnos(profile, [GETPID]) == [errno.EPERM]

    # An agent-wide profile that refuses exactly these flags shows that they were passed.
    spy = rule(names=["seccomp"], args=[condition(1, "EQ", bits)], errnoRet=errno.EDOM)
    (tmp_path / "spy.json").write_text(json.dumps(allowing(spy)))
    with pytest.raises(RpcError, match=f"(?i){os.strerror(errno.EDOM)}"):
        run_calls(profile, [], "--default-seccomp-profile", "spy")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "invalid JSON"),
        ({}, "defaultAction is missing"),
        ({"defaultAction": "SCMP_ACT_NOTIFY"}, "'SCMP_ACT_NOTIFY' is not supported"),
        (allowing(flags=["SECCOMP_FILTER_FLAG_NEW_LISTENER"]), "LISTENER' is not supported"),
        (allowing(architectures=["x86"]), "'x86' is not an architecture"),
        (allowing(None), "each of 'syscalls' must be an object"),
        (allowing(rule(includes={"minKernel": "4"})), "minKernel '4' is not a version"),
        (allowing(rule(errno="ENOPE")), "unknown errno 'ENOPE'"),
        (allowing(rule(errnoRet=65537)), "the errno 65537 is not"),
        (allowing(rule(args=[condition(6, "EQ", 0)])), "the index 6 is not from 0 to 5"),
        (allowing(rule(args=[condition(0, "EQ", 2**64)])), "'value' must be a 64-bit integer"),
        (
            allowing(*(rule(args=[condition(0, "EQ", 1)], errnoRet=e) for e in (1, 2))),
            "two rules for 'getpid' contradict",
        ),
        (allowing(*map(long_rule, range(160))), "the kernel takes 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_profile_stops_the_agent_from_starting(tmp_path, content, cause):
    (tmp_path / "bad.json").write_text(content if isinstance(content, str) else json.dumps(content))
    command = [ENVD, "serve", "--listen", "tcp://127.0.0.1:0", "--seccomp-dir", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
    assert result.returncode == 1
    assert "bad.json" in result.stderr
    assert cause in result.stderr


def test_a_profile_under_which_nothing_can_run_does_not_hang(start_agent, tmp_path):
    profiles = {
        "no-exec": {"defaultAction": "SCMP_ACT_ERRNO"},
        "no-exit": allowing(rule(names=["execve", "exit_group"])),
    }
    for name, profile in profiles.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(profile))
    client = start_agent("--seccomp-dir", tmp_path).client
    with pytest.raises(RpcError, match="does not allow execve"):
        client.run(["true"], seccompProfile="no-exec")
    assert b"Operation not permitted" in client.run(["true"], seccompProfile="no-exit").stderr
