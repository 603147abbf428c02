// A sandbox's whole life, by E2B's JavaScript SDK. Only the environment says where the bridge is.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { Sandbox } from "e2b";

const bridge = process.env.E2B_API_URL;

// fetch() cannot set Host.
function get(path, host) {
  const client = bridge.startsWith("https") ? https : http;
  return new Promise((resolve, reject) => {
    client
      .get(bridge + path, { headers: { host } }, (answer) => resolve(text(answer)))
      .on("error", reject);
  });
}

async function listed(query) {
  return (await Sandbox.list({ query }).nextItems()).map((info) => info.sandboxId);
}

const metadata = { "run & id": `${randomUUID()} é=%20` };
const sandbox = await Sandbox.create({ metadata, envs: { WHO: "world" } });
assert(await sandbox.isRunning());
assert.deepEqual(await listed({ metadata }), [sandbox.sandboxId]);
assert.equal((await sandbox.commands.run("echo hello $WHO")).stdout, "hello world\n");

const path = `${(await sandbox.commands.run("pwd")).stdout.trim()}/page.txt`;
await sandbox.files.write(path, "served");
assert.equal(await sandbox.files.read(path), "served");
const url = await sandbox.downloadUrl(path, { useSignatureExpiration: 600 });
assert.equal(await (await fetch(url)).text(), "served");

const listening = Promise.withResolvers();
let banner = "";
const server = await sandbox.commands.run("exec python3 -u -m http.server --bind 127.0.0.1 0", {
  background: true,
  timeoutMs: 0,
  onStdout: (data) => {
    banner += data;
    const found = banner.match(/ port (\d+) /);
    if (found) listening.resolve(Number(found[1]));
  },
});
assert.equal(await get("/page.txt", sandbox.getHost(await listening.promise)), "served");
await server.disconnect();

await sandbox.setTimeout(1_000_000);
const left = (await sandbox.getInfo()).endAt - Date.now();
assert(left > 900_000 && left <= 1_000_000, `${left} ms are left`);
assert((await sandbox.getMetrics()).at(-1).memTotal > 0);

const options = { background: true, stdin: true, timeoutMs: 0 };
const waiting = await sandbox.commands.run("read x; echo got $x", options);
const cut = assert.rejects(waiting.wait());
assert(await sandbox.pause());
await cut;
assert(!(await sandbox.isRunning()));
assert.deepEqual(await listed({ metadata, state: ["paused"] }), [sandbox.sandboxId]);
const resumed = await Sandbox.connect(sandbox.sandboxId);
const reattached = await resumed.commands.connect(waiting.pid);
await resumed.commands.sendStdin(waiting.pid, "through\n");
assert.equal((await reattached.wait()).stdout, "got through\n");

await sandbox.kill();
assert(!(await sandbox.isRunning()));
await assert.rejects(Sandbox.connect(sandbox.sandboxId), /not found/);
