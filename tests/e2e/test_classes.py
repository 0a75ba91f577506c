"""The classes of sequence in live x86-64 code."""

import json

import jitstats

EVERY_CLASS = """
const numbers = Array.from({ length: 99 }, (_, i) => i);
const things = [{ a: 1 }, { b: 2, a: "two" }, { c: 3, a: [] }];
const texts = ["abcdefgh", "ijklmnop"];
const halve = (number) => { with ({}) return number * 0.5; };
function run() {
  let sum = Date.UTC(2000, numbers[1]);
  for (let i = 0; i < 9999; i++) {
    sum += numbers[i % 99] + texts[i & 1].charCodeAt(i & 7) + !things[i % 3].a;
  }
  return halve(sum + 0.3);
}
"""


def test_each_mitigation_alone_produces_only_its_own_class(cli):
    arms = {
        "none": [],
        "index": ["index"],
        "object": ["object"],
        "string": ["string"],
        "value": ["value"],
        "jit-to-cxx": ["lfence"],
    }
    options = (
        "--arms",
        ",".join(arms),
        "--workload",
        cli.write("every.js", EVERY_CLASS),
        "--out",
        "out",
    )
    captures = {
        each["arm"]: each
        for each in cli.json("asm", "--browser", "spidermonkey", *options)["captures"]
    }
    assert {name: capture["mitigations"] for name, capture in captures.items()} == arms
    assert [name for name, capture in captures.items() if capture["lfence"]] == ["jit-to-cxx"]
    assert not any(count for name, count in captures["none"]["classes"].items() if name != "other")
    idioms = jitstats.load(cli.folder / "out").sites["idiom"]
    assert "jit-to-cxx" in cli.run("compare", "out", "out").stdout
    assert "has only machine code" in cli.refuses("report", "out", "--fail-above", "index=1")
    assert (idioms != "index, masked with and").sum() == sum(
        capture["cmov"] for capture in captures.values()
    )


def test_firefox_s_code_has_every_class_and_is_stepped_through(cli):
    options = (
        "--workload",
        cli.write("every.js", EVERY_CLASS),
        "--step",
        "--samples",
        6,
        "--out",
        "out",
    )
    none, mitigated = cli.json("asm", "--browser", "firefox@157", *options)["captures"]
    assert (none["mitigations"], mitigated["mitigations"]) == (
        [],
        ["index", "object", "string", "value", "lfence"],
    )
    rates = [
        each["dynamic"]["per_1000"]["classes"]["index"]["estimate"] for each in (none, mitigated)
    ]
    assert rates[1] > 1 > rates[0] == 0
    assert cli.json("asm", "out/captures/all-jit/every.jitdump")["classes"] == mitigated["classes"]
    assert json.loads((cli.folder / "out/manifest.json").read_text())["protocol"] == "capture"
