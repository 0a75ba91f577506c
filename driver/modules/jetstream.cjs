// Prints the tests of a JetStream checkout as JSON, as its own driver declares them. No test is run.
// The arguments are the checkout, and the folder in which its compressed files will stand inflated.
const fs = require("fs");
const { join, normalize } = require("path");
const vm = require("vm");

const [root, inflated] = process.argv.slice(2);

/** @param {boolean} isInBrowser @returns {(source: string) => any} evaluation in the scope of the driver */
function driverFor(isInBrowser) {
  const context = vm.createContext({
    isInBrowser,
    isD8: false,
    isSpiderMonkey: false,
    document: {},
    JetStreamParamsSource: new Map([["prefetchResources", "false"]]),
  });
  for (const file of ["utils/params.js", "JetStreamDriver.js"]) {
    vm.runInContext(fs.readFileSync(join(root, file), "utf8"), context, file);
  }
  return (source) => vm.runInContext(source, context);
}

/** A page asks the server for a file by its plain name. @param {string} file */
const url = (file) => encodeURI(`/${normalize(file).replace(/\.z$/, "")}`);
/** @param {string} file */
const path = (file) => (file.endsWith(".z") ? join(inflated, file.slice(0, -2)) : join(root, file));

/** @param {(source: string) => any} driver @param {string} name @param {(file: string) => string} address */
function scriptsOf(driver, name, address) {
  const every = driver("BENCHMARKS").flatMap((/** @type {any} */ test) => test.benchmarks || [test]);
  const benchmark = every.find((/** @type {any} */ each) => each.name === name);
  const preloads = benchmark.preloadEntries.map((/** @type {string[]} */ [name, resource]) => ({
    name,
    resource,
    // The driver pastes this between quotes.
    blobURLOrPath: JSON.stringify(address(resource)).slice(1, -1),
  }));
  const scripts = new (driver("ShellScripts"))(preloads);
  if (benchmark._deterministicRandom) scripts.addDeterministicRandom();
  if (benchmark._exposeBrowserTest) scripts.addBrowserTest();
  if (benchmark.prerunCode) scripts.add(benchmark.prerunCode);
  return { prelude: scripts.scripts, files: benchmark.files.map(address) };
}

const [inBrowser, inShell] = [driverFor(true), driverFor(false)];

/** @param {any} benchmark @returns {JetStreamPart} */
const partOf = (benchmark) => ({
  name: benchmark.name,
  options: benchmark.benchmarkArguments,
  iterations: benchmark.iterations,
  inTwoSteps: benchmark.runnerCode.includes("buildStdlib"),
  browser: scriptsOf(inBrowser, benchmark.name, url),
  shell: scriptsOf(inShell, benchmark.name, path),
});

/** @param {any} test */
function describe(test) {
  /** @type {any[]} */
  const benchmarks = test.benchmarks || [test];
  const preloaded = test.preloadEntries.map((/** @type {string[]} */ [, file]) => file);
  return {
    name: test.name,
    tags: [...test.tags],
    files: [...test.files, ...preloaded].map(normalize),
    has_iterations: benchmarks.every((each) => /runIteration|buildStdlib/.test(each.runnerCode)),
    parts: benchmarks.map(partOf),
  };
}

console.log(JSON.stringify(inShell("BENCHMARKS").map(describe)));
