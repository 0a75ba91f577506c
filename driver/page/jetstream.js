// JetStream 3, in its own page, which the driver opens with ?test=a,b.
(function () {
  "use strict";

  const page = /** @type {any} */ (window);

  jitcost.operations.list = () => {
    /** @type {{name: string}[]} */
    const every = [...(0, eval)("benchmarksByName").values()];
    return Object.fromEntries(every.map((test) => [test.name, page.JetStream.benchmarks.includes(test)]));
  };

  jitcost.operations.whole = async () => {
    const driver = page.JetStream;
    while (!driver.isReady) {
      if (page.allIsGood === false) throw new Error("JetStream could not load its files. Is the checkout whole?");
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
    await driver.start();
    if (driver.errors.length) throw new Error(`${driver.errors[0].benchmark}: ${driver.errors[0].error}`);
    return Object.fromEntries(driver.benchmarks.map((/** @type {any} */ test) => [test.name, test.score]));
  };
})();
