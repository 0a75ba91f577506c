/* exported ShellScripts, BENCHMARKS */
/* global isInBrowser */
class ShellScripts {
  constructor(preloads) {
    const entries = preloads.map(({ name, blobURLOrPath }) => `${name}: "${blobURLOrPath}"`);
    this.scripts = [`globalThis.JetStream = { preload: { ${entries} } };`];
  }
  add(source) {
    this.scripts.push(source);
  }
  addDeterministicRandom() {
    this.add(
      "let drawn = 0; Math.random = () => drawn++; Math.random.__resetSeed = () => (drawn = 0);",
    );
  }
}

function test(name, files, more = {}) {
  return {
    name,
    files,
    tags: new Set(["default"]),
    iterations: 4,
    benchmarkArguments: { iterationCount: 4, name },
    preloadEntries: [],
    runnerCode: "benchmark.runIteration(i)",
    get prerunCode() {
      const reading = isInBrowser ? "(await fetch(address)).text()" : "read(address)";
      return `JetStream.getString = async (address) => ${reading};`;
    },
    ...more,
  };
}

const BENCHMARKS = [
  test("Good", ["./chase.js"]),
  test("Bad", ["./chase.js"]),
  test("Gone", ["./gone.js"]),
  test("Threads", ["./workers.js"], { tags: new Set(["default", "workertests"]) }),
  test("Group", ["./seeded.js"], {
    preloadEntries: [["words", "./words.txt.z"]],
    benchmarks: ["first", "UniPoker"].map((name) =>
      test(name, ["./seeded.js"], {
        _deterministicRandom: true,
        preloadEntries: [["words", "./words.txt.z"]],
      }),
    ),
  }),
];
