"""The GitHub Action: its script on real builds, and its YAML under actionlint."""

import subprocess
from pathlib import Path

from helpers.action import ACTION, DEFAULTS, run_action
from jitcost.core.paths import ROOT
from jitcost.setup import conda


def test_the_job_summary_has_the_review_of_real_builds(cli):
    cli.write("waivers.toml", "")
    builds = {"build": "spidermonkey@102", "parent": "spidermonkey@102"}
    done = run_action(cli.folder, cli.env, builds | {"waivers": "waivers.toml", "limits": ""})
    assert (done.code, done.outputs["verdict"]) == (0, "pass"), done.log
    assert "**jitcost: pass.** No guard of all-jit was lost." in done.summary
    assert Path(done.outputs["results"], "guards/report.html").exists()


def steps_as_a_workflow():
    """actionlint reads only the inputs and outputs of an action, and the steps of a workflow."""
    inputs = ", ".join(f"{name}: {{type: string}}" for name in DEFAULTS)
    head = f"on: {{workflow_call: {{inputs: {{{inputs}}}}}}}\njobs:\n job:\n"
    return f"{head}  runs-on: ubuntu-latest\n{ACTION[ACTION.index('  steps:') :]}"


def complaints(project, example):
    files = {
        ".git/HEAD": "",
        ".github/workflows/example.yml": example,
        ".github/workflows/steps.yml": steps_as_a_workflow(),
        "jitcost/action.yml": ACTION,
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    actionlint = conda.ensure("actionlint", "1.7") / "bin/actionlint"
    done = subprocess.run([actionlint], cwd=project, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_actionlint_accepts_the_action_and_the_example(tmp_path):
    example = (ROOT / "docs/workflow.yml").read_text()
    assert complaints(tmp_path, example) == ""
    assert 'input "limit" is not defined' in complaints(
        tmp_path, example.replace("limits", "limit")
    )
