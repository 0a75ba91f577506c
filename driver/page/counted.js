// Runs iterations between the two marks that driver/counter/stream.h looks for in what the
// process writes.
(function () {
  "use strict";

  // In Firefox only `dump` reaches stdout at once. A shell may have a `dump` that does something
  // else.
  const { dump, print } = /** @type {any} */ (globalThis);
  /** @type {(text: string) => void} */
  const write = typeof document === "object" ? (text) => dump(`${text}\n`) : print;

  write("jitcost-mark:end"); // From the first mark on, the threads take turns.

  jitcost.operations.counted = async (command) => {
    write(`jitcost-mark:${command.mark}`);
    try {
      await jitcost.operations.run(command);
    } finally {
      write("jitcost-mark:end");
    }
  };
})();
