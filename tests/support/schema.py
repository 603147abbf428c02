"""The .proto files, loaded by Google's protobuf library: the oracle for the agent's codecs."""

import functools
import sys
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from support.agent import ROOT
from support.sdks import run_tool

SPEC_DIR = ROOT / "rpc/spec"
PROTO_FILES = ["process.proto", "filesystem.proto"]
PROTOC = [sys.executable, "-m", "grpc_tools.protoc", f"-I{SPEC_DIR}"]


@functools.cache
def pool():
    with tempfile.NamedTemporaryFile() as output:
        run_tool(*PROTOC, "--include_imports", f"--descriptor_set_out={output.name}", *PROTO_FILES)
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(output.name).read_bytes())
    loaded = descriptor_pool.DescriptorPool()
    for file in files.file:
        loaded.Add(file)
    return loaded


def message_class(name):
    return message_factory.GetMessageClass(pool().FindMessageTypeByName(name))


def methods():
    """Every RPC, by its path."""
    return {
        f"/{service.full_name}/{method.name}": method
        for name in PROTO_FILES
        for service in pool().FindFileByName(name).services_by_name.values()
        for method in service.methods
    }
