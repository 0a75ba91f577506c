// JetStream 3: whole in its own page, which the driver opens with ?test=a,b, or step by step after
// script.js.
(function () {
  "use strict";

  const page = /** @type {any} */ (globalThis);

  jitcost.operations.list = () => {
    /** @type {{name: string}[]} */
    const tests = [...(0, eval)("benchmarksByName").values()];
    const byDefault = page.JetStream.benchmarks;
    return Object.fromEntries(tests.map((test) => [test.name, byDefault.includes(test)]));
  };

  /**
   * UniPoker's check scales its totals by iterations / 120, which is exact only for multiples of
   * 15.
   */
  const CHECKED_EVERY = /** @type {Record<string, number>} */ ({ UniPoker: 15 });

  /**
   * Loads a benchmark. As in JetStream, each has a global object to itself.
   * @param {JetStreamPart} part
   */
  async function load({ name, options, iterations, inTwoSteps, browser, shell }) {
    const isBrowser = typeof document === "object";
    const { prelude, files } = isBrowser ? browser : shell;
    const realm = jitcost.host.realm();
    const { global } = realm;
    if (!isBrowser) {
      Object.assign(global, {
        console: { ...console },
        self: global,
        performance: global.performance || performance,
      });
    }
    global.console.assert = console.assert;
    for (const source of prelude) realm.evaluate(source);
    for (const file of files) await realm.load(file);
    const resetSeed = global.Math.random.__resetSeed;
    let done = 0;
    const subject = jitcost.subjectOfClass(global.eval("Benchmark"), options, (instance, index) => {
      done++;
      if (resetSeed) resetSeed();
      if (!inTwoSteps) return instance.runIteration(index % iterations);
      instance.buildStdlib();
      return instance.run();
    });
    async function check() {
      while (done % (CHECKED_EVERY[name] || 1)) await subject.run();
      return /** @type {Required<Subject>} */ (subject).check(undefined);
    }
    return { ...subject, check };
  }

  /** @type {JetStreamPart[]} */
  let parts = [];
  jitcost.operations.enter = (test) => {
    parts = test.parts;
  };

  jitcost.workload = {
    parts: () => parts.map((part) => jitcost.partOf(part.name, () => load(part))),
    async whole() {
      const driver = page.JetStream;
      while (!driver.isReady) {
        if (page.allIsGood === false) {
          throw new Error("JetStream could not load its files. Is the checkout complete?");
        }
        await new Promise((resolve) => setTimeout(resolve, 50));
      }
      await driver.start();
      const [failure] = driver.errors;
      if (failure) throw new Error(`${failure.benchmark}: ${failure.error}`);
      /** @type {Record<string, number>} */
      const scores = {};
      /** @type {Record<string, number>} */
      const averages = {};
      for (const test of driver.benchmarks) {
        scores[test.name] = test.score;
        // A test that runs once has no Average, and stands for itself.
        averages[test.name] = test.subScores().Average || test.score;
      }
      return { ...scores, averages };
    },
  };
})();
