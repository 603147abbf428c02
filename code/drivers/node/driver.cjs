// Runs cells for the agent, on Node.js 20 or later. language.hpp describes the messages.
// V8's REPL mode does the hard part: top-level await, and `let` that lasts but may be declared again.
const { AsyncLocalStorage, createHook } = require("node:async_hooks");
const { readSync, writeSync } = require("node:fs");
const { Session } = require("node:inspector");
const { Socket } = require("node:net");
const { inspect, types } = require("node:util");
const { Script } = require("node:vm");
const { asScripts } = require("./modules.cjs");
const { PendingWork } = require("./pending.cjs");

const isTypeScript = process.argv.splice(1).includes("typescript");
const compileTypes = isTypeScript && require("./typescript.cjs").findCompiler();
const currentCell = new AsyncLocalStorage();
const channel = new Socket({ fd: 3 });
const session = new Session();
const key = Symbol.for("envd");
const callThroughKey = new Script('globalThis[Symbol.for("envd")]()', { filename: "<envd>" });
const interruption = { code: "ERR_SCRIPT_EXECUTION_INTERRUPTED" };
let interrupt; // while a cell runs
const neverWoken = new Int32Array(new SharedArrayBuffer(4));
const sleep = Atomics.wait.bind(null, neverWoken, 0, 0);
// Node crashes if the promise that the inspector awaits is garbage-collected, so it is held here.
// It is the first promise that a cell creates.
const unsettled = new Set();
let onNextPromise;

// A synchronous write, for code that SIGINT may abort: a stream that is aborted in a write never
// writes again.
function writeAll(fd, bytes) {
  for (let done = 0; done < bytes.length; ) {
    try {
      done += writeSync(fd, bytes, done);
    } catch (error) {
      if (error.code !== "EAGAIN") throw error;
    }
  }
}

function send(message) {
  const hex = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  channel.write(`${JSON.stringify(message).replace(/[\u007f-\uffff]/g, hex)}\n`);
}

// The value behind one of the inspector's handles.
function unwrap({ value, unserializableValue, objectId }) {
  let found;
  globalThis[key] = (given) => {
    found = given;
  };
  session.post("Runtime.evaluate", { expression: "this", objectGroup: "cell" }, (_, global) =>
    session.post("Runtime.callFunctionOn", {
      objectId: global.result.objectId,
      functionDeclaration: 'function (value) { this[this.Symbol.for("envd")](value) }',
      arguments: [{ value, unserializableValue, objectId }],
    }),
  );
  return found;
}

// Adds the position to a compile error, whose stack has no frames.
function withPlace(error, { lineNumber, columnNumber }, count) {
  const bare = types.isNativeError(error) && withoutOurFrames(`${error.stack}`);
  if (bare && bare === `SyntaxError: ${error.message}`) {
    error.stack = `${bare}\n    at cell-${count}:${lineNumber + 1}:${columnNumber + 1}`;
  }
  return error;
}

// Drains the channel. During a run, the agent sends only interrupt notices.
function takeNotices() {
  try {
    return readSync(3, Buffer.alloc(16)) > 0;
  } catch {
    return false; // EAGAIN
  }
}

// Until the first await no event loop runs to handle a signal, so `work` runs with breakOnSigint.
// When that ends, Node briefly has no handler, and SIGINT would kill it. The agent sends each
// signal 200 ms after a notice on the channel, so return only if there is no notice, and otherwise
// wait here for the signal.
function runInterruptibly(work) {
  let noticed = false;
  globalThis[key] = () => {
    const start = process.uptime();
    work();
    if (process.uptime() - start < 0.02) return; // a short cell ends long before any signal
    while (takeNotices()) {
      noticed = true;
      sleep(400);
    }
  };
  try {
    callThroughKey.runInThisContext({ breakOnSigint: true, displayErrors: false });
  } finally {
    if (noticed) interrupt();
  }
}

function evaluate(source, count) {
  return new Promise((resolve, reject) => {
    const expression = `${source}\n//# sourceURL=cell-${count}`;
    let ownPromise;
    const settle = (failure, answer) => {
      if (ownPromise) unsettled.delete(ownPromise);
      else onNextPromise = undefined; // it did not compile
      if (failure) return;
      const thrown = answer.exceptionDetails;
      if (thrown) reject(withPlace(unwrap(thrown.exception), thrown, count));
      else resolve(unwrap(answer.result));
    };
    const request = { expression, replMode: true, awaitPromise: true, objectGroup: "cell" };
    runInterruptibly(() => {
      writeAll(3, Buffer.from("began\n"));
      onNextPromise = (promise) => {
        onNextPromise = undefined;
        ownPromise = promise;
        unsettled.add(promise);
      };
      session.post("Runtime.evaluate", request, settle);
    });
  });
}

function show(value) {
  const text = typeof value === "string" ? value : inspect(value, { depth: 4 });
  const result = { type: "result", is_main_result: true, text, extra: {} };
  const isData = Array.isArray(value) || value?.constructor === Object;
  try {
    send(isData ? { ...result, json: value } : result);
  } catch {
    send(result); // a cycle or a BigInt
  }
}

function withoutOurFrames(stack) {
  return stack.replace(/\n +at [^\n]*(node:inspector|<envd>).*/s, "");
}

// "fetch failed" says nothing without its cause.
function stackWithCauses(error, depth = 0) {
  const own = withoutOurFrames(error?.stack ? `${error.stack}` : inspect(error));
  if (error?.cause === undefined || depth === 5) return own;
  return `${own}\nCaused by: ${stackWithCauses(error.cause, depth + 1)}`;
}

function report(error) {
  if (error?.code === interruption.code) {
    const value = "the run was interrupted";
    send({ type: "error", name: "Interrupted", value, traceback: `Interrupted: ${value}` });
  } else if (types.isNativeError(error) || error instanceof Error) {
    const traceback = stackWithCauses(error);
    send({ type: "error", name: `${error.name}`, value: `${error.message}`, traceback });
  } else {
    const value = typeof error === "string" ? error : inspect(error);
    send({ type: "error", name: "Error", value, traceback: `Uncaught ${value}` });
  }
}

// Handles the agent's interrupt notice. SIGINT follows only if the cell blocks us from reading it.
function handleInterruptNotice() {
  if (!interrupt) return;
  process.kill(0, "SIGINT"); // for the cell's children
  interrupt();
}

function compile(source, count) {
  try {
    return asScripts(compileTypes ? compileTypes(source, count) : source, isTypeScript);
  } catch (error) {
    channel.write("began\n"); // the agent ignores errors before "began"
    throw error;
  }
}

function unlessInterrupted(pending, start) {
  return new Promise((resolve, reject) => {
    interrupt = () => {
      pending.cancel();
      reject(interruption);
    };
    start().then(resolve, reject);
  });
}

async function run(count, source, variables) {
  const previous = variables.map(([name]) => [name, process.env[name]]);
  for (const [name, value] of variables) process.env[name] = value;
  const pending = new PendingWork();
  const hook = createHook({
    init(id, type, _trigger, resource) {
      if (type === "PROMISE") onNextPromise?.(resource);
      else if (currentCell.getStore() === count) pending.add(id, type, resource);
    },
    after: (id) => pending.remove(id),
  });
  hook.enable();
  try {
    let value;
    for (const script of compile(source, count)) {
      value = await unlessInterrupted(pending, () =>
        currentCell.run(count, evaluate, script, count),
      );
    }
    if (value !== undefined) show(value);
    await unlessInterrupted(pending, () => pending.settle());
  } catch (error) {
    try {
      report(error);
    } catch {
      report("a value that throws when it is looked at");
    }
  }
  interrupt = undefined;
  hook.disable();
  await new Promise(setImmediate); // so that this run reports any unhandled rejection
  session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  for (const [name, value] of previous) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  channel.write("done 0\n");
}

let pieces = [];
let received = 0;
let header;
channel.on("data", (piece) => {
  pieces.push(piece);
  received += piece.length;
  if (!header) {
    let start = Buffer.concat(pieces);
    for (; start[0] === 10; start = start.subarray(1)) handleInterruptNotice();
    pieces = [start];
    const end = start.indexOf("\n");
    if (end < 0) return;
    header = start.toString("latin1", 0, end).split(" ").map(Number);
    pieces = [start.subarray(end + 1)];
    received = pieces[0].length;
  }
  const [count, ...sizes] = header;
  if (received < sizes.reduce((sum, size) => sum + size)) return;
  const body = Buffer.concat(pieces);
  [pieces, received, header] = [[], 0, undefined];
  let offset = 0;
  const [source, ...variables] = sizes.map((size) => {
    offset += size;
    return body.toString("utf8", offset - size, offset);
  });
  const pairs = variables.map((variable) => variable.split(/=(.*)/s));
  run(count, source, pairs);
});
channel.on("close", () => process.exit());

for (const stream of [process.stdout, process.stderr]) {
  stream._handle?.setBlocking(true);
  stream.write = (chunk, ...rest) => {
    writeAll(stream.fd, Buffer.from(chunk, typeof rest[0] === "string" ? rest[0] : undefined));
    if (typeof rest.at(-1) === "function") process.nextTick(rest.at(-1), null);
    return true;
  };
}
process.on("SIGINT", () => interrupt?.());
process.on("uncaughtException", (error) => {
  process.stderr.write(`Uncaught ${withoutOurFrames(inspect(error))}\n`);
});
// Make a cell the main module, since scripts check `require.main`. Node resets `module` after this
// file, hence nextTick.
process.nextTick(() => {
  globalThis.require.main = globalThis.module;
  process.argv[1] = globalThis.$import.meta.filename;
});
session.connect();
if (isTypeScript && !compileTypes) {
  channel.write(
    "unavailable install Node.js 22.13 or later, or run: npm install -g typescript@5\n",
  );
} else {
  channel.write("ready\n");
}
