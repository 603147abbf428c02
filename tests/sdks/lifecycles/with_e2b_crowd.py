"""Downloads that nobody reads, and open streams, beside other calls."""

from e2b import CommandExitException, Sandbox

with Sandbox.create() as first, Sandbox.create() as second:
    first.commands.run("truncate -s 256M large")
    downloads = [iter(first.files.read("large", format="stream")) for _ in range(20)]
    sizes = [len(next(download)) for download in downloads]
    commands = [
        (first, second)[n % 2].commands.run("exec sleep 300", background=True, timeout=0)
        for n in range(500)
    ]

    for sandbox in (first, second):
        sandbox.files.write("note", "here")
        assert sandbox.files.read("note") == "here"
        assert sandbox.commands.run("echo ok").stdout == "ok\n"
        assert len(sandbox.commands.list()) == 250

    assert sizes[0] + sum(map(len, downloads[0])) == 256 << 20
    assert commands[499].kill()
    try:
        raise AssertionError(commands[499].wait())
    except CommandExitException as killed:
        assert killed.exit_code == -1
