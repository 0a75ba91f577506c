// The harness in Node: one command on each line of stdin, and one marked answer on stdout.
// Workloads run as classic scripts in the global scope, as they do in a page.
const fs = require("fs");
const { createRequire, syncBuiltinESMExports } = require("module");
const { resolve } = require("path");
const { createInterface } = require("readline");
const { fileURLToPath, pathToFileURL } = require("url");
const vm = require("vm");
const threads = require("worker_threads");

const importModuleDynamically = vm.constants && vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER;

/** @param {string} filename */
function load(filename) {
  vm.runInThisContext(fs.readFileSync(filename, "utf8"), { filename, importModuleDynamically });
}

/** @param {unknown} file a path or a file: URL */
function pathOf(file) {
  const text = String(file);
  return text.startsWith("file:") ? fileURLToPath(text) : text;
}

/**
 * From now on, notes every file that is read, and every Worker. A relative path starts at `folder`.
 * @param {string} folder
 */
function watch(folder) {
  /**
   * Notes the file that a call names first, and returns the arguments with its whole path.
   * @param {any[]} given
   */
  function noted([file, ...rest]) {
    if (typeof file !== "string" && !(file instanceof URL)) return [file, ...rest];
    const path = resolve(folder, pathOf(file));
    if (!jitcost.used.files.includes(path)) jitcost.used.files.push(path);
    return [path, ...rest];
  }
  /** @type {[any, string][]} */
  const readers = [
    [fs, "readFileSync"],
    [fs, "readFile"],
    [fs, "createReadStream"],
    [fs.promises, "readFile"],
  ];
  for (const [owner, name] of readers) {
    owner[name] = new Proxy(owner[name], {
      apply: (read, self, given) => read.apply(self, noted(given)),
    });
  }
  threads.Worker = new Proxy(threads.Worker, {
    construct(Worker, given, newTarget) {
      jitcost.used.workers++;
      const [, options] = given;
      const namesFile = !(options && options.eval);
      return Reflect.construct(Worker, namesFile ? noted(given) : given, newTarget);
    },
  });
  syncBuiltinESMExports();
}

/**
 * Returns a realm that has the functions of a shell, and none of Node's.
 * @returns {Realm}
 */
function realm() {
  const context = vm.createContext(vm.constants && vm.constants.DONT_CONTEXTIFY);
  /** @param {string} source @param {string} [filename] */
  function evaluate(source, filename) {
    vm.runInContext(source, context, { filename, importModuleDynamically });
  }
  const global = vm.runInContext("globalThis", context);
  /** @param {string} file @param {string} [kind] */
  function read(file, kind) {
    if (kind === "binary") return new global.Uint8Array(fs.readFileSync(file)).buffer;
    return fs.readFileSync(file, "utf8");
  }
  /** @param {string} file */
  const loadInRealm = (file) => evaluate(read(file), file);
  Object.assign(global, { print: console.log, read, load: loadInRealm });
  return { global, evaluate, load: loadInRealm };
}

// Octane's zlib looks for a shell's functions.
Object.assign(globalThis, { print: console.log, read: fs.readFileSync });
load(`${__dirname}/harness.js`);
jitcost.host = {
  load,
  include: load,
  realm,
  settle: () => new Promise((done) => setTimeout(done, 1)),
  enter({ folder, file }) {
    const __filename = resolve(folder, file);
    Object.assign(globalThis, {
      require: createRequire(__filename),
      __filename,
      __dirname: folder,
    });
    watch(folder);
    return (name) => resolve(folder, pathOf(name));
  },
  read: (file) => fs.readFileSync(file, "utf8"),
  bytes: (file) => new Uint8Array(fs.readFileSync(file)),
  import: (file) => import(pathToFileURL(file).href),
};
process.on("unhandledRejection", jitcost.rejected);
process.on("uncaughtException", jitcost.fail);
jitcost.strict = true;
jitcost.operations.options = () => process.execArgv;
jitcost.operations.build = () => ({
  debug: process.features.debug,
  asan: Boolean(Number(Object(process.config.variables).asan)),
});

createInterface({ input: process.stdin }).on("line", async (line) => {
  const reply = await jitcost.handle(JSON.parse(line));
  process.stdout.write(`\njitcost:${JSON.stringify(reply)}\n`);
});
