// Runs cells for the agent, on Node.js 20 or later. language.hpp describes the messages.
// V8's REPL mode does the hard part: top-level await, and `let` that lasts but may be declared again.
const { createHook } = require("node:async_hooks");
const { closeSync, readSync, writeSync } = require("node:fs");
const { Session } = require("node:inspector");
const { Socket } = require("node:net");
const { inspect, types } = require("node:util");
const { Script } = require("node:vm");

// biome-ignore lint/suspicious/noShadowRestrictedNames: a cell may declare these names for itself
const { Buffer, Error, JSON, Object, Promise, clearTimeout, process, setImmediate } = globalThis;

const channel = new Socket({ fd: 3 });
const session = new Session();
const key = Symbol.for("envd");
const callThroughKey = new Script('globalThis[Symbol.for("envd")]()', { filename: "<envd>" });
const interruption = { code: "ERR_SCRIPT_EXECUTION_INTERRUPTED" };
let interrupt; // while a cell runs
const neverWoken = new Int32Array(new SharedArrayBuffer(4));
const sleep = Atomics.wait.bind(null, neverWoken, 0, 0);
// Node crashes if the promise that the inspector awaits is collected. It is the first that a cell makes.
const unsettled = new Set();
let onNextPromise;

// For where an interrupt may strike: a stream that is cut short in a write never writes again.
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

// The stack of code that did not compile has no frames, and so does not say where.
function withPlace(error, { lineNumber, columnNumber }, count) {
  const bare = types.isNativeError(error) && withoutOurFrames(`${error.stack}`);
  if (bare && bare === `SyntaxError: ${error.message}`) {
    error.stack = `${bare}\n    at cell-${count}:${lineNumber + 1}:${columnNumber + 1}`;
  }
  return error;
}

// During a run, notices of an interrupt are all that the agent sends.
function takeNotices() {
  try {
    return readSync(3, Buffer.alloc(16)) > 0;
  } catch {
    return false; // EAGAIN
  }
}

// Until the first await there is no event loop to hear a signal, so `work` runs with breakOnSigint.
// As that ends, Node has no handler for a moment, and SIGINT would kill it. Each signal comes 200 ms
// after its notice: so leave only if there is no notice, or else wait here for the signal.
function runInterruptibly(work) {
  let noticed = false;
  globalThis[key] = () => {
    const start = process.uptime();
    work();
    if (process.uptime() - start < 0.02) return; // a short cell is gone long before any signal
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

function compiles(source) {
  try {
    return Boolean(new Script(`async () => {${source}\n}`));
  } catch {
    return false;
  }
}

function asImportCall(whole, names = "", from) {
  if (!from) return "$import";
  const [, first, all, listed] = /^([\w$]+)?[\s,]*(?:\*\s*as\s+([\w$]+)|\{(.*)\})?/s.exec(names);
  const fields = [first && `default: ${first}`, listed?.replace(/\s+as\s+/g, ": ")];
  const targets = [all, `{${fields.filter(Boolean).join(",").replace(/\s+/g, " ")}}`];
  const declarations = targets
    .filter(Boolean)
    .map((target) => `${target} = await $import(${from})`);
  return `const ${declarations.join(", ")};${whole.replace(/[^\n]/g, "")}`;
}

// REPL mode has neither import statements nor import(), so both become calls of $import. V8 tells
// which matches are code: only in a string or a comment does a stray character do no harm.
function withImportCalls(source) {
  const imports =
    /(?<![\w$.])import(?:(?=\()|\s+(?:([\w$\s,*{}]+?)\s*from\s*)?(["'][^"'\n]+["']);?)/g;
  const isCode = (offset) => {
    const probe = (whole, _names, from, at) => `${at === offset ? "@" : ""}${from ? "0;" : whole}`;
    return !compiles(source.replace(imports, probe));
  };
  return source.replace(imports, (whole, names, from, offset) =>
    isCode(offset) ? asImportCall(whole, names, from) : whole,
  );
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

function report(error) {
  if (error?.code === interruption.code) {
    const value = "the run was interrupted";
    send({ type: "error", name: "Interrupted", value, traceback: `Interrupted: ${value}` });
  } else if (types.isNativeError(error) || error instanceof Error) {
    const traceback = withoutOurFrames(`${error.stack}`);
    send({ type: "error", name: `${error.name}`, value: `${error.message}`, traceback });
  } else {
    const value = typeof error === "string" ? error : inspect(error);
    send({ type: "error", name: "Error", value, traceback: `Uncaught ${value}` });
  }
}

// The agent's notice of an interrupt. Its signal follows only if the cell keeps us from reading this.
function heedNotice() {
  if (!interrupt) return;
  process.kill(0, "SIGINT"); // for the cell's children
  interrupt();
}

async function run(count, source, variables) {
  const previous = variables.map(([name]) => [name, process.env[name]]);
  for (const [name, value] of variables) process.env[name] = value;
  // A promise cannot be cancelled, but with its timers gone an interrupted cell does not wake up.
  const timers = new Set();
  const hook = createHook({
    init(_id, type, _trigger, resource) {
      if (type === "PROMISE") onNextPromise?.(resource);
      if (type !== "Timeout") return;
      if (timers.add(resource).size % 1024 > 0) return;
      for (const old of timers) if (old._destroyed) timers.delete(old);
    },
  });
  hook.enable();
  try {
    const value = await new Promise((resolve, reject) => {
      interrupt = () => {
        for (const timer of timers) if (timer.hasRef()) clearTimeout(timer);
        reject(interruption);
      };
      evaluate(withImportCalls(source), count).then(resolve, reject);
    });
    if (value !== undefined) show(value);
  } catch (error) {
    try {
      report(error);
    } catch {
      report("a value that throws when it is looked at");
    }
  }
  interrupt = undefined;
  hook.disable();
  await new Promise(setImmediate); // so that a rejection that nobody handled is told in this run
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
    for (; start[0] === 10; start = start.subarray(1)) heedNotice();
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
Object.defineProperty(globalThis, "$import", { value: (name, how) => import(name, how) });
// A cell is the main module, as scripts ask before they act. Node sets `module` again after this file.
process.nextTick(() => {
  require.main = globalThis.module;
});
closeSync(4);
session.connect();
channel.write("ready\n");
//# sourceURL=<envd>
