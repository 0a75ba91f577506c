// A user's script as a workload: its global `run`, and optionally `setup`, `check` and `teardown`.
(function () {
  "use strict";

  const WHOLE_MILLISECONDS = 1000;

  /**
   * By evaluation, so that a top-level `const` is found as a `function` is.
   * @param {string} name
   * @returns {((value?: unknown) => any) | null}
   */
  const defined = (name) => (0, eval)(`typeof ${name} === "function" ? ${name} : null`);

  /** @type {Error | undefined} */
  let unseen;
  jitcost.rejected = (reason) => {
    unseen = unseen || new Error(`${reason}, in a promise that nothing waited for. Is an await missing?`);
  };
  console.assert = (holds, ...words) => {
    if (!holds) throw new Error(["console.assert failed", ...words].join(": "));
  };

  /** @returns {Part} */
  function part() {
    const [run, setup, check, teardown] = ["run", "setup", "check", "teardown"].map(defined);
    if (!run) throw new Error("the script defines no global function run()");
    if (run.length) throw new Error("run() takes a parameter, and is called with none. Give it a default value");
    if (run.constructor.name.endsWith("GeneratorFunction")) {
      throw new Error("run() is a generator, so calling it does no work. Loop over it in a plain run()");
    }
    /** @type {any} */
    let result;
    /** @type {boolean | undefined} */
    let waits;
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
        if (!waits && left) result = jitcost.repeat(run, undefined, left);
        for (; waits && left > 0; left--) result = await run();
      },
      async empty(iterations) {
        if (!waits) jitcost.repeat(() => {}, undefined, iterations);
        for (let left = iterations; waits && left > 0; left--) await (async () => {})();
      },
      async teardown() {
        if (check && (await check(result)) === false) throw new Error("check() returned false");
        if (teardown) await teardown();
        await jitcost.host.settle();
        if (unseen) throw unseen;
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
