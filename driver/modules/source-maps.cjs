// Finds functions of a generated script in its sources. It reads one JSON request from stdin, and
// prints the answer.
const fs = require("fs");
const { SourceMap } = require("module");

/**
 * A function's name, line and column. The numbers count from 1, and give the start of the
 * parameters.
 * @typedef {[string, number, number]} Place
 */

/** @type {{script: string, map: string, functions: Place[]}} */
const { script, map, functions } = JSON.parse(fs.readFileSync(0, "utf8"));
// A map may begin with a line that keeps it from running as a script.
const payload = JSON.parse(map.replace(/^\)\]\}'.*/, ""));
const mappings = new SourceMap(payload);
const lines = script.split(/\r\n|[\n\r\u2028\u2029]/);

/** @typedef {import("module").SourceMapping & {name?: string}} NamedMapping */

/** What can stand between a function's name and its parameters, as in `name = async function (`. */
const NAME = /([\w$]+)\s*(?:[=:]\s*(?:async\s*)?(?:function\s*\*?\s*)?)?$/;
/** The name is looked for in this many characters before the parameters. */
const LOOK_BACK = 200;

/**
 * Returns the map's entry for a place, if it has one on that line. Both numbers count from 0.
 * @param {number} line
 * @param {number} column
 */
function entryAt(line, column) {
  const entry = /** @type {NamedMapping} */ (mappings.findEntry(line, column));
  return entry.generatedLine === line && entry.originalSource ? entry : null;
}

/**
 * Returns a function's name, file, line and column in its source, or null. A map names tokens, and
 * not functions. So this looks for the token that the engine took its name from.
 * @param {Place} place
 */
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

const originals = functions.map(original);
const usedSources = new Set(originals.map((place) => place && place[1]));
/** @type {Record<string, string>} */
const texts = {};
for (const section of payload.sections || [{ map: payload }]) {
  const { sources, sourcesContent } = section.map;
  for (const [index, source] of sources.entries()) {
    const text = sourcesContent && sourcesContent[index];
    if (text && usedSources.has(source)) texts[source] = text;
  }
}
console.log(JSON.stringify({ functions: originals, texts, root: payload.sourceRoot || "" }));
