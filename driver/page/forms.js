// Loads a user's code in any of its forms, and finds what is to be called in it. docs/workloads.md gives the contract.
(function () {
  "use strict";

  const { host } = jitcost;
  const NAMES = ["run", "setup", "check", "teardown", "Benchmark"];
  /** How long a page may take, after its load event, to define what is called. */
  const PAGE_MILLISECONDS = 3000;
  const evaluate = eval;

  /** By evaluation, so that a top-level `const` is found as a `function` is. @param {string} name */
  const defined = (name) => evaluate(`typeof ${name} === "function" && ${name}`);
  /** A shell has a run() of its own. */
  const builtIn = typeof document === "object" ? [] : NAMES.map(defined);
  /** @returns {Record<string, any>} */
  const globals = () => Object.fromEntries(NAMES.map((name) => [name, !builtIn.includes(defined(name)) && defined(name)]));

  /** Loaders ask whether what they have fetched is a Response. @param {string} file */
  function responseOf(file) {
    const bytes = /** @type {Uint8Array<ArrayBuffer>} */ (host.bytes(file));
    const text = async () => host.read(file);
    const readers = { arrayBuffer: async () => bytes.buffer, text, json: () => text().then(JSON.parse) };
    // An old Node has no Response, and a new one cannot load it without WebAssembly, which V8 lacks without its JIT.
    if (typeof WebAssembly !== "object" || typeof Response !== "function") return { ok: true, status: 200, ...readers };
    const type = file.endsWith(".wasm") ? "application/wasm" : "application/octet-stream";
    return Object.assign(new Response(bytes, { headers: { "content-type": type } }), readers);
  }

  /** The same ways to a file beside the workload, in every engine. @param {(name: string) => string} locate */
  function offerFiles(locate) {
    /** @param {string} name @param {string} [kind] */
    const read = (name, kind) => (kind === "binary" ? host.bytes : host.read)(locate(name));
    /** @param {string} name */
    function load(name) {
      if (jitcost.prepareFor) jitcost.prepareFor(locate(name), locate);
      host.include(locate(name));
    }
    const aliases = { loadRelativeToScript: load, readRelativeToScript: read, readFile: read, snarf: read };
    Object.assign(globalThis, { read, load, ...aliases });
    if (typeof document === "object") return;
    const remote = globalThis.fetch;
    /** @param {any} address @param {RequestInit} [options] */
    async function fetch(address, options) {
      const name = String(address.url || address);
      if (remote && /^(https?|data):/.test(name)) return remote(address, options);
      const [, inline] = /^data:[^,]*;base64,(.*)/.exec(name) || [];
      if (inline) return new Response(Uint8Array.from(atob(inline), (each) => each.charCodeAt(0)));
      return responseOf(locate(name));
    }
    /** @param {"compile" | "instantiate"} name @returns {(response: Response, imports: any) => unknown} */
    const streaming = (name) => async (response, imports) => WebAssembly[name](await (await response).arrayBuffer(), imports);
    Object.assign(globalThis, { fetch });
    if (typeof WebAssembly !== "object") return; // V8 has none without its JIT.
    Object.assign(WebAssembly, { compileStreaming: streaming("compile"), instantiateStreaming: streaming("instantiate") });
  }

  /** @param {any} Benchmark */
  const isClass = (Benchmark) => Boolean(Benchmark && Benchmark.prototype && Benchmark.prototype.runIteration);

  /** @param {Record<string, any>} names @returns {Subject | undefined} */
  function entryIn({ run, setup, check, teardown, Benchmark }) {
    if (typeof run !== "function") {
      if (/^class Benchmark\b/.test(Benchmark) && !isClass(Benchmark)) throw new Error("its Benchmark has no runIteration()");
      if (!isClass(Benchmark)) return undefined;
      return jitcost.subjectOfClass(Benchmark, { iterationCount: 1 }, (made, index) => made.runIteration(index));
    }
    if (run.length) throw new Error("run() takes a parameter, and is called with none. Give it a default value");
    if (run.constructor.name.endsWith("GeneratorFunction")) {
      throw new Error("run() is a generator, so calling it does no work. Loop over it in a plain run()");
    }
    return { run, setup, check, teardown, ambiguous: isClass(Benchmark) };
  }

  /** Its idle twin is parsed and declared just the same, and leaves before its first statement. @param {string} file */
  function byEvaluation(file) {
    const source = host.read(file).replace(/^#!/, "//");
    const [whole, parsed] = [`${source}\n//# sourceURL=${file}`, `idle: { break idle; ${source}\n}`];
    return { run: () => evaluate(whole), idle: () => evaluate(parsed) };
  }

  /** @param {string} file @param {Entry} entry @returns {Promise<Subject>} */
  async function ofWasm(file, entry) {
    const module = await WebAssembly.compile(/** @type {BufferSource} */ (host.bytes(file)));
    const needs = WebAssembly.Module.imports(module).map((each) => `${each.module}.${each.name}`);
    if (needs.length) {
      throw new Error(`it imports ${needs.slice(0, 3).join(", ")}. Instantiate it in a script, which can supply that`);
    }
    const exports = /** @type {Record<string, Function>} */ ((await WebAssembly.instantiate(module)).exports);
    const names = Object.keys(exports).filter((name) => typeof exports[name] === "function" && name !== "_initialize");
    const name = entry.export || (names.length === 1 ? names[0] : "run");
    if (!names.includes(name)) {
      throw new Error(`it exports no function ${name}. Write ${entry.file}:NAME, with one of: ${names.slice(0, 20).join(", ")}`);
    }
    const given = entry.arguments.map((each) => (each.endsWith("n") ? BigInt(each.slice(0, -1)) : Number(each)));
    if (exports[name].length !== given.length) {
      const example = Array(exports[name].length).fill(1000).join(",");
      throw new Error(`${name} takes ${exports[name].length} arguments. Write ${entry.file}:${name}${example && ":"}${example}`);
    }
    return { run: exports[name].bind(null, ...given), setup: /** @type {() => void} */ (exports._initialize) };
  }

  /** A browser lays a page out only when it next draws. Here each call pays for what it changed. @param {Subject} subject */
  function laidOut(subject) {
    /** @param {any} result @returns {unknown} */
    const flush = (result) => (result && result.then ? result.then(flush) : (document.documentElement.offsetHeight, result));
    return { ...subject, run: () => flush(subject.run()), idle: () => flush(null) };
  }

  /** An object's methods, each with that object as `this`. @param {Record<string, any>} owner */
  const methods = (owner) =>
    Object.fromEntries(NAMES.slice(0, -1).map((name) => [name, typeof owner[name] === "function" && owner[name].bind(owner)]));

  /** @param {Function} exported */
  const entryOfDefault = (exported) => (isClass(exported) ? entryIn({ Benchmark: exported }) : entryIn(globals()) || entryIn({ run: exported }));

  /** @type {Record<Entry["form"], (file: string, entry: Entry) => Promise<Subject>>} */
  const forms = {
    async script(file) {
      await host.load(file);
      return entryIn(globals()) || byEvaluation(file);
    },
    async commonjs(file) {
      const module = { exports: /** @type {any} */ ({}) };
      Object.assign(globalThis, { module, exports: module.exports });
      await host.load(file);
      const { exports } = module;
      const found = typeof exports === "function" ? entryOfDefault(exports) : entryIn({ ...exports, ...methods(exports) });
      return found || entryIn(globals()) || byEvaluation(file);
    },
    async module(file) {
      const exported = await host.import(file);
      const usual = typeof exported.default === "function" ? { Benchmark: exported.default } : methods(Object(exported.default));
      const found = entryIn({ ...usual, ...exported }) || entryIn(globals()) || entryIn({ ...exported, run: exported.default });
      if (!found) throw new Error("it exports no function run(), and no class Benchmark");
      return found;
    },
    async page() {
      for (const start = Date.now(); Date.now() - start < PAGE_MILLISECONDS; await host.settle()) {
        const found = entryIn(globals());
        if (found) return laidOut(found);
      }
      throw new Error("it defines no global function run(). In a module, write globalThis.run = run");
    },
    wasm: ofWasm,
  };

  /** @param {Entry} entry */
  jitcost.operations.enter = async (entry) => {
    const locate = host.enter(entry);
    if (entry.form !== "page") offerFiles(locate);
    for (const loader of entry.loaders || []) {
      if (jitcost.prepareFor) jitcost.prepareFor(locate(loader), locate);
    }
    const name = typeof document === "object" ? encodeURIComponent(entry.file) : entry.file;
    const subject = (jitcost.workload.subject = await forms[entry.form](locate(name), entry));
    return { evaluated: entry.form !== "page" && Boolean(subject.idle), ambiguous: Boolean(subject.ambiguous) };
  };
})();
