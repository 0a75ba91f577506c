// A hot function and a wasm load, each with marker constants by which
// driver/jitcost/arms/hardening.py finds its code.
(function () {
  "use strict";

  const BEFORE_LOAD = 0x1c057707;
  // (memory 1) (func (export "f") (param i32) (result i32)
  //   (i32.xor (i32.load (i32.xor (local.get 0) (i32.const 0x1c057707))) (i32.const 0x1c057808)))
  const WASM =
    "0061736d01000000 01060160017f017f 03020100 0503010001 07050101660000 " +
    "0a17011500 2000 4187ee95e00173 280200 4188f095e00173 0b";

  /** @type {((address: number) => number) | undefined} */
  let load;
  if (typeof WebAssembly === "object") {
    const bytes = Uint8Array.from(WASM.match(/\w\w/g) || [], (byte) => parseInt(byte, 16));
    load = /** @type {any} */ (new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports.f);
  }
  const hot = (/** @type {number} */ i) => i ^ 0x1c057606;

  jitcost.operations.hardening = ({ count }) => {
    let sum = load ? load(BEFORE_LOAD) : 0;
    for (let i = 0; i < count; i++) sum ^= hot(i);
    return sum;
  };
})();
