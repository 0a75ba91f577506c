// Times two short loops in Node, for `doctor`. In the first, each store's address arrives late and
// an unrelated load follows it: SSBD makes that load wait. The second has no memory access, so SSBD
// should leave it alone.
const { readFileSync } = require("node:fs");

const cells = new Int32Array(2048);

/** @param {number} count */
function storeThenLoad(count) {
  let carried = 1;
  for (let i = 0; i < count; i++) {
    let late = Math.imul(carried ^ i, 0x2c1b3c6d);
    late = Math.imul(late, late | 1);
    late = Math.imul(late, late | 1);
    late = Math.imul(late, late | 1);
    cells[late & 1023] = i;
    carried = cells[1024 + (i & 1023)];
  }
  return carried;
}

/** @param {number} count */
function arithmetic(count) {
  let value = 1;
  for (let i = 0; i < count; i++) value = Math.imul(value ^ i, 0x2c1b3c6d);
  return value;
}

/** @param {(count: number) => number} loop @returns {number} the least nanoseconds per iteration */
function time(loop) {
  const count = 500_000;
  let best = Infinity;
  for (let repeat = 0; repeat < 30; repeat++) {
    const start = process.hrtime.bigint();
    cells[0] = loop(count);
    best = Math.min(best, Number(process.hrtime.bigint() - start) / count);
  }
  return best;
}

const status = readFileSync("/proc/thread-self/status", "utf8");
console.log(
  JSON.stringify({ store_load: time(storeThenLoad), arithmetic: time(arithmetic), status }),
);
