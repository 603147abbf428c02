// A volume's whole life, by E2B's JavaScript SDK.
import assert from "node:assert/strict";
import { Volume, VolumePathNotFoundError } from "e2b";

const { volumeId } = await Volume.create("results");
assert.deepEqual(await Volume.list(), [{ volumeId, name: "results" }]);
const volume = await Volume.connect(volumeId);

await volume.makeDir("/a/b", { force: true });
const written = await volume.writeFile("/a/b/é & ?.txt", "text", { uid: 5, mode: 0o600 });
assert.deepEqual([written.size, written.uid, written.mode], [4, 5, 0o600]);
assert.equal(await volume.readFile("/a/b/é & ?.txt"), "text");
const paths = (await volume.list("/", { depth: 2 })).map((entry) => entry.path);
assert.deepEqual(paths, ["/a", "/a/b"]);
assert.equal((await volume.updateMetadata("/a", { gid: 7 })).gid, 7);

await volume.remove("/a");
await assert.rejects(volume.readFile("/a/b/é & ?.txt"), VolumePathNotFoundError);
assert.equal(await Volume.destroy(volumeId), true);
