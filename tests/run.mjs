// `npm test`, and with --fast, `npm run test:fast`. Other arguments go to pytest, and skip the
// linters.
import { runPython } from "../driver/bin/python.mjs";

runPython(new URL("run.py", import.meta.url), process.argv.slice(2));
