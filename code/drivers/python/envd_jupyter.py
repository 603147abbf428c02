"""Runs cells in one of the image's Jupyter kernels. The argument is its name or language."""

from __future__ import annotations

import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from typing import Any, NoReturn

from envd_channel import channel
from envd_display import publish

ANSI_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
PACKAGES = {
    "r": "IRkernel (on Debian, r-cran-irkernel)",
    "java": "JJava",
    "julia": "IJulia",
    "go": "GoNB",
    "rust": "evcxr_jupyter",
}
# Jupyter has no message to set variables, so we run code: one snippet sets one, the other restores
# all.
VARIABLES = {
    "r": (
        ".envd <- c(get0('.envd'), Sys.getenv({0}, NA, TRUE)); Sys.setenv({0} = {1})",
        "Sys.unsetenv(names(.envd)); .envd <- .envd[!is.na(.envd)]\n"
        "if (length(.envd)) do.call(Sys.setenv, as.list(.envd)); rm(.envd)",
    ),
    "python": (
        "import os as _os; globals().setdefault('_envd', {{}})[{0}] = _os.environ.get({0})\n"
        "_os.environ[{0}] = {1}",
        "[_os.environ.pop(k, 0) if v is None else _os.environ.update({k: v})\n"
        " for k, v in globals().pop('_envd').items()]",
    ),
}


def refuse(reason: str) -> NoReturn:
    channel.send(f"unavailable {reason.encode('ascii', 'replace').decode()}")
    os._exit(1)


def find_kernel(language: str) -> Any:
    """Returns a manager for the kernel with this name, or failing that with this language."""
    advice = f"install {PACKAGES.get(language, 'a Jupyter kernel for it')}"
    try:
        from jupyter_client.kernelspec import KernelSpecManager
        from jupyter_client.manager import KernelManager
    except ImportError:
        refuse(f"{advice}, and jupyter_client for {sys.executable} (pip install jupyter-client)")
    specs = {name: each["spec"] for name, each in KernelSpecManager().get_all_specs().items()}
    names = [name for name in sorted(specs) if specs[name]["language"].lower() == language]
    if language not in specs and not names:
        refuse(f"{advice}; the image's kernels are: {', '.join(sorted(specs)) or 'none'}")
    return KernelManager(kernel_name=language if language in specs else names[0])


class Kernel:
    def __init__(self, manager: Any) -> None:
        self.spec = manager.kernel_spec
        manager.write_connection_file()
        command = manager.format_kernel_cmd()
        if any("ipykernel" in word for word in command):  # or children's output would come twice
            command.append("--IPKernelApp.capture_fd_output=False")
        # Not started by the manager, which would move the kernel out of the process group that the
        # agent signals. A kernel that is interrupted by messages inherits an ignored SIGINT.
        wants_messages = self.spec.interrupt_mode == "message"
        signal.signal(signal.SIGINT, signal.SIG_IGN if wants_messages else signal.SIG_DFL)
        variables = {name: os.path.expandvars(value) for name, value in self.spec.env.items()}
        try:
            self.process = subprocess.Popen(command, env={**os.environ, **variables})
        except OSError as error:
            manager.cleanup_connection_file()
            refuse(f"install the program that {self.spec.resource_dir} names ({error})")
        signal.signal(signal.SIGINT, self.interrupt if wants_messages else signal.SIG_IGN)
        threading.Thread(target=self.end_with_kernel, args=[manager], daemon=True).start()

        self.client = manager.blocking_client()
        self.client.start_channels(hb=False)
        self.until_ready()
        manager.cleanup_connection_file()  # it holds the key, and nothing else would remove it

    def end_with_kernel(self, manager: Any) -> None:
        status = self.process.wait()
        manager.cleanup_connection_file()
        if status == -signal.SIGKILL:  # so that the agent reports a possible OOM kill
            os.kill(os.getpid(), signal.SIGKILL)
        os._exit(status if status >= 0 else 128 - status)

    def until_ready(self) -> None:
        """Repeats kernel_info until IOPub delivers: a kernel drops output until we subscribe."""
        while True:
            self.client.kernel_info()
            self.client.get_shell_msg()
            try:
                self.client.get_iopub_msg(timeout=0.2)
                return
            except queue.Empty:
                pass

    def interrupt(self, *_: object) -> None:
        self.client.control_channel.send(self.client.session.msg("interrupt_request"))

    def next_output(self) -> Any:
        while True:
            try:
                return self.client.get_iopub_msg(timeout=0.2)
            except queue.Empty:
                if self.client.stdin_channel.msg_ready():  # R asks despite allow_stdin=False
                    self.client.get_stdin_msg()
                    self.client.input("")

    def execute(self, code: str, silent: bool = False) -> None:
        request = self.client.execute(code, silent=silent, allow_stdin=False, stop_on_error=False)
        has_begun, has_failed = silent, False
        while True:
            message = self.next_output()
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request:
                continue
            state = content.get("execution_state")
            if state != "busy" and not has_begun:
                has_begun = True
                channel.send("began")
            if state == "idle":
                break
            has_failed |= kind == "error"
            forward(kind, content)
        while (reply := self.client.get_shell_msg())["parent_header"].get("msg_id") != request:
            pass
        if (status := reply["content"]["status"]) != "ok" and not has_failed:
            name = "Interrupted" if status.startswith("abort") else "Error"
            forward(
                "error", {"ename": name, "evalue": "the run did not finish", **reply["content"]}
            )

    def run(self, source: str, variables: dict[str, str]) -> None:
        language = self.spec.language.lower()
        if variables and language not in VARIABLES:
            channel.send("began")
            reason = f"a {language} kernel takes env_vars only when its context is created"
            channel.send_error("ExecutionAborted", reason, reason)
            return
        for pair in variables.items():
            literals = (json.dumps(text, ensure_ascii=False) for text in pair)
            self.execute(VARIABLES[language][0].format(*literals), silent=True)
        self.execute(source)
        if variables:
            self.execute(VARIABLES[language][1], silent=True)


def forward(kind: str, content: dict[str, Any]) -> None:
    if kind == "stream":
        stream = sys.stderr if content["name"] == "stderr" else sys.stdout
        stream.buffer.write(content["text"].encode(errors="replace"))
    elif kind in ("execute_result", "display_data", "update_display_data"):
        publish(content["data"], main=kind == "execute_result")
    elif kind == "error":
        name, value = content["ename"], content["evalue"]
        traceback = "\n".join(content.get("traceback") or [f"{name}: {value}"])
        channel.send_error(name, value, ANSI_COLOUR.sub("", traceback))


def serve() -> None:
    sys.path[:] = filter(None, sys.path)  # never import from the user's directory
    kernel = Kernel(find_kernel(sys.argv[1]))
    channel.send("ready")
    while request := channel.receive():
        kernel.run(*request[1:])
        channel.send("done 0")
    kernel.process.kill()
