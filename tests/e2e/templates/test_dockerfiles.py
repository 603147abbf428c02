"""Reading Dockerfiles and their contexts. tests/vm builds them."""

import pytest

from envd_template import TemplateError, expansion
from envd_template.dockerfile import syntax
from envd_template.dockerfile.context import Context
from support.images import write_tar
from support.templates import run_builder

VARIABLES = {"A": "x y", "EMPTY": ""}
AS_SAVED = """# syntax=docker/dockerfile:1
  arg TAG=1
From app:$TAG AS only
LABEL a=b
run  one \\\x20
  # between
  two
COPY --CHOWN=a:b ["a b", "c"]
RUN <<-'END'
	echo $A
	END
RUN cat <<END > "a <<b"
# kept
END
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_save_it(tmp_path, encoding):
    (tmp_path / "Dockerfile").write_text(AS_SAVED, encoding, newline="\r\n")
    read = syntax.parse(syntax.read_text(tmp_path / "Dockerfile"))
    assert [(one.line, one.keyword, one.text, one.flags) for one in read] == [
        (2, "ARG", "TAG=1", {}),
        (3, "FROM", "app:$TAG AS only", {}),
        (5, "RUN", "one   two", {}),
        (8, "COPY", '["a b", "c"]', {"chown": "a:b"}),
        (9, "RUN", "\techo $A\n", {}),
        (12, "RUN", 'cat <<END > "a <<b"\n# kept\nEND', {}),
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "has no FROM"),
        ("RUN a", "line 1: only ARG"),
        ("FROM a\nFROM b", "line 2: only one stage"),
        ("FROM a\nRNU b", "line 2: there is no instruction RNU"),
        ("FROM a\nCOPY --from=b c d", "COPY --from=b is not supported"),
        ("FROM a\nRUN --mount=type=secret,id=a b", "is not supported"),
        ("FROM a\nRUN --network=none b", "is not supported"),
        ("FROM a\nRUN <<A\nb", "has no line A"),
        ("FROM a\nWORKDIR", "needs an argument"),
        ("# escape=`\nFROM a", "escape directive"),
        ("FROM a", "needs --kernel"),
    ],
)
def test_what_cannot_be_built_is_refused_at_once(tmp_path, text, reason):
    (tmp_path / "e2b.Dockerfile").write_text(text)
    done = run_builder(tmp_path / "e2b.Dockerfile", tmp_path / "out", "--no-agent")
    assert (done.returncode, reason in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("""a=$A b="$A z" c='$A' d=\\$A e=a\\ b""", ["a=x y", "b=x y z", "c=$A", "d=$A", "e=a b"]),
        ("${EMPTY:-1} ${EMPTY-2}. ${NONE:-${A}} ${A:+3} .${NONE:+4}", ["1", ".", "x y", "3", "."]),
        ('"" "a\\"b" $(id) $', ["", 'a"b', "$(id)", "$"]),
    ],
)
def test_variables_expand_as_in_docker(text, words):
    assert expansion.words(text, VARIABLES) == words


@pytest.mark.parametrize("text", ['"open', "${A/x/y}", "${NONE:?needed}"])
def test_an_expansion_that_cannot_be_made_is_an_error(text):
    with pytest.raises(TemplateError):
        expansion.words(text, VARIABLES)


def test_the_context_obeys_dockerignore_and_has_no_way_out(tmp_path):
    root = tmp_path / "context"
    for name in ("a.py", ".env", "logs/a", "logs/keep", "src/b.pyc", "src/.env", "../secret"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(name)
    (root / "out").symlink_to("../secret")
    (root / ".dockerignore").write_text("\ufeff.*\r\n# a\r\n/logs/ \r\n!logs/keep\r\n**/*.pyc\r\n")
    context = Context(root, root / "Dockerfile")
    everything = context.find(".")
    names = [item.name for item in context.items(everything, unpacks=False)]
    assert names == [".", "a.py", "logs/keep", "out", "src", "src/.env"]
    assert context.find(".env") == context.find("../secret") == []
    with pytest.raises(TemplateError, match="leads out"):
        context.find("out")

    before = context.digest(everything)
    (root / ".env").write_text("changed")
    (root / "a.py").touch()
    assert context.digest(everything) == before
    (root / "a.py").write_text("A.PY")
    assert context.digest(everything) != before


def test_add_unpacks_only_archives(tmp_path):
    write_tar(tmp_path / "a.tgz", {"inside": {}}, "w:gz")
    (tmp_path / "blank.img").write_bytes(bytes(4096))
    context = Context(tmp_path, tmp_path / "Dockerfile")
    assert [item.name for item in context.items(context.find("*"), unpacks=True)] == [
        "inside",
        "blank.img",
    ]
