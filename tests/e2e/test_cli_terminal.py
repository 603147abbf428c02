"""`envd shell` and the other commands that use a terminal, in tmux."""

import json
import os
import re
import signal

import pytest

from support.connect import wait_until


@pytest.fixture
def tmux(agent, linked_cli, open_tmux, tmp_path):
    (tmp_path / ".profile").write_text("PS1='guest> '; cd\n")
    settings = {"accessToken": agent.token, "envVars": {"HOME": str(tmp_path)}}
    assert agent.client.post("/init", json=settings).status == 204
    return open_tmux(linked_cli.variables)


def open_shell(tmux, flags=""):
    tmux.enter(f"clear; envd shell {flags}")
    tmux.wait_for_prompt("guest>")


def exit_code(tmux):
    tmux.wait_for_prompt("host>")
    tmux.enter('echo "code=$?="')
    tmux.wait_for(lambda: re.search(r"code=\d+=", tmux.screen()))
    return int(re.findall(r"code=(\d+)=", tmux.screen())[-1])


def running(cli):
    return json.loads(cli("ps", "--json"))


def test_keys_size_and_exit_code(tmux):
    open_shell(tmux)
    tmux.enter("stty size")
    tmux.wait_for_line("30 100")
    tmux.command("resize-window", "-x", 90, "-y", 20)
    tmux.enter("until stty size | grep -x '20 90'; do sleep 0.05; done")
    tmux.wait_for_line("20 90")
    tmux.enter("sh -c 'echo sleeping; exec sleep 600'")
    tmux.wait_for_line("sleeping")
    tmux.press("C-c")
    tmux.wait_for_prompt("guest>")
    tmux.enter("exit 5")
    assert exit_code(tmux) == 5


def test_vim_survives_a_detach_and_a_new_size(tmux, cli, tmp_path):
    modes = ("alternate_on", "mouse_any_flag", "keypad_cursor_flag")
    open_shell(tmux, "--name work")
    tmux.enter("vim --clean -c 'set mouse=a' poem")
    tmux.wait_for('"poem" [New]')
    tmux.type("iroses are red")
    tmux.wait_for_line("roses are red")
    assert [tmux.state(mode) for mode in modes] == ["1", "1", "1"]

    tmux.press("C-]")
    tmux.wait_for("return with: envd shell --name work")
    assert exit_code(tmux) == 0
    assert [tmux.state(mode) for mode in modes] == ["0", "0", "0"]

    tmux.command("resize-window", "-x", 70, "-y", 15)
    tmux.enter("envd shell --name work")
    tmux.wait_for(lambda: tmux.lines()[:14] == ["roses are red"] + ["~"] * 13)
    tmux.type(", é")
    tmux.wait_for_line("roses are red, é")
    tmux.press("Escape", "Z", "Z")
    tmux.wait_for_prompt("guest>")
    assert (tmp_path / "poem").read_text() == "roses are red, é\n"
    assert len(running(cli)) == 1


def test_a_named_shell_outlives_its_window_with_scrollback(tmux, open_tmux, cli):
    open_shell(tmux, "--name work")
    # A program that queries the cursor position, and reads the terminal's reply.
    ask = r"""bash -c 'stty -echo; printf "\e[6n"; read -rd R; stty echo'"""
    tmux.enter(f"kept=yes; seq -f 'line %g' 100; {ask}; echo answered")
    tmux.wait_for_line("answered")
    tmux.close()

    other = open_tmux(cli.variables)
    open_shell(other, "--name work")
    assert "line 1\nline 2\n" in other.screen(scrollback=True)
    other.enter("echo kept=$kept")  # A replayed query would put a second reply in this line.
    other.wait_for_line("kept=yes")


def test_a_shell_with_no_name_ends_with_its_window(tmux, cli):
    open_shell(tmux)
    tmux.close()
    wait_until(lambda: not running(cli))


def test_a_job_in_the_background_gets_the_keyboard_when_it_comes_forward(tmux):
    tmux.enter("envd exec -- sh -c 'echo started; read line; echo got $line' &")
    tmux.wait_for(lambda: any(line.endswith("started") for line in tmux.lines()))
    tmux.enter("fg")
    tmux.enter("this")
    tmux.wait_for_line("got this")


def test_attach_returns_to_top_and_another_key_detaches(tmux, cli):
    tmux.enter("envd exec -it --detach-key ctrl-q top -d 60")
    tmux.wait_for("load average")
    assert tmux.state("cursor_flag") == "0"
    tmux.press("C-q")
    assert exit_code(tmux) == 0
    assert tmux.state("cursor_flag") == "1"
    (top,) = running(cli)
    assert f"envd attach {top['pid']}" in tmux.screen()

    tmux.enter("clear; echo cleared")
    tmux.wait_for_line("cleared")
    tmux.enter(f"envd attach {top['pid']}")
    tmux.wait_for("load average")
    tmux.press("q")
    assert exit_code(tmux) == 0


@pytest.mark.parametrize(
    ("ending", "code"), [("TERM", 143), ("ABRT", 134), ("guest killed", 137), ("link lost", 125)]
)
def test_the_terminal_is_restored_however_it_ends(tmux, cli, link, ending, code):
    # Run from sh, which unlike an interactive bash repairs nothing afterwards.
    script = 'a=$(stty -g); envd shell --reconnect 0; c=$?; [ $a = $(stty -g) ] && echo "same $c"'
    tmux.enter("sh", "-c", "ulimit -c 0; " + script)
    tmux.wait_for_prompt("guest>")
    if ending == "guest killed":
        cli("kill", "-9", running(cli)[0]["pid"])
    elif ending == "link lost":
        link.cut()
    else:
        os.kill(tmux.job(depth=2), signal.Signals["SIG" + ending])
    tmux.wait_for(f"same {code}")


def test_typing_and_detaching_while_the_link_is_down(tmux, link):
    open_shell(tmux)
    link.is_down = True
    link.cut()
    tmux.enter("echo typed$((6 * 7))")
    tmux.wait_for("the link is down")
    link.is_down = False
    tmux.wait_for_line("typed42")

    link.is_down = True
    link.cut()
    tmux.press("x", "C-]")
    assert exit_code(tmux) == 0


def test_a_name_that_is_not_a_terminal_is_refused(tmux, cli):
    cli("exec", "-d", "--name", "web", "sleep", "60")
    tmux.enter("envd shell --name web")
    assert exit_code(tmux) == 125
    assert "a command with no terminal" in tmux.screen()


def test_progress_is_shown_on_a_terminal(tmux, tmp_path):
    producer = f"(head -c 2097152 /dev/zero; until [ -e {tmp_path}/go ]; do sleep 0.02; done)"
    tmux.enter(f"{producer} | envd push - {tmp_path}/zeros")
    tmux.wait_for(lambda: re.search(r"^2\.0 MiB  .*B/s", tmux.screen(), re.MULTILINE))
    (tmp_path / "go").touch()
    tmux.wait_for("Pushed 1 file, 2.0 MiB in")
    assert "B/s" not in tmux.screen()
    tmux.enter(f"envd pull {tmp_path}/zeros .")
    tmux.wait_for("Pulled 1 file, 2.0 MiB in")


@pytest.mark.parametrize(
    ("shell", "load"),
    [
        ("bash --norc", "source <(envd completion bash)"),
        ("zsh -f", "autoload compinit; compinit -uD; source <(envd completion zsh)"),
        ("fish -NC 'function fish_prompt; echo $PS1; end'", "envd completion fish | source"),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_tab_completes(open_tmux, cli, shell, load):
    tmux = open_tmux(cli.variables, shell)
    (tmux.directory / "local-file").touch()
    tmux.enter(load)
    for typed, completed in [
        ("envd forw", "envd forward"),
        ("envd exec --secc", "envd exec --seccomp"),
        ("envd serve --allow-an", "envd serve --allow-anonymous"),
        ("envd push loca", "envd push local-file"),
    ]:
        tmux.wait_for_prompt("host>")
        tmux.type(typed + "\t")
        tmux.wait_for(f"host> {completed}")
        tmux.press("C-u")
