#!/usr/bin/env node
import { runPython } from "./python.mjs";

const words = process.argv.slice(2);
// A bisection reads 1 and 2 as a bad commit. jitcost itself avoids them under a gate, so they come from its set-up.
const gate = words[0] === "guards" ? /^--(against|resume)/ : /^--fail-above-change/;
if (words.some((word) => gate.test(word))) {
  process.on("exit", (code) => {
    if (![0, 3, 125].includes(code) && code < 128) process.exitCode = 128;
  });
}
runPython(new URL("bootstrap.py", import.meta.url), words);
