// Drives the probes of `guards` into the compilers.
// driver/jitcost/experiments/guards/corpus.py writes their source.
(function () {
  "use strict";

  // A shell has these. Firefox is given them from its own window.
  const engine = /** @type {any} */ (globalThis);

  /**
   * In SpiderMonkey each probe gets a zone of its own, and so shares no inline cache.
   * @param {string} source
   */
  function evaluateApart(source) {
    if (engine.evaluateInNewZone) return engine.evaluateInNewZone(source);
    return (
      engine.newGlobal ? engine.newGlobal({ newCompartment: true }) : jitcost.host.realm().global
    ).eval(source);
  }

  /**
   * Holding the probes keeps their code alive.
   * @type {unknown[]}
   */
  const kept = [];

  /** Returns "ran", "absent" or an error for each probe, and the compiler that wasm gets. */
  jitcost.operations.probe = ({ sources, calls }) => {
    const outcomes = sources.map((/** @type {string} */ source) => {
      try {
        const probe = evaluateApart(source);
        if (probe === null) return "absent";
        kept.push(probe);
        // No compiler inlines a call into another global object, so none of this loop's code mixes
        // with the probe's.
        for (let call = 0; call < calls; call++) probe(call & 7, 100 + (call & 7));
        return "ran";
      } catch (error) {
        return String(error);
      }
    });
    // Code that was replaced goes now. Otherwise a collection at some other moment would decide
    // whether it is seen.
    if (engine.gc) engine.gc();
    return { outcomes, wasm: engine.wasmCompileMode ? engine.wasmCompileMode() : null };
  };
})();
