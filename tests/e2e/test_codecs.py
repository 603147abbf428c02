"""Checks both codecs against rpc/spec/*.proto, with Google's protobuf library as the oracle."""

import base64
import functools
import itertools
import json
import random
import subprocess

import pytest
from google.protobuf import descriptor_pb2, json_format
from google.protobuf.descriptor import FieldDescriptor as Field

from support import schema
from support.agent import BIN_DIR
from support.connect import b64
from support.sdks import python_with, run_tool

PROBE = BIN_DIR / "codec-probe"
MESSAGES = sorted(
    {
        kind.full_name
        for rpc in schema.methods().values()
        for kind in (rpc.input_type, rpc.output_type)
    }
)
SAMPLES = 60
CHARACTERS = 'ab /"\\\0\b\t\n\x1f\x7fé雪\u2028\ufeff\ufffd😀'
INTEGERS = {
    Field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    Field.CPPTYPE_UINT32: (0, 2**32 - 1),
    Field.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
}


def convert(name, source, target, payloads):
    """What our codecs make of each payload: bytes, or the error's text."""
    lines = "".join(f"{name} {source} {target} {b64(payload)}\n" for payload in payloads)
    done = subprocess.run([PROBE], input=lines.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    answers = [line.partition(b" ") for line in done.stdout.split(b"\n")[:-1]]
    assert len(answers) == len(payloads)
    return [
        base64.b64decode(rest) if verdict == b"ok" else rest.decode(errors="replace")
        for verdict, _, rest in answers
    ]


def random_text(rng):
    return "".join(rng.choices(CHARACTERS, k=rng.choice([0, 1, 5, 200])))


def random_scalar(rng, field):
    if field.cpp_type in INTEGERS:
        least, most = INTEGERS[field.cpp_type]
        return rng.choice([0, 1, 128, max(least, -1), least, most, rng.randint(least, most)])
    return {
        Field.TYPE_BOOL: lambda: rng.random() < 0.5,
        Field.TYPE_ENUM: lambda: rng.choice(field.enum_type.values).number,
        Field.TYPE_BYTES: lambda: rng.randbytes(rng.choice([0, 1, 2, 3, 31, 32, 33, 1000])),
        Field.TYPE_STRING: lambda: random_text(rng),
    }[field.type]()


def fill(rng, message):
    message.SetInParent()
    if message.DESCRIPTOR.full_name == "google.protobuf.Timestamp":
        message.seconds = rng.choice([-1, 1, 951_782_400, rng.randrange(-(2**32), 2**33)])
        message.nanos = rng.choice([0, 1, 1_000, 120_000_000, rng.randrange(10**9)])
        return message
    fields = list(message.DESCRIPTOR.fields)
    for field in rng.sample(fields, rng.choice([len(fields), rng.randint(0, len(fields))])):
        value = getattr(message, field.name)
        if field.is_repeated:
            for _ in range(rng.randrange(4)):
                if field.message_type is None:
                    value.append(random_scalar(rng, field))
                elif field.message_type.GetOptions().map_entry:
                    value[random_text(rng)] = random_text(rng)
                else:
                    fill(rng, value.add())
        elif field.message_type:
            fill(rng, value)
        else:
            setattr(message, field.name, random_scalar(rng, field))
    return message


def generated(name):
    rng = random.Random(name)
    return [fill(rng, schema.message_class(name)()) for _ in range(SAMPLES)]


def assert_decodes_to(payloads, messages):
    for payload, message in zip(payloads, messages, strict=True):
        assert isinstance(payload, bytes), f"{payload}, for {message}"
        assert type(message).FromString(payload) == message


def test_the_code_and_the_schema_name_the_same_messages_and_calls():
    known = run_tool(PROBE, "--messages").split()
    assert set(MESSAGES) <= set(known)
    assert [schema.message_class(name).DESCRIPTOR.full_name for name in known] == known
    routes = run_tool(PROBE, "--routes").splitlines()
    assert {f"POST {path}" for path in schema.methods()} <= set(routes)


@pytest.mark.parametrize("name", MESSAGES)
def test_binary_becomes_canonical_json(name):
    messages = generated(name)
    written = convert(name, "proto", "json", [message.SerializeToString() for message in messages])
    for payload, message in zip(written, messages, strict=True):
        assert json.loads(payload) == json_format.MessageToDict(message)


@pytest.mark.parametrize("name", MESSAGES)
def test_every_spelling_of_json_becomes_the_same_binary(name):
    messages = generated(name)
    for options in (
        {"indent": None, "ensure_ascii": False},
        {"preserving_proto_field_name": True, "use_integers_for_enums": True},
        {"always_print_fields_with_no_presence": True},
    ):
        payloads = [json_format.MessageToJson(message, **options) for message in messages]
        assert_decodes_to(convert(name, "json", "proto", payloads), messages)


@pytest.mark.parametrize("name", MESSAGES)
def test_unknown_binary_fields_are_skipped(name):
    # Field 999 as a varint, 64 bits, bytes and 32 bits.
    unknown = b"\xb8\x3e\x01" + b"\xb9\x3e12345678" + b"\xba\x3e\x02ab" + b"\xbd\x3e1234"
    messages = generated(name)
    payloads = [unknown + message.SerializeToString() + unknown for message in messages]
    assert_decodes_to(convert(name, "proto", "proto", payloads), messages)


@pytest.mark.parametrize("name", ["process.StartRequest", "filesystem.ListDirResponse"])
def test_truncated_binary_is_refused_exactly_when_the_library_refuses_it(name):
    whole = max((message.SerializeToString() for message in generated(name)), key=len)
    payloads = [whole[:size] for size in range(0, len(whole), 7)]
    for payload, ours in zip(payloads, convert(name, "proto", "proto", payloads), strict=True):
        try:
            expected = schema.message_class(name).FromString(payload)
        except Exception:
            assert isinstance(ours, str)
        else:
            assert_decodes_to([ours], [expected])


@pytest.mark.parametrize(
    ("name", "written", "meant"),
    [
        (
            "ConnectRequest",
            '{"process":{"pid":"7"},"offset":9}',
            {"process": {"pid": 7}, "offset": "9"},
        ),
        (
            "ConnectRequest",
            '{"process":{"pid":7.0},"offset":1e3}',
            {"process": {"pid": 7}, "offset": "1000"},
        ),
        (
            "ConnectRequest",
            '{"process":{"pid":null,"tag":"t"},"offset":null}',
            {"process": {"tag": "t"}},
        ),
        ("StartRequest", '{"process":{"args":null,"envs":null},"pty":null}', {"process": {}}),
        ("StartRequest", '{"new":{"tag":[1,{"tag":2}]},"stdin":false}', {"stdin": False}),
        ("StartRequest", '{"new":[null,{"a":null}]}', {}),
        ("ConnectRequest", '{"process":{"pid":7,"tag":null}}', {"process": {"pid": 7}}),
        ("StartRequest", '\ufeff \r\n{"tag":"\\ud83d\\ude00"}\r\n', {"tag": "😀"}),
        ("SendInputRequest", '{"input":{"stdin":"-_8"}}', {"input": {"stdin": "+/8="}}),
        ("SendSignalRequest", '{"signal":"SIGNAL_OF_THE_FUTURE"}', {}),
    ],
)
def test_lenient_json(name, written, meant):
    [canonical] = convert(f"process.{name}", "json", "json", [written])
    assert json.loads(canonical) == meant


@pytest.mark.parametrize(
    ("name", "written", "named"),
    [
        ("ConnectRequest", '{"process":{"pid":-1}}', "pid"),
        ("ConnectRequest", '{"process":{"pid":4294967296}}', "pid"),
        ("ConnectRequest", '{"process":{"pid":1.5}}', "pid"),
        ("ConnectRequest", '{"process":{"pid":"7x"}}', "pid"),
        ("ConnectRequest", '{"offset":"9223372036854775808"}', "offset"),
        ("ConnectRequest", '{"process":7}', "process"),
        ("StartRequest", '{"process":{"args":"-l"}}', "args"),
        ("StartRequest", '{"process":{"envs":{"A":1}}}', "envs"),
        ("StartRequest", '{"process":{"args":["a",null,"b"]}}', "args"),
        ("StartRequest", '{"process":{"envs":{"A":null}}}', "envs"),
        ("ListResponse", '{"processes":[null]}', "processes"),
        ("ConnectRequest", '{"offset":9223372036854775808}', "offset"),
        ("StartRequest", '{"stdin":1}', "stdin"),
        ("SendInputRequest", '{"input":{"stdin":"not base64!"}}', "stdin"),
    ],
)
def test_a_wrong_value_is_an_error_that_names_its_field(name, written, named):
    [error] = convert(f"process.{name}", "json", "proto", [written])
    assert isinstance(error, str) and named in error


def oneofs(kind, path=()):
    """Each oneof in or below a message, with the names of the fields that lead to it."""
    yield from ((path, oneof) for oneof in kind.oneofs if len(oneof.fields) > 1)
    for field in kind.fields:
        if field.message_type and not field.is_repeated:
            yield from oneofs(field.message_type, (*path, field.name))


def with_member(name, path, field):
    rng = random.Random(field.full_name)
    message = schema.message_class(name)()
    inner = functools.reduce(getattr, path, message)
    if field.message_type:
        fill(rng, getattr(inner, field.name))
    else:
        setattr(inner, field.name, random_scalar(rng, field))
    return message


@pytest.mark.parametrize(
    ("name", "path", "oneof"),
    [
        pytest.param(name, path, oneof, id=f"{name}-{oneof.name}")
        for name in MESSAGES
        for path, oneof in oneofs(schema.message_class(name).DESCRIPTOR)
    ],
)
def test_of_two_members_of_a_oneof_json_takes_neither_and_binary_the_last(name, path, oneof):
    for fields in itertools.permutations(oneof.fields, 2):
        first, last = (with_member(name, path, field) for field in fields)
        both = first.SerializeToString() + last.SerializeToString()
        [decoded] = convert(name, "proto", "json", [both])
        assert json.loads(decoded) == json_format.MessageToDict(last)

        written, other = json_format.MessageToDict(first), json_format.MessageToDict(last)
        functools.reduce(dict.get, path, written).update(functools.reduce(dict.get, path, other))
        with pytest.raises(json_format.ParseError):
            json_format.ParseDict(written, type(first)())
        [error] = convert(name, "json", "proto", [json.dumps(written)])
        assert f"only one of '{fields[0].name}' and '{fields[1].name}'" in error


def flatten(file):
    """Each field, enum value and method of a schema, as comparable text."""

    def of(scope, messages, enums):
        for enum in enums:
            yield from (f"{scope}.{enum.name}.{v.name}={v.number}" for v in enum.value)
        for message in messages:
            for f in message.field:
                in_oneof = f.HasField("oneof_index") and not f.proto3_optional
                shape = (f.number, f.type, f.type_name, f.label, in_oneof)
                yield f"{scope}.{message.name}.{f.name}={shape}"
            yield from of(f"{scope}.{message.name}", message.nested_type, message.enum_type)

    yield from of(file.package, file.message_type, file.enum_type)
    for m in (method for service in file.service for method in service.method):
        yield f"{m.name, m.input_type, m.output_type, m.client_streaming, m.server_streaming}"


@pytest.fixture(scope="module")
def e2b_python():
    return python_with("e2b-2025")


@pytest.mark.parametrize("package", ["process", "filesystem"])
def test_our_schema_holds_all_of_the_one_in_e2bs_sdk(e2b_python, package):
    script = (
        f"import e2b.envd.{package}.{package}_pb2 as m; print(m.DESCRIPTOR.serialized_pb.hex())"
    )
    parse = descriptor_pb2.FileDescriptorProto.FromString
    theirs = set(flatten(parse(bytes.fromhex(run_tool(e2b_python, "-c", script)))))
    ours = set(flatten(parse(schema.pool().FindFileByName(f"{package}.proto").serialized_pb)))
    assert len(theirs) > 40
    assert theirs - ours == set()
