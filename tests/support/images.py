"""Container images made from scratch, and a registry that serves them. Only the standard library
is used, so that a guest can run the registry too."""

import base64
import gzip
import hashlib
import http.server
import io
import json
import re
import tarfile
from pathlib import Path

MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def tar_bytes(entries, mode="w"):
    """`entries` gives each name the fields of its TarInfo, and `content`."""
    with io.BytesIO() as buffer:
        with tarfile.open(fileobj=buffer, mode=mode) as archive:
            for name, fields in entries.items():
                fields = dict(fields)
                content = fields.pop("content", b"")
                content = content.encode() if isinstance(content, str) else content
                member = tarfile.TarInfo(name)
                member.size = len(content)
                for key, value in fields.items():
                    setattr(member, key, value)
                archive.addfile(member, io.BytesIO(content))
        return buffer.getvalue()


def write_tar(path, entries, mode="w"):
    path.write_bytes(tar_bytes(entries, mode))
    return path


def link_to(target):
    return {"type": tarfile.SYMTYPE, "linkname": str(target)}


def folder(mode=0o755, **fields):
    return {"type": tarfile.DIRTYPE, "mode": mode, **fields}


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def write_layout(directory, *layers, architecture="amd64", **config):
    """An OCI layout. A layer is `tar_bytes`'s entries, or the bytes of a tar file."""
    (directory / "blobs/sha256").mkdir(parents=True, exist_ok=True)

    def add(kind, data):
        (directory / "blobs" / digest_of(data).replace(":", "/")).write_bytes(data)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}

    tars = [layer if isinstance(layer, bytes) else tar_bytes(layer) for layer in layers]
    rootfs = {"type": "layers", "diff_ids": list(map(digest_of, tars))}
    about = {"architecture": architecture, "os": "linux", "config": config, "rootfs": rootfs}
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": add("config.v1+json", json.dumps(about).encode()),
        "layers": [add("layer.v1.tar+gzip", gzip.compress(tar, 1, mtime=0)) for tar in tars],
    }
    index = {
        "schemaVersion": 2,
        "manifests": [add("manifest.v1+json", json.dumps(manifest).encode())],
    }
    (directory / "index.json").write_text(json.dumps(index))
    (directory / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return directory


class Registry:
    """Serves the layout ROOT/NAME as the image NAME, under any tag."""

    def __init__(self, root):
        self.root, self.requests = Path(root), []
        self.login = None  # "USER:PASSWORD", if it asks for one.
        self.redirect = None  # If set, blob requests are redirected to this URL.

    def add(self, name, *layers, **config):
        write_layout(self.root / name, *layers, **config)

    def serve(self, sock):
        RegistryHandler(sock, sock.getpeername(), self)


class RegistryHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        registry = self.server
        registry.requests.append(self.path)
        offered = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if registry.login and offered.decode() != registry.login:
            challenge = {"WWW-Authenticate": 'Basic realm="mock"'}
            return self.refuse(401, "DENIED", f"{offered.decode()} is wrong", challenge)
        if not (asked := re.fullmatch(r"/v2/(.+)/(manifests|blobs)/([^/]+)", self.path)):
            return self.answer(200, b"{}")
        layout, kind, version = registry.root / asked[1], asked[2], asked[3]
        if not layout.exists():
            return self.refuse(404, "MANIFEST_UNKNOWN", "manifest unknown")
        if kind == "blobs" and registry.redirect:
            return self.answer(307, b"", {"Location": registry.redirect})
        if ":" not in version:
            version = json.loads((layout / "index.json").read_text())["manifests"][0]["digest"]
        data = (layout / "blobs" / version.replace(":", "/")).read_bytes()
        return self.answer(200, data, {"Content-Type": MANIFEST} if kind == "manifests" else {})

    def refuse(self, status, code, message, headers=()):
        body = json.dumps({"errors": [{"code": code, "message": message}]}).encode()
        self.answer(status, body, {"Content-Type": "application/json", **dict(headers)})

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
