// Hot functions and a wasm load, each with marker constants by which
// driver/jitcost/arms/hardening.py finds its code.
(function () {
  "use strict";

  const BEFORE_LOAD = 0x1c057707;
  // (memory 1) (func (export "f") (param i32) (result i32)
  //   (i32.xor (i32.load (i32.xor (local.get 0) (i32.const 0x1c057707))) (i32.const 0x1c057808)))
  const WASM =
    "0061736d01000000 01060160017f017f 03020100 0503010001 07050101660000 " +
    "0a17011500 2000 4187ee95e00173 280200 4188f095e00173 0b";
  // (func (export "f") (param i32) (result i32) (local i32)
  //   (local.set 1 (i32.const 0x1c057b0b))
  //   (i32.xor (local.get 0) (i32.add (local.get 1) (i32.const 0x1c057c0c))))
  const FOLDABLE_WASM =
    "0061736d01000000 01060160017f017f 03020100 07050101660000 " +
    "0a1a011801017f 418bf695e001 2101 2000 2001 418cf895e001 6a 73 0b";

  /**
   * Returns a module's function, or one that does nothing in an engine without wasm.
   * @param {string} hex
   * @returns {(value: number) => number}
   */
  function exported(hex) {
    if (typeof WebAssembly !== "object") return () => 0;
    const bytes = Uint8Array.from(hex.match(/\w\w/g) || [], (byte) => parseInt(byte, 16));
    return /** @type {any} */ (new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports.f);
  }

  /**
   * Only an optimising compiler adds the two constants up, so only its code holds their sum.
   * @param {number} i
   */
  function foldable(i) {
    let first = 0x1c057909;
    first += 0x1c057a0a;
    return i ^ first;
  }

  const load = exported(WASM);
  const foldableWasm = exported(FOLDABLE_WASM);
  const hot = (/** @type {number} */ i) => i ^ 0x1c057606;

  jitcost.operations.hardening = ({ count }) => {
    let sum = load(BEFORE_LOAD);
    for (let i = 0; i < count; i++) sum ^= hot(i);
    return sum;
  };

  jitcost.operations.optimizers = ({ count }) => {
    let sum = 0;
    for (let i = 0; i < count; i++) sum ^= foldable(i) ^ foldableWasm(i);
    return sum;
  };
})();
