// Makes a benchmark of a function or a class, and a workload of a user's code. forms.js loads that code.
(function () {
  "use strict";

  const WHOLE_MILLISECONDS = 1000;

  jitcost.strict = true;
  jitcost.operations.used = () => jitcost.used;
  console.assert = (holds, ...words) => {
    if (!holds) throw new Error(["console.assert failed", ...words].join(": "));
  };

  jitcost.subjectOfClass = (Benchmark, options, runIteration) => {
    /** @type {any} */
    let made;
    let done = 0;
    return {
      async setup() {
        made = new Benchmark(options);
        if (made.init) await made.init();
      },
      prepares: () => Boolean(made.prepareForNextIteration),
      prepare: () => made.prepareForNextIteration(),
      run: () => runIteration(made, done++),
      check: () => made.validate && made.validate(done),
    };
  };

  jitcost.partOf = (name, load) => {
    /** @type {Subject} */
    let subject;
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
      name,
      async setup() {
        const { setup, prepares } = (subject = await load());
        if (setup) await setup();
        return Boolean(prepares && prepares());
      },
      prepare: () => /** @type {Required<Subject>} */ (subject).prepare(),
      async run(iterations) {
        const { run } = subject;
        let left = iterations;
        if (left && waits === undefined) {
          result = run();
          waits = Boolean(result) && typeof result.then === "function";
          result = await result;
          left--;
        }
        if (left) result = await repeat(run, left);
      },
      empty: async (iterations) => void (await repeat(subject.idle || (waits ? async () => {} : () => {}), iterations)),
      async teardown() {
        const { check, teardown } = subject;
        const verdict = check ? await check(result) : true;
        if (verdict === false || verdict === null) throw new Error(`check() returned ${verdict}`);
        if (teardown) await teardown();
        await jitcost.host.settle();
      },
    };
  };

  const usersPart = () => jitcost.partOf("run", () => /** @type {Subject} */ (jitcost.workload.subject));

  /** @param {Part} timed @param {boolean} prepares @returns {Promise<number>} runs per second, without their preparation */
  async function rate(timed, prepares) {
    const now = typeof performance === "object" ? () => performance.now() : Date.now;
    let done = 0;
    let spent = 0;
    for (const end = now() + WHOLE_MILLISECONDS; now() < end || !spent; ) {
      const count = prepares ? 1 : 1 + (done >> 2);
      if (prepares) await /** @type {Required<Part>} */ (timed).prepare();
      const start = now();
      await timed.run(count);
      spent += now() - start;
      done += count;
    }
    return (1000 * done) / spent;
  }

  jitcost.workload = {
    parts: () => [usersPart()],
    async whole([name]) {
      const only = usersPart();
      const prepares = Boolean(await only.setup());
      await rate(only, prepares);
      const score = await rate(only, prepares);
      await only.teardown();
      return { [name]: score };
    },
  };
})();
