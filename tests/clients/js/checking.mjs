import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { Sandbox } from "e2b";

export const { SANDBOX_USER: USER, SANDBOX_HOME: HOME } = process.env;
export const ODD_NAMES = ["雪😀.txt", 'a b+%20"#.txt', "-rf", "two\nlines"];
export const EVERY_BYTE = Uint8Array.from({ length: 256 * 1024 }, (_, index) => index);
export const NO_SUCH_PID = 2 ** 22 + 1;

export const same = assert.deepEqual;
export const bytes = (text) => new TextEncoder().encode(text);

// What `Sandbox.connect` builds from the control plane's answer.
export function connect(token = process.env.SANDBOX_TOKEN) {
  return new Sandbox({
    sandboxId: "test",
    sandboxUrl: process.env.SANDBOX_URL,
    envdVersion: process.env.SANDBOX_VERSION,
    envdAccessToken: token,
  });
}

// Gives the error that `promise` is rejected with.
export async function fails(promise, kind, containing = "") {
  const error = await promise.then(
    () => assert.fail(`no ${kind.name} was thrown`),
    (thrown) => thrown,
  );
  assert.ok(error instanceof kind && error.message.includes(containing), inspect(error));
  return error;
}

export async function eventually(condition, shown) {
  const deadline = performance.now() + 30_000;
  while (!condition()) {
    assert.ok(performance.now() < deadline, `still waiting, with ${inspect(shown)}`);
    await sleep(10);
  }
  return condition();
}

// Gathers a terminal's output.
export class Screen {
  text = "";
  onData = (data) => {
    this.text += Buffer.from(data).toString();
  };
  expect = (text) => eventually(() => this.text.includes(text), this);
}

export async function watch(sandbox, path, options) {
  const events = [];
  const handle = await sandbox.files.watchDir(path, (event) => events.push(event), options);
  const expect = (type, name) =>
    eventually(() => events.find((event) => event.type === type && event.name === name), events);
  return { events, handle, expect };
}
