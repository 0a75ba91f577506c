"""Finds out which form a user's code has, and where its files are."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.harness.sites import DevelopmentServer, Folder, Site
from jitcost.study.own_code import Reference
from jitcost.workloads.imports import Graph
from specctl.tree import Tree

_MAX_BYTES = 64 << 20
_ARGUMENT = r"-?(\d+n|\d+(\.\d+)?(e-?\d+)?)"


@dataclass
class Source:
    #: For messages.
    title: str
    subtest: str
    site: Site
    #: An Entry of driver/page/globals.d.ts.
    entry: dict[str, object]
    #: For a page: its path and query.
    page: str | None = None
    #: Those known before it runs, the entry first.
    files: list[Path] = field(default_factory=list)
    needs_node: list[str] = field(default_factory=list)
    #: Where its modules stand as the engines get them. A reaper removes it with this, even after a SIGKILL.
    stage: Tree | None = None


def of_url(url: str) -> Source:
    site, parts = DevelopmentServer(url), urlsplit(url)
    page = parts._replace(scheme="", netloc="").geturl().lstrip("/")
    return Source(url, Path(parts.path).stem or "page", site, {"form": "page", "file": ""}, page)


def _wasm(source: Source, file: Path, rest: str) -> None:
    with file.open("rb") as stream:
        if stream.read(4) != b"\0asm":
            raise BadInput(f"{file} is not a WebAssembly binary. If it is text, assemble it first.")
    name, _, given = rest.removeprefix(":").partition(":")
    arguments = inputs.split_list(given, "the list of arguments") if given else []
    if wrong := [each for each in arguments if not re.fullmatch(_ARGUMENT, each)]:
        raise BadInput(f'"{wrong[0]}" is not a number. Write it like {file.name}:{name}:1000,0.5, and an i64 like 7n.')
    source.entry |= {"form": "wasm", "export": name, "arguments": arguments}


def _javascript(source: Source, file: Path) -> None:
    if not re.search(r"\b(im|ex)port\b", inputs.read_text(file, _MAX_BYTES)) and file.suffix.lower() != ".mjs":
        return
    graph = Graph(file)
    source.files, source.needs_node = graph.files, graph.needs_node
    if graph.is_module or file.suffix.lower() == ".mjs":
        source.entry["form"] = "module"
    if source.entry["form"] == "module" or len(graph.files) > 1:
        source.stage = Tree()
        source.site = Folder(graph.root, graph.stage(source.stage.folder))
        source.entry["folder"] = str(source.stage.folder)


def of_path(given: Reference) -> Source:
    path = Path(given.path).absolute()
    file = path.resolve() / "index.html" if path.is_dir() else path.parent.resolve() / path.name
    if not file.is_file():
        raise BadInput(f"cannot read {file}: No such file." + " A folder needs an index.html." * path.is_dir())
    entry: dict[str, object] = {"form": "script", "file": file.name, "folder": str(file.parent)}
    shown = file.parent if path.is_dir() else file
    source = Source(shown.name, shown.stem, Folder(file.parent, {file.name: file}), entry, files=[file])
    if (kind := file.suffix.lower()) in (".html", ".htm"):
        source.entry["form"], source.page = "page", quote(file.name) + given.rest
    elif kind == ".wasm":
        _wasm(source, file, given.rest)
    elif kind in (".js", ".mjs", ".cjs"):
        _javascript(source, file)
    else:
        raise BadInput(f"{file} is no workload. Give a .js, .mjs, .html or .wasm file; compile TypeScript first.")
    return source
