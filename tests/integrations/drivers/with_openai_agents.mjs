// The calls that a SandboxAgent's runner and tools make on the E2B client of OpenAI Agents.
import assert from "node:assert/strict";
import { renameSync } from "node:fs";
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { Manifest } from "@openai/agents/sandbox";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";
import { Sandbox } from "e2b";

const client = new E2BSandboxClient();
const text = async (session, path) => Buffer.from(await session.readFile({ path })).toString();

// The `local` launcher shares this machine's files, so the root is not /workspace.
function create(directory, options = {}) {
  const entries = { "notes/a": { type: "file", content: "one\n" } };
  const manifest = new Manifest({ root: `${directory}/workspace`, entries });
  return client.create({ manifest, options });
}

export async function checkExec(directory) {
  const session = await create(directory, { env: { A: "雪" } });
  const answer = await session.execCommand({ cmd: "echo $A; cat a >&2; exit 3", workdir: "notes" });
  assert.match(answer, /exited with code 3\n.*雪\n+one/s);
  assert.equal(await session.running(), true);
  await session.close();
  assert.equal(await session.running(), false);
}

export async function checkFiles(directory) {
  const session = await create(directory);
  const editor = session.createEditor();
  await editor.createFile({ type: "create_file", path: "b/雪", diff: "+two\n" });
  await editor.updateFile({ type: "update_file", path: "notes/a", diff: "@@\n-one\n+1\n" });
  assert.deepEqual([await text(session, "notes/a"), await text(session, "b/雪")], ["1\n", "two"]);
  await editor.deleteFile({ type: "delete_file", path: "b/雪" });
  assert.equal(await session.pathExists("b/雪"), false);
  await assert.rejects(text(session, "b/雪"));
  await session.close();
}

export async function checkTerminal(directory) {
  const session = await create(directory);
  const cmd = 'echo "<$(stty size)>"; read line; echo "<$line>"';
  let screen = await session.execCommand({ cmd, tty: true, yieldTimeMs: 250 });
  const sessionId = Number(screen.match(/session ID (\d+)/)[1]);
  async function type(chars, expected) {
    const deadline = Date.now() + 60_000;
    if (chars) screen += await session.writeStdin({ sessionId, chars });
    while (!screen.includes(expected)) {
      assert(Date.now() < deadline, screen);
      screen += await session.writeStdin({ sessionId });
    }
  }
  await type("", "<24 80>");
  await type("typed\n", "<typed>");
  await type("exit 6\n", "exited with code 6");
  await session.close();
}

export async function checkPauseOnExitAndResume(directory) {
  const first = await create(directory, { pauseOnExit: true });
  const { sandboxId } = first.state;
  const stored = JSON.stringify(await client.serializeSessionState(first.state));
  await first.close();
  assert.equal((await Sandbox.getInfo(sandboxId)).state, "paused");
  const second = await client.resume(await client.deserializeSessionState(JSON.parse(stored)));
  assert.equal(second.state.sandboxId, sandboxId);
  assert.equal(await text(second, "notes/a"), "one\n");
  await Sandbox.kill(sandboxId);
}

export async function checkAWorkspaceMovesToANewSandbox(directory) {
  const first = await create(directory);
  await first.execCommand({ cmd: "echo kept > made" });
  const archive = await first.persistWorkspace();
  await first.close();
  renameSync(`${directory}/workspace`, `${directory}/gone`);
  const second = await create(directory);
  await second.hydrateWorkspace(archive);
  assert.equal(await text(second, "made"), "kept\n");
  await second.close();
}

const checks = {
  checkExec,
  checkFiles,
  checkTerminal,
  checkPauseOnExitAndResume,
  checkAWorkspaceMovesToANewSandbox,
};

// The runner of tests/clients/harness.py.
for await (const line of createInterface({ input: process.stdin })) {
  const [name, directory] = JSON.parse(line);
  console.log(JSON.stringify(await checks[`check${name}`](directory).then(() => null, inspect)));
}
