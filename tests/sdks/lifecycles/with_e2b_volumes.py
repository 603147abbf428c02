"""A volume's whole life, by E2B's Python SDK."""

import io
import os

from e2b import NotFoundException, Volume, VolumeException, VolumeFileType


def raises(kind, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except kind:
        return True
    return False


made = Volume.create("results")
assert [(each.volume_id, each.name) for each in Volume.list()] == [(made.volume_id, "results")]
volume = Volume.connect(made.volume_id)

written = volume.write_file("/é & ?.txt", "text", uid=5, gid=6, mode=0o600)
assert (written.name, written.size, written.uid, written.mode) == ("é & ?.txt", 4, 5, 0o600)
assert volume.read_file("/é & ?.txt") == "text"
assert raises(VolumeException, volume.write_file, "/é & ?.txt", "other", force=False)
assert volume.write_file("/é & ?.txt", "").gid == 6 and volume.read_file("/é & ?.txt") == ""

data = os.urandom(3 << 20)
assert volume.make_dir("/a/b", force=True).type == VolumeFileType.DIRECTORY
assert raises(VolumeException, volume.make_dir, "/a/b")
volume.write_file("/a/b/data", io.BytesIO(data))
assert b"".join(volume.read_file("/a/b/data", format="stream")) == data
assert [each.path for each in volume.list("/a")] == ["/a/b"]
assert [each.path for each in volume.list("/a", depth=2)] == ["/a/b", "/a/b/data"]
assert volume.update_metadata("/a", mode=0o500).mode == volume.get_info("/a").mode == 0o500

volume.remove("/a")
assert not volume.exists("/a/b") and raises(NotFoundException, volume.read_file, "/a/b/data")
assert Volume.destroy(made.volume_id) and not Volume.destroy(made.volume_id)
