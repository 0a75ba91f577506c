"""The GitHub Action's script, with a scripted command in place of jitcost."""

import json
import os
import shutil
from pathlib import Path

import pytest

from helpers.action import run_action
from jitcost.core.paths import ROOT

#: It records its words, writes a review unless the code is negative, and exits with that code.
SCRIPTED = """
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
const words = process.argv.slice(2);
const code = JSON.parse(process.env.CODES)[words[0]];
const out = words.at(-1).replace("--out=", "");
appendFileSync("calls", JSON.stringify(words.slice(0, -1)) + "\\n");
mkdirSync(out);
if (code >= 0) writeFileSync(`${out}/review.md`, `The review of ${words[0]}.\\n`);
process.exit(Math.max(code, 0));
"""


@pytest.fixture
def action(tmp_path):
    scripts = tmp_path / "action/driver/bin"
    scripts.mkdir(parents=True)
    shutil.copy(ROOT / "driver/bin/action.mjs", scripts)
    (scripts / "jitcost.mjs").write_text(SCRIPTED)
    calls = tmp_path / "calls"
    calls.touch()

    def run(inputs, guards=0, matrix=0):
        environment = os.environ | {"CODES": json.dumps({"guards": guards, "matrix": matrix})}
        inputs = {"build": "new/", "parent": "old/"} | inputs
        done = run_action(tmp_path, environment, inputs, tmp_path / "action")
        done.calls = [json.loads(line) for line in calls.read_text().splitlines()]
        return done

    return run


@pytest.mark.parametrize(
    ("inputs", "guards", "matrix", "verdict", "code", "commands"),
    [
        ({}, 0, 0, "pass", 0, 2),
        ({}, 0, 3, "fail", 1, 2),
        ({}, 3, 0, "fail", 1, 1),
        ({}, 125, 0, "cannot tell", 1, 1),
        ({"limits": ""}, 0, 3, "pass", 0, 1),
        ({"cannot-tell": "pass"}, 0, 125, "cannot tell", 0, 2),
        ({"cannot-tell": "pass"}, 0, 128, "error", 1, 2),
        ({}, 0, -1, "error", 1, 2),
    ],
)
def test_the_step_passes_only_on_a_pass(action, inputs, guards, matrix, verdict, code, commands):
    done = action(inputs, guards, matrix)
    assert (done.outputs["verdict"], done.code, len(done.calls)) == (verdict, code, commands)
    assert done.summary.startswith(f"## jitcost: {verdict}\n\n### Guards\n\nThe review of guards.")
    assert Path(done.outputs["review"]).read_text() == done.summary


def test_each_input_arrives_as_one_word(action):
    text = "--my $(touch made) `touch made`; 'build'/"
    lines = {"limits": "all-jit=1\r\n\n index=2", "options": "--flag=-a b\n--cold\n"}
    done = action({"build": text, "waivers": text, "subtests": text, **lines})
    both = [f"--browser={text}", "--against=old/", f"--waivers={text}"]
    limits = ["--fail-above-change=all-jit=1", "--fail-above-change=index=2"]
    of_cost = [*limits, f"--subtests={text}", "--flag=-a b", "--cold"]
    assert done.calls == [["guards", *both], ["matrix", *both, *of_cost]]


@pytest.mark.parametrize(
    "inputs", [{"parent": " "}, {"cannot-tell": "no"}, {"options": "--seed 1"}]
)
def test_a_bad_input_is_named_before_anything_runs(action, inputs):
    done = action(inputs)
    assert (done.code, done.calls) == (2, [])
    assert f"The input {next(iter(inputs))} " in done.log
