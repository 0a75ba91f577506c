// Functions whose names and places are known, by which the driver finds where a build keeps those
// of all others, and a loop that keeps nothing but the garbage collector busy. The driver reads
// this file too: it takes each function that holds a marker, so write them one to a line, and in
// ASCII.
(function () {
  "use strict";

  // Made from text: `with` keeps the caller out of the optimiser, so nothing is inlined, and strict
  // code has none.
  const drive = new Function(
    "landmark",
    "count",
    "with ({}) {} for (var i = 0; i < count; i++) landmark(i);",
  );

  // A string keeps its characters in one of several ways, by their number and their width.
  /** @type {((i: number) => number)[]} */
  // prettier-ignore
  const landmarks = [
    function ab(i) { return i ^ 0x1c058606; },
    function near(i) { return i ^ 0x1c058101; },
    function aLandmarkWhoseNameIsTooLongToLieInsideItsOwnStringCell(i) { return i ^ 0x1c058202; },
    function \u03b1\u03b2(i) { return i ^ 0x1c058303; },
    // eslint-disable-next-line max-len
    function \u03b1LandmarkWhoseNameIsBothTooLongAndTooWideForAnyOtherForm(i) { return i ^ 0x1c058404; },
    (0, eval)("(function evaluated(i) { return i ^ 0x1c058505; })"),
  ];

  jitcost.operations.landmarks = ({ count }) => {
    for (const landmark of landmarks) drive(landmark, count);
  };

  /**
   * Enough survives that the old generation fills and is collected too.
   * @type {unknown[]}
   */
  const kept = new Array(1 << 16).fill(null);
  let next = 0;

  jitcost.operations.allocate = ({ count }) => {
    for (let i = 0; i < count; i++) {
      const text = "a string that is long enough to become a rope " + kept.length;
      kept[next++ & 0xffff] = { list: [i, text, { i }], numbers: [0.5, i], closure: () => i };
    }
  };
})();
