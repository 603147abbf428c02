// Takes the types out of a cell, and checks none. Imports stay, since a later cell may use them.
const { createRequire, stripTypeScriptTypes } = require("node:module");
const path = require("node:path");

function withNode(source) {
  const { emitWarning } = process;
  process.emitWarning = () => {}; // that the function is experimental
  try {
    return stripTypeScriptTypes(source); // keeps lines and columns
  } catch (error) {
    if (error.code !== "ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX") throw error;
    try {
      return stripTypeScriptTypes(source, { mode: "transform" }); // for enums and the like
    } catch {
      throw new SyntaxError(`${error.message}. For that, run: npm install -g typescript@5`);
    }
  } finally {
    process.emitWarning = emitWarning;
  }
}

// The `typescript` package in the working directory, or else the global one. From version 7 it has
// no transpileModule.
function typescriptPackage() {
  for (const directory of [
    process.cwd(),
    path.join(process.execPath, "../../lib"),
    "/usr/local/lib",
  ]) {
    try {
      const found = createRequire(`${directory}/`)("typescript");
      if (found.transpileModule) return found;
    } catch {}
  }
}

function withPackage(ts, source, count) {
  const { outputText, diagnostics } = ts.transpileModule(source, {
    reportDiagnostics: true,
    compilerOptions: { target: "es2022", module: "esnext", verbatimModuleSyntax: true },
  });
  const problem = diagnostics.find((each) => each.file);
  if (!problem) return outputText.replace(/^"use strict";/, "");
  const { line, character } = problem.file.getLineAndCharacterOfPosition(problem.start);
  const error = new SyntaxError(ts.flattenDiagnosticMessageText(problem.messageText, "\n"));
  error.stack = `${error}\n    at cell-${count}:${line + 1}:${character + 1}`;
  throw error;
}

// Prefers Node's own type stripping, which loads quickly. The package is for an older Node, and for
// syntax that Node refuses.
function compile(source, count) {
  try {
    if (stripTypeScriptTypes) return withNode(source);
  } catch (error) {
    if (!typescriptPackage()) throw error;
  }
  return withPackage(typescriptPackage(), source, count);
}

exports.findCompiler = () => (stripTypeScriptTypes || typescriptPackage() ? compile : undefined);
