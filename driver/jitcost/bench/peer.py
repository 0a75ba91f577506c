"""Google's tachometer beside `paired`, on one subtest.

tachometer cannot verify a mitigation, so both tools compare two identical arms: the time to ±1% needs only
the variance and the seconds.
"""

import json
import re
import shutil
import subprocess
import time

import numpy as np

from jitcost.bench.rig import Finding, Rig, seconds_per_round, seconds_to_one_percent
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.paths import NODE
from jitcost.engines.firefox.engine import Firefox
from jitcost.harness.programs import environment
from jitcost.setup import cache
from jitcost.study.mitigations import data
from jitcost.workloads.octane import Octane
from jitstats.render.sections import Table
from specctl.tree import Tree

_TACHOMETER = "tachometer@0.7.2"
_SUBTEST, _SAMPLES, _ROUNDS = "NavierStokes", 30, 10
_PAGE = """<!doctype html><script>{scripts}
const benchmark = BenchmarkSuite.suites[0].benchmarks[0];
benchmark.Setup();
for (let i = 0; i < 50; i++) benchmark.run();
const start = performance.now();
for (let i = 0; i < 80; i++) benchmark.run();
window.tachometerResult = performance.now() - start;
</script>"""


def _tachometer(firefox: Firefox) -> tuple[float, float]:
    """The variance of one comparison, and its seconds."""

    def make(build: cache.Build) -> None:
        build.run(
            [
                shutil.which("npm") or "npm",
                "install",
                "--prefix",
                ".",
                "--ignore-scripts",
                _TACHOMETER,
            ]
        )

    program = (
        cache.ensure(_TACHOMETER.replace("@", "-"), "tachometer", make)
        / "node_modules/tachometer/bin/tach.js"
    )
    with Tree(
        [*firefox.geckodriver.command(), "--binary", firefox.binary], environment(MOZ_HEADLESS="1")
    ) as driver:
        time.sleep(1)
        address = re.findall(r"Listening on (\S+)", driver.output())[0]
        scripts = Octane("", [_SUBTEST]).content([_SUBTEST]).scripts[:-1]
        (driver.folder / "page.html").write_text(
            _PAGE.format(scripts="\n".join(file.read_text() for file in scripts))
        )
        offline = {
            "network.proxy.type": 1,
            "network.proxy.ssl": "127.0.0.1",
            "network.proxy.ssl_port": 1,
        }
        browser = {
            "name": "firefox",
            "remoteUrl": f"http://{address}",
            "preferences": data("firefox")["quiet"] | offline,
        }
        arms = [
            {"name": name, "url": f"page.html?{name}", "measurement": "global", "browser": browser}
            for name in "ab"
        ]
        config = {"root": ".", "sampleSize": _SAMPLES, "timeout": 0, "benchmarks": arms}
        (driver.folder / "config.json").write_text(json.dumps(config))
        start = time.monotonic()
        command = [
            NODE,
            str(program),
            "--config",
            "config.json",
            "--json-file",
            "out.json",
            "--host",
            "127.0.0.1",
        ]
        done = subprocess.run(
            command,
            cwd=driver.folder,
            env=environment(HOME=str(driver.folder)),
            capture_output=True,
            text=True,
        )
        if not (driver.folder / "out.json").exists():
            raise JitcostError(
                f"tachometer did not run: {(done.stdout + done.stderr).strip()[-600:]}"
            )
        found = json.loads((driver.folder / "out.json").read_bytes())["benchmarks"]
    return sum(float(np.log(arm["samples"]).var(ddof=1)) for arm in found), (
        time.monotonic() - start
    ) / _SAMPLES


def run(rig: Rig) -> Finding:
    if not isinstance(firefox := rig.surveyor.engine(rig.browser), Firefox):
        raise BadInput("--peer runs on Firefox.")
    paired = rig.study("peer", select=["none", "control"], subtests=[_SUBTEST])
    for number in range(_ROUNDS):
        paired.add_round()
        if number == _ROUNDS // 2:
            theirs = _tachometer(firefox)
    ours = float(paired.costs("control").var(ddof=1)), seconds_per_round(paired.results)
    rows = [
        [
            name,
            f"{100 * variance**0.5:.2f}%",
            f"{seconds:.1f}",
            f"{seconds_to_one_percent(variance, seconds):,.0f}",
        ]
        for name, (variance, seconds) in {_TACHOMETER: theirs, "paired": ours}.items()
    ]
    header = ["tool", "spread of a comparison", "seconds each", "seconds to ±1%"]
    return Finding(Table(f"Two identical arms of {_SUBTEST}", header, rows))
