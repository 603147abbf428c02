"""Which layers a sweep removes."""

import pytest

from envd_template.steps import layers
from envd_template.steps.layers import Layers
from envd_template.steps.workspace import Workspace
from support.agent import BIN_DIR


def fill(directory):
    directory.mkdir()
    (directory / "disk").write_bytes(b"x" * (1 << 20))


def test_a_sweep_spares_what_is_held_and_takes_the_unfinished_and_the_oldest(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path, [f"{BIN_DIR}/envd-launcher", "qemu"])

    def left_after_sweep(limit):
        monkeypatch.setattr(layers, "MAX_BYTES", limit)
        Layers(workspace).sweep()
        return {path.name.partition("-")[0] for path in (tmp_path / "layers").iterdir()}

    with Layers(workspace) as earlier:
        earlier.add("old", {}, fill)
        with pytest.raises(ZeroDivisionError):
            earlier.add("failed", {}, lambda directory: fill(directory) or 1 / 0)
    assert left_after_sweep(9 << 20) == {"old"}
    with Layers(workspace) as running:
        running.add("held", {"a": 1}, fill)
        assert left_after_sweep(0) == {"held"}
        assert running.find("held").data == {"a": 1}
    assert left_after_sweep(0) == set()
