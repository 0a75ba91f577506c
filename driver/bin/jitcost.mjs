#!/usr/bin/env node
import { runPython } from "./python.mjs";

runPython(new URL("bootstrap.py", import.meta.url), process.argv.slice(2));
