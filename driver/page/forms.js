// Loads a user's code in any of its forms, and finds what is to be called in it. docs/workloads.md
// gives the contract.
(function () {
  "use strict";

  const { host } = jitcost;
  const isBrowser = typeof document === "object";
  const FUNCTION_NAMES = ["run", "setup", "check", "teardown"];
  const NAMES = [...FUNCTION_NAMES, "Benchmark"];
  /** How long a page may take, after its load event, to define what is called. */
  const PAGE_MILLISECONDS = 3000;
  /** A message names at most so many of a wasm module's imports, and of its exports. */
  const MOST_IMPORTS = 3;
  const MOST_EXPORTS = 20;
  /** Under another name, eval works in the global scope. */
  const evaluate = eval;

  /**
   * Returns the global function of that name, or false. It evaluates the name, so that a top-level
   * `const` is found as a `function` is.
   * @param {string} name
   */
  const globalFunction = (name) => evaluate(`typeof ${name} === "function" && ${name}`);
  /** A shell has a run() of its own. */
  const builtIn = isBrowser ? [] : NAMES.map(globalFunction);

  /**
   * Returns the functions that the user's code has defined globally.
   * @returns {Record<string, any>}
   */
  function usersGlobals() {
    const entries = NAMES.map((name) => {
      const value = globalFunction(name);
      return [name, !builtIn.includes(value) && value];
    });
    return Object.fromEntries(entries);
  }

  /**
   * Returns a file as fetch() would. It is a real Response where possible, since loaders ask.
   * @param {string} file
   */
  function responseOf(file) {
    const bytes = /** @type {Uint8Array<ArrayBuffer>} */ (host.bytes(file));
    const text = async () => host.read(file);
    const readers = {
      arrayBuffer: async () => bytes.buffer,
      text,
      json: () => text().then(JSON.parse),
    };
    // An old Node has no Response, and a new one cannot load it without WebAssembly, which V8 lacks
    // without its JIT.
    if (typeof WebAssembly !== "object" || typeof Response !== "function") {
      return { ok: true, status: 200, ...readers };
    }
    const type = file.endsWith(".wasm") ? "application/wasm" : "application/octet-stream";
    return Object.assign(new Response(bytes, { headers: { "content-type": type } }), readers);
  }

  /**
   * Defines read() and load() as shells have them, for the files beside the workload.
   * @param {(name: string) => string} locate
   */
  function offerShellFunctions(locate) {
    /** @param {string} name @param {string} [kind] */
    function read(name, kind) {
      return kind === "binary" ? host.bytes(locate(name)) : host.read(locate(name));
    }
    /** @param {string} name */
    function load(name) {
      if (jitcost.prepareFor) jitcost.prepareFor(locate(name), locate);
      host.include(locate(name));
    }
    const aliases = {
      loadRelativeToScript: load,
      readRelativeToScript: read,
      readFile: read,
      snarf: read,
    };
    Object.assign(globalThis, { read, load, ...aliases });
  }

  /**
   * Defines fetch() in a shell, for the files beside the workload.
   * @param {(name: string) => string} locate
   */
  function offerFetch(locate) {
    const nativeFetch = globalThis.fetch;
    /** @param {any} address @param {RequestInit} [options] */
    async function fetch(address, options) {
      const name = String(address.url || address);
      if (nativeFetch && /^(https?|data):/.test(name)) return nativeFetch(address, options);
      const [, base64] = /^data:[^,]*;base64,(.*)/.exec(name) || [];
      if (!base64) return responseOf(locate(name));
      return new Response(Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)));
    }
    Object.assign(globalThis, { fetch });
  }

  /** Lets a shell compile wasm from what offerFetch() gives. */
  function offerStreaming() {
    if (typeof WebAssembly !== "object") return; // V8 has none without its JIT.
    /**
     * @param {"compile" | "instantiate"} name
     * @returns {(response: Response, imports: any) => unknown}
     */
    function streaming(name) {
      return async (response, imports) => {
        const bytes = await (await response).arrayBuffer();
        return WebAssembly[name](bytes, imports);
      };
    }
    Object.assign(WebAssembly, {
      compileStreaming: streaming("compile"),
      instantiateStreaming: streaming("instantiate"),
    });
  }

  /** @param {any} Benchmark */
  function isBenchmarkClass(Benchmark) {
    return Boolean(Benchmark && Benchmark.prototype && Benchmark.prototype.runIteration);
  }

  /** @param {any} Benchmark @returns {Subject | undefined} */
  function subjectOfBenchmark(Benchmark) {
    if (isBenchmarkClass(Benchmark)) {
      const options = { iterationCount: 1 };
      return jitcost.subjectOfClass(Benchmark, options, (instance, index) =>
        instance.runIteration(index),
      );
    }
    if (/^class Benchmark\b/.test(Benchmark)) {
      throw new Error("its class Benchmark has no runIteration() method");
    }
    return undefined;
  }

  /**
   * Returns what is to be measured among those functions, if there is an entry point.
   * @param {Record<string, any>} functions
   * @returns {Subject | undefined}
   */
  function subjectAmong({ run, setup, check, teardown, Benchmark }) {
    if (typeof run !== "function") return subjectOfBenchmark(Benchmark);
    if (run.length) {
      throw new Error("run() is called without arguments. Give its parameter a default value");
    }
    if (run.constructor.name.endsWith("GeneratorFunction")) {
      throw new Error(
        "run() is a generator, so calling it does no work. Loop over it in a plain run()",
      );
    }
    return { run, setup, check, teardown, ambiguous: isBenchmarkClass(Benchmark) };
  }

  /**
   * Returns a subject that evaluates the whole file in each call. Its idle twin is parsed and
   * declared just the same, and leaves before its first statement.
   * @param {string} file
   */
  function byEvaluation(file) {
    const source = host.read(file).replace(/^#!/, "//");
    const whole = `${source}\n//# sourceURL=${file}`;
    const onlyParsed = `idle: { break idle; ${source}\n}`;
    return { run: () => evaluate(whole), idle: () => evaluate(onlyParsed) };
  }

  /** @param {WebAssembly.Module} module */
  function requireNoImports(module) {
    const names = WebAssembly.Module.imports(module).map(
      (needed) => `${needed.module}.${needed.name}`,
    );
    if (!names.length) return;
    const listed = names.slice(0, MOST_IMPORTS).join(", ");
    throw new Error(`it imports ${listed}. Instantiate it in a script that supplies the imports`);
  }

  /**
   * Returns the name of the exported function that is to be measured.
   * @param {Record<string, Function>} exports
   * @param {Entry} entry
   */
  function chooseExport(exports, entry) {
    const names = Object.keys(exports).filter(
      (name) => typeof exports[name] === "function" && name !== "_initialize",
    );
    const usual = names.length === 1 ? names[0] : "run";
    const name = entry.export || usual;
    if (names.includes(name)) return name;
    const listed = names.slice(0, MOST_EXPORTS).join(", ");
    throw new Error(
      `it exports no function ${name}. Write ${entry.file}:NAME, with one of: ${listed}`,
    );
  }

  /** @param {string} text */
  const wasmValue = (text) => (text.endsWith("n") ? BigInt(text.slice(0, -1)) : Number(text));

  /**
   * @param {string} file
   * @param {Entry} entry
   * @returns {Promise<Subject>}
   */
  async function ofWasm(file, entry) {
    const module = await WebAssembly.compile(/** @type {BufferSource} */ (host.bytes(file)));
    requireNoImports(module);
    const instance = await WebAssembly.instantiate(module);
    const exports = /** @type {Record<string, Function>} */ (instance.exports);
    const name = chooseExport(exports, entry);
    const parameters = exports[name].length;
    if (parameters !== entry.arguments.length) {
      let example = `${entry.file}:${name}`;
      if (parameters) example += `:${Array(parameters).fill(1000).join(",")}`;
      throw new Error(`${name} takes ${parameters} arguments. Write ${example}`);
    }
    return {
      run: exports[name].bind(null, ...entry.arguments.map(wasmValue)),
      setup: /** @type {() => void} */ (exports._initialize),
    };
  }

  /**
   * Makes each call pay for the layout of what it changed. A browser would otherwise lay the page
   * out only when it next draws.
   * @param {Subject} subject
   */
  function laidOut(subject) {
    /**
     * This is measured with the call. Reading a height forces the layout.
     * @param {any} result
     * @returns {unknown}
     */
    const flush = (result) =>
      result && result.then ? result.then(flush) : (document.documentElement.offsetHeight, result);
    return { ...subject, run: () => flush(subject.run()), idle: () => flush(null) };
  }

  /**
   * Returns an object's methods, each with that object as `this`.
   * @param {Record<string, any>} owner
   */
  function methodsOf(owner) {
    const entries = FUNCTION_NAMES.map((name) => {
      const method = owner[name];
      return [name, typeof method === "function" && method.bind(owner)];
    });
    return Object.fromEntries(entries);
  }

  /** @param {any} exports what a CommonJS module exports */
  function subjectOfExports(exports) {
    if (typeof exports !== "function") return subjectAmong({ ...exports, ...methodsOf(exports) });
    if (isBenchmarkClass(exports)) return subjectAmong({ Benchmark: exports });
    return subjectAmong(usersGlobals()) || subjectAmong({ run: exports });
  }

  /**
   * Each loads code of its form, and returns its subject.
   * @type {Record<Entry["form"], (file: string, entry: Entry) => Promise<Subject>>}
   */
  const forms = {
    async script(file) {
      await host.load(file);
      return subjectAmong(usersGlobals()) || byEvaluation(file);
    },
    async commonjs(file) {
      const module = { exports: {} };
      Object.assign(globalThis, { module, exports: module.exports });
      await host.load(file);
      return subjectOfExports(module.exports) || subjectAmong(usersGlobals()) || byEvaluation(file);
    },
    async module(file) {
      const exported = await host.import(file);
      const main = exported.default;
      const ofDefault = typeof main === "function" ? { Benchmark: main } : methodsOf(Object(main));
      const subject =
        subjectAmong({ ...ofDefault, ...exported }) ||
        subjectAmong(usersGlobals()) ||
        subjectAmong({ ...exported, run: main });
      if (!subject) throw new Error("it exports no function run(), and no class Benchmark");
      return subject;
    },
    async page() {
      const deadline = Date.now() + PAGE_MILLISECONDS;
      while (Date.now() < deadline) {
        const subject = subjectAmong(usersGlobals());
        if (subject) return laidOut(subject);
        await host.settle();
      }
      throw new Error(
        "it defines no global function run(). In a module, write globalThis.run = run",
      );
    },
    wasm: ofWasm,
  };

  /** @param {Entry} entry */
  jitcost.operations.enter = async (entry) => {
    const locate = host.enter(entry);
    const isPage = entry.form === "page";
    if (!isPage) offerShellFunctions(locate);
    if (!isBrowser) {
      offerFetch(locate);
      offerStreaming();
    }
    for (const loader of entry.loaders || []) {
      if (jitcost.prepareFor) jitcost.prepareFor(locate(loader), locate);
    }
    const name = isBrowser ? encodeURIComponent(entry.file) : entry.file;
    const subject = await forms[entry.form](locate(name), entry);
    jitcost.workload.subject = subject;
    return { evaluated: !isPage && Boolean(subject.idle), ambiguous: Boolean(subject.ambiguous) };
  };
})();
