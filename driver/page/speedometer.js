// Speedometer 3, in its own page, which the driver opens with ?suites=A,B.
(function () {
  "use strict";

  jitcost.operations.list = async () => {
    const { Suites } = await import(new URL("resources/tests.mjs", location.href).href);
    return Object.fromEntries(Suites.map((/** @type {any} */ suite) => [suite.name, !suite.disabled]));
  };

  jitcost.operations.whole = ({ subtests }) =>
    new Promise((resolve, reject) => {
      const client = /** @type {any} */ (window).benchmarkClient;
      client.handleError = reject;
      client.didFinishLastIteration = (/** @type {Record<string, {mean: number}>} */ metrics) => {
        // Speedometer scores 1000 over the geometric mean of its suites' milliseconds.
        const scores = subtests.map((/** @type {string} */ name) => [name, 1000 / metrics[name].mean]);
        resolve({ ...Object.fromEntries(scores), total: metrics.Score.mean });
      };
      client.start();
    });
})();
