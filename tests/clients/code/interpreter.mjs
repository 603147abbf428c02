// Runs beside @e2b/code-interpreter, which the environment points at a bridge.
import assert from "node:assert/strict";
import { NotFoundError, Sandbox, TimeoutError } from "@e2b/code-interpreter";

const heard = `${process.cwd()}/heard`;
// This cell ends only if the callback fires while it is still running.
const waitsForCallback = `
import os, sys, time
print("é😀" * 20000)
while not os.path.exists("${heard}"): time.sleep(0.01)
print("err", file=sys.stderr)
display({"a": 1})
raise ValueError("bad")
`;

const sandbox = await Sandbox.create();
try {
  await sandbox.runCode("x = 6");
  assert.equal((await sandbox.runCode("x * 7")).text, "42");

  const calls = [];
  const execution = await sandbox.runCode(waitsForCallback, {
    onStdout: () => sandbox.files.write(heard, ""),
    onResult: (result) => calls.push(result.json),
    onError: (error) => calls.push(error.name),
  });
  assert.deepEqual(calls, [{ a: 1 }, "ValueError"]);
  assert.equal(execution.logs.stdout.join(""), `${"é😀".repeat(20000)}\n`);
  assert.equal(execution.logs.stderr.join(""), "err\n");

  await assert.rejects(sandbox.runCode("time.sleep(300)", { timeoutMs: 500 }), TimeoutError);
  assert.equal((await sandbox.runCode("x")).text, "6");

  const context = await sandbox.createCodeContext({ language: "javascript", cwd: "/usr" });
  await sandbox.runCode("const here = process.cwd()", { context });
  const run = await sandbox.runCode("here + process.env.A", { context, envs: { A: "/a" } });
  assert.equal(run.text, "/usr/a");
  assert.equal((await sandbox.listCodeContexts()).at(-1).id, context.id);
  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("here", { context })).error.name, "ReferenceError");
  await sandbox.removeCodeContext(context);
  await assert.rejects(sandbox.runCode("1", { context }), NotFoundError);
} finally {
  await sandbox.kill();
}
console.log("passed");
// After an error status the SDK leaves its 60 s request timer running.
process.exit(0);
