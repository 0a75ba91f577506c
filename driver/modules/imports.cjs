// Follows the imports of a file, and prints a description of each file that it reaches as JSON.
// Usage: node imports.cjs LEXER RESOLVER FILE
//
// Packages resolve as a bundler for the web would resolve them, so that every engine runs the same
// files.
const fs = require("fs");
const { isBuiltin } = require("module");
const path = require("path");

const [lexerFolder, resolverFolder, entry] = process.argv.slice(2);
/** @type {typeof import("es-module-lexer")} */
const lexer = require(lexerFolder);
/** @type {typeof import("enhanced-resolve")} */
const resolver = require(resolverFolder);
const resolve = resolver.create.sync({
  conditionNames: ["browser", "import", "module"],
  mainFields: ["module", "browser", "main"],
  aliasFields: ["browser"],
  extensions: [".js", ".mjs"],
});

/**
 * Returns the file that an import names, or null if there is none.
 * @param {string} file
 * @param {string} specifier
 * @returns {string | null}
 */
function targetOf(file, specifier) {
  try {
    const rooted = specifier.startsWith("/")
      ? path.join(path.dirname(entry), specifier)
      : specifier;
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
  const importedModules = WebAssembly.Module.imports(module).map((imported) => imported.module);
  const specifiers = [...new Set(importedModules)].map((name) => JSON.stringify(name));
  const properties = specifiers.map((specifier, index) => `${specifier}: imported${index}`);
  const fileName = JSON.stringify(encodeURIComponent(path.basename(file)));
  const response = `fetch(new URL(${fileName}, import.meta.url))`;
  const reExports = WebAssembly.Module.exports(module).map(({ name }, index) => {
    const quoted = JSON.stringify(name);
    const local = `exported${index}`;
    return `const ${local} = exports[${quoted}]; export { ${local} as ${quoted} };`;
  });
  return [
    ...specifiers.map((specifier, index) => `import * as imported${index} from ${specifier};`),
    `const imports = { ${properties.join(", ")} };`,
    `const { exports } = (await WebAssembly.instantiateStreaming(${response}, imports)).instance;`,
    ...reExports,
  ].join("\n");
}

/** @param {string} file */
function sourceOf(file) {
  if (file.endsWith(".wasm")) return wasmLoader(file);
  return /\.[cm]?js$/i.test(file) ? fs.readFileSync(file, "utf8") : "";
}

/**
 * Returns the relative path that has to take the place of a specifier, or null if it can stay.
 * @param {string} file
 * @param {string} specifier
 * @param {string | null} target
 */
function newSpecifier(file, specifier, target) {
  if (!target) return null;
  const folder = path.dirname(file);
  if (target.endsWith(".wasm")) return `./${path.relative(folder, `${target}.mjs`)}`;
  const isPlainPath = /^\.\.?\//.test(specifier) && target === path.resolve(folder, specifier);
  return isPlainPath ? null : `./${path.relative(folder, target)}`;
}

/**
 * Resolves a file's imports, and rewrites its source so that each is a relative path.
 * @param {string} file
 * @param {string} source
 * @param {ReturnType<typeof lexer.parse>[0]} lexedImports
 */
function followImports(file, source, lexedImports) {
  const imports = [];
  let rewritten = source;
  // The last comes first, so that a change leaves the offsets of the rest as they are.
  for (const lexed of [...lexedImports].reverse()) {
    const { specifier, start, end } = lexed;
    const dynamic = lexed.type === "dynamic";
    if (!specifier || (dynamic && lexed.glob)) continue;
    const builtin = isBuiltin(specifier);
    const target = builtin ? null : targetOf(file, specifier);
    const line = source.slice(0, start).split("\n").length;
    imports.unshift({ specifier, line, target, builtin, dynamic });
    const replacement = newSpecifier(file, specifier, target);
    if (!replacement) continue;
    // The span of a static import leaves its quotes out.
    const quoteLength = dynamic ? 0 : 1;
    const before = rewritten.slice(0, start - quoteLength);
    rewritten = before + JSON.stringify(replacement) + rewritten.slice(end + quoteLength);
  }
  return { imports, rewritten };
}

/**
 * Returns a _File of driver/jitcost/workloads/module_graph.py.
 * @param {string} file
 */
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
  const [lexedImports, , , hasModuleSyntax] = lexed;
  const { imports, rewritten } = followImports(file, source, lexedImports);
  const isAsOnDisk = rewritten === source && !file.endsWith(".wasm");
  return { is_module: hasModuleSyntax, imports, rewritten: isAsOnDisk ? null : rewritten };
}

/** @type {Record<string, ReturnType<typeof describe>>} */
const files = {};
const waiting = new Set([entry]);
for (const file of waiting) {
  files[file] = describe(file);
  for (const { target } of files[file].imports) {
    if (target) waiting.add(target);
  }
}
console.log(JSON.stringify(files));
