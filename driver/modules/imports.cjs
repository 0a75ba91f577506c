// Follows a file's imports, and prints each file's as JSON: node imports.cjs LEXER RESOLVER FILE
// Packages resolve as a bundler for the web would resolve them, so that every engine runs the same files.
const fs = require("fs");
const { isBuiltin } = require("module");
const path = require("path");

const [lexerFolder, resolverFolder, entry] = process.argv.slice(2);
/** @type {typeof import("es-module-lexer")} */
const lexer = require(lexerFolder);
const resolve = /** @type {typeof import("enhanced-resolve")} */ (require(resolverFolder)).create.sync({
  conditionNames: ["browser", "import", "module"],
  mainFields: ["module", "browser", "main"],
  aliasFields: ["browser"],
  extensions: [".js", ".mjs"],
});

/** @param {string} file @param {string} specifier @returns {string | null} */
function target(file, specifier) {
  try {
    const rooted = specifier.startsWith("/") ? path.join(path.dirname(entry), specifier) : specifier;
    return resolve(path.dirname(file), rooted.replace(/\?.*/, "")) || null;
  } catch {
    return null;
  }
}

/** @param {string} file */
function describe(file) {
  const source = /\.[cm]?js$/i.test(file) ? fs.readFileSync(file, "utf8") : "";
  let lexed;
  try {
    lexed = lexer.parse(source);
  } catch {
    return { is_module: null, imports: [], rewritten: null }; // The engine has the better message.
  }
  const imports = [];
  let rewritten = source;
  for (const each of [...lexed[0]].reverse()) {
    if (!each.specifier || (each.type === "dynamic" && each.glob)) continue;
    const [builtin, dynamic] = [isBuiltin(each.specifier), each.type === "dynamic"];
    const found = builtin ? null : target(file, each.specifier);
    const line = source.slice(0, each.start).split("\n").length;
    imports.unshift({ specifier: each.specifier, line, found, builtin, dynamic });
    const plain = /^\.\.?\//.test(each.specifier) && found === path.resolve(path.dirname(file), each.specifier);
    if (found && !plain) {
      // The span of a static import leaves its quotes out.
      const relative = JSON.stringify(`./${path.relative(path.dirname(file), found)}`);
      rewritten = rewritten.slice(0, each.start - Number(!dynamic)) + relative + rewritten.slice(each.end + Number(!dynamic));
    }
  }
  return { is_module: lexed[3], imports, rewritten: rewritten === source ? null : rewritten };
}

/** @type {Record<string, ReturnType<typeof describe>>} */
const files = {};
const waiting = new Set([entry]);
for (const file of waiting) {
  files[file] = describe(file);
  for (const { found } of files[file].imports) if (found) waiting.add(found);
}
console.log(JSON.stringify(files));
