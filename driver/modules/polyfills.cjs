// Bundles the polyfills of the web APIs that shells lack, and prints them as JSON for
// driver/page/web-apis.js.
//
// Usage: node polyfills.cjs ESBUILD CORE_JS_PURE EXODUS_BYTES WHATWG_FETCH
const path = require("path");

const [esbuildFolder, coreJs, bytes, whatwgFetch] = process.argv.slice(2);
/** @type {typeof import("esbuild")} */
const esbuild = require(esbuildFolder);

/** @param {string} folder @param {string} file */
const quoted = (folder, file) => JSON.stringify(path.join(folder, file));

/** @param {string} name @param {string} file */
const fromCoreJs = (name, file) => `export { default as ${name} } from ${quoted(coreJs, file)};`;

/** Each bundle has the names that it defines, and a module that exports them. */
const BUNDLES = [
  {
    names: ["URL", "URLSearchParams"],
    module: `${fromCoreJs("URL", "stable/url/index.js")}
      ${fromCoreJs("URLSearchParams", "stable/url-search-params/index.js")}`,
  },
  {
    names: ["atob", "btoa"],
    module: `${fromCoreJs("atob", "stable/atob.js")}
      ${fromCoreJs("btoa", "stable/btoa.js")}`,
  },
  {
    names: ["TextDecoder", "TextEncoder"],
    module: `export { TextDecoder, TextEncoder } from ${quoted(bytes, "encoding-lite.js")};`,
  },
  {
    names: ["Headers", "Request", "Response"],
    module: `export { Headers, Request, Response } from ${quoted(whatwgFetch, "fetch.js")};`,
  },
];

/**
 * @param {string} contents
 * @returns {string} the body of a function that returns the module's exports
 */
function bundle(contents) {
  const { outputFiles } = esbuild.buildSync({
    stdin: { contents, resolveDir: __dirname },
    bundle: true,
    platform: "neutral",
    format: "iife",
    globalName: "exported",
    target: "es2020",
    minify: true,
    write: false,
  });
  return `${outputFiles[0].text}\nreturn exported;`;
}

const polyfills = BUNDLES.map(({ names, module }) => ({ names, body: bundle(module) }));
console.log(JSON.stringify(polyfills));
