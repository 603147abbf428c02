"""An image on disk: its layers, and its configuration."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from envd_template import Json, TemplateError
from envd_template.image import archives


@dataclass
class Image:
    layers: list[Path]  # Tar files, from the lowest.
    layout: Path | None = None  # None for a plain root filesystem, which is one layer.
    config: Json = field(default_factory=dict)

    @classmethod
    def of_layout(cls, layout: Path, architecture: str) -> "Image":
        """Reads an OCI layout written by skopeo, which has already verified its digests."""
        index = json.loads((layout / "index.json").read_bytes())
        manifest = json.loads(_blob(layout, index["manifests"][0]).read_bytes())
        about = json.loads(_blob(layout, manifest["config"]).read_bytes())
        platform = f"{about.get('os') or 'linux'}/{about.get('architecture') or architecture}"
        if platform != f"linux/{architecture}":
            raise TemplateError(
                f"the image is for {platform}, and the agent for linux/{architecture}"
            )
        _remove_zstd(layout, index, manifest)
        layers = [_blob(layout, layer) for layer in manifest["layers"]]
        return cls(layers, layout, about.get("config") or {})


def _blob(layout: Path, descriptor: Json) -> Path:
    algorithm, _, digits = str(descriptor["digest"]).partition(":")
    if not (algorithm + digits).isalnum():
        raise TemplateError("the image has a malformed digest")
    return layout / "blobs" / algorithm / digits


def _remove_zstd(layout: Path, index: Json, manifest: Json) -> None:
    """Decompresses zstd layers, since Debian 12's umoci reads only gzip and plain ones."""
    budget, plain = archives.Budget(), layout / "plain"
    for layer in manifest["layers"]:
        if layer["mediaType"].endswith("+zstd"):
            layer["digest"] = f"sha256:{archives.decompress(_blob(layout, layer), plain, budget)}"
            layer |= {
                "mediaType": layer["mediaType"].removesuffix("+zstd"),
                "size": plain.stat().st_size,
            }
            plain.replace(_blob(layout, layer))
    data, entry = json.dumps(manifest).encode(), index["manifests"][0]
    entry |= {"digest": f"sha256:{hashlib.sha256(data).hexdigest()}", "size": len(data)}
    _blob(layout, entry).write_bytes(data)
    (layout / "index.json").write_text(json.dumps(index))
