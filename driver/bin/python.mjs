// Finds a Python that is new enough and runs a script in it, in place of this process.
import { spawn, spawnSync } from "node:child_process";
import { constants } from "node:os";
import { fileURLToPath } from "node:url";

const CANDIDATES = ["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python"];
const PROBE = "import sys; sys.version_info >= (3, 11) and print(sys.executable)";

/** @returns {string | undefined} the interpreter's own path, past any shim */
function findPython() {
  const chosen = process.env.JITCOST_PYTHON;
  for (const name of chosen ? [chosen] : CANDIDATES) {
    const { stdout, error } = spawnSync(name, ["-I", "-S", "-c", PROBE], { encoding: "utf8" });
    if (error && "code" in error && error.code === "EMFILE") {
      console.error("error: too many files are open to start Python. Raise the limit with ulimit -n.");
      process.exit(2);
    }
    const path = stdout?.trim();
    if (path) return path;
  }
  return undefined;
}

/**
 * @param {URL} script
 * @param {string[]} args
 */
export function runPython(script, args) {
  const python = findPython();
  if (!python) {
    console.error("error: jitcost needs Python 3.11 or later. Install it, or set JITCOST_PYTHON to its path.");
    process.exit(2);
  }
  // `npm run` moves to the package's folder; relative paths belong to where the user typed the command.
  const ownScript = process.env.npm_package_json === fileURLToPath(new URL("../../package.json", import.meta.url));
  const cwd = (ownScript && process.env.INIT_CWD) || process.cwd();
  const child = spawn(python, ["-I", "-B", fileURLToPath(script), ...args], {
    cwd,
    stdio: "inherit",
    env: { ...process.env, JITCOST_NODE: process.execPath, JITCOST_VIA_NPM: ownScript ? "1" : "" },
  });
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
    process.on(signal, () => child.kill(signal));
  }
  child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
}
