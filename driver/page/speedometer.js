// Speedometer 3: whole in its own page, which the driver opens with ?suites=A,B, or step by step in
// a blank one.
(function () {
  "use strict";

  /** @param {string} name */
  const resource = (name) => import(new URL(`resources/${name}`, location.href).href);

  jitcost.operations.list = async () => {
    const { Suites } = await resource("tests.mjs");
    return Object.fromEntries(
      Suites.map((/** @type {any} */ suite) => [suite.name, !suite.disabled]),
    );
  };

  /**
   * Speedometer's own runner does each iteration, and is held before the suite's first step and
   * after its last. So loading and removing the frame are preparation, which Speedometer does not
   * time either.
   * @param {any} BenchmarkRunner
   * @param {any} suite
   * @returns {Part}
   */
  function part(BenchmarkRunner, suite) {
    /** Lets the runner go on. */
    let release = () => {};
    /** Says that the runner is held again, or has ended. */
    let arrive = () => {};
    /** @returns {Promise<void>} */
    const hold = () =>
      new Promise((resolve) => {
        release = resolve;
        arrive();
      });
    /** @param {() => void} start @returns {Promise<void>} */
    const untilHeld = (start) =>
      new Promise((resolve) => {
        arrive = resolve;
        start();
      });
    /** @param {unknown} _suite @param {unknown} step */
    const willRunTest = (_suite, step) => step === suite.tests[0] && hold();
    /** @param {unknown} _suite @param {unknown} step */
    const didRunTest = (_suite, step) => step === suite.tests.at(-1) && hold();
    const client = {
      willRunTest,
      didRunTest,
      didFinishLastIteration: () => arrive(),
      handleError: jitcost.fail,
    };
    let hasRun = false;
    /** Lets the runner end its iteration. The runner checks the iteration's result as it ends. */
    async function finish() {
      if (hasRun) await untilHeld(release);
      hasRun = false;
    }
    return {
      name: suite.name,
      setup: () => true,
      async prepare() {
        await finish();
        const runner = new BenchmarkRunner([{ ...suite, disabled: false }], client);
        await untilHeld(() => runner.runMultipleIterations(1));
      },
      async run() {
        await untilHeld(release);
        hasRun = true;
      },
      teardown: finish,
    };
  }

  jitcost.workload = {
    async parts(subtest) {
      jitcost.strict = true;
      const [{ BenchmarkRunner }, { Suites }] = await Promise.all(
        ["benchmark-runner.mjs", "tests.mjs"].map(resource),
      );
      const suite = Suites.find((/** @type {any} */ candidate) => candidate.name === subtest);
      return [part(BenchmarkRunner, suite)];
    },
    whole: (subtests) =>
      new Promise((resolve, reject) => {
        const client = /** @type {any} */ (window).benchmarkClient;
        client.handleError = reject;
        /** @param {Record<string, {mean: number}>} metrics */
        client.didFinishLastIteration = (metrics) => {
          // Speedometer scores 1000 over the geometric mean of its suites' milliseconds.
          const scores = subtests.map((name) => [name, 1000 / metrics[name].mean]);
          resolve({ ...Object.fromEntries(scores), total: metrics.Score.mean });
        };
        client.start();
      }),
  };
})();
