// The first of the texts on descriptor 4. Each later text is a module's file name, then its source.
const sources = new Map(texts.slice(1).map((text) => text.split(/\n(.*)/s, 2)));
const nodeRequire = require;
// A cell may redeclare any global, so our modules get these as parameters.
const globals = {
  ...{ Array, Buffer, Error, JSON, Map, Object, Promise, Set, SyntaxError },
  ...{ clearTimeout, process, setImmediate, setTimeout },
};

function load(name) {
  if (!name.startsWith("./")) return nodeRequire(name);
  const scope = { ...globals, require: load, exports: {} };
  const source = sources.get(name.slice(2));
  // biome-ignore lint/security/noGlobalEval: code that `vm` compiles has no import()
  eval(`(${Object.keys(scope)}) => {${source}}\n//# sourceURL=<envd>`)(...Object.values(scope));
  return scope.exports;
}

nodeRequire("node:fs").closeSync(4);
load("./driver.cjs");
