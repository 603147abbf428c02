"""Checks rpc/spec/openapi.yaml against the route table and the running agent's responses."""

import contextlib
import socket

import jsonschema
import openapi_spec_validator
import yaml

from support import schema
from support.agent import BIN_DIR
from support.connect import Client
from support.sdks import run_tool
from support.workload import new_agent

SPEC = yaml.safe_load((schema.SPEC_DIR / "openapi.yaml").read_text())
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in SPEC["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}


def resolved(node):
    """Resolves $refs and forbids additional properties, so an undocumented key is an error."""
    if isinstance(node, list):
        return [resolved(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return resolved(SPEC["components"][section][name])
    closed = {"additionalProperties": False} if "properties" in node else {}
    return closed | {key: resolved(value) for key, value in node.items()}


def checked(client, method, path, *, query=None, json=None, **options):
    """Makes a request, and checks it and its answer against the operation."""
    operation = resolved(OPERATIONS[method, path])
    parameters = operation.get("parameters", []) + resolved(
        SPEC["paths"][path].get("parameters", [])
    )
    assert set(query or {}) <= {parameter["name"] for parameter in parameters}
    if json is not None:
        jsonschema.validate(json, operation["requestBody"]["content"]["application/json"]["schema"])

    response = client.request(method, path.format(id="shell"), query=query, json=json, **options)
    status = str(response.status)
    described = operation["responses"].get(status)
    if described is None:
        assert response.status >= 400, f"{method} {path} has no {status}"
        described = operation["responses"]["default"]
    assert all(name in response.headers for name in described.get("headers", {}))
    if "content" not in described:
        assert response.body == b""
    elif "*/*" not in described["content"]:
        body = described["content"][response.headers.get_content_type()]
        if "schema" in body:
            jsonschema.validate(response.json(), body["schema"])
    return response


def test_it_is_valid_openapi():
    openapi_spec_validator.validate(SPEC)


def test_every_route_is_in_exactly_one_schema():
    routes = run_tool(BIN_DIR / "codec-probe", "--routes").splitlines()
    described = [*(" ".join(key) for key in OPERATIONS), *(f"POST {p}" for p in schema.methods())]
    assert sorted(set(routes)) == sorted(described)


def test_what_is_described_as_needing_no_token_is_what_needs_none(agent):
    unauthenticated = Client(agent.address)
    for (method, path), operation in OPERATIONS.items():
        status = checked(unauthenticated, method, path).status
        assert (status != 401) == (operation.get("security") == []), (method, path)


def test_every_operation_answers_as_described(client, tmp_path):
    called = set()

    def call(status, method, path, **options):
        called.add((method, path))
        response = checked(client, method, path, **options)
        assert response.status == status, (method, path, response)
        return response

    call(204, "POST", "/init", json={"envVars": {"A": "1"}, "defaultWorkdir": str(tmp_path)})
    call(204, "GET", "/health")
    for path in ("/envs", "/metrics", "/capabilities", "/ports"):
        assert call(200, "GET", path).json()

    first, second, joined = ({"path": str(tmp_path / name)} for name in ("a", "b", "joined"))
    headers = {"Content-Type": "application/octet-stream", "X-Metadata-Key": "value"}
    call(200, "POST", "/files", body=b"first", query=first | {"mode": "600"}, headers=headers)
    call(204, "POST", "/file", body=b"second", query=second)
    call(200, "POST", "/files/batch", json={"files": [second | {"content": "again"}]})
    for path in ("/files", "/file"):
        call(200, "GET", path, query=first)
        call(206, "GET", path, query=first, headers={"Range": "bytes=1-"})
        call(404, "GET", path, query=joined)
    sources = [first["path"], second["path"]]
    call(
        200, "POST", "/files/compose", json={"source_paths": sources, "destination": joined["path"]}
    )
    archive = call(200, "GET", "/archive", query=joined | {"compress": "gzip", "exclude": "x"})
    call(200, "POST", "/archive", body=archive.body, query=first)

    call(200, "POST", "/run", json={"cmd": "sh", "args": ["-c", "kill $$"]})
    call(200, "POST", "/process.Process/GetResult", json={"cmdId": str(client.run("true").pid)})
    call(404, "POST", "/process.Process/GetResult", json={"cmdId": "other"})

    call(200, "POST", "/contexts", json={"language": "bash", "name": "shell"})
    call(200, "POST", "/execute", json={"code": "true", "context_id": "shell"})
    call(200, "GET", "/contexts")
    call(200, "POST", "/contexts/{id}/interrupt")
    call(200, "POST", "/contexts/{id}/restart")
    call(200, "DELETE", "/contexts/{id}")
    call(404, "DELETE", "/contexts/{id}")

    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as server:
        upgrade = {"Connection": "Upgrade", "Upgrade": "envd-tunnel"}
        call(101, "GET", "/tunnel", query={"port": server.getsockname()[1]}, headers=upgrade)

    # These need --guest, so their successes are left to tests/vm.
    for path in ("/freeze", "/unfreeze", "/fsfreeze", "/fsthaw"):
        call(412, "POST", path)
    for path in ("/egress", "/egress/announcements", "/egress/accept", "/mounts", "/mounts/attach"):
        call(412, "POST", path)
    call(200, "POST", "/connections/park", json={"connections": []})
    upgrade = {"Connection": "Upgrade", "Upgrade": "envd-connection"}
    call(404, "POST", "/connections/attach", query={"id": "unknown"}, headers=upgrade)
    call(200, "POST", "/journal")
    call(200, "POST", "/collapse")
    call(501, "POST", "/upgrade")
    call(200, "POST", "/upgrade/binary", body=new_agent().read_bytes(), query={"wait": "30s"})
    assert called == set(OPERATIONS)
