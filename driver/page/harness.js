// Runs inside the engine, in a page or a shell, and carries out the driver's commands one at a
// time. A host (host-*.js) brings the commands and loads files. A workload script fills in
// `jitcost.workload`. Everything stays inside a function: the workloads own many global names.
(function () {
  "use strict";

  /** @type {Part[]} */
  let parts = [];

  /** The clock is read until it has taken so many steps, but no more often than this. */
  const CLOCK_STEPS = 4;
  const MOST_CLOCK_READS = 2e7;

  /** Returns the smallest step that the clock was seen to take, in milliseconds. */
  function timerResolution() {
    const now = typeof performance === "object" ? () => performance.now() : Date.now;
    let smallest = Infinity;
    let last = now();
    for (let steps = 0, reads = 0; steps < CLOCK_STEPS && reads < MOST_CLOCK_READS; reads++) {
      const time = now();
      if (time > last) {
        smallest = Math.min(smallest, time - last);
        steps++;
      }
      last = time;
    }
    return smallest === Infinity ? null : Number(smallest.toPrecision(2));
  }

  /**
   * The measured loop. It returns the last result.
   * @param {() => unknown} run
   * @param {unknown} receiver
   * @param {number} count
   */
  function repeat(run, receiver, count) {
    let result;
    for (let i = 0; i < count; i++) result = run.call(receiver);
    return result;
  }
  // A call that has met many functions inlines none, so the workload's code is never counted as the
  // harness's.
  for (let made = 0; made < 12; made++) {
    repeat(/** @type {() => unknown} */ (new Function(`return ${made}`)), null, 40);
  }

  /** The end of a line of a stack trace. Its groups are the file, without a query, and the line. */
  const FRAME = /([^\s(@]*\/[^\s(@]*?)(?:\?\S*?)?:([1-9]\d*)(?::\d+)?\)?$/;
  const OWN_SCRIPTS =
    "harness|host-\\w+|script|forms|timers|clocks|steps|web-apis|jetstream|speedometer";
  /** The files of Node and of the harness, on disk and as the page server names them. */
  const NOT_THE_WORKLOAD = new RegExp(
    `^(node:|internal/)|driver/page/|/jitcost/\\d+-(${OWN_SCRIPTS})\\.js`,
  );

  /**
   * Returns the workload's file and line that threw an error, where the engine tells.
   * @param {any} error
   */
  function place(error) {
    const { stack, fileName, lineNumber, sourceURL, line } = Object(error);
    const frames = [
      `${fileName}:${lineNumber}`,
      `${sourceURL}:${line}`,
      ...String(stack).split("\n"),
    ];
    for (const frame of frames) {
      const [, file, number] = FRAME.exec(frame) || [];
      if (file && !NOT_THE_WORKLOAD.test(file)) {
        const name = file.replace(/.*\/jitcost\/\d+-|.*\//, "");
        return ` (${name || "the page"}:${number})`;
      }
    }
    return "";
  }

  /** Whether the part that is set up needs `prepare` before each iteration. */
  let prepares = false;
  /** Whether the next iteration has had it. */
  let isPrepared = false;

  /** @param {Part} part */
  async function prepare(part) {
    if (!isPrepared) await /** @type {Required<Part>} */ (part).prepare();
    isPrepared = true;
  }

  /**
   * Runs iterations, each after its preparation. A driver that times an iteration has it prepared
   * first, by a command of its own.
   * @param {Part} part
   * @param {number} count
   */
  async function prepareAndRun(part, count) {
    for (let done = 0; done < count; done++) {
      await prepare(part);
      isPrepared = false;
      await part.run(1);
    }
  }

  /** @type {unknown[]} */
  const failures = [];
  /**
   * Ends the command in progress, which may be waiting for the very thing that failed.
   * @type {(error: unknown) => void}
   */
  let abort = () => {};

  /** @type {Record<string, (command: any) => unknown>} */
  const operations = {
    ping() {},
    timer: timerResolution,
    spin({ count }) {
      let sum = 0;
      for (let i = 0; i < count; i++) sum += Math.sin(i);
      return sum;
    },
    // A fixed young generation is fresh memory, whose page faults would otherwise fall into the
    // measured stretch.
    prime({ bytes }) {
      for (let made = 0; made < bytes; made += 512) jitcost.garbage = new Array(60);
    },
    async load({ files }) {
      for (const file of files) await jitcost.host.load(file);
    },
    async parts({ subtest }) {
      parts = await jitcost.workload.parts(subtest);
      return parts.map((part) => part.name);
    },
    async setup({ part }) {
      prepares = Boolean(await parts[part].setup());
      isPrepared = false;
      return prepares;
    },
    prepare: ({ part }) => prepare(parts[part]),
    run: ({ part, iterations }) =>
      prepares ? prepareAndRun(parts[part], iterations) : parts[part].run(iterations),
    empty: ({ part, iterations }) => /** @type {Required<Part>} */ (parts[part]).empty(iterations),
    teardown: ({ part }) => parts[part].teardown(),
    whole: ({ subtests }) => jitcost.workload.whole(subtests),
  };

  globalThis.jitcost = /** @type {Harness} */ ({
    operations,
    repeat,
    used: {
      files: /** @type {string[]} */ ([]),
      workers: 0,
      polyfills: /** @type {string[]} */ ([]),
    },
    fail(error) {
      failures.push(error);
      if (jitcost.strict) abort(error);
    },
    rejected(reason) {
      const what = `${reason}, in a promise that nothing waited for${place(reason)}`;
      jitcost.fail(`${what}. An await may be missing`);
    },
    async handle(command) {
      try {
        const result = await new Promise((resolve, reject) => {
          if (jitcost.strict && failures.length) throw failures[0];
          abort = reject;
          Promise.resolve(operations[command.op](command)).then(resolve, reject);
        });
        return { result };
      } catch (error) {
        return { error: String(error) + place(error) };
      }
    },
  });
})();
