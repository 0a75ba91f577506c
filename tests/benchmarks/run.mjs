// `npm run bench`. With --help, it lists the benchmarks.
import { runPython } from "../../driver/bin/python.mjs";

runPython(new URL("run.py", import.meta.url), process.argv.slice(2));
