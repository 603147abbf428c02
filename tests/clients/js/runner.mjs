// Usage: runner.mjs FILE...  Serves those files' checks; see ../harness.py.
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { connect } from "./checking.mjs";

const modules = await Promise.all(process.argv.slice(2).map((name) => import(`./${name}`)));
const checks = Object.assign({}, ...modules);

for await (const line of createInterface({ input: process.stdin })) {
  const [name, directory] = JSON.parse(line);
  const failure = await checks[`check${name}`](connect(), directory).then(() => null, inspect);
  console.log(JSON.stringify(failure));
}
