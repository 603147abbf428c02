// Rewrites module-only syntax (import, export), since cells run as scripts. Lines keep their
// numbers. There is no parser here: V8 reports where a script's first error is, and the statement
// there is replaced.
const { Session } = require("node:inspector");
const { createRequire } = require("node:module");
const { pathToFileURL } = require("node:url");

const GAP = String.raw`(?:\s|//.*|/\*[^]*?\*/)*`;
const NAME = String.raw`[\p{ID_Continue}$]+`;
const STRING = String.raw`(?:"[^"\n]*"|'[^'\n]*')`;
const LIST = String.raw`\{(?:${GAP}(?:${NAME}(?![\p{ID_Continue}$])|${STRING}|,))*${GAP}\}`;
const SOURCE = String.raw`(?<from>${STRING})(?:${GAP}(?:with|assert)${GAP}(?<attributes>\{[^}]*\}))?`;
const ALL = String.raw`\*${GAP}as${GAP}(?<all>${NAME}|${STRING})`;
const session = new Session();

// Each pair is a name that the module exports, and the one that it gets here.
function namesIn(list = "") {
  const tokens =
    list.match(new RegExp(String.raw`${STRING}|//.*|/\*[^]*?\*/|${NAME}|,`, "gu")) ?? [];
  const items = [[]];
  for (const token of tokens.filter((each) => !each.startsWith("/"))) {
    if (token === ",") items.push([]);
    else items.at(-1).push(token);
  }
  return items.filter((item) => item.length > 0).map((item) => [item[0], item.at(-1)]);
}

// An imported TypeScript type does not exist at run time, so names are checked only in JavaScript.
function importCall({ from, attributes = "{}", first, all, list }, isTypeScript) {
  const names = [...(first ? [["default", first]] : []), ...namesIn(list)];
  const required = isTypeScript
    ? []
    : names.map(([name]) => (/^["']/.test(name) ? name : `"${name}"`));
  const call = `await $import(${from}, { with: ${attributes.replace(/\s+/g, " ")} }, [${required}])`;
  const fields = `{${names.map(([name, local]) => `${name}: ${local}`)}}`;
  return all ? `const ${all} = ${call}, ${fields} = ${all};` : `const ${fields} = ${call};`;
}

// Each rule returns the statement's replacement, and the code to hoist to the top of the cell.
const RULES = [
  [String.raw`import${GAP}\.${GAP}meta\b`, () => ["$import.meta"]],
  [
    `import${GAP}(?:(?:(?<first>${NAME})${GAP},?${GAP})?(?:${ALL}|(?<list>${LIST}))?${GAP}from${GAP})?${SOURCE}`,
    (parts, isTypeScript) => [";", importCall(parts, isTypeScript)],
  ],
  [
    String.raw`export${GAP}(?:${ALL}|\*|${LIST})${GAP}from${GAP}${SOURCE}`,
    ({ from, attributes }) => [";", importCall({ from, attributes })],
  ],
  [`export${GAP}${LIST}`, () => [";"]],
  [
    String.raw`export${GAP}default\b${GAP}(?=(?:async\s+)?function\b[\s*]*${NAME}|class\s+(?!extends\b)${NAME})`,
    () => [""],
  ],
  [String.raw`export${GAP}default\b`, () => ["var $default ="]],
  [String.raw`export\b${GAP}(?=(?:const|let|var|class|function|async)\b)`, () => [""]],
].map(([pattern, replace]) => [new RegExp(pattern, "uy"), replace]);

// The offset of the first syntax error, or -1.
function firstError(source) {
  let details;
  const expression = `if (false) async () => {\n${source}\n}`;
  session.post("Runtime.evaluate", { expression, objectGroup: "probe" }, (_, answer) => {
    details = answer.exceptionDetails;
  });
  session.post("Runtime.releaseObjectGroup", { objectGroup: "probe" });
  if (!details) return -1;
  const lines = source.split(/(?<=\n|\r(?!\n)|[\u2028\u2029])/);
  return lines.slice(0, details.lineNumber - 1).join("").length + details.columnNumber;
}

function splice(source, offset, length, text) {
  const lineEnds = source.slice(offset, offset + length).replace(/[^\n]/g, "");
  return source.slice(0, offset) + text + lineEnds + source.slice(offset + length);
}

function ruleAt(source, offset) {
  for (const [pattern, replace] of RULES) {
    pattern.lastIndex = offset;
    const match = pattern.exec(source);
    if (match) return { match, replace };
  }
}

// import() compiles, but fails at run time, so it becomes $import(). A match is code, not a string
// or a comment, if putting `export` in its place is a syntax error.
function withImportCalls(source) {
  return source.replace(/\bimport(?=\s*\()/g, (word, offset) =>
    firstError(splice(source, offset, word.length, "export")) < 0 ? word : "$import",
  );
}

// The imports are a script of their own: after an await, an interrupt could not stop a loop.
exports.asScripts = (cell, isTypeScript) => {
  if (!/\b(import|export)\b/.test(cell)) return [cell];
  let source = cell.replace(/^#!/, "//");
  let hoisted = "";
  for (let error = firstError(source); error >= 0; error = firstError(source)) {
    // For import.meta, V8 points at the second word.
    const found = ruleAt(source, error) ?? ruleAt(source, source.lastIndexOf("import", error));
    if (!found || found.match.index + found.match[0].length <= error) return [source];
    const [text, top = ""] = found.replace(found.match.groups, isTypeScript);
    source = splice(source, found.match.index, found.match[0].length, text);
    hoisted += top;
  }
  return [...(hoisted ? [hoisted] : []), withImportCalls(source)];
};

async function importModule(name, options, required = []) {
  const found = await import(name, options);
  const missing = required.find((each) => !(each in found));
  if (missing === undefined) return found;
  throw new SyntaxError(
    `The requested module '${name}' does not provide an export named '${missing}'`,
  );
}

const filename = `${process.cwd()}/[eval]`.replace(/^\/+/, "/");
importModule.meta = {
  filename,
  dirname: process.cwd(),
  url: pathToFileURL(filename).href,
  main: true,
  resolve(name) {
    if (/^(\.{0,2}\/|\w+:)/.test(name)) return new globalThis.URL(name, importModule.meta.url).href;
    const found = createRequire(filename).resolve(name);
    return found.startsWith("/") ? pathToFileURL(found).href : `node:${found}`;
  },
};
Object.defineProperty(globalThis, "$import", { value: importModule });
session.connect();
