// The harness in a shell: one command on each line of stdin, and one marked answer on stdout.
(function () {
  "use strict";

  // Taken now, because a workload may define any of these names for itself.
  const shell = /** @type {any} */ (globalThis);
  const { readline, print, read, load, drainJobQueue, evalInWorker, newGlobal, runString } = shell;
  const { getJitCompilerOptions, getBuildConfiguration, gcparam, gcPreserveCode } = shell;

  // A shell has few of a console's methods, or no console.
  const PRINTING = [
    "log",
    "info",
    "debug",
    "warn",
    "error",
    "trace",
    "dir",
    "table",
    "group",
    "groupCollapsed",
  ];
  const SILENT = ["groupEnd", "time", "timeEnd", "timeLog", "count", "countReset", "clear"];
  const standIns = Object.fromEntries([
    ...PRINTING.map((name) => [name, print]),
    ...SILENT.map((name) => [name, () => {}]),
  ]);
  shell.console = { ...standIns, ...shell.console };

  /**
   * Each ends one wait for `settle`.
   * @type {((value?: unknown) => void)[]}
   */
  const settling = [];

  /**
   * Returns a path as this shell can open it. An older SpiderMonkey takes each character of a path
   * for one byte.
   * @param {string} file
   */
  function spelt(file) {
    try {
      if (/[^ -~]/.test(file)) read(file, "binary");
      return file;
    } catch {
      return unescape(encodeURIComponent(file));
    }
  }

  /**
   * Notes that the workload reads a file, and returns its path.
   * @param {string} file
   */
  function noted(file) {
    if (!jitcost.used.files.includes(file)) jitcost.used.files.push(file);
    return spelt(file);
  }

  /**
   * Makes wasm compile synchronously. JavaScriptCore compiles in an event loop, which the loop
   * below never returns to.
   * @param {typeof WebAssembly} wasm
   */
  function compileAtOnce(wasm) {
    const { Module, Instance } = wasm;
    /** @param {any} source @param {WebAssembly.Imports} imports */
    async function instantiate(source, imports) {
      if (source instanceof Module) return new Instance(source, imports);
      const module = new Module(source);
      return { module, instance: new Instance(module, imports) };
    }
    /** @param {BufferSource} bytes */
    const compile = async (bytes) => new Module(bytes);
    Object.assign(wasm, { instantiate, compile });
  }

  /**
   * SpiderMonkey has newGlobal and evaluate, and JavaScriptCore has runString and loadString.
   * @returns {Realm}
   */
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
    function countedWorker(source) {
      jitcost.used.workers++;
      return evalInWorker(source);
    }
    if (evalInWorker) shell.evalInWorker = countedWorker;
    /** @param {string} name */
    function locate(name) {
      if (name.startsWith("file://")) {
        const path = name.slice("file://".length).replace(/[?#].*/, "");
        return decodeURIComponent(path);
      }
      return name.startsWith("/") ? name : `${folder}/${name}`;
    }
    return locate;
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
  jitcost.operations.keepCode = () => gcPreserveCode();
  jitcost.operations.options = () => getJitCompilerOptions();
  jitcost.operations.build = () => getBuildConfiguration();
  jitcost.operations.collector = ({ names }) =>
    names.map((/** @type {string} */ name) => gcparam(name));

  const { rejected } = jitcost;
  /** @type {Set<Promise<unknown>>} */
  const unhandled = new Set();
  /** @param {Promise<unknown>} promise @param {number} isHandled */
  function trackRejection(promise, isHandled) {
    if (isHandled) unhandled.delete(promise);
    else unhandled.add(promise);
  }
  /** @param {Promise<unknown>} _promise @param {unknown} reason */
  const reportRejection = (_promise, reason) => rejected(reason);
  // SpiderMonkey has the first of these functions, and JavaScriptCore the second.
  const { setPromiseRejectionTrackerCallback, setUnhandledRejectionCallback } = shell;
  if (setPromiseRejectionTrackerCallback) setPromiseRejectionTrackerCallback(trackRejection);
  else setUnhandledRejectionCallback(reportRejection);

  /** @type {Conversation} */
  const withDriver = {
    nextLine: () => readline(),
    answer: (reply) => print(`\njitcost:${JSON.stringify(reply)}`),
  };
  const { nextLine, answer } = jitcost.conversation || withDriver;

  for (let line = nextLine(); line !== null; line = nextLine()) {
    /** @type {Reply} */
    let reply = { error: "a promise was never settled" };
    jitcost.handle(JSON.parse(line)).then((settled) => (reply = settled));
    do {
      for (const done of settling.splice(0)) done();
      drainJobQueue();
      for (const promise of unhandled) promise.catch(rejected);
      drainJobQueue();
    } while (settling.length);
    answer(reply);
  }
})();
