// The harness in a shell: one command on each line of stdin, and one marked answer on stdout.
(function () {
  "use strict";

  // Taken now, because a workload may define any of these names for itself.
  const { readline, print, load, drainJobQueue, getJitCompilerOptions, gcparam } = /** @type {any} */ (globalThis);
  const { gcPreserveCode } = /** @type {any} */ (globalThis);
  jitcost.operations.keepCode = () => gcPreserveCode();
  if (typeof console === "undefined") Object.assign(globalThis, { console: { log: print, warn: print, error: print } });
  jitcost.host = { load: (file) => void load(file) };
  jitcost.operations.options = () => getJitCompilerOptions();
  jitcost.operations.collector = ({ names }) => names.map((/** @type {string} */ name) => gcparam(name));

  for (let line = readline(); line !== null; line = readline()) {
    /** @type {Reply} */
    let reply = { error: "a promise was never settled" };
    jitcost.handle(JSON.parse(line)).then((answer) => (reply = answer));
    drainJobQueue();
    print(`\njitcost:${JSON.stringify(reply)}`);
  }
})();
