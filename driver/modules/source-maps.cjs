// Finds functions of a generated script in its sources. It reads one JSON request from stdin, and prints the answer.
const fs = require("fs");
const { SourceMap } = require("module");

/** A name, a line and a column. The numbers count from 1, and give the start of the parameters. @typedef {[string, number, number]} Place */
/** @type {{script: string, map: string, functions: Place[]}} */
const { script, map, functions } = JSON.parse(fs.readFileSync(0, "utf8"));
const payload = JSON.parse(map.replace(/^\)\]\}'.*/, ""));
const mappings = new SourceMap(payload);
const lines = script.split(/\r\n|[\n\r\u2028\u2029]/);

/** What can stand between a function's name and its parameters, as in `name = async function (`. */
const NAME = /([\w$]+)\s*(?:[=:]\s*(?:async\s*)?(?:function\s*\*?\s*)?)?$/;
const LOOK_BACK = 200;

/** @param {number} line @param {number} column Both count from 0. */
function entryAt(line, column) {
  const entry = /** @type {import("module").SourceMapping & {name?: string}} */ (mappings.findEntry(line, column));
  return entry.generatedLine === line && entry.originalSource ? entry : null;
}

/** A map names tokens, and not functions. So this looks for the token that the engine took its name from. @param {Place} place */
function original([name, line, column]) {
  const start = Math.max(column - 1 - LOOK_BACK, 0);
  const token = NAME.exec((lines[line - 1] || "").slice(start, column - 1));
  const isNamed = token && name.split(/[./ ]/).pop() === token[1];
  const at = isNamed ? start + token.index : column - 1;
  const entry = entryAt(line - 1, at);
  if (!entry) return null;
  const renamed = isNamed && entry.generatedColumn === at && entry.name;
  return [renamed || name, entry.originalSource, entry.originalLine + 1, entry.originalColumn + 1];
}

const found = functions.map(original);
const used = new Set(found.map((each) => each && each[1]));
/** @type {Record<string, string>} */
const texts = {};
for (const { map: part } of payload.sections || [{ map: payload }]) {
  for (const [index, source] of part.sources.entries()) {
    if (used.has(source) && part.sourcesContent && part.sourcesContent[index]) texts[source] = part.sourcesContent[index];
  }
}
console.log(JSON.stringify({ functions: found, texts, root: payload.sourceRoot || "" }));
