// The harness in a shell: one command on each line of stdin, and one marked answer on stdout.
(function () {
  "use strict";

  // Taken now, because a workload may define any of these names for itself.
  const { readline, print, load, drainJobQueue, getJitCompilerOptions, gcparam } = /** @type {any} */ (globalThis);
  const { gcPreserveCode, read, evalInWorker, newGlobal, runString, getBuildConfiguration } = /** @type {any} */ (globalThis);
  jitcost.operations.keepCode = () => gcPreserveCode();
  // A shell has few of a console's methods, or no console.
  const printing = ["log", "info", "debug", "warn", "error", "trace", "dir", "table", "group", "groupCollapsed"];
  const silent = ["groupEnd", "time", "timeEnd", "timeLog", "count", "countReset", "clear"];
  const methods = [...printing.map((name) => [name, print]), ...silent.map((name) => [name, () => {}])];
  Object.assign(globalThis, { console: { ...Object.fromEntries(methods), ...globalThis.console } });
  /** @type {((value?: unknown) => void)[]} */
  const settling = [];

  /** An older SpiderMonkey takes each character of a path for one byte. @param {string} file */
  function spelt(file) {
    try {
      if (/[^ -~]/.test(file)) read(file, "binary");
      return file;
    } catch {
      return unescape(encodeURIComponent(file));
    }
  }

  /** @param {string} file */
  function noted(file) {
    if (!jitcost.used.files.includes(file)) jitcost.used.files.push(file);
    return spelt(file);
  }

  /** JavaScriptCore compiles in an event loop, which the loop below never returns to. @param {typeof WebAssembly} wasm */
  function compileAtOnce(wasm) {
    const { Module, Instance } = wasm;
    /** @param {any} source @param {WebAssembly.Imports} imports */
    async function instantiate(source, imports) {
      const module = source instanceof Module ? source : new Module(source);
      return module === source ? new Instance(module, imports) : { module, instance: new Instance(module, imports) };
    }
    Object.assign(wasm, { instantiate, compile: async (/** @type {BufferSource} */ bytes) => new Module(bytes) });
  }

  /** SpiderMonkey has newGlobal and evaluate, and JavaScriptCore has runString and loadString. @returns {Realm} */
  function realm() {
    const global = newGlobal ? newGlobal() : runString("");
    const { load, evaluate, loadString } = global;
    compileAtOnce(global.WebAssembly);
    return { global, load: (file) => void load(spelt(file)), evaluate: evaluate || loadString };
  }

  /** @param {Entry} entry */
  function enter({ folder }) {
    compileAtOnce(WebAssembly);
    /** @param {string} source */
    const counted = (source) => (jitcost.used.workers++, evalInWorker(source));
    if (evalInWorker) Object.assign(globalThis, { evalInWorker: counted });
    return (/** @type {string} */ name) => {
      if (name.startsWith("file://")) return decodeURIComponent(name.slice("file://".length).replace(/[?#].*/, ""));
      return name.startsWith("/") ? name : `${folder}/${name}`;
    };
  }

  jitcost.host = {
    load: (file) => void load(spelt(file)),
    settle: () => new Promise((done) => settling.push(done)),
    enter,
    realm,
    read: (file) => read(noted(file)),
    bytes: (file) => read(noted(file), "binary"),
    include: (file) => void load(noted(file)),
    import: (file) => import(file),
  };
  jitcost.operations.options = () => getJitCompilerOptions();
  jitcost.operations.build = () => getBuildConfiguration();
  jitcost.operations.collector = ({ names }) => names.map((/** @type {string} */ name) => gcparam(name));

  const { rejected } = jitcost;
  /** @type {Set<Promise<unknown>>} */
  const unhandled = new Set();
  // SpiderMonkey has the first, and JavaScriptCore the second.
  const { setPromiseRejectionTrackerCallback: track, setUnhandledRejectionCallback } = /** @type {any} */ (globalThis);
  /** @param {Promise<unknown>} promise @param {number} handled */
  const note = (promise, handled) => (handled ? unhandled.delete(promise) : unhandled.add(promise));
  if (track) track(note);
  else setUnhandledRejectionCallback((/** @type {unknown} */ _, /** @type {unknown} */ reason) => rejected(reason));

  for (let line = readline(); line !== null; line = readline()) {
    /** @type {Reply} */
    let reply = { error: "a promise was never settled" };
    jitcost.handle(JSON.parse(line)).then((answer) => (reply = answer));
    do {
      for (const done of settling.splice(0)) done();
      drainJobQueue();
      for (const promise of unhandled) promise.catch(rejected);
      drainJobQueue();
    } while (settling.length);
    print(`\njitcost:${JSON.stringify(reply)}`);
  }
})();
