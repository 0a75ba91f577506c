// The harness in a shell: one command on each line of stdin, and one marked answer on stdout.
(function () {
  "use strict";

  // Taken now, because a workload may define any of these names for itself.
  const { readline, print, load, drainJobQueue, getJitCompilerOptions, gcparam } = /** @type {any} */ (globalThis);
  const { gcPreserveCode } = /** @type {any} */ (globalThis);
  jitcost.operations.keepCode = () => gcPreserveCode();
  if (typeof console === "undefined") Object.assign(globalThis, { console: { log: print, warn: print, error: print } });
  /** @type {((value?: unknown) => void)[]} */
  const settling = [];
  jitcost.host = { load: (file) => void load(file), settle: () => new Promise((done) => settling.push(done)) };
  jitcost.operations.options = () => getJitCompilerOptions();
  jitcost.operations.collector = ({ names }) => names.map((/** @type {string} */ name) => gcparam(name));

  /** @param {unknown} reason */
  const rejected = (reason) => jitcost.rejected && jitcost.rejected(reason);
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
