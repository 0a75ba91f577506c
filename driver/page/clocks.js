// In a trial alone: counts how often a call reads a clock, and can put the clocks forward at each
// reading.
(function () {
  "use strict";

  let readings = 0;
  /** How far the clocks are ahead, in milliseconds. They never go back. */
  let ahead = 0;
  /** How many milliseconds each reading adds to that. */
  let added = 0;

  /** @param {{ now(): number }} clock @param {(time: number) => number} round */
  function watch(clock, round) {
    const read = clock.now.bind(clock);
    clock.now = () => {
      readings++;
      ahead += added;
      return round(read() + ahead);
    };
  }
  watch(Date, Math.floor);
  if (typeof performance === "object") watch(performance, (time) => time);

  /**
   * Makes one call, in which each reading adds that many milliseconds, and returns the number of
   * readings.
   */
  jitcost.operations.readings = async ({ part, milliseconds }) => {
    readings = 0;
    added = milliseconds;
    await jitcost.operations.run({ part, iterations: 1 });
    added = 0;
    return readings;
  };
})();
