"""Does a seeded run of random file operations in a directory, and prints all that it saw.

Two filesystems that behave alike print the same. With a count of 0, it only describes the tree.
"""

import errno
import hashlib
import mmap
import os
import random
import stat
import sys

NAMES = [f"{directory}{name}" for directory in ("", "a/", "b/", "a/b/") for name in "abxyz"]


class Exercise:
    def __init__(self, seed):
        self.random, self.open_files = random.Random(seed), []

    def step(self):
        operations = sorted(name for name in dir(self) if name.startswith("do_"))
        name = self.random.choice([*operations, "do_open", "do_open", "do_write", "do_write"])
        path, other = self.random.choice(NAMES), self.random.choice(NAMES)
        try:
            return name, path, other, getattr(self, name)(path, other)
        except OSError as error:
            return name, path, other, errno.errorcode[error.errno]

    def file(self):
        return self.random.choice(self.open_files) if self.open_files else -1

    def size(self):
        return self.random.choice([0, 1, 100, 4096, 5000, 70_000])

    def do_open(self, path, _):
        flags = self.random.choice([0, os.O_EXCL, os.O_TRUNC, os.O_APPEND])
        self.open_files.append(os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o644))
        if len(self.open_files) > 6:
            os.close(self.open_files.pop(0))

    def do_write(self, *_):
        return os.pwrite(self.file(), self.random.randbytes(self.size()), self.size())

    def do_read(self, *_):
        return digest(os.pread(self.file(), self.size(), self.size()))

    def do_map(self, *_):
        if size := os.fstat(file := self.file()).st_size:
            with mmap.mmap(file, size) as mapped:
                mapped[self.random.randrange(size)] = self.random.randrange(256)
                return digest(mapped)
        return None

    def do_truncate(self, *_):
        os.ftruncate(self.file(), self.size())

    def do_allocate(self, *_):
        os.posix_fallocate(self.file(), self.size(), 1 + self.size())

    def do_stat(self, *_):
        status = os.fstat(self.file())
        return status.st_size, status.st_nlink, status.st_mode

    def do_chmod(self, path, _):
        os.chmod(path, self.random.choice([0o700, 0o755, 0o777]))

    def do_mkdir(self, *_):
        os.mkdir(self.random.choice(["a", "b", "a/b"]))

    def do_rmdir(self, path, _):
        os.rmdir(path)

    def do_unlink(self, path, _):
        os.unlink(path)

    def do_rename(self, path, other):
        os.rename(path, other)

    def do_link(self, path, other):
        os.link(path, other, follow_symlinks=False)

    def do_symlink(self, path, other):
        os.symlink(other, path + "-link")

    def do_list(self, path, _):
        return sorted(os.listdir(os.path.dirname(path) or "."))


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def describe(directory):
    for name in sorted(os.listdir(directory)):
        status = os.lstat(path := f"{directory}/{name}")
        if stat.S_ISDIR(status.st_mode):
            print(path, oct(status.st_mode))
            describe(path)
        elif stat.S_ISLNK(status.st_mode):
            print(path, os.readlink(path))
        else:
            with open(path, "rb") as file:
                print(path, oct(status.st_mode), status.st_nlink, digest(file.read()))


def main(directory, seed, count):
    os.chdir(directory)
    os.umask(0o022)
    exercise = Exercise(seed)
    for _ in range(int(count)):
        print(*exercise.step())
    print("the tree:")
    describe(".")


main(*sys.argv[1:])
