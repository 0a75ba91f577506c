import json
import shutil
import socket
from types import SimpleNamespace

import pytest

import jitstats
from helpers.cli import by_name
from jitcost.engines.firefox import locate

SPECTRE = "javascript.options.spectre."
SWITCHES = ["index_masking", "object_mitigations", "string_mitigations", "value_masking", "jit_to_cxx_calls"]
SHORT = ("--browser", "firefox@157", "--subtests", "Crypto", "--rounds", 1)
#: A marker of the user's own, a pref with no default, an ordinary one, and one that Firefox writes as it starts.
EVERYDAY = """
user_pref("_my.marker", "read");
user_pref("toolkit.coverage.opt-out", true);
user_pref("browser.aboutConfig.showWarning", false);
user_pref("extensions.lastAppVersion", "1.0");
"""
EVERY_CLASS = """
const numbers = Array.from({ length: 99 }, (_, i) => i), things = [{ a: 1 }, { b: 2, a: "two" }, { c: 3, a: [] }];
const texts = ["abcdefgh", "ijklmnop"], halve = (number) => { with ({}) return number * 0.5; };
function run() {
  let sum = Date.UTC(2000, numbers[1]);
  for (let i = 0; i < 9999; i++) sum += numbers[i % 99] + texts[i & 1].charCodeAt(i & 7) + !things[i % 3].a;
  return halve(sum + 0.3);
}
"""


@pytest.fixture(scope="module")
def binary():
    """Of Firefox 157, with all of its set-up done."""
    found, version = locate.find_firefox(SimpleNamespace(binary=None, version="157", install=True, timeout=60))
    locate.find_geckodriver(version)
    return found


def test_the_main_job(cli, ssbd):
    done = cli.run(
        "matrix", "--browser", "firefox", "--subtests", "Crypto,Splay", "--rounds", 1, "--out", "out", env={}
    )
    assert "As shipped, web content runs with" in done.stderr
    assert "Expected time" in done.stderr
    assert all(text in done.stdout for text in ("step added", "by subtest", "rough", "Results: out"))
    arms = by_name(cli.json("report", "out"))
    states = {name: [arm["observed"][key] for key in (*SWITCHES, "ssbd")] for name, arm in arms.items()}
    on = {"none": 0, "index": 1, "index+object": 2, "all-jit": 5, "all-jit+ssbd": 6, "control": 0}
    assert states == {name: [place < count for place in range(6)] for name, count in on.items()}
    for arm in arms.values():
        assert arm["verified"]
        assert arm["wanted"]["gc:minNurseryBytes"] == arm["observed"]["gc:maxNurseryBytes"] == 16 << 20
        assert arm["observed"]["canary"] == {key: arm["observed"][key] for key in SWITCHES}
        assert arm["score_loss_pct"]["low"] is None


def test_five_prefs_with_isolated_content_left_at_its_default_are_caught(cli):
    prefs = "\n".join(f"prefs.{SPECTRE}{name} = true" for name in SWITCHES)
    cli.write("naive.toml", f'[[arms]]\nname = "none"\n[[arms]]\nname = "naive"\nstock = true\n{prefs}')
    message = cli.refuses("matrix", *SHORT, "--study", "naive.toml", "--out", "out")
    assert "index_masking true false <- differs" in " ".join(message.split())
    assert f"{SPECTRE}disable_for_isolated_content = false" in message
    results = jitstats.load(cli.folder / "out")
    assert results.samples.empty
    assert "mismatch" in set(results.launches["outcome"])


def test_autoconfig_that_overrides_an_arm_is_caught(cli, binary):
    copy = shutil.copytree(binary.parent, cli.folder / "managed")
    cli.write(
        copy / "defaults/pref/autoconfig.js",
        'pref("general.config.filename", "mozilla.cfg");\npref("general.config.obscure_value", 0);\n',
    )
    cli.write(copy / "mozilla.cfg", f'// first line\nlockPref("{SPECTRE}index_masking", true);\n')
    message = cli.refuses("matrix", "--binary", copy / "firefox", "--arms", "none", "--subtests", "Crypto")
    shutil.rmtree(copy)
    assert "index_masking false true <- differs" in " ".join(message.split())
    assert "mozilla.cfg" in message


def test_without_a_jit_its_mitigations_are_not_in_force(cli):
    off = [f"--pref=javascript.options.{tier}=false" for tier in ("ion", "baselinejit", "blinterp")]
    message = cli.refuses("matrix", *SHORT, "--arms", "all-jit", *off)
    assert "jit true false <- differs" in " ".join(message.split())
    assert "Baseline, Ion" in message


def test_a_misspelt_pref_and_a_wrong_type_are_refused_before_measuring(cli):
    cli.write("user.js", 'user_pref("javascript.options.ion", "false");')
    message = cli.refuses("matrix", *SHORT, "--user-js", "user.js", "--pref", f"{SPECTRE}index_maskng=true")
    assert f"Did you mean {SPECTRE}index_masking?" in message
    assert "javascript.options.ion must be a boolean" in message
    assert not (cli.folder / "results").exists()


@pytest.mark.usefixtures("binary")  # Set-up may use a proxy.
def test_a_proxy_a_stray_variable_a_coarse_timer_and_everyday_prefs_change_nothing(cli):
    with socket.create_server(("127.0.0.1", 0)) as mock:
        address = f"http://127.0.0.1:{mock.getsockname()[1]}"
        env = dict.fromkeys(("http_proxy", "HTTP_PROXY", "https_proxy"), address)
        env |= {"no_proxy": "", "NO_PROXY": "", "SNAP_INSTANCE_NAME": "firefox", "LC_ALL": "de_DE.UTF-8"}
        coarse = ("--pref", "privacy.resistFingerprinting=true", "--user-js", cli.write("prefs.js", EVERYDAY))
        done = cli.run("matrix", *SHORT, "--arms", "none,stock", *coarse, "--json", env=env)
        none, stock = (summary := json.loads(done.stdout))["arms"]
        mock.setblocking(False)
        with pytest.raises(BlockingIOError):
            mock.accept()
    assert "stock  as shipped" in done.stderr
    assert "no default for 3 of your prefs" in summary["notes"][0]
    assert "extensions.lastAppVersion" in " ".join(summary["warnings"])
    assert none["observed"]["timer_resolution_ms"] > 10
    assert [stock["observed"][key] for key in SWITCHES] == [False] * 5
    # The samples come from the kernel's clock, so they are not multiples of the page's coarse one.
    totals = [arm["absolute"]["total"] / 1e6 for arm in (none, stock)]
    assert 0 < totals[0] != totals[1]
    assert all(total % none["observed"]["timer_resolution_ms"] > 0 for total in totals)
    assert stock["score_loss_pct"]["estimate"] == pytest.approx(100 * (1 - totals[0] / totals[1]))


def test_a_page_that_becomes_hidden_is_flagged_and_no_dialog_blocks_it(cli):
    cli.write("hiding.js", """
        async function setup() {
          window.open("about:blank");
          while (!document.hidden) await new Promise((resolve) => setTimeout(resolve, 10));
        }
        print("In a page, this would open a dialog."); alert("So would this."); console.log("And this is plain.");
        function run() { return Array.from({ length: 99 }, Math.random); }
    """)  # fmt: skip
    summary = cli.json("matrix", "--workload", "hiding.js", "--arms", "none", "--rounds", 1, "--timeout", "30s")
    assert any("hidden" in warning for warning in summary["warnings"])


def test_two_versions_share_a_round_and_the_old_one_is_verified_from_its_code(cli):
    arms = '[[arms]]\nname = "new"\n[[arms]]\nname = "old"\nbrowser = "firefox@93"\nmitigations = ["index", "string"]'
    cli.write("versions.toml", arms)
    new, old = cli.json("matrix", *SHORT, "--study", "versions.toml")["arms"]
    assert (new["engine"]["version"][:4], old["engine"]["version"][:3]) == ("157.", "93.")
    assert [old["observed"][key] for key in SWITCHES] == [True, False, True, False, False]
    assert old["score_loss_pct"]


def test_each_mitigation_alone_produces_only_its_own_class(cli):
    arms = {"none": [], "index": ["index"], "object": ["object"], "string": ["string"], "value": ["value"]}
    arms["jit-to-cxx"] = ["lfence"]
    workload = cli.write("every.js", EVERY_CLASS)
    options = ("--arms", ",".join(arms), "--workload", workload, "--step", "--samples", 2, "--out", "out")
    captures = {
        capture["arm"]: capture for capture in cli.json("asm", "--browser", "firefox@157", *options)["captures"]
    }
    assert {name: capture["mitigations"] for name, capture in captures.items()} == arms
    assert [name for name, capture in captures.items() if capture["lfence"]] == ["jit-to-cxx"]
    assert not any(count for name, count in captures["none"]["classes"].items() if name != "other")
    rates = {name: capture["dynamic"]["per_1000"]["classes"]["index"]["estimate"] for name, capture in captures.items()}
    assert rates["index"] > 1 > rates["object"] == 0
    again = cli.json("asm", *cli.folder.glob("out/captures/index/*.jitdump"))
    assert again["classes"] == captures["index"]["classes"]
    idioms = jitstats.load(cli.folder / "out").sites["idiom"]
    assert (idioms != "index, masked with and").sum() == sum(capture["cmov"] for capture in captures.values())
    assert json.loads((cli.folder / "out/manifest.json").read_text())["protocol"] == "capture"
