// Runs inside the engine, in a page or a shell, and carries out the driver's commands one at a time.
// A host (host-*.js) brings the commands and loads files. A workload script fills in `jitcost.workload`.
// Everything stays inside a function: the workloads own many global names.
(function () {
  "use strict";

  /** @type {Part[]} */
  let parts = [];

  /** The smallest step that the clock was seen to take, in milliseconds. */
  function timerResolution() {
    const now = typeof performance === "object" ? () => performance.now() : Date.now;
    let smallest = Infinity;
    let last = now();
    for (let steps = 0, reads = 0; steps < 4 && reads < 2e7; reads++) {
      const time = now();
      if (time > last) {
        smallest = Math.min(smallest, time - last);
        steps++;
      }
      last = time;
    }
    return smallest === Infinity ? null : Number(smallest.toPrecision(2));
  }

  /**
   * The measured loop. It returns the last result.
   * @param {() => unknown} run
   * @param {unknown} receiver
   * @param {number} count
   */
  function repeat(run, receiver, count) {
    let result;
    for (let i = 0; i < count; i++) result = run.call(receiver);
    return result;
  }
  // A call that has met many functions inlines none, so the workload's code is never counted as the harness's.
  for (let made = 0; made < 12; made++) repeat(/** @type {() => unknown} */ (new Function(`return ${made}`)), null, 40);

  /** @param {any} error @returns {string} the file and line that threw it, where the engine tells */
  function place(error) {
    const found = /([^\s/(@]+\.m?js):(\d+)/.exec(error && error.stack);
    return found && !/^(\d+-)?(harness|host-\w+|script)\.js$/.test(found[1]) ? ` (${found[1]}:${found[2]})` : "";
  }

  /** @type {Record<string, (command: any) => unknown>} */
  const operations = {
    ping() {},
    timer: timerResolution,
    spin({ count }) {
      let sum = 0;
      for (let i = 0; i < count; i++) sum += Math.sin(i);
      return sum;
    },
    // A fixed young generation is fresh memory, whose page faults would otherwise fall into the measured stretch.
    prime({ bytes }) {
      for (let made = 0; made < bytes; made += 512) jitcost.garbage = new Array(60);
    },
    async load({ files }) {
      for (const file of files) await jitcost.host.load(file);
    },
    parts({ subtest }) {
      parts = jitcost.workload.parts(subtest);
      return parts.map((part) => part.name);
    },
    setup: ({ part }) => parts[part].setup(),
    run: ({ part, iterations }) => parts[part].run(iterations),
    empty: ({ part, iterations }) => /** @type {Required<Part>} */ (parts[part]).empty(iterations),
    teardown: ({ part }) => parts[part].teardown(),
    whole: ({ subtests }) => jitcost.workload.whole(subtests),
  };

  globalThis.jitcost = /** @type {Harness} */ ({
    operations,
    repeat,
    async handle(command) {
      try {
        return { result: await operations[command.op](command) };
      } catch (error) {
        return { error: String(error) + place(error) };
      }
    },
  });
})();
