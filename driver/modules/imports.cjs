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

/**
 * Returns a module that instantiates a wasm file, as bundlers make one for an import of it.
 * @param {string} file
 */
function wasmLoader(file) {
  const module = new WebAssembly.Module(fs.readFileSync(file));
  const needed = [...new Set(WebAssembly.Module.imports(module).map((each) => JSON.stringify(each.module)))];
  const address = `new URL(${JSON.stringify(encodeURIComponent(path.basename(file)))}, import.meta.url)`;
  return [
    ...needed.map((name, index) => `import * as imported${index} from ${name};`),
    `const imports = { ${needed.map((name, index) => `${name}: imported${index}`).join(", ")} };`,
    `const { exports } = (await WebAssembly.instantiateStreaming(fetch(${address}), imports)).instance;`,
    ...WebAssembly.Module.exports(module).map(({ name }, index) => {
      const quoted = JSON.stringify(name);
      return `const exported${index} = exports[${quoted}]; export { exported${index} as ${quoted} };`;
    }),
  ].join("\n");
}

/** @param {string} file */
function sourceOf(file) {
  if (file.endsWith(".wasm")) return wasmLoader(file);
  return /\.[cm]?js$/i.test(file) ? fs.readFileSync(file, "utf8") : "";
}

/** @param {string} file */
function describe(file) {
  let source;
  try {
    source = sourceOf(file);
  } catch (error) {
    return { is_module: null, imports: [], rewritten: null, unreadable: String(error) };
  }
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
    const staged = found?.endsWith(".wasm") ? `${found}.mjs` : found;
    if (staged && (!plain || staged !== found)) {
      // The span of a static import leaves its quotes out.
      const relative = JSON.stringify(`./${path.relative(path.dirname(file), staged)}`);
      rewritten = rewritten.slice(0, each.start - Number(!dynamic)) + relative + rewritten.slice(each.end + Number(!dynamic));
    }
  }
  const isAsOnDisk = rewritten === source && !file.endsWith(".wasm");
  return { is_module: lexed[3], imports, rewritten: isAsOnDisk ? null : rewritten };
}

/** @type {Record<string, ReturnType<typeof describe>>} */
const files = {};
const waiting = new Set([entry]);
for (const file of waiting) {
  files[file] = describe(file);
  for (const { found } of files[file].imports) if (found) waiting.add(found);
}
console.log(JSON.stringify(files));
