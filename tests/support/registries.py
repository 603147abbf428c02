"""One tiny package for each of pip, npm, git and apt, as static files for `Web` to serve."""

import hashlib
import io
import json
import subprocess
import tarfile
import zipfile


def add_wheel(root):
    folder = root / "pypi/greeting"
    folder.mkdir(parents=True)
    name, info = "greeting-1.0-py3-none-any.whl", "greeting-1.0.dist-info"
    with zipfile.ZipFile(folder / name, "w") as wheel:
        wheel.writestr("greeting.py", "print('from pypi')")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{name}">{name}</a>')


def add_npm_package(root, url):
    (root / "npm").mkdir()
    about = {"name": "greeting", "version": "1.0.0"}
    files = {"package.json": json.dumps(about), "index.js": "console.log('from npm')"}
    with tarfile.open(root / "npm/greeting.tgz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    version = about | {"dist": {"tarball": f"{url}/greeting.tgz"}}
    listing = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (root / "npm/greeting").write_text(json.dumps(listing))


def add_git_repository(root):
    script = """git init -q work && cd work && echo from git > greeting && git add . &&
    git -c user.name=test -c user.email=test@example.com commit -qm first &&
    git clone -q --bare . ../greeting.git && git -C ../greeting.git update-server-info"""
    subprocess.run(script, shell=True, cwd=root, check=True)


def add_apt_archive(root):
    (root / "apt").mkdir()
    packages = b"Package: greeting\nVersion: 1.0\nArchitecture: all\nDescription: from apt\n"
    (root / "apt/Packages").write_bytes(packages)
    listed = f"{hashlib.sha256(packages).hexdigest()} {len(packages)} Packages"
    (root / "apt/Release").write_text(f"Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n {listed}\n")
