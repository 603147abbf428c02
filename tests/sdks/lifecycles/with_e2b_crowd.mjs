// Downloads that nobody reads, and open streams, beside other calls.
import assert from "node:assert/strict";
import { Sandbox } from "e2b";

const sandboxes = [await Sandbox.create(), await Sandbox.create()];
const [first, second] = sandboxes;
await first.commands.run("truncate -s 256M large");
const downloads = await Promise.all(
  Array.from({ length: 20 }, () => first.files.read("large", { format: "stream" })),
);
const commands = await Promise.all(
  Array.from({ length: 500 }, (_, n) =>
    sandboxes[n % 2].commands.run("exec sleep 300", { background: true, timeoutMs: 0 }),
  ),
);

for (const sandbox of sandboxes) {
  await sandbox.files.write("note", "here");
  assert.equal(await sandbox.files.read("note"), "here");
  assert.equal((await sandbox.commands.run("echo ok")).stdout, "ok\n");
  assert.equal((await sandbox.commands.list()).length, 250);
}

let size = 0;
for await (const piece of downloads[0]) size += piece.length;
assert.equal(size, 256 << 20);
await commands[499].kill();
assert.equal((await commands[499].wait().catch((error) => error)).exitCode, -1);
await first.kill();
await second.kill();
process.exit();
