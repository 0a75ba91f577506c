// Bundles the polyfills of the web APIs that shells lack, and prints them as JSON for driver/page/web-apis.js.
// Usage: node polyfills.cjs ESBUILD CORE_JS_PURE EXODUS_BYTES WHATWG_FETCH
const path = require("path");

const [esbuildFolder, coreJs, bytes, whatwgFetch] = process.argv.slice(2);
/** @type {typeof import("esbuild")} */
const esbuild = require(esbuildFolder);

/** @param {string} folder @param {string} file */
const quoted = (folder, file) => JSON.stringify(path.join(folder, file));

/** Each bundle has the names that it defines, and a module that exports them. */
const BUNDLES = [
  {
    names: ["URL", "URLSearchParams"],
    module: `export { default as URL } from ${quoted(coreJs, "stable/url/index.js")};
      export { default as URLSearchParams } from ${quoted(coreJs, "stable/url-search-params/index.js")};`,
  },
  {
    names: ["atob", "btoa"],
    module: `export { default as atob } from ${quoted(coreJs, "stable/atob.js")};
      export { default as btoa } from ${quoted(coreJs, "stable/btoa.js")};`,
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

/** @param {string} contents @returns {string} the body of a function that returns the module's exports */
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

console.log(JSON.stringify(BUNDLES.map(({ names, module }) => ({ names, body: bundle(module) }))));
