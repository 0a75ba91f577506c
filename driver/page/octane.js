// Octane 2 as a workload. Its own files are loaded unmodified, before this one.
(function () {
  "use strict";

  /**
   * NavierStokes checks its result in one frame only, which a slow machine may not reach in time.
   */
  const CHECKED_AT = /** @type {Record<string, number>} */ ({ NavierStokes: 15 });

  /**
   * @param {OctaneBenchmark} benchmark
   * @returns {Part}
   */
  function part(benchmark) {
    let done = 0;
    /** @param {number} iterations */
    function run(iterations) {
      jitcost.repeat(benchmark.run, benchmark, iterations);
      done += iterations;
    }
    return {
      name: benchmark.name,
      setup: () => void benchmark.Setup(),
      run,
      teardown() {
        run(Math.max(0, (CHECKED_AT[benchmark.name] || 0) - done));
        benchmark.TearDown();
      },
    };
  }

  jitcost.workload = {
    parts(subtest) {
      const suite = BenchmarkSuite.suites.find((candidate) => candidate.name === subtest);
      if (!suite) throw new Error(`Octane has no ${subtest}`);
      BenchmarkSuite.ResetRNG();
      return suite.benchmarks.map(part);
    },
    // Octane's own total is not used: it is printed even after a failure.
    whole: () =>
      new Promise((resolve) => {
        /** @type {Record<string, string>} */
        const scores = {};
        BenchmarkSuite.RunSuites({
          NotifyResult: (name, score) => (scores[name] = score),
          NotifyError: (name, error) => (scores[name] = `error: ${error}`),
          NotifyScore: () => resolve(scores),
        });
      }),
  };
})();
