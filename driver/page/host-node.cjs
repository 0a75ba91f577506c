// The harness in Node: one command on each line of stdin, and one marked answer on stdout.
// Workloads run as classic scripts in the global scope, as they do in a page.
const { readFileSync } = require("fs");
const { createInterface } = require("readline");
const { runInThisContext } = require("vm");

/** @param {string} filename */
const load = (filename) => void runInThisContext(readFileSync(filename, "utf8"), { filename });

// Octane's zlib looks for a shell's functions.
Object.assign(globalThis, { print: console.log, read: readFileSync });
load(`${__dirname}/harness.js`);
jitcost.host = { load, settle: () => new Promise((done) => setTimeout(done, 1)) };
process.on("unhandledRejection", (reason) => {
  if (!jitcost.rejected) throw reason;
  jitcost.rejected(reason);
});
jitcost.operations.options = () => process.execArgv;

createInterface({ input: process.stdin }).on("line", async (line) => {
  const reply = await jitcost.handle(JSON.parse(line));
  process.stdout.write(`\njitcost:${JSON.stringify(reply)}\n`);
});
