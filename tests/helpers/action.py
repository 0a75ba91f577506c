"""Runs the step of action.yml as GitHub's runner does."""

import re
import subprocess
from types import SimpleNamespace

from jitcost.core.paths import ROOT

ACTION = (ROOT / "action.yml").read_text()
_INPUT = r"^  ([\w-]+):\n    description: .*\n    (?:required: true|default: \"?(.*?)\"?)$"
DEFAULTS = dict(re.findall(_INPUT, ACTION, re.M))


def run_action(folder, environment, inputs, action_path=ROOT):
    """Returns the step's exit code, log, summary and outputs."""
    values = DEFAULTS | inputs
    mapping = re.findall(r"(\w+): \$\{\{ inputs\.([\w-]+) \}\}", ACTION)
    summary = folder / "summary.md"
    outputs = folder / "outputs"
    summary.touch()
    outputs.touch()
    variables = {
        **environment,
        **{variable: values[name] for variable, name in mapping},
        "GITHUB_ACTION_PATH": str(action_path),
        "GITHUB_STEP_SUMMARY": str(summary),
        "GITHUB_OUTPUT": str(outputs),
        "RUNNER_TEMP": str(folder),
    }
    [script] = re.findall(r"^ +run: (.*)", ACTION, re.M)
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env=variables,
        text=True,
        capture_output=True,
    )
    return SimpleNamespace(
        code=done.returncode,
        log=done.stdout + done.stderr,
        summary=summary.read_text(),
        outputs=dict(line.split("=", 1) for line in outputs.read_text().splitlines()),
    )
