// Finds a Python that is new enough and runs a script in it, in place of this process.
import { spawn, spawnSync } from "node:child_process";
import { constants } from "node:os";
import { fileURLToPath } from "node:url";

const CANDIDATES = ["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python"];
const PROBE = "import sys; sys.version_info >= (3, 11) and print(sys.executable)";
const PACKAGE = fileURLToPath(new URL("../../package.json", import.meta.url));
const EXIT_BAD_INPUT = 2;
// A shell reports an end by a signal as this plus the signal's number.
const EXIT_BY_SIGNAL = 128;

/**
 * Ends the process with an error for the user.
 * @param {string} message
 * @returns {never}
 */
function refuse(message) {
  console.error(`error: ${message}`);
  process.exit(EXIT_BAD_INPUT);
}

/** @returns {string} the interpreter's own path, past any shim */
function findPython() {
  const chosen = process.env.JITCOST_PYTHON;
  for (const name of chosen ? [chosen] : CANDIDATES) {
    const { stdout, error } = spawnSync(name, ["-I", "-S", "-c", PROBE], { encoding: "utf8" });
    if (error && "code" in error && error.code === "EMFILE") {
      refuse("too many files are open to start Python. Raise the limit with ulimit -n.");
    }
    const path = stdout?.trim();
    if (path) return path;
  }
  refuse("jitcost needs Python 3.11 or later. Install it, or set JITCOST_PYTHON to its path.");
}

/**
 * Runs the script, passes signals on to it, and exits as it does.
 * @param {URL} script
 * @param {string[]} args
 */
export function runPython(script, args) {
  // `npm run` moves to the package's folder. Relative paths belong to where the user typed.
  const viaNpm = process.env.npm_package_json === PACKAGE;
  const typedIn = viaNpm ? process.env.INIT_CWD : undefined;
  const child = spawn(findPython(), ["-I", "-B", fileURLToPath(script), ...args], {
    cwd: typedIn || process.cwd(),
    stdio: "inherit",
    env: { ...process.env, JITCOST_NODE: process.execPath, JITCOST_VIA_NPM: viaNpm ? "1" : "" },
  });
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
    process.on(signal, () => child.kill(signal));
  }
  child.on("exit", (code, signal) => {
    process.exit(signal ? EXIT_BY_SIGNAL + constants.signals[signal] : code);
  });
}
