// In a trial alone: counts the steps of each call, in code that driver/modules/steps.cjs has
// rewritten.
(function () {
  "use strict";

  const page = /** @type {any} */ (globalThis);
  /**
   * The calls go on until they reach the usual number and time, or the most of either. They are
   * never fewer than the fewest.
   */
  const CALLS = { fewest: 2, usual: 8, most: 20000 };
  const MILLISECONDS = { usual: 100, most: 1000 };
  /**
   * A character of a regular expression takes about this many times as long to compile as one of a
   * script.
   */
  const PATTERN_WEIGHT = 10;

  /** The size of the code that was made at run time, and so is in no file. */
  let compiledBytes = 0;
  /** @param {any} code @param {number} weight */
  function noteCompiled(code, weight = 1) {
    const bytes = typeof code === "string" ? code.length : Object(code).byteLength;
    compiledBytes += weight * (bytes || 0);
    return code;
  }
  page.jitcostCompiles = noteCompiled;

  /**
   * @param {any} owner
   * @param {string} name
   * @param {number} [weight]
   */
  function watchCompiler(owner, name, weight) {
    /** @param {unknown[]} given */
    const noted = (given) => given.map((argument) => noteCompiled(argument, weight));
    owner[name] = new Proxy(owner[name], {
      apply: (compile, receiver, given) => Reflect.apply(compile, receiver, noted(given)),
      construct: (Compiled, given, newTarget) =>
        Reflect.construct(Compiled, noted(given), newTarget),
    });
  }
  watchCompiler(page, "Function");
  watchCompiler(page, "RegExp", PATTERN_WEIGHT);
  for (const name of ["Module", "compile", "instantiate"]) {
    if (page.WebAssembly) watchCompiler(page.WebAssembly, name);
  }

  /** @param {number} calls @param {number} milliseconds */
  function isEnough(calls, milliseconds) {
    if (calls >= CALLS.usual) return milliseconds >= MILLISECONDS.usual || calls >= CALLS.most;
    return calls >= CALLS.fewest && milliseconds >= MILLISECONDS.most;
  }

  /** Returns the fields of Steps in driver/jitcost/workloads/first_call.py. */
  jitcost.operations.steps = async ({ part, sites, prepares }) => {
    const stepsInFirstCall = new Float64Array(sites);
    const lastCallAt = new Int32Array(sites);
    /** @type {number[]} */
    const stepsByCall = [];
    let steps = 0;
    /** @param {number} site */
    function step(site) {
      steps++;
      lastCallAt[site] = stepsByCall.length;
      if (stepsByCall.length === 0) stepsInFirstCall[site]++;
    }
    /** Makes one call, and returns its milliseconds. */
    async function call() {
      if (prepares) await jitcost.operations.prepare({ part });
      const start = Date.now();
      steps = 0;
      page.jitcostStep = step;
      await jitcost.operations.run({ part, iterations: 1 });
      page.jitcostStep = undefined;
      stepsByCall.push(steps);
      return Date.now() - start;
    }

    const compiledBefore = compiledBytes;
    const firstMilliseconds = await call();
    const compiledInFirstCall = compiledBytes - compiledBefore;
    const start = Date.now();
    while (!isEnough(stepsByCall.length, Date.now() - start)) await call();
    const half = Math.floor(stepsByCall.length / 2);
    const inLastingCode = stepsInFirstCall.filter((_, site) => lastCallAt[site] >= half);
    return {
      first: stepsByCall[0],
      first_in_lasting_code: inLastingCode.reduce((sum, count) => sum + count, 0),
      later: Math.max(...stepsByCall.slice(half)),
      first_seconds: firstMilliseconds / 1000,
      code_bytes: compiledBytes,
      bytes_made_in_first: compiledInFirstCall,
    };
  };
})();
