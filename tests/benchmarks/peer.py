"""Google's tachometer beside `paired`, on one subtest.

tachometer cannot verify a mitigation, so both tools compare two identical arms: the time to ±1%
needs only the variance and the seconds.
"""

import json
import math
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.rig import Finding, Rig, seconds_per_round, seconds_to_one_percent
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
_SUBTEST = "NavierStokes"
_TACHOMETER_SAMPLES = 30
_PAIRED_ROUNDS = 10
_PAGE = """<!doctype html><script>{scripts}
const benchmark = BenchmarkSuite.suites[0].benchmarks[0];
benchmark.Setup();
for (let i = 0; i < 50; i++) benchmark.run();
const start = performance.now();
for (let i = 0; i < 80; i++) benchmark.run();
window.tachometerResult = performance.now() - start;
</script>"""
#: Firefox sends all HTTPS to a closed port on this machine.
_OFFLINE = {"network.proxy.type": 1, "network.proxy.ssl": "127.0.0.1", "network.proxy.ssl_port": 1}
#: A failure quotes this much of tachometer's output.
_QUOTED_CHARACTERS = 600


class _Pace(NamedTuple):
    """The variance of one comparison's log ratio, and the seconds that one takes."""

    variance: float
    seconds: float


def _installed() -> Path:
    def make(build: cache.Build) -> None:
        npm = shutil.which("npm") or "npm"
        build.run([npm, "install", "--prefix", ".", "--ignore-scripts", _TACHOMETER])

    folder = cache.ensure(_TACHOMETER.replace("@", "-"), "tachometer", make)
    return folder / "node_modules/tachometer/bin/tach.js"


def _write_task(folder: Path, driver_address: str) -> None:
    """Writes the page, and tachometer's configuration of two identical arms."""
    scripts = Octane("", [_SUBTEST]).content([_SUBTEST]).scripts[:-1]
    source = "\n".join(file.read_text() for file in scripts)
    (folder / "page.html").write_text(_PAGE.format(scripts=source))
    browser = {
        "name": "firefox",
        "remoteUrl": f"http://{driver_address}",
        "preferences": data("firefox")["quiet"] | _OFFLINE,
    }
    arms = [
        {"name": name, "url": f"page.html?{name}", "measurement": "global", "browser": browser}
        for name in ("a", "b")
    ]
    config = {"root": ".", "sampleSize": _TACHOMETER_SAMPLES, "timeout": 0, "benchmarks": arms}
    (folder / "config.json").write_text(json.dumps(config))


def _tachometer(firefox: Firefox) -> _Pace:
    files = ["--config", "config.json", "--json-file", "out.json"]
    command = [NODE, str(_installed()), *files, "--host", "127.0.0.1"]
    geckodriver = [*firefox.geckodriver.command(), "--binary", str(firefox.binary)]
    with Tree(geckodriver, environment(MOZ_HEADLESS="1")) as driver:
        time.sleep(1)
        _write_task(driver.folder, re.findall(r"Listening on (\S+)", driver.output())[0])
        variables = environment(HOME=str(driver.folder))
        began = time.monotonic()
        done = subprocess.run(
            command, cwd=driver.folder, env=variables, capture_output=True, text=True
        )
        out = driver.folder / "out.json"
        if not out.exists():
            said = (done.stdout + done.stderr).strip()
            raise JitcostError(f"tachometer did not run: {said[-_QUOTED_CHARACTERS:]}")
        arms = json.loads(out.read_bytes())["benchmarks"]
    variance = sum(float(np.log(arm["samples"]).var(ddof=1)) for arm in arms)
    return _Pace(variance, (time.monotonic() - began) / _TACHOMETER_SAMPLES)


def _row(tool: str, pace: _Pace) -> list[str]:
    spread = f"{100 * math.sqrt(pace.variance):.2f}%"
    return [tool, spread, f"{pace.seconds:.1f}", f"{seconds_to_one_percent(*pace):,.0f}"]


def run(rig: Rig) -> Finding:
    """Runs tachometer in the middle of a study, so that both meet the same machine."""
    firefox = rig.surveyor.engine(rig.browser)
    if not isinstance(firefox, Firefox):
        raise BadInput("--peer runs on Firefox.")
    paired = rig.study("peer", select=["none", "control"], subtests=[_SUBTEST])
    for number in range(_PAIRED_ROUNDS):
        paired.add_round()
        if number == _PAIRED_ROUNDS // 2:
            theirs = _tachometer(firefox)
    ours = _Pace(float(paired.costs("control").var(ddof=1)), seconds_per_round(paired.results))
    header = ["tool", "spread of a comparison", "seconds each", "seconds to ±1%"]
    rows = [_row(_TACHOMETER, theirs), _row("paired", ours)]
    return Finding(Table(f"Two identical arms of {_SUBTEST}", header, rows))
