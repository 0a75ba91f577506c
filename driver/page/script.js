// A user's code as a workload. forms.js loads it.
(function () {
  "use strict";

  const WHOLE_MILLISECONDS = 1000;

  jitcost.strict = true;
  jitcost.operations.used = () => jitcost.used;
  console.assert = (holds, ...words) => {
    if (!holds) throw new Error(["console.assert failed", ...words].join(": "));
  };

  /** @returns {Part} */
  function part() {
    const { run, idle, setup, check, teardown } = /** @type {Subject} */ (jitcost.workload.subject);
    /** @type {any} */
    let result;
    /** @type {boolean | undefined} */
    let waits;
    /** @param {() => unknown} call @param {number} count */
    async function repeat(call, count) {
      let last = waits ? undefined : jitcost.repeat(call, undefined, count);
      for (let left = count; waits && left > 0; left--) last = await call();
      return last;
    }
    return {
      name: "run",
      setup: async () => void (setup && (await setup())),
      async run(iterations) {
        let left = iterations;
        if (waits === undefined) {
          result = run();
          waits = Boolean(result) && typeof result.then === "function";
          result = await result;
          left--;
        }
        if (left) result = await repeat(run, left);
      },
      empty: async (iterations) => void (await repeat(idle || (waits ? async () => {} : () => {}), iterations)),
      async teardown() {
        const verdict = check ? await check(result) : true;
        if (verdict === false || verdict === null) throw new Error(`check() returned ${verdict}`);
        if (teardown) await teardown();
        await jitcost.host.settle();
      },
    };
  }

  /** @param {Part} timed @returns {Promise<number>} runs per second */
  async function rate(timed) {
    const start = Date.now();
    let done = 0;
    for (; Date.now() - start < WHOLE_MILLISECONDS; done += 1 + (done >> 2)) await timed.run(1 + (done >> 2));
    return (1000 * done) / (Date.now() - start);
  }

  jitcost.workload = {
    parts: () => [part()],
    async whole([name]) {
      const only = part();
      await only.setup();
      await rate(only);
      const score = await rate(only);
      await only.teardown();
      return { [name]: score };
    },
  };
})();
