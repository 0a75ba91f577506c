// Makes a benchmark of a function or a class, and a workload of a user's code. forms.js loads that
// code.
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
    let instance;
    let done = 0;
    return {
      async setup() {
        instance = new Benchmark(options);
        if (instance.init) await instance.init();
      },
      prepares: () => Boolean(instance.prepareForNextIteration),
      prepare: () => instance.prepareForNextIteration(),
      run: () => runIteration(instance, done++),
      check: () => instance.validate && instance.validate(done),
    };
  };

  jitcost.partOf = (name, load) => {
    /** @type {Subject} */
    let subject;
    /** @type {any} */
    let result;
    /**
     * Whether run() returns a promise. The first call shows that.
     * @type {boolean | undefined}
     */
    let waits;
    /**
     * The measured loop, which awaits each call if run() returns a promise.
     * @param {() => unknown} call
     * @param {number} count
     */
    async function repeat(call, count) {
      let last = waits ? undefined : jitcost.repeat(call, undefined, count);
      for (let left = count; waits && left > 0; left--) last = await call();
      return last;
    }
    return {
      name,
      async setup() {
        subject = await load();
        const { setup, prepares } = subject;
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
      async empty(iterations) {
        const nothing = waits ? async () => {} : () => {};
        await repeat(subject.idle || nothing, iterations);
      },
      async teardown() {
        const { check, teardown } = subject;
        const verdict = check ? await check(result) : true;
        if (verdict === false || verdict === null) throw new Error(`check() returned ${verdict}`);
        if (teardown) await teardown();
        await jitcost.host.settle();
      },
    };
  };

  const usersSubject = () => /** @type {Subject} */ (jitcost.workload.subject);
  const usersPart = () => jitcost.partOf("run", usersSubject);

  /**
   * Times a part by the page's own clock, and returns its runs per second, without their
   * preparation.
   * @param {Part} timed
   * @param {boolean} prepares
   */
  async function rate(timed, prepares) {
    const now = typeof performance === "object" ? () => performance.now() : Date.now;
    let done = 0;
    let spent = 0;
    for (const end = now() + WHOLE_MILLISECONDS; now() < end || !spent;) {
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
      const part = usersPart();
      const prepares = Boolean(await part.setup());
      await rate(part, prepares); // The first run only warms up.
      const score = await rate(part, prepares);
      await part.teardown();
      return { [name]: score };
    },
  };
})();
