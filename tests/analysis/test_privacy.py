"""No report or export of any kind of folder holds what is private."""

import base64
import io
import json
import os
import re
import shlex
import shutil
import tarfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

import jitstats
from helpers import synthetic
from helpers.exported import SECRET, leaks, readable
from helpers.guests import Guests
from jitcost import engines
from jitcost.cli.compare import side_by_side
from jitcost.engines.base import Engine
from jitcost.setup import cache
from jitstats.compare import baseline
from jitstats.kinds.common.repeating import how_to_repeat, shell_line
from jitstats.kinds.costs import bars
from jitstats.kinds.registry import report_of
from jitstats.public import rules
from jitstats.public.redactor import Redactor
from jitstats.render import drawing
from jitstats.render.exports import FORMATS
from jitstats.render.sections import Caution
from jitstats.store import checksum
from jitstats.store.files import digest
from jitstats.store.writing import Store

FIXTURES = Path(__file__).with_name("fixtures")
STORED = Path(__file__).parents[2] / "docs/figures/stored"
CACHE = cache.root()
HOME = f"/srv/people/{SECRET}"
URL = f"http://me:{SECRET}@localhost:8000/app.html?key={SECRET}#{SECRET}"


@pytest.fixture(autouse=True)
def home(monkeypatch):
    monkeypatch.setenv("HOME", HOME)


def exported(report):
    """Returns the files of every format that the report has, all from one public view."""
    public = report.public()
    files = {}
    for name, export in FORMATS.items():
        try:
            files |= export(public)
        except jitstats.ResultsError:
            assert name not in ("html", "md")
    return files


def plant(folder):
    """Rewrites a stored folder so that the secret is in every place that takes one."""
    for file in [
        *folder.glob("cells/*.json"),
        *folder.glob("captures/summary.json"),
        *folder.glob("simulation.json"),
    ]:
        before = file.read_text()
        after = re.sub(r"\b\w+\.js\b", rf"{HOME}/\g<0>?key={SECRET}", before)
        file.write_text(after)
        for index in [*folder.rglob("manifest.json"), *folder.rglob("samples.jsonl")]:
            index.write_text(
                index.read_text().replace(digest(before.encode()), digest(after.encode()))
            )
    for file in folder.glob("captures/sites.parquet"):
        before = digest(file.read_bytes())
        sites = pd.read_parquet(file)
        sites.assign(function=f"Ion: run ({URL}:1:47)").to_parquet(file)
        for index in folder.rglob("manifest.json"):
            index.write_text(index.read_text().replace(before, digest(file.read_bytes())))
    for file in folder.rglob("manifest.json"):
        manifest = json.loads(file.read_text())
        manifest["command"] += [
            "--env",
            f"KEY={SECRET}",
            f"--flag=--token={SECRET}",
            "--workload",
            URL,
        ]
        manifest["study"] |= {
            "env": {"KEY": SECRET},
            "flags": [f"--token={SECRET}"],
            "workload": URL,
        }
        manifest["workload"]["name"] = URL
        manifest["machine"]["boot_line"] = f"root=UUID={SECRET} nospectre_v2 quiet"
        manifest["notes"] = [f"The engine was given {SECRET}."]
        for arm in manifest["arms"]:
            arm["engine"]["binary"] = f"{HOME}/obj/js"
            arm["settings"]["env"] = {"KEY": SECRET}
        file.write_text(json.dumps(manifest))
    for file in folder.rglob("launches.jsonl"):
        launches = [json.loads(line) for line in file.read_text().splitlines()]
        for launch in launches:
            launch["engine"]["binary"] = f"{HOME}/obj/js"
            launch["settings"]["env"] = {"KEY": SECRET}
        file.write_text("".join(json.dumps(launch) + "\n" for launch in launches))
    reseal(folder)


def reseal(folder):
    for file in folder.rglob("manifest.json"):
        manifest = json.loads(file.read_text())
        if manifest.get("checksum"):
            manifest["checksum"] = checksum.of(file.parent, manifest)
            file.write_text(json.dumps(manifest))


def planted(source, parent):
    folder = parent / source
    if (FIXTURES / source).is_dir():
        shutil.copytree(FIXTURES / source, folder)
    else:
        with tarfile.open(STORED / f"{source}.tar.xz") as archive:
            archive.extractall(parent, filter="data")
    plant(folder)
    return folder


#: Each folder, and files that it must have made. A change has the probes of guards in it.
KINDS = {
    "study": (
        "format-3",
        {"report.html", "review.md", "samples.parquet", "loss.pdf", "perfherder.json"},
    ),
    "capture": ("format-3/captures", {"report.html", "sites.csv", "sites.parquet", "tables.tex"}),
    "change": ("patch", {"report.html", "review.md", "loss.svg"}),
    "explanation": ("explanation-3", {"report.html", "functions.csv", "profile.json"}),
    "simulation": (
        "simulated-richards",
        {"report.html", "regions.csv", "sites.parquet", "cmov-then-load.pdf"},
    ),
    "micro": ("micro", {"report.html", "samples.csv"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_secret_is_in_no_file_of_any_kind_of_folder(kind, tmp_path):
    source, expected = KINDS[kind]
    planted(source.partition("/")[0], tmp_path)
    report = report_of(jitstats.load(tmp_path / source))
    files = exported(report)
    assert expected <= files.keys()
    assert leaks(files) == []
    assert SECRET in json.dumps(report.summary, default=str)
    page = files["report.html"].decode()
    for kept in (
        "~/obj/js",
        "KEY=&lt;withheld&gt;",
        "nospectre_v2 &lt;withheld&gt;",
        "localhost:8000/app.html?",
    ):
        assert kept in page
    assert "fill in the withheld values" in page


def test_the_secret_is_in_no_file_of_a_folder_from_guards(tmp_path):
    folder = planted("format-3", tmp_path) / "captures"
    with tarfile.open(STORED / "lost-guards.tar.xz") as archive:
        guards = json.load(archive.extractfile("lost-guards/manifest.json"))["guards"]
    guards.update(parent=None, allowed=[])  # That folder has one build.
    guards["engine"]["binary"] = f"{HOME}/obj/js"
    guards["warnings"].append(f"Nothing shows that the parent obeys KEY={SECRET}.")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"guards": guards}))
    report = report_of(jitstats.load(folder))
    assert leaks(report.export(["html", "md"])) == []
    with pytest.raises(jitstats.ResultsError, match="needs two builds"):
        report.export(["review"])
    assert SECRET in json.dumps(report.summary["guards"])
    assert SECRET not in json.dumps(report.public().summary["guards"])


@pytest.mark.slow
def test_the_boots_of_guests_stay_apart_without_their_values(monkeypatch, tmp_path):
    monkeypatch.setenv("JITCOST_LOCK", f"test{tmp_path.name}{os.getpid()}")
    monkeypatch.setenv("JITCOST_CACHE", str(CACHE))
    lines = ["--append", f"audit={SECRET} pti=off", "--append", "audit=plum pti=off"]
    with ExitStack() as stack:
        guests = Guests(monkeypatch, tmp_path / SECRET, stack.enter_context)
        guests.micro(*lines, "--rounds", 2, "--cpus", 1, "--out", tmp_path / "out")
    files = exported(report_of(jitstats.load(tmp_path / "out")))
    assert leaks(files) == []
    assert not any("plum" in readable(name, content) for name, content in files.items())
    arms = pd.read_csv(io.BytesIO(files["samples.csv"]))["arm"]
    assert set(arms) == {"audit=<withheld> pti=off", "audit=<withheld 2> pti=off"}


def test_the_search_sees_into_compressed_files(tmp_path):
    results = jitstats.load(planted("simulated-richards", tmp_path))
    with drawing.styled():
        axes = bars.draw([bars.Bar(SECRET)], "Arm")
        plot = drawing.finish(axes, "plot", "A title", "")
    table = io.BytesIO()
    results.sites.to_parquet(table, compression="zstd")
    files = {
        "a.parquet": table.getvalue(),
        "b.pdf": drawing.as_pdf(plot),
        "c.html": b'<img src="data:image/svg+xml;base64,'
        + base64.b64encode(SECRET.encode())
        + b'">',
        "d.md": SECRET.replace("-", "\\-").encode(),
        "e.md": b"nothing",
    }
    assert leaks(files) == ["a.parquet", "b.pdf", "c.html", "d.md"]


def study(folder, env, boot_line="quiet", **fields):
    """A short value, such as an ordinary word, is found only by its context."""
    words = [word for name, value in env.items() for word in ("--env", f"{name}={value}")]
    machine = {"id": "a", "cpu": "CPU A", "boot_line": boot_line}
    manifest = synthetic.manifest(
        command=["matrix", *words], study={"env": env}, machine=machine, **fields
    )
    for arm in manifest.arms:
        arm.settings = {"env": env}
    store = Store.create(folder, manifest)
    measured = synthetic.study(
        folder.with_name(f"{folder.name} rows"), rounds=4, seed=manifest.seed
    ).results
    launches = [row.model_copy(update={"settings": {"env": env}}) for row in measured.launch_rows]
    store.add(launches, measured.sample_rows)
    return store.results


def test_a_change_since_stored_results_withholds_the_settings_of_both(tmp_path):
    before = study(
        tmp_path / "before", {"KEY": "pear", "JIT_OPTION_x": "false"}, "ip=apple pti=off"
    )
    after = study(tmp_path / "after", {"KEY": "plum"}, "ip=melon pti=on")
    files = baseline.since(before, report_of(after)).export(["review", "md"])
    text = "".join(readable(name, content) for name, content in files.items())
    assert not re.search("pear|plum|apple|melon", text)
    assert all(
        kept in text
        for kept in ("KEY=<withheld>", "KEY=<withheld 2>", "JIT_OPTION_x=false", "pti=off")
    )


@pytest.mark.slow
def test_a_comparison_and_its_trend_withhold_settings_hosts_and_commands(tmp_path):
    names = ["build7.corp.example", "10.1.2.3", *(f"2026-01-0{day}" for day in range(1, 4))]
    for day, name in enumerate(names, 1):
        env = {"KEY": f"plum{day}", "TOKEN": SECRET}
        study(
            tmp_path / name, env, f"ip={SECRET}{day}", created=f"2026-01-0{day}T00:00:00", seed=day
        )
    timed = [
        {"command": f"KEY=pear tool --token={word}", "times": [1, 2, 3]}
        for word in ("apple", SECRET)
    ]
    (tmp_path / "timed.json").write_text(json.dumps({"results": timed}))
    paths = [
        *(tmp_path / name for name in names),
        tmp_path / "timed.json",
        planted("simulated-richards", tmp_path),
    ]
    comparison, files = side_by_side(paths, "settings", formats=["csv", "svg", "pdf", "tex"])
    assert {
        "comparison.html",
        "trend-1.svg",
        "losses.csv",
        "pairs.csv",
        "tables.tex",
    } <= files.keys()
    assert leaks(files) == []
    text = "".join(
        readable(name, content) for name, content in files.items() if not name.endswith(".pdf")
    )
    assert not re.search(r"plum|pear|apple|build7|10\.1\.2\.3", text)
    assert all(
        kept in text for kept in ("KEY=<withheld 7> tool <withheld 2>", "2026-01-03", "boot_line")
    )
    assert SECRET in json.dumps(comparison)


def test_a_value_that_is_also_a_word_of_the_results_changes_no_figure(tmp_path):
    results = study(
        tmp_path / "out", {"A": "lower", "B": "cpu_time", "C": "index", "D": "1", "E": "paired"}
    )
    report = report_of(results)
    public = report.public()
    assert public.summary["arms"] == report.summary["arms"]
    view = public.results
    pd.testing.assert_frame_equal(view.samples, results.samples)
    pd.testing.assert_frame_equal(view.estimates, results.estimates)
    assert not view.folder.exists()


def test_an_error_keeps_its_cause_and_nothing_that_the_program_said(tmp_path):
    store = synthetic.study(tmp_path / "out", rounds=3)
    errors = [
        "arm none, A: tool exited with 7.\n  | password: plum",
        'arm none, A: "run" failed with Error: plum\n    at plum.js',
        'arm none, A: --metric: "plum" is not a number.',
    ]
    store.add(
        [
            synthetic.launch("none", 4, id=error[:30], outcome="failed", error=error)
            for error in errors
        ]
    )
    report = report_of(store.results)
    report.summary["notes"] = [f"It said: {errors[2]}"]
    text = readable("report.md", report.export(["md"])["report.md"])
    assert "plum" not in text
    assert all(f"| {cause} |" in text for cause in ("exited with 7", '"run" failed', "<withheld>"))


@pytest.mark.parametrize(
    ("given", "public"),
    [
        ("exec -- tool --token=abc x", "exec -- tool '<withheld>'"),
        ("exec --prepare=make -- tool", "exec --prepare=make -- tool"),
        ("exec --prepare 'login abc' -- tool", "exec --prepare 'login <withheld>' -- tool"),
        (
            "matrix --env=A=1 --against-env A=2",
            "matrix '--env=A=<withheld>' --against-env 'A=<withheld 2>'",
        ),
        ("matrix --env JIT_OPTION_x=false", "matrix --env JIT_OPTION_x=false"),
        (
            "matrix --env 'NODE_OPTIONS=--no-opt --key=abc'",
            "matrix --env 'NODE_OPTIONS=--no-opt --key=<withheld>'",
        ),
        ("matrix --pref a.b=true --pref a.c=abc", "matrix --pref a.b=true --pref 'a.c=<withheld>'"),
        (
            "matrix --flag=--js-flags=--no-opt --flag --x=off",
            "matrix --flag=--js-flags=--no-opt --flag --x=off",
        ),
        ("matrix --flag=--key --flag=abc", "matrix --flag=--key '--flag=<withheld>'"),
        ("matrix --workload 'a.html?q=a b#c'", "matrix --workload 'a.html?<withheld>'"),
        (
            "matrix --workload http://a:b@localhost/",
            "matrix --workload 'http://<withheld>@localhost/'",
        ),
        (
            f"matrix --binary '{HOME}/my js' --study /home/ann/a.toml",
            "matrix --binary ~/'my js' --study ~/a.toml",
        ),
        ("matrix --binary /rooted/home/js", "matrix --binary /rooted/home/js"),
        (
            "guest --append 'pti=off key=abc quiet' micro",
            "guest --append 'pti=off key=<withheld> quiet' micro",
        ),
    ],
)
def test_the_command_to_repeat_it_says_whether_it_is_whole(given, public):
    words = shlex.split(given)
    command = shell_line(Redactor().redact({"command": words})["command"])
    assert command == public
    assert ("fill in" in how_to_repeat(command)) == ("withheld" in public)


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("Ion: run (app.js?t=abc:1:47)", "Ion: run (app.js?<withheld>:1:47)"),
        ("See http://localhost/a#abc.", "See http://localhost/a#<withheld>."),
        ("run (?key=abc:3:1)", "run (?<withheld>:3:1)"),
        (
            f"/scratch/{SECRET}/js and file:///home/ann/a.js",
            "/scratch/<withheld>/js and file://~/a.js",
        ),
        ("It failed.\n  | abc\n  | def\nTry again.", "It failed.\nTry again."),
        (
            "return this.json?.a ? b.js : c.#d; // Why?",
            "return this.json?.a ? b.js : c.#d; // Why?",
        ),
    ],
)
def test_free_text(text, public):
    assert Redactor().redact(text) == public


def test_a_field_that_nobody_has_named_is_covered_and_an_unknown_type_is_refused():
    @dataclass(frozen=True)
    class Later:
        anything: object

    redactor = Redactor()
    redactor.learn({"arms": [{"env": {"KEY": "tok-12345"}}]})
    public = redactor.redact(Later({"tok-12345": (Caution("KEY=tok-12345"), Path(HOME, "a"))}))
    assert public == Later({"<withheld>": ("Warning: KEY=<withheld>", Path("~/a"))})
    assert isinstance(next(iter(public.anything.values()))[0], Caution)
    with pytest.raises(TypeError, match="bytes"):
        redactor.redact(Later(b"tok-12345"))


def test_the_public_variables_are_those_that_the_engines_call_their_own():
    makers = [
        maker
        for maker in engines.ENGINES.values()
        if isinstance(maker, type) and issubclass(maker, Engine)
    ]
    prefixes = {prefix for maker in makers for prefix in maker.variables}
    assert prefixes == {*rules.ENGINE_VARIABLES, rules.FLAGS_VARIABLE}
