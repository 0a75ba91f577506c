"""Names from source maps, and names that must stay text."""

import base64
import json
from types import SimpleNamespace

import pytest

from jitasm.capture.table import inert
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of
from jitcost.arms.naming import Files
from jitcost.harness.page import Content
from jitcost.harness.sites import Folder
from jitstats.kinds.explanation.names import place
from jitstats.render.html import as_html
from jitstats.render.markdown import as_markdown
from jitstats.render.sections import Table
from jitstats.render.terminal import on_terminal

SCRIPT = "function Qe(){}var t=[function(){}];"
SOURCE = "// A comment.\nfunction render() {}\nconst steps = [\n  function () {},\n];"
#: Column 9 is `render` at 2:10, and column 22 is the function at 4:3.
MAP = {"version": 3, "sources": ["../src/app.js"], "names": ["render"], "mappings": "SACSA,aAEP"}
INLINE = (
    "data:application/json;charset=utf-8;base64,"
    + base64.b64encode(json.dumps(MAP).encode()).decode()
)
MAPPED = [Function("render", "src/app.js", 2, 10), Function("t<", "src/app.js", 4, 3)]
UNMAPPED = [Function("Qe", "dist/min.js", 1, 12), Function("t<", "dist/min.js", 1, 31)]
URL = "http://127.0.0.2:99/dist/min.js?v=1"
SPIDERMONKEY = [f"Ion: Qe ({URL}:1:12)", f"Baseline: t< ({URL}:1:31)"]
V8 = [f"JS:*Qe {URL}:1:12", f"JS:^t< {URL}:1:31"]


def files_of(folder, link, source_map):
    texts = {
        "dist/min.js": f"{SCRIPT}\n//# sourceMappingURL={link}\n",
        "dist/min.map": source_map,
        "src/app.js": SOURCE,
    }
    for name, text in {**texts, "../above.map": json.dumps(MAP)}.items():
        (folder / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "site" / name).write_text(text)
    return Files(SimpleNamespace(content=Content(site=Folder(folder / "site")), address=str), [])


def functions(files, names):
    return [
        function_of(blob.name) for blob in files.shortened([Blob(name, 0, b"") for name in names])
    ]


@pytest.mark.parametrize(
    ("link", "names"), [("min.map", SPIDERMONKEY), ("/dist/min.map?v=2", V8), (INLINE, V8)]
)
def test_a_map_gives_the_original_name_file_and_line(tmp_path, link, names):
    files = files_of(tmp_path, link, json.dumps(MAP))
    assert functions(files, names) == MAPPED
    assert files.text("src/app.js") == SOURCE


def test_a_source_that_only_the_map_holds_can_be_shown(tmp_path):
    bundled = MAP | {"sources": ["webpack://app/./lib/app.js"], "sourcesContent": ["carried"]}
    files = files_of(tmp_path, "min.map", json.dumps(bundled))
    assert (functions(files, V8)[0].file, files.text("lib/app.js")) == ("lib/app.js", "carried")


@pytest.mark.parametrize(
    ("link", "source_map"),
    [
        ("gone.map", ""),
        ("min.map", "{ cut short"),
        ("min.map", "[]"),
        ("data:nonsense", ""),
        ("../../above.map", ""),
        ("https://example.org/dist/min.map", json.dumps(MAP)),
    ],
)
def test_without_a_usable_map_the_column_tells_functions_apart(tmp_path, link, source_map):
    found = functions(files_of(tmp_path, link, source_map), SPIDERMONKEY)
    assert found == UNMAPPED
    assert [place(each._asdict()) for each in found] == ["dist/min.js:1:12", "dist/min.js:1:31"]


def test_control_characters_in_a_name_stay_text(capsys):
    name = "a\x1b[2Jb\nc"
    table = Table("Title", ["function"], [[name]])
    on_terminal([table])
    assert "a\ufffd[2Jb\ufffdc" in capsys.readouterr().out
    assert function_of(f"Ion: {name} (a.js:1:1)").name == inert(name) == "a\ufffd[2Jb\ufffdc"
    assert "\x1b" not in as_html("Title", [table]) + as_markdown([table])
