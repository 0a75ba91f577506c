// The logic of action.yml: runs guards and the cost gate on two builds, and writes the job summary.
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const JITCOST = fileURLToPath(new URL("jitcost.mjs", import.meta.url));
/** @type {Map<number | null, string>} Any other exit code is an error. */
const VERDICTS = new Map([
  [0, "pass"],
  [3, "fail"],
  [125, "cannot tell"],
]);
const EXIT_BAD_INPUT = 2;

/** @typedef {{ verdict: string, review: string }} Outcome */

/**
 * @param {string} cause
 * @returns {never}
 */
function refuse(cause) {
  console.log(`::error title=jitcost::${cause}`);
  process.exit(EXIT_BAD_INPUT);
}

/** @param {string} name */
function runnersPath(name) {
  return process.env[name] || refuse(`${name} is not set. Run this script through action.yml.`);
}

/** @param {string} name */
function input(name) {
  return (process.env[`INPUT_${name.toUpperCase().replace("-", "_")}`] ?? "").trim();
}

/** @param {string} name */
function linesOf(name) {
  const lines = input(name).split("\n");
  return lines.map((line) => line.trim()).filter(Boolean);
}

/**
 * Returns the options of the same names as those inputs, for the inputs that are given.
 * @param {string[]} names
 */
function asOptions(names) {
  return names.filter(input).map((name) => `--${name}=${input(name)}`);
}

function checkInputs() {
  for (const name of ["build", "parent"]) {
    if (!input(name)) {
      refuse(`The input ${name} is empty. Give a path that contains a slash, or a version.`);
    }
  }
  if (!["fail", "pass"].includes(input("cannot-tell"))) {
    refuse("The input cannot-tell must be fail or pass.");
  }
  if (!linesOf("options").every((line) => /^--[a-z-]+(=|$)/.test(line))) {
    refuse("The input options takes one option per line, written as --name=value.");
  }
}

/**
 * Runs a command of jitcost on both builds. Without a review there is no verdict.
 * @param {string} command
 * @param {string[]} options
 * @param {string} out
 * @returns {Outcome}
 */
function judge(command, options, out) {
  const builds = [`--browser=${input("build")}`, `--against=${input("parent")}`];
  const words = [command, ...builds, ...asOptions(["waivers"]), ...options, `--out=${out}`];
  // The output can quote a workload, whose lines are not to be read as commands to the runner.
  const token = randomUUID();
  console.log(`::stop-commands::${token}`);
  const { status } = spawnSync(process.execPath, [JITCOST, ...words], { stdio: "inherit" });
  console.log(`\n::${token}::`);
  const verdict = VERDICTS.get(status);
  const review = join(out, "review.md");
  if (verdict && existsSync(review)) return { verdict, review: readFileSync(review, "utf8") };
  const cause = `\`${command}\` gave no verdict (exit code ${status}). See the log for the cause.`;
  return { verdict: "error", review: `**jitcost: error.** ${cause}\n` };
}

/**
 * Runs the cost gate. It checks the guards too, so it runs only if the guards check has passed.
 * @param {Outcome} ofGuards
 * @param {string} out
 * @returns {Outcome}
 */
function judgeCost(ofGuards, out) {
  const limits = linesOf("limits").map((limit) => `--fail-above-change=${limit}`);
  if (ofGuards.verdict !== "pass") {
    return { verdict: ofGuards.verdict, review: "Not measured: the guards check did not pass.\n" };
  }
  if (!limits.length) return { verdict: "pass", review: "Not measured: no limits were set.\n" };
  const work = asOptions(["workload", "subtests", "budget"]);
  return judge("matrix", [...limits, ...work, ...linesOf("options")], out);
}

checkInputs();
const summaryFile = runnersPath("GITHUB_STEP_SUMMARY");
const outputFile = runnersPath("GITHUB_OUTPUT");
const results = mkdtempSync(join(runnersPath("RUNNER_TEMP"), "jitcost-"));

const guards = judge("guards", [], join(results, "guards"));
const { verdict, review: ofCost } = judgeCost(guards, join(results, "cost"));

const summary = [`## jitcost: ${verdict}\n`, "### Guards\n", guards.review, "### Cost\n", ofCost];
const review = join(results, "review.md");
writeFileSync(review, summary.join("\n"));
appendFileSync(summaryFile, readFileSync(review));
appendFileSync(outputFile, `verdict=${verdict}\nreview=${review}\nresults=${results}\n`);

if (verdict !== "pass") {
  const isLetThrough = verdict === "cannot tell" && input("cannot-tell") === "pass";
  const level = isLetThrough ? "warning" : "error";
  console.log(`::${level} title=jitcost::The verdict is "${verdict}". See the job summary.`);
  process.exitCode = isLetThrough ? 0 : 1;
}
