// Prints the tests of a JetStream checkout as JSON, as its own driver declares them. No test is
// run. The arguments are the checkout, and the folder in which its compressed files will stand
// inflated.
const fs = require("fs");
const { join, normalize } = require("path");
const vm = require("vm");

const [root, inflated] = process.argv.slice(2);

/**
 * Loads JetStream's driver, and returns a function that evaluates source in its scope.
 * @param {boolean} isInBrowser
 * @returns {(source: string) => any}
 */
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

/**
 * Returns a file's address for a page, which asks for it by its plain name.
 * @param {string} file
 */
const urlOf = (file) => encodeURI(`/${normalize(file).replace(/\.z$/, "")}`);

/**
 * Returns a file's path for a shell.
 * @param {string} file
 */
function pathOf(file) {
  return file.endsWith(".z") ? join(inflated, file.slice(0, -".z".length)) : join(root, file);
}

/**
 * Returns the benchmarks of a group, or else the test itself.
 * @param {any} test
 * @returns {any[]}
 */
const benchmarksOf = (test) => test.benchmarks || [test];

/**
 * Returns the JetStreamScripts of one benchmark.
 * @param {(source: string) => any} driver
 * @param {string} name
 * @param {(file: string) => string} address
 */
function scriptsOf(driver, name, address) {
  /** @type {any[]} */
  const benchmarks = driver("BENCHMARKS").flatMap(benchmarksOf);
  const benchmark = benchmarks.find((candidate) => candidate.name === name);
  const preloads = benchmark.preloadEntries.map((/** @type {string[]} */ [name, resource]) => ({
    name,
    resource,
    // The driver pastes this between quotes.
    blobURLOrPath: JSON.stringify(address(resource)).slice(1, -1),
  }));
  const ShellScripts = driver("ShellScripts");
  const scripts = new ShellScripts(preloads);
  if (benchmark._deterministicRandom) scripts.addDeterministicRandom();
  if (benchmark._exposeBrowserTest) scripts.addBrowserTest();
  if (benchmark.prerunCode) scripts.add(benchmark.prerunCode);
  return { prelude: scripts.scripts, files: benchmark.files.map(address) };
}

const inBrowser = driverFor(true);
const inShell = driverFor(false);

/** @param {any} benchmark @returns {JetStreamPart} */
const partOf = (benchmark) => ({
  name: benchmark.name,
  options: benchmark.benchmarkArguments,
  iterations: benchmark.iterations,
  inTwoSteps: benchmark.runnerCode.includes("buildStdlib"),
  browser: scriptsOf(inBrowser, benchmark.name, urlOf),
  shell: scriptsOf(inShell, benchmark.name, pathOf),
});

/** @param {any} benchmark */
const hasIterations = (benchmark) => /runIteration|buildStdlib/.test(benchmark.runnerCode);

/**
 * Returns a _Test of driver/jitcost/workloads/jetstream.py.
 * @param {any} test
 */
function describe(test) {
  const benchmarks = benchmarksOf(test);
  const preloaded = test.preloadEntries.map((/** @type {string[]} */ [, file]) => file);
  return {
    name: test.name,
    tags: [...test.tags],
    files: [...test.files, ...preloaded].map(normalize),
    has_iterations: benchmarks.every(hasIterations),
    parts: benchmarks.map(partOf),
  };
}

console.log(JSON.stringify(inShell("BENCHMARKS").map(describe)));
