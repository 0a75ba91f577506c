// Takes the driver's place in a folder of `simulate --standalone`. It checks the arm, gives
// host-shell.js the commands of a file, and ends the shell at the first failure.
(function () {
  "use strict";

  // Taken now, because a workload may define any of these names for itself.
  const shell = /** @type {any} */ (globalThis);
  const { print, printErr, quit, read } = shell;
  const { os, getJitCompilerOptions, gcparam, isAvxPresent } = shell;

  /**
   * @param {string} kind
   * @param {Record<string, unknown>} wanted
   * @param {(name: string) => unknown} observe
   */
  function requireEqual(kind, wanted, observe) {
    for (const [name, value] of Object.entries(wanted)) {
      const observed = observe(name);
      if (observed !== value) {
        const advice = "Give the shell all the variables and flags of the arm's script.";
        throw `${kind} ${name} is ${observed}, and the arm has ${value}. ${advice}`;
      }
    }
  }

  // A simulator may start the shell with other variables or flags than it was given itself.
  jitcost.operations.verify = () => {
    const wanted = jitcost.wanted;
    const options = getJitCompilerOptions();
    requireEqual("the JIT option", wanted.options, (name) => Boolean(options[name]));
    requireEqual("the variable", wanted.variables, (name) => os.getenv(name));
    requireEqual("the garbage collector's", wanted.collector, (name) => gcparam(name));
    if (isAvxPresent && isAvxPresent()) throw "the JIT uses AVX. Give the shell --no-avx.";
  };

  // A simulator's own hooks, such as those that reset and dump its statistics, belong here.
  jitcost.operations.begin = () => print("jitcost-mark:begin");
  jitcost.operations.end = () => print("jitcost-mark:end");
  jitcost.operations.finish = () => print("jitcost: finished");

  const lines = read("commands.jsonl").trim().split("\n");
  jitcost.conversation = {
    nextLine: () => (lines.length ? lines.shift() : null),
    answer(reply) {
      if (reply.error === undefined) return;
      printErr(`jitcost: failed: ${reply.error}`);
      quit(1);
    },
  };
})();
