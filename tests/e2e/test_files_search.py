"""Glob and Grep, compared with git and ripgrep."""

import os
import random
import subprocess

import pytest

from support.connect import RpcError, wait_until
from support.files import open_files, sh


def make(top, files):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(content.encode() if isinstance(content, str) else content)


def glob(client, top, pattern, **fields):
    found = client.call("Glob", {"pattern": pattern, "path": str(top), **fields})
    return [path.removeprefix(f"{top}/") for path in found.get("paths", [])]


def grep(client, top, pattern, **fields):
    return client.call("Grep", {"pattern": pattern, "path": str(top), **fields})


def lines_of(found):
    return [
        (os.path.basename(file["path"]), int(line["number"]), line.get("text", ""))
        for file in found.get("files", [])
        for line in file["lines"]
    ]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", ".hidden/e.py a.py src/b.py src/deep/c.py"),
        ("./*.py", "a.py"),
        ("src/*.{py,ts}", "src/b.py src/d.ts"),
        ("src/**", "src/b.py src/d.ts src/deep/c.py"),
        ("**/deep/[a-c].p?", "src/deep/c.py"),
        ("{src/deep,.hidden}/*", ".hidden/e.py src/deep/c.py"),
        ("*/", ".hidden/ src/ src/deep/"),
        ("src/b.py", "src/b.py"),
        ("src/../*.py", "a.py"),
        ("lin*", "link"),
        ("missing/*", ""),
        ("node_modules/**/*.js", "node_modules/m/i.js"),
    ],
)
def test_glob_patterns(client, tmp_path, pattern, expected):
    names = "a.py src/b.py src/d.ts src/deep/c.py .hidden/e.py .git/x.py node_modules/m/i.js"
    make(tmp_path, dict.fromkeys(names.split(), "") | {".gitignore": "node_modules/\n*.js"})
    (tmp_path / "link").symlink_to("src")
    assert glob(client, tmp_path, pattern) == expected.split()


def test_glob_pages_and_absolute_patterns(client, tmp_path):
    make(tmp_path, {f"{n}.txt": "" for n in range(5)})
    found = client.call("Glob", {"pattern": f"{tmp_path}/*.txt", "offset": 1, "limit": 2})
    paths = [f"{tmp_path}/{n}.txt" for n in (1, 2)]
    assert found == {"paths": paths, "total": "5", "nextOffset": 3}
    assert glob(client, tmp_path, "*", maxBytes=1) == ["0.txt"]


def test_what_is_ignored_is_what_git_ignores(client, tmp_path):
    rng = random.Random(3)
    names = ["a", "b", "ab", "a.o", "c d", "#x", "!y"]
    pieces = [*names[:5], "*", "**", "*.o", "a*", ".", "?", "[ab]", "[!a]*", r"\#x", r"\!y"]

    def rules():
        lines = [
            rng.choice(["", "", "!"]) + rng.choice(["", "/"])
            + "/".join(rng.choices(pieces, k=rng.randint(1, 3)))
            + rng.choice(["", "", "/", "  "])
            for _ in range(rng.randint(1, 4))
        ]  # fmt: skip
        return rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join([*lines, "# a", ""])

    directories = ["", "a/", "a/b/", "a/b/a/", "b/"]
    make(tmp_path, {f"{top}{name}": "" for top in directories for name in names[2:]})
    sh("git init -q", tmp_path)
    for _ in range(150):
        files = {name: rules() for name in (".gitignore", "a/.gitignore", ".git/info/exclude")}
        make(tmp_path, files)
        expected = sh("git ls-files --others --exclude-standard", tmp_path).splitlines()
        assert sorted(glob(client, tmp_path, "*")) == sorted(expected), files
        if below := [name[4:] for name in expected if name.startswith("a/b/")]:
            assert sorted(glob(client, tmp_path / "a/b", "*")) == sorted(below), files


def test_a_repository_within_another_has_rules_of_its_own(client, tmp_path):
    make(tmp_path, {".gitignore": "*.log", "a.log": "", "inner/.git": "", "inner/b.log": ""})
    make(tmp_path, {"z/c.log": ""})
    assert glob(client, tmp_path, "*.log") == ["inner/b.log"]
    assert glob(client, tmp_path, "*.log", noIgnore=True) == ["a.log", "inner/b.log", "z/c.log"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """More files than a batch, and some larger than a block."""
    top = tmp_path_factory.mktemp("corpus")
    rng = random.Random(4)
    words = ["foo", "Foo", "FOO", "bar", "baz", "foobar", "x", "12", "345"]
    words += ["École", "école", "(y)", "a.b", "_", "Waſſer", "\t"]

    def text(count):
        lines = (" ".join(rng.choices(words, k=rng.randrange(5))) for _ in range(count))
        return "\n".join(lines) + rng.choice(["", "\n"])

    make(top, {f"d{n % 40}/f{n}.{rng.choice('ch')}": text(rng.randrange(8)) for n in range(400)})
    make(top, {"large.txt": text(20_000), "binary": b"\0foo\n", "latin": b"caf\xe9 foo\n"})
    return top


@pytest.mark.parametrize(
    "arguments",
    [
        "foo",
        "-i FOOBAR",
        "-i éCOLE",
        "École",
        "Waſſer",
        "-F (y)",
        "bar|345|_",
        "^$",
        r"\bfoo\b.*\d{3}$",
        r"x\sx",
        r"[0-9]+\s[^f]",
        "(foo|12).(bar|baz)",
        "-C 2 foobar.12",
        "-A 1 -B 3 ^x$",
        r"-o \d+",
        "-c foo",
        "-l 345",
        "-t c -g !*.h -l foo",
        "-g d1*/*.h foo",
        r"-U baz\n12",
        r"-U \nfoo",
        r"-n \Ax\z",
    ],
)
def test_grep_prints_what_ripgrep_does(cli, corpus, arguments):
    words = arguments.split()
    options = ["--sort", "path", "--line-number", "--no-config"]
    real = subprocess.run(["rg", *options, *words, corpus], capture_output=True, cwd=corpus)
    assert real.returncode == 0
    assert cli("grep", *words, corpus) == real.stdout.decode(errors="replace")


@pytest.mark.parametrize("output", ["LINES", "FILES", "COUNTS"])
def test_pages_of_any_size_fit_together(client, corpus, output):
    def entries(found):
        if output == "LINES":
            return lines_of(found)
        return [(file["path"], file.get("count")) for file in found["files"]]

    rng = random.Random(5)
    whole = grep(client, corpus, "foo.bar", output=output, limit=10_000)
    paged, offset = [], 0
    while offset is not None:
        size = {"limit": rng.randint(1, 40), "maxBytes": rng.choice([1, 1000, 0])}
        page = grep(client, corpus, "foo.bar", output=output, offset=offset, **size)
        paged += entries(page)
        offset = page.get("nextOffset")
    assert paged == entries(whole)


def test_files_as_people_save_them(client, tmp_path):
    make(tmp_path, {"a": "\ufeffone\r\ntwo\r\n", "b": "one\ntwo"})
    expected = [(name, *line) for name in "ab" for line in [(1, "one"), (2, "two")]]
    assert lines_of(grep(client, tmp_path, "^(one|two)$")) == expected
    assert lines_of(grep(client, tmp_path, "e\nt", multiline=True)) == expected


def test_a_nul_far_into_a_file_leaves_it_text(client, tmp_path):
    make(tmp_path, {"log": "hit\n" + "x\n" * 100_000 + "\0\nhit"})
    assert [line[1] for line in lines_of(grep(client, tmp_path, "hit"))] == [1, 100_003]


def test_context_that_does_not_fit_is_marked(client, tmp_path):
    make(tmp_path, {"a": "hit\n" + "other\n" * 100})
    lines = grep(client, tmp_path, "hit", after=100, maxBytes=1000)["files"][0]["lines"]
    assert [line.get("cut") for line in lines[-2:]] == [None, True]


def test_a_long_line_is_cut_around_its_match(client, tmp_path):
    make(tmp_path, {"min.js": "é" * 500_000 + "needle" + "é" * 500_000})
    (line,) = grep(client, tmp_path, "needle")["files"][0]["lines"]
    assert (line["cut"], line["text"]) == (True, "é" * 100 + "needle" + "é" * 397)


def test_it_waits_for_no_fifo_follows_no_link_and_counts_what_it_could_not_search(
    start_agent, tmp_path
):
    make(tmp_path, {"real/a": "foo", "huge": "x" * 20_000_000, ".gitignore": "b", "b": "foo"})
    os.mkfifo(tmp_path / "fifo")
    os.mkfifo(tmp_path / "real/.gitignore")
    (tmp_path / "link").symlink_to("real")
    client = start_agent("--max-held-memory", "8M").client
    found = grep(client, tmp_path, "foo")
    assert (lines_of(found), found["unreadable"]) == ([("a", 1, "foo")], "1")
    assert [len(lines_of(grep(client, tmp_path / name, "foo"))) for name in ("link", "b")] == [1, 1]
    assert glob(client, "/", "./pro*/1/status") == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"pattern": ""}, "empty"),
        ({"pattern": "f("}, r"missing \): f\(; escape"),
        ({"pattern": "(?<=a)b"}, "look-around"),
        ({"pattern": "((a{100}){100}){100}"}, "bad pattern"),
        ({"pattern": r"\pL{1000}\pL{1000}"}, "too large"),
        ({"pattern": "a\nb"}, "needs multiline"),
        ({"type": "cobol"}, "one of: c cmake"),
        ({"globs": ["{a,b}" * 30]}, "at most 256"),
        ({"after": 10_000}, "at most 200"),
        ({"path": "/bin/true"}, "binary"),
    ],
)
def test_bad_requests_name_the_cause(client, tmp_path, fields, cause):
    with pytest.raises(RpcError, match=cause):
        client.call("Grep", {"pattern": "a", "path": str(tmp_path)} | fields)


def test_patterns_that_would_backtrack_are_prompt(client, tmp_path):
    make(tmp_path, {"a/" * 30 + "a" * 200: "a" * 100_000})
    assert grep(client, tmp_path, "(a*)*b") == {"searched": "1"}
    assert glob(client, tmp_path, "**/a/" * 20 + "*a" * 40 + "*b*") == []


def test_a_search_ends_when_its_client_leaves(agent, cli, tmp_path):
    make(tmp_path, {"0": "".join(random.Random(6).choices("ab\n", [50, 50, 1], k=1 << 22))})
    for number in range(1, 5000):
        os.link(tmp_path / "0", tmp_path / str(number))
    with cli.start("grep", "a[ab]{30}[^ab]", tmp_path) as search:
        wait_until(lambda: open_files(agent, f"{tmp_path}/"))
        search.kill()
    wait_until(lambda: not open_files(agent, tmp_path))


def test_the_commands(cli, tmp_path):
    make(tmp_path, {"a\x1b.txt": "one one\n"})
    path = tmp_path / "a\x1b.txt"
    assert cli("glob", "*.txt", tmp_path) == f"{tmp_path}/a\\x1b.txt\n"
    assert "--all" in cli.fails("edit", path, "one", "two")
    assert b"2 occurrences" in cli.run("edit", "--all", path, "one", "two").stderr
    assert cli("grep", "two", tmp_path) == f"{tmp_path}/a\\x1b.txt:1:two two\n"
    cli.fails("grep", "(", tmp_path, code=2)
    for command in ("grep", "glob"):
        nothing = cli.run(command, "one", tmp_path)
        assert (nothing.returncode, nothing.stdout, nothing.stderr) == (1, b"", b"")
