// V8 buffers its jitdump. Compiling regular expressions fills that buffer, and so pushes earlier
// records out.
(function () {
  "use strict";

  let made = 0;
  jitcost.operations.flush = () => {
    for (const end = made + 100; made < end; made++) {
      const pattern = new RegExp(`${"(a|bc)[d-f]".repeat(10)}${made}`);
      for (let use = 0; use < 3; use++) pattern.test("a".repeat(1001));
    }
  };
})();
