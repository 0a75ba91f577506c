// Kinds of work, each alone, by whose stacks the driver learns what a stripped browser's own
// functions are for.
(function () {
  "use strict";

  const list = document.body.appendChild(document.createElement("div"));
  list.innerHTML = "<div><b>some</b> words <i>that</i> wrap</div>".repeat(1500);
  let changes = 0;
  /** Makes one cheap change, after which every element needs its style and its layout again. */
  const change = () =>
    (list.style.cssText = `font-size: ${10 + (changes++ % 5)}px; height: 0; overflow: hidden`);

  const numbers = Array.from({ length: 50000 }, (_, index) => (index * 7919) % 10007);
  const text = JSON.stringify(numbers);
  /**
   * Runs source in the interpreter. A function that is new in each call never leaves the
   * interpreter.
   * @param {string} source
   * @param {unknown} given
   */
  const interpret = (source, given) =>
    new Function("given", `${source}; return ${changes++}`)(given);

  /** @type {Record<string, () => unknown>} */
  const kinds = {
    frames: () => new Promise((done) => requestAnimationFrame(() => done(change()))),
    layouts: () => change() && list.offsetHeight,
    parsing: () => interpret("JSON.parse(given)", text),
    sorting: () => interpret("given.slice().sort()", numbers),
  };

  jitcost.operations.kinds = () => Object.keys(kinds);
  jitcost.operations.work = async ({ kind, milliseconds }) => {
    const end = performance.now() + milliseconds;
    while (performance.now() < end) await kinds[kind]();
    // The next kind is not to meet this one's last frame.
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  };
})();
