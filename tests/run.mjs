// `npm test`. Arguments go to pytest, and skip the linters.
import { runPython } from "../driver/bin/python.mjs";

runPython(new URL("run.py", import.meta.url), process.argv.slice(2));
