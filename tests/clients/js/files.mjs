// Files and watches, in every release of E2B's JavaScript SDK from 2.0.
import * as fs from "node:fs";
import { AuthenticationError, InvalidArgumentError, NotFoundError } from "e2b";
import { EVERY_BYTE, fails, HOME, ODD_NAMES, same, USER, watch } from "./checking.mjs";

const collect = async (body) => new Uint8Array(await new Response(body).arrayBuffer());

export async function checkWriteAndRead({ files }, directory) {
  const path = `${directory}/new/parents/雪.txt`;
  const written = await files.write(path, "snow 雪\n");
  same([written.name, written.type, written.path], ["雪.txt", "file", path]);
  same([fs.readFileSync(path, "utf8"), await files.read(path)], ["snow 雪\n", "snow 雪\n"]);
  await files.write(path, "");
  same(await files.read(path), "");
}

export async function checkBinaryContent({ files }, directory) {
  const blob = new Blob([EVERY_BYTE]);
  for (const [name, data] of Object.entries({
    buffer: EVERY_BYTE.buffer,
    blob,
    stream: blob.stream(),
  })) {
    await files.write(`${directory}/${name}`, data);
    for (const format of ["bytes", "blob", "stream"]) {
      same(await collect(await files.read(`${directory}/${name}`, { format })), EVERY_BYTE);
    }
  }
}

export async function checkWriteMany({ files }, directory) {
  const entries = ["a", "deep/雪 b"].map((name) => ({ path: `${directory}/${name}`, data: name }));
  const written = await files.write(entries);
  same(
    written.map(({ path }) => ({ path, data: fs.readFileSync(path, "utf8") })),
    entries,
  );
}

export async function checkOddNames({ files }, directory) {
  for (const name of ODD_NAMES) {
    same((await files.write(`${directory}/${name}`, name)).name, name);
    same(await files.read(`${directory}/${name}`), name);
  }
  same(
    (await files.list(directory)).map(({ name }) => name),
    ODD_NAMES.toSorted(),
  );
}

export async function checkPathsAndOwnersAsRoot({ files }, directory) {
  same((await files.write("notes/a.txt", "mine")).path, `${HOME}/notes/a.txt`);
  same((await files.getInfo("~/notes")).owner, "user");
  await files.write(`${directory}/file`, "", { user: "root" });
  same(fs.statSync(`${directory}/file`).uid, 0);
}

export async function checkReadAndWriteFailures({ files }, directory) {
  await fails(files.read(`${directory}/missing`), NotFoundError, "does not exist");
  await fails(files.read(directory), InvalidArgumentError, "is a directory");
  await fails(files.write(directory, "x"), InvalidArgumentError, "is a directory");
  await fails(files.read("/etc/passwd", { user: "stranger" }), AuthenticationError, "stranger");
}

export async function checkGetInfo({ files }, directory) {
  const path = `${directory}/a.txt`;
  await files.write(path, "twelve bytes");
  fs.utimesSync(path, 1_700_000_000.25, 1_700_000_000.25);
  const info = await files.getInfo(path);
  same([info.name, info.path, info.type, info.owner], ["a.txt", path, "file", USER]);
  same([info.size, info.mode, info.permissions], [12, 0o644, "-rw-r--r--"]);
  same(info.modifiedTime.toISOString(), "2023-11-14T22:13:20.250Z");

  fs.symlinkSync("a.txt", `${directory}/link`);
  same((await files.getInfo(`${directory}/link`)).symlinkTarget, path);
  await fails(files.getInfo(`${directory}/missing`), NotFoundError);
}

export async function checkList({ files }, directory) {
  fs.mkdirSync(`${directory}/b/c/deep`, { recursive: true });
  fs.writeFileSync(`${directory}/.hidden`, "");
  const listed = async (options) =>
    (await files.list(directory, options)).map(
      ({ type, path }) => `${type} ${path.slice(directory.length)}`,
    );
  same(await listed(), ["file /.hidden", "dir /b"]);
  same(await listed({ depth: 2 }), ["file /.hidden", "dir /b", "dir /b/c"]);
  await fails(files.list(`${directory}/missing`), NotFoundError);
  await fails(files.list(`${directory}/.hidden`), InvalidArgumentError);
}

export async function checkMakeDirExistsAndRemove({ files }, directory) {
  const path = `${directory}/a/b`;
  same(await files.exists(path), false);
  same([await files.makeDir(path), await files.makeDir(path)], [true, false]);
  same([await files.exists(path), await files.list(path)], [true, []]);
  await fails(files.makeDir("/etc/passwd"), InvalidArgumentError);
  await files.remove(`${directory}/a`);
  await files.remove(`${directory}/a`);
  same(fs.readdirSync(directory), []);
}

export async function checkRename({ files }, directory) {
  fs.writeFileSync(`${directory}/old`, "content");
  const moved = await files.rename(`${directory}/old`, `${directory}/sub/new`);
  same([moved.name, moved.size, fs.readFileSync(moved.path, "utf8")], ["new", 7, "content"]);
  await fails(files.rename(`${directory}/old`, `${directory}/other`), NotFoundError);
}

export async function checkWatch(sandbox, cwd) {
  const { events, handle, expect } = await watch(sandbox, cwd);
  await sandbox.commands.run("echo x > a; chmod 600 a; mv a b; rm b", { cwd });
  await expect("remove", "b");
  same(
    events.map(({ type, name }) => `${type} ${name}`),
    ["create a", "write a", "chmod a", "rename a", "create b", "remove b"],
  );
  await handle.stop();
  await fails(watch(sandbox, `${cwd}/missing`), NotFoundError);
  await fails(watch(sandbox, "/etc/passwd"), InvalidArgumentError);
}

export async function checkRecursiveWatch(sandbox, cwd) {
  const { handle, expect } = await watch(sandbox, cwd, { recursive: true });
  await sandbox.commands.run("mkdir -p x/y; touch x/y/z", { cwd });
  await expect("create", "x/y/z");
  await handle.stop();
}

export async function checkSignedUrls(sandbox, directory) {
  const path = `${directory}/a b+雪.txt`;
  const body = new FormData();
  body.append("file", new Blob(["signed"]), "ignored.txt");
  const upload = await sandbox.uploadUrl(path, { useSignatureExpiration: 600 });
  same((await fetch(upload, { method: "POST", body })).status, 200);
  same(await (await fetch(await sandbox.downloadUrl(path))).text(), "signed");
  same((await fetch(upload)).status, 401);

  const expired = await fetch(await sandbox.downloadUrl(path, { useSignatureExpiration: -600 }));
  same(await expired.json(), { code: 401, message: "signature is already expired" });
}
