"""What a release promises: its flags and its JSON keys.

To record them, run `python tests/helpers/interface.py CHECKOUT FILE` in the environment of the checks.
"""

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

_SOURCES = ("driver", "jit-asm", "analysis", "seccomp")
COMMANDS = ["matrix", "doctor", "asm", "report", "compare", "micro", "exec", "specctl"]
COMMANDS += [
    "explain",
    "guards",
    "simulate",
    "guest",
    "fleet start",
    "fleet status",
    "fleet collect",
]
_STUDY = Path(__file__).parents[1] / "analysis/fixtures/format-1"
DOCUMENTS = {
    "report": ["report", _STUDY, "--out", "report"],
    "explanation": ["report", _STUDY.with_name("explanation-2"), "--out", "explanation"],
    "compare": ["compare", _STUDY, _STUDY, "times.json", "--published"],
    "doctor": ["doctor", "--browser", "spidermonkey"],
    "dry run": ["matrix", "--browser", "node", "--arms", "none", "--dry-run"],
    "asm": [
        "asm",
        "--browser",
        "spidermonkey",
        "--arms",
        "index",
        "--subtests",
        "Crypto",
        "--dynamic",
        "--samples",
        9,
    ],
}
#: Their keys are data: they differ between machines or runs.
_OPEN = {
    "at",
    "uses",
    "by_tier",
    "vulnerabilities",
    "hottest",
    "growth_pct",
    "wanted",
    "observed",
    "unavailable",
}
#: These are null, or empty, on some machines.
_OPTIONAL = {"effect", "boot_ladder", "l1d", "l1i", "l2", "l3", "coverage"}


def _run(root, folder, *arguments):
    variables = {"PYTHONPATH": os.pathsep.join(str(root / each) for each in _SOURCES)}
    variables |= {"COLUMNS": "400", "JITCOST_LOCK": str(folder)[-60:]}
    command = [sys.executable, "-m", "jitcost", *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True)


def flags(run, command):
    """Those that begin a line of the help, and so are not merely mentioned."""
    lines = re.findall(r"^\W*?(-.*?)(?:   |$)", run(*command.split(), "--help"), re.M)
    return sorted(
        {flag for line in lines for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]*", line)[:1]}
    )


def _paths(value, path):
    if isinstance(value, list):
        return {found for each in value for found in _paths(each, path)}
    if not isinstance(value, dict):
        return {path}
    opened = path.rpartition(".")[2] in _OPEN
    kept = {key: each for key, each in value.items() if key not in _OPTIONAL}
    return {path}.union(
        *(_paths(each, f"{path}.{'*' if opened else key}") for key, each in kept.items())
    )


def keys(run, document, folder):
    (folder / "times.json").write_text('{"results": [{"times": [1, 2]}]}')
    found = _paths(json.loads(run(*DOCUMENTS[document], "--json")), "")
    return sorted(path for path in found if not path.endswith("*"))


if __name__ == "__main__":
    checkout, record = (Path(word).absolute() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        run = functools.partial(_run, checkout, scratch)
        promised = {
            "flags": {command: flags(run, command) for command in COMMANDS},
            "keys": {document: keys(run, document, Path(scratch)) for document in DOCUMENTS},
        }
    record.write_text(json.dumps(promised, indent=1) + "\n")
