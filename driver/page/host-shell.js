// The harness in a shell: one command on each line of stdin, and one marked answer on stdout.
(function () {
  "use strict";

  // Taken now, because a workload may define any of these names for itself.
  const { readline, print, load, drainJobQueue, getJitCompilerOptions, gcparam } = /** @type {any} */ (globalThis);
  const { gcPreserveCode, read, evalInWorker } = /** @type {any} */ (globalThis);
  jitcost.operations.keepCode = () => gcPreserveCode();
  if (typeof console === "undefined") Object.assign(globalThis, { console: { log: print, warn: print, error: print } });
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

  /** @param {Entry} entry */
  function enter({ folder }) {
    // JavaScriptCore compiles in an event loop, which the loop below never returns to.
    const { Module, Instance } = WebAssembly;
    /** @param {any} source @param {WebAssembly.Imports} imports */
    async function instantiate(source, imports) {
      const module = source instanceof Module ? source : new Module(source);
      return module === source ? new Instance(module, imports) : { module, instance: new Instance(module, imports) };
    }
    Object.assign(WebAssembly, { instantiate, compile: async (/** @type {BufferSource} */ bytes) => new Module(bytes) });
    /** @param {string} source */
    const counted = (source) => (jitcost.used.workers++, evalInWorker(source));
    if (evalInWorker) Object.assign(globalThis, { evalInWorker: counted });
    return (/** @type {string} */ name) => (/^(file:)?\//.test(name) ? name.replace(/^file:\/\//, "") : `${folder}/${name}`);
  }

  jitcost.host = {
    load: (file) => void load(spelt(file)),
    settle: () => new Promise((done) => settling.push(done)),
    enter,
    read: (file) => read(noted(file)),
    bytes: (file) => read(noted(file), "binary"),
    include: (file) => void load(noted(file)),
    import: (file) => import(file),
  };
  jitcost.operations.options = () => getJitCompilerOptions();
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
