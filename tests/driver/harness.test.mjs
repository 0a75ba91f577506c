import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createContext, runInContext } from "node:vm";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const octane = (name) => read(`node_modules/benchmark-octane/lib/octane/${name}.js`);

/** Loads the scripts after the harness, takes the first part through its steps, and returns the first error. */
async function exercise(scripts, subtest, iterations) {
  const context = createContext({});
  for (const script of [read("driver/page/harness.js"), ...scripts]) runInContext(script, context);
  context.jitcost.host = { settle: async () => {} };
  for (const op of ["parts", "setup", "run", "teardown"]) {
    const { error } = await context.jitcost.handle({ op, subtest, part: 0, iterations });
    if (error) return { context, error };
  }
  return { context };
}

const users = (source) => exercise([source, read("driver/page/script.js")], "mine", 5);

test("a user's function runs exactly as often as it is asked to", async () => {
  const { context, error } = await users("var calls = 0; const run = () => ++calls; var check = (last) => last === 5;");
  assert.deepEqual([context.calls, error], [5, undefined]);
});

test("an async function is awaited each time", async () => {
  const source = "var calls = 0, busy; async function run() { if (busy) throw 1; busy = true; await 0; busy = false; calls++; }";
  const { context, error } = await users(source);
  assert.deepEqual([context.calls, error], [5, undefined]);
});

test("a failed check and a missing run() are errors", async () => {
  assert.match((await users("function run() {} function check() { return false; }")).error, /check\(\) returned false/);
  assert.match((await users("function go() {}")).error, /no global function run/);
});

test("Octane's own result check is reached even after one iteration", async () => {
  const run = (source) => exercise([octane("base"), source, read("driver/page/octane.js")], "NavierStokes", 1);
  const source = octane("navier-stokes");
  assert.equal((await run(source)).error, undefined);
  assert.match((await run(source.replace("!=77", "!=78"))).error, /checksum/);
});
