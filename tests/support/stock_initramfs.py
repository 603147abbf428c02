"""An initramfs like a distribution's: it mounts the disk and runs `disk_init=`, with no agent."""

import subprocess
import tarfile
import tempfile
from pathlib import Path

from tools import guest

INIT = """#!/busybox sh
/busybox mkdir -p /dev /disk
/busybox mount -t devtmpfs dev /dev
for module in /modules/*.ko; do /busybox insmod "$module"; done
/busybox mount -t ext4 /dev/vda /disk
/busybox umount /dev
exec /busybox switch_root /disk "$disk_init" "$@"
"""


def busybox():
    """The bytes of the guest's static busybox."""
    with tarfile.open(guest.root_tarball("base")) as image:
        member = next(entry for entry in image if entry.name.endswith("bin/busybox"))
        return image.extractfile(member).read()


def write(initrd):
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in {"busybox": busybox(), "init": INIT.encode()}.items():
            Path(scratch, name).write_bytes(content)
            Path(scratch, name).chmod(0o755)
        guest.write_initramfs(Path(scratch, "busybox"), initrd)  # For its modules.
        # The kernel unpacks archives in turn, so this /init replaces the first.
        cpio = ["cpio", "--create", "--format=newc", "--quiet"]
        with initrd.open("ab") as file:
            subprocess.run(cpio, cwd=scratch, input=b"busybox\ninit\n", stdout=file, check=True)
    return initrd
