// `npm run figures` writes the manual's tables and plots from the stored results. With --measure
// NAME..., it first runs those studies again. With --check, it only says what is stale.
import { runPython } from "../../driver/bin/python.mjs";

runPython(new URL("run.py", import.meta.url), process.argv.slice(2));
