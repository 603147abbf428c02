"""`envd-bridge doctor`, and finding a kernel. tests/package runs `setup` in a guest."""

import subprocess
import sys

from envd_template.host import kernels
from envd_template.initramfs import DRIVERS
from support.agent import clean_environment
from support.bridge import BRIDGE


def test_doctor_names_each_missing_thing_and_its_remedy(internet, tmp_path):
    def doctor():
        env = clean_environment({"PATH": str(tmp_path)})
        return subprocess.run([BRIDGE, "doctor"], env=env, capture_output=True, text=True)

    assert "apt-get install python3" in doctor().stderr
    (tmp_path / "python3").symlink_to(sys.executable)
    done = doctor()
    assert done.returncode == 1
    for package in ("skopeo", "umoci", "qemu-system-x86", "qemu-utils"):
        assert f"apt-get install {package}\n" in done.stdout
    assert "missing  the agent" in done.stdout


def test_the_newest_cloud_kernel_with_the_drivers_is_chosen(tmp_path):
    (tmp_path / "boot").mkdir()
    versions = {
        "6.1.0-9-cloud": 1,
        "6.1.0-10-cloud": 1,
        "6.2.0-1-cloud": 0,
        "6.9.0": 1,
        "4.9-cloud": 1,
    }
    for version, has_drivers in versions.items():
        (tmp_path / f"boot/vmlinuz-{version}").touch()
        (tmp_path / f"lib/modules/{version}").mkdir(parents=True)
        (tmp_path / f"lib/modules/{version}/modules.builtin").write_text(
            " ".join(DRIVERS * has_drivers)
        )
    assert kernels.find(tmp_path).image.name == "vmlinuz-6.1.0-10-cloud"
