import pytest

from support.code import Context


@pytest.fixture
def sh(client, tmp_path):
    Context.create(client, language="bash", name="work", cwd=str(tmp_path))
    return Context(client, context_id="work")


def test_directory_variables_and_functions_persist(sh, tmp_path):
    sh("mkdir sub; cd sub; plain=1; export shared=2; declare -A map=([k]=3); f() { echo $1; }")
    sh("alias four='f 4'; exec 3>log")
    run = sh("pwd; echo $plain ${map[k]}; printenv shared; four; echo 5 >&3; echo e >&2")
    assert (run.stdout, run.stderr) == (f"{tmp_path}/sub\n1 3\n2\n4\n", "e\n")
    assert (tmp_path / "sub/log").read_text() == "5\n"


def test_allexport_does_not_export_the_code(sh):
    sh("set -a")
    run = sh(f"# {'x' * 200_000}\nenv")
    assert (run.exit_code, "__envd" in run.stdout) == (0, False)


def test_each_run_has_an_exit_code(sh):
    assert (sh("true").exit_code, sh("true").error) == (0, None)
    run = sh("(exit 42)")
    assert (run.exit_code, run.error["name"], run.error["value"]) == (42, "ExitStatus", "42")


@pytest.mark.parametrize(
    ("code", "exit_code", "stdout"),
    [
        ("cat <<END\nhere\nEND", 0, "here\n"),
        ("cat <<END\nnever closed", 0, "never closed\n"),
        ("echo 'unclosed", 2, ""),
        ("if true; then", 2, ""),
        ("cat", 0, ""),
        ("read line", 1, ""),
        ("bash -ic true", 0, ""),
        ("sleep 300 &", 0, ""),
        ("set -e; false", 1, ""),
        ("set -euo pipefail\nf() { (exit 7); echo no; }\nfor i in 1 2; do f; done\necho no", 7, ""),
        (
            "set -e; false || echo handled; (false; echo no) || echo no >/dev/null",
            0,
            "handled\nno\n",
        ),
        ("set -u; echo $unset; echo no", 1, ""),
        ("exec nosuch", 127, ""),
        ("exec >/dev/null 2>&1 <&-", 0, ""),
        ("return 3", 3, ""),
        ("printf 'done 0\\nbegan\\nready\\n'; false", 1, "done 0\nbegan\nready\n"),
        ("printf %s 'a!b' \"é\\\\\" $'\\t\\x01'", 0, "a!bé\\\t\x01"),
        ("\ufeffecho one\r\necho two\r\n", 0, "one\ntwo\n"),
        ("IFS=x PATH= PS1=p PROMPT_COMMAND='echo p'; set -v", 0, ""),
        ("", 0, ""),
    ],
)
def test_it_returns_and_the_next_command_runs_in_the_same_shell(sh, code, exit_code, stdout):
    sh("kept=yes")
    run = sh(code)
    assert (run.exit_code, run.stdout) == (exit_code, stdout)
    after = sh("false; echo $kept")
    assert (after.exit_code, after.stdout) == (0, "yes\n")


def test_the_shell_itself_says_nothing(sh):
    assert sh("sleep 0 & wait").stderr == ""
    assert sh("nosuch").stderr == "bash: nosuch: command not found\n"
    assert sh("ls /proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
    sh("set -x")
    assert sh("false").stderr.lstrip("+") == " false\n"


@pytest.mark.parametrize(
    ("code", "exit_code"), [("exit", 0), ("exit 3", 3), ("exec sh -c 'exit 5'", 5)]
)
def test_exit_ends_the_shell_and_the_next_run_gets_a_new_one(sh, tmp_path, code, exit_code):
    run = sh(f"gone=yes; cd /; echo bye; {code}")
    assert (run.exit_code, run.stdout, run.stderr) == (exit_code, "bye\n", "")
    assert sh("echo $gone$PWD").stdout == f"{tmp_path}\n"


@pytest.mark.parametrize("waiting", ["sleep 300", "while :; do :; done", "wait"])
def test_leaving_drops_the_whole_run_and_spares_background_jobs(sh, waiting):
    sh(f"sleep 300 & job=$!; state=kept; f() {{ echo waiting; {waiting}; state=f; }}")
    # Once it has become `sleep`, the background job ignores SIGINT.
    sh('until [ "$(</proc/$job/comm)" = sleep ]; do sleep 0.01; done')
    sh.start("for i in 1 2; do f; done\nstate=after", env_vars={"A": "a"}).until_printed(
        "wait"
    ).leave()
    run = sh("kill $job && echo $state$A")
    assert (run.stdout, run.stderr) == ("kept\n", "")


def test_an_interrupted_run_exits_with_130(sh):
    run = sh.start("echo waiting; sleep 300").until_printed("waiting")
    sh.post("interrupt")
    assert run.wait().exit_code == 130


def test_variables_last_for_one_run_and_stay_text(sh):
    value = "'$(touch pwned)\n`x`"
    assert sh("printenv A", env_vars={"A": value}).stdout == value + "\n"
    assert sh("echo ${A-unset}; ls").stdout == "unset\n"


def test_a_large_here_document(sh):
    assert sh(f"wc -c <<'END'\n{'x' * 500_000}\nEND").stdout == "500001\n"
