// The JavaScript SDK builds on the image that the argument names, and then on that template.
import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { Sandbox, Template, waitForFile } from "e2b";

mkdirSync("src/sub", { recursive: true });
writeFileSync("src/sub/a.js", "a");
symlinkSync("sub", "src/link");

const size = { cpuCount: 1, memoryMB: 256 };
const parent = Template({ fileContextPath: process.cwd() })
  .fromImage(process.argv[2])
  .setEnvs({ APP: "/app" })
  .setWorkdir("$APP")
  .copy("src", "$APP/$id")
  .copy("src/sub/*.js", "~/")
  .setUser("svc:other")
  .runCmd("id -g > /tmp/groups")
  .setUser("svc")
  .runCmd("id -g >> /tmp/groups")
  .setUser("user")
  .setStartCmd("touch started.$(id -un)", waitForFile("started.user"));
await Template.build(parent, "parent", size);

const child = Template()
  .fromTemplate("parent")
  .setUser("root")
  .setWorkdir("/root")
  .skipCache()
  .runCmd("touch made");
await Template.build(child, "child", size);
const sandbox = await Sandbox.create("child");
const { stdout } = await sandbox.commands.run(
  "echo $APP * /app/*; cat /tmp/groups /app/*/link/a.js /home/user/a.js",
);
assert.equal(stdout, "/app made /app/$id /app/started.user\n301\n300\naa");
