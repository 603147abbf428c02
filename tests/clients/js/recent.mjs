// Calls and options that only the newest release of E2B's JavaScript SDK has.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { CommandExitError, NotFoundError } from "e2b";
import { EVERY_BYTE, fails, NO_SUCH_PID, same, watch } from "./checking.mjs";

const DIGEST = `${createHash("sha256").update(EVERY_BYTE).digest("hex")}  -\n`;

export async function checkCloseStdin({ commands }) {
  const handle = await commands.run("sha256sum", { background: true, stdin: true });
  await handle.sendStdin(EVERY_BYTE);
  await handle.closeStdin();
  same((await handle.wait()).stdout, DIGEST);
  await fails(commands.closeStdin(handle.pid), NotFoundError);
}

export async function checkStreamInput({ commands }) {
  const handle = await commands.run("sha256sum", { background: true, stdin: true });
  const input = commands.streamInput(handle.pid);
  for (let at = 0; at < EVERY_BYTE.length; at += 10_000) {
    await input.send(EVERY_BYTE.subarray(at, at + 10_000));
  }
  await input.close();
  await commands.closeStdin(handle.pid);
  same((await handle.wait()).stdout, DIGEST);
  await fails(commands.streamInput(NO_SUCH_PID).close(), NotFoundError);
}

export async function checkTerminalStreamInputArrivesBeforeItCloses({ pty }) {
  const terminal = await pty.create({ rows: 24, cols: 80, onData() {} });
  const input = pty.streamInput(terminal.pid);
  await input.send("exit $((6 * 7))\n");
  same((await fails(terminal.wait(), CommandExitError)).exitCode, 42);
  await input.close();
}

export async function checkCharacterSplitAcrossEvents({ commands }) {
  same((await commands.run("printf '\\xe2\\x82'; sleep 0.1; printf '\\xac'")).stdout, "€");
}

export async function checkUploadEncodings({ files }, directory) {
  for (const [name, options] of Object.entries({
    plain: { useOctetStream: true },
    gzip: { gzip: true },
  })) {
    // These go out at once, so their shared parents are created concurrently.
    const paths = Array.from({ length: 8 }, (_, index) => `${directory}/${name}/a/b/${index}`);
    await files.writeFiles(
      paths.map((path) => ({ path, data: EVERY_BYTE.buffer })),
      options,
    );
    for (const path of paths) {
      same(await files.read(path, { format: "bytes", gzip: true }), EVERY_BYTE);
    }
  }
}

export async function checkMetadata({ files }, directory) {
  const path = `${directory}/file`;
  same((await files.write(path, "x", { metadata: { Author: "a b" } })).metadata, { author: "a b" });
  same({ ...(await files.getInfo(path)).metadata }, { author: "a b" });
  await files.write(path, "y");
  same((await files.getInfo(path)).metadata, undefined);
}

export async function checkSymlinks({ files }, directory) {
  fs.symlinkSync("/etc", `${directory}/link`);
  const [entry] = await files.list(directory);
  same([entry.type, entry.symlinkTarget, entry.permissions], ["symlink", "/etc", "Lrwxrwxrwx"]);
}

export async function checkWatchWithEntries(sandbox, directory) {
  const { handle, expect } = await watch(sandbox, directory, {
    includeEntry: true,
    allowNetworkMounts: true,
  });
  fs.mkdirSync(`${directory}/folder`);
  const { entry } = await expect("create", "folder");
  same([entry.path, entry.type], [`${directory}/folder`, "dir"]);
  await handle.stop();
}
