// Commands and terminals, in every release of E2B's JavaScript SDK from 2.0.
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import {
  AuthenticationError,
  CommandExitError,
  InvalidArgumentError,
  NotFoundError,
  SandboxError,
  TimeoutError,
} from "e2b";
import {
  bytes,
  connect,
  eventually,
  fails,
  HOME,
  NO_SUCH_PID,
  Screen,
  same,
  USER,
} from "./checking.mjs";

export async function checkIsRunning(sandbox) {
  same(await sandbox.isRunning(), true);
}

export async function checkRun({ commands }) {
  const result = await commands.run("echo 雪😀; printf problem >&2");
  same([result.stdout, result.stderr, result.exitCode], ["雪😀\n", "problem", 0]);
  same(result.error, undefined);
}

export async function checkLargeOutput({ commands }) {
  const expected = Array.from({ length: 200_000 }, (_, index) => `${index + 1}\n`).join("");
  same((await commands.run("seq 200000")).stdout, expected);
}

export async function checkManyAtOnce({ commands }) {
  const numbers = Array.from({ length: 16 }, (_, index) => `${index}`);
  const outputs = numbers.map(async (number) => (await commands.run(`printf ${number}`)).stdout);
  same(await Promise.all(outputs), numbers);
}

export async function checkCallbacksFireWhileItRuns({ commands }, directory) {
  const seen = [];
  await commands.run("printf first; until [ -e seen ]; do sleep 0.01; done; printf second >&2", {
    cwd: directory,
    onStdout(text) {
      seen.push(`out ${text}`);
      writeFileSync(`${directory}/seen`, "");
    },
    onStderr: (text) => seen.push(`err ${text}`),
  });
  same(seen, ["out first", "err second"]);
}

export async function checkExitCode({ commands }) {
  const error = await fails(commands.run("echo out; echo err >&2; exit 42"), CommandExitError);
  same([error.exitCode, error.stdout, error.stderr], [42, "out\n", "err\n"]);
  same(error.error, "exit status 42");
  same((await fails(commands.run("no-such-program"), CommandExitError)).exitCode, 127);
}

export async function checkDefaults({ commands }) {
  const result = await commands.run("whoami; pwd; echo $FROM_INIT; cat");
  same(result.stdout, `${USER}\n${HOME}\nsandbox-wide\n`);
}

export async function checkCwdAndEnvs({ commands }, cwd) {
  const result = await commands.run('pwd; echo "$FROM_INIT"', {
    cwd,
    envs: { FROM_INIT: "a=b 雪" },
  });
  same(result.stdout, `${cwd}\na=b 雪\n`);
  await fails(
    commands.run("true", { cwd: `${cwd}/missing` }),
    InvalidArgumentError,
    "does not exist",
  );
}

export async function checkRunAsRoot({ commands }) {
  same((await commands.run("whoami", { user: "root" })).stdout, "root\n");
}

export async function checkUnknownUser({ commands }) {
  await fails(commands.run("true", { user: "stranger" }), AuthenticationError, "'stranger'");
}

export async function checkTimeoutKillsIt({ commands }) {
  const handle = await commands.run("sleep 300", { background: true, timeoutMs: 2000 });
  await fails(handle.wait(), TimeoutError);
  await eventually(() => !existsSync(`/proc/${handle.pid}`));
}

export async function checkListAndKill({ commands }, cwd) {
  const handle = await commands.run("sleep 300", { background: true, cwd, envs: { A: "1" } });
  const listed = (await commands.list()).find(({ pid }) => pid === handle.pid);
  same([listed.cmd, listed.args], ["/bin/bash", ["-l", "-c", "sleep 300"]]);
  same([listed.cwd, { ...listed.envs }], [cwd, { A: "1" }]);
  await fails(commands.sendStdin(handle.pid, "x"), SandboxError, "stdin");

  same(await commands.kill(handle.pid), true);
  const error = await fails(handle.wait(), CommandExitError);
  same([error.exitCode, error.error], [-1, "signal: killed"]);
  same(await handle.kill(), false);
}

export async function checkStdinDisconnectAndConnect({ commands }) {
  const first = await commands.run("head -n 2", { background: true, stdin: true });
  await first.disconnect();
  const second = await connect().commands.connect(first.pid);
  await commands.sendStdin(first.pid, "one\n");
  await commands.sendStdin(first.pid, "雪\nthree\n");
  same((await second.wait()).stdout, "one\n雪\n");
}

export async function checkUnknownPid({ commands, pty }) {
  const message = `process with pid ${NO_SUCH_PID} not found`;
  await fails(commands.connect(NO_SUCH_PID), NotFoundError, message);
  await fails(commands.sendStdin(NO_SUCH_PID, "x"), NotFoundError, message);
  await fails(pty.sendInput(NO_SUCH_PID, bytes("x")), NotFoundError, message);
  await fails(pty.resize(NO_SUCH_PID, { rows: 1, cols: 1 }), NotFoundError, message);
  same([await commands.kill(NO_SUCH_PID), await pty.kill(NO_SUCH_PID)], [false, false]);
}

export async function checkWrongToken(_, directory) {
  const { commands, files } = connect("wrong");
  await fails(commands.run(`touch ${directory}/ran`), AuthenticationError);
  await fails(commands.list(), AuthenticationError);
  await fails(files.write(`${directory}/written`, "x"), AuthenticationError);
  await fails(files.read("/etc/passwd"), AuthenticationError);
  same(readdirSync(directory), []);
}

export async function checkTerminal({ pty }, cwd) {
  const screen = new Screen();
  const terminal = await pty.create({
    rows: 24,
    cols: 80,
    cwd,
    envs: { A: "1" },
    onData: screen.onData,
  });
  await pty.sendInput(terminal.pid, bytes('echo "<$(stty size) $TERM $A $PWD>"\n'));
  await screen.expect(`<24 80 xterm-256color 1 ${cwd}>\r\n`);

  await pty.resize(terminal.pid, { rows: 50, cols: 132 });
  await pty.sendInput(terminal.pid, bytes('echo "<$(stty size)>"; exit 0\n'));
  same((await terminal.wait()).exitCode, 0);
  await screen.expect("<50 132>\r\n");
}

export async function checkTerminalConnectAndKill({ pty }) {
  const first = await pty.create({ rows: 24, cols: 80, onData() {} });
  await first.disconnect();
  const screen = new Screen();
  const second = await pty.connect(first.pid, { onData: screen.onData });
  await pty.sendInput(first.pid, bytes("echo $((6 * 7))!\n"));
  await screen.expect("42!");
  same(await pty.kill(first.pid), true);
  same((await fails(second.wait(), CommandExitError)).exitCode, -1);
}
