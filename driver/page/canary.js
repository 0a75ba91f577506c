// Five tiny hot functions, one for each kind of mitigation sequence. Each holds a marker constant
// of its own, by which the driver finds its machine code. driver/jitcost/arms/canary.py lists the
// same markers.
(function () {
  "use strict";

  // Made from text: `with` keeps the caller out of the optimiser, so nothing is inlined, and strict
  // code has none.
  const drive = new Function(
    "probe",
    "subjects",
    "count",
    "with ({}) {} var sum = 0; " +
      "for (var i = 0; i < count; i++) sum += probe(subjects[i & 1], i); return sum;",
  );

  /** @type {[(subject: any, i: number) => number, unknown[]][]} */
  const probes = [
    [(array, i) => array[i & 7] ^ 0x1c057101, [new Int32Array(8), new Int32Array(8)]],
    [(object) => object.field ^ 0x1c057202, [{ field: 1 }, { field: 2 }]],
    [(text, i) => text.charCodeAt(i & 7) ^ 0x1c057303, ["abcdefgh", "ijklmnop"]],
    [(number, i) => number * (i ^ 0x1c057404), [0.3, 0.7]],
    [(year, i) => (Date.UTC(year, 1) > (i ^ 0x1c057505) ? 1 : 0), [2000, 2001]],
  ];

  jitcost.operations.canary = ({ count }) => {
    for (const [probe, subjects] of probes) drive(probe, subjects, count);
  };
})();
