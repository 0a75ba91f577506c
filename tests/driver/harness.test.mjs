import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createContext, runInContext } from "node:vm";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const octane = (name) => read(`node_modules/benchmark-octane/lib/octane/${name}.js`);

/**
 * Loads the scripts after the harness, takes the first part through its steps, and returns the
 * first error.
 */
async function exercise(scripts, subtest, iterations, own) {
  const context = createContext({});
  runInContext(read("driver/page/harness.js"), context);
  const load = (source) => runInContext(source, context);
  context.jitcost.host = {
    settle: async () => {},
    enter: () => () => own,
    load,
    read: (source) => source,
  };
  scripts.forEach(load);
  const operations = ["parts", "setup", "run", "teardown"];
  if (context.jitcost.operations.enter) operations.unshift("enter");
  for (const op of operations) {
    const { error } = await context.jitcost.handle({
      op,
      form: "script",
      subtest,
      part: 0,
      iterations,
    });
    if (error) return { context, error };
  }
  return { context };
}

const users = (source) =>
  exercise([read("driver/page/script.js"), read("driver/page/forms.js")], "mine", 5, source);

test("a user's function runs exactly as often as it is asked to", async () => {
  const { context, error } = await users(
    "var calls = 0; const run = () => ++calls; var check = (last) => last === 5;",
  );
  assert.deepEqual([context.calls, error], [5, undefined]);
});

test("an async function is awaited each time", async () => {
  const source = `var calls = 0, busy;
    async function run() { if (busy) throw 1; busy = true; await 0; busy = false; calls++; }`;
  const { context, error } = await users(source);
  assert.deepEqual([context.calls, error], [5, undefined]);
});

test("a failed check is an error", async () => {
  const { error } = await users("function run() {} function check() { return false; }");
  assert.match(error, /check\(\) returned false/);
});

test("a check that returns null has failed, and a Benchmark needs runIteration", async () => {
  const source = "const run = () => null, check = (found) => found && found.sum;";
  assert.match((await users(source)).error, /returned null/);
  assert.match((await users("class Benchmark { run() {} }")).error, /no runIteration/);
});

test("a Benchmark class is driven as JetStream drives it", async () => {
  const source = `var log = []; class Benchmark {
    async init() { await 0; log.push("init"); }
    async prepareForNextIteration() { await 0; log.push("+"); }
    runIteration(at) { log.push(at); }
    validate(count) { throw new Error(log.join("") + " of " + count); }
  }`;
  assert.match((await users(source)).error, /init\+0\+1\+2\+3\+4 of 5/);
});

test("a script with no entry point is evaluated in each call, with fresh bindings", async () => {
  const { context, error } = await users(
    "const step = 1; globalThis.loads = (globalThis.loads || 0) + step;",
  );
  assert.deepEqual([context.loads, error], [6, undefined]);
});

test("Octane's own result check is reached even after one iteration", async () => {
  const run = (source) =>
    exercise([octane("base"), source, read("driver/page/octane.js")], "NavierStokes", 1);
  const source = octane("navier-stokes");
  assert.equal((await run(source)).error, undefined);
  assert.match((await run(source.replace("!=77", "!=78"))).error, /checksum/);
});
