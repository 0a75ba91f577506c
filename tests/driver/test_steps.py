"""Code that is rewritten to count its steps has to mean what it meant."""

import json
import subprocess

from jitcost.core.paths import NODE
from jitcost.setup import node_modules

#: Each script's value and its steps, which are calls, turns of loops and visits to a loop's head.
SCRIPTS = {
    "(function () { 'use strict'\n return this; })() === undefined": (True, 1),
    "((a) => ({ a }))(1).a": (1, 1),
    "((a) => (b) => a + b)(1)(2)": (3, 2),
    "let n = 0; outer: for (const a of [1, 2]) for (;;) { n += a; continue outer; } n": (3, 5),
    "let n = 0; if (n) while (n) n--; else do n++; while (n < 2); n": (2, 4),
    "let n = 0; while(n<1)n++;while(n<2)n++\nn": (2, 6),
    "new (class { x = () => 1; get y() { return 2; } })().y": (2, 1),
    "(function () { const local = 4; return eval('local'); })()": (4, 1),
    "(function () { 'use asm'; function f() { return 5; } return f; })()()": (5, 0),
}
RUNNER = """const results = JSON.parse(require("fs").readFileSync(0)).map((text) => {
  let steps = 0;
  return [require("vm").runInNewContext(text, { jitcostStep: () => steps++ }), steps];
});
console.log(JSON.stringify(results));"""


def rewritten(texts, *, is_html=False):
    given = [{"text": text, "is_html": is_html} for text in texts]
    return node_modules.run_tool("steps.cjs", ["acorn"], given=given)["texts"]


def test_scripts_keep_their_values_and_count_their_steps():
    printed = subprocess.check_output(
        [NODE, "-e", RUNNER], input=json.dumps(rewritten(SCRIPTS)), text=True
    )
    assert dict(zip(SCRIPTS, map(tuple, json.loads(printed)), strict=True)) == SCRIPTS


def test_in_a_page_only_the_scripts_change():
    rest = """<p>() => 1</p><script type="importmap">{"imports": {}}</script>
        <script>not a script</script>"""
    (page,) = rewritten(
        [f"<script type=module>export const f = () => 1;</script>{rest}"], is_html=True
    )
    assert page.endswith(rest)
    assert page.count("jitcostStep(") == 1
