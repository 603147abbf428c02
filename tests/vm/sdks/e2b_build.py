"""The stock SDK builds on `base`. It runs in the build's context."""

from pathlib import Path

from e2b import BuildException, Sandbox, Template, wait_for_port

Path("app/lib").mkdir(parents=True)
Path("app/lib/a.py").write_text("a")
Path("app/link").symlink_to("lib/a.py")
Path("root/bin").mkdir(parents=True)
Path("root/bin/merged").write_text("merged")
Path("note.txt").write_text("copied")


def recipe():
    return (
        Template(file_context_path=".")
        .from_template("base")
        .set_envs({"GREETING": "hello", "PATH": "/opt/bin:$PATH"})
        .set_workdir("/srv/app")
        .copy("note.txt", ".")
        .copy("app", "code", mode=0o750)
        .copy("root", "/", user="root")
        .run_cmd("sudo cp note.txt /etc/note && echo ran-$GREETING && sudo mkdir /run/mine")
    )


def build(template, name="app", **options):
    lines = []
    Template.build(
        template,
        name,
        cpu_count=1,
        memory_mb=512,
        on_build_logs=lambda entry: lines.append(entry.message),
        **options,
    )
    return lines


def serving():
    return recipe().set_start_cmd("id -un > started; busybox httpd -f -p 80", wait_for_port(80))


assert not Template.exists("app")
assert "ran-hello" in build(serving())
sandbox = Sandbox.create("app")
look = """echo $GREETING $PWD $(id -un) ${PATH%%:*}
    cat /etc/note started code/link /bin/merged; echo
    stat -c '%n %U %a' . code/lib/a.py /bin/merged; test -L /bin -a -d /run/mine
    sudo sh -c 'ulimit -n'; curl -s localhost/note.txt
    df -BG --output=avail / | awk 'NR == 2 { print ($1 + 0 >= 7) }'"""
said = sandbox.commands.run(look).stdout.split("\n")
assert said == [
    "hello /srv/app user /opt/bin",
    "copieduser",
    "amerged",
    ". user 755",
    "code/lib/a.py user 750",
    "/bin/merged root 644",
    "65536",
    "copied1",
    "",
], said

again = build(serving(), tags=["default", "v2"])
assert not {"ran-hello", "Booting a guest for the steps"} & set(again), again
assert {tag.tag for tag in Template.get_tags("app")} == {"default", "v2"}

try:
    build(recipe().run_cmd("echo why; exit 3"))
    raise AssertionError("it was built")
except BuildException as error:
    assert str(error) == "step 7: the command failed with exit status 3\nwhy", error

assert [build.status.value for build in Template.list_builds("app").next_items()] == [
    "error",
    "ready",
    "ready",
]
assert Template.get_info("app").default_build.cpu_count == 1
assert {"app", "base"} <= {info.names[0] for info in Template.list().next_items()}
assert Sandbox.create("app:v2").commands.run("cat /etc/note").stdout == "copied"
assert (Template.delete("app"), Template.delete("app")) == (True, False)
assert sandbox.commands.run("cat /etc/note").stdout == "copied"
