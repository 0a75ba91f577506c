#!/usr/bin/env node
import { runPython } from "./python.mjs";

// A pass, a failure and "cannot tell". Codes from ABORT up make `git bisect run` stop.
const VERDICTS = [0, 3, 125];
const ABORT = 128;

const words = process.argv.slice(2);
// jitcost/core/errors.py has the same rule.
const gateOption = words[0] === "guards" ? /^--(against|resume)/ : /^--fail-above-change/;
if (words.some((word) => gateOption.test(word))) {
  // A bisection reads 1 and 2 as a bad commit. jitcost itself avoids them under a gate, so they
  // come from its set-up.
  process.on("exit", (code) => {
    if (!VERDICTS.includes(code) && code < ABORT) process.exitCode = ABORT;
  });
}
runPython(new URL("bootstrap.py", import.meta.url), words);
