"""Finds out which form a user's code has, and where its files are."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.harness.sites import DevelopmentServer, Folder, WebSite
from jitcost.study.own_code import Reference
from jitcost.workloads.base_path import base_path
from jitcost.workloads.module_graph import ModuleGraph
from specctl.tree import Tree

#: The first bytes of every WebAssembly binary.
WASM_MAGIC = b"\0asm"
_MAX_BYTES = 64 << 20
#: A library that merely looks for `module` has to find none, or it would not define its global.
_COMMONJS = re.compile(
    r"\bexports\.(run|Benchmark)\s*=|^module\.exports\s*=|\bmodule\.exports\s*=\s*\{[^}]*\brun\b",
    re.M,
)
_MODULE_KEYWORD = re.compile(r"\b(im|ex)port\b")
_WASM_ARGUMENT = re.compile(r"-?(\d+n|\d+(\.\d+)?(e-?\d+)?)")


@dataclass
class Source:
    """Says where a user's code is, and how an engine gets to it."""

    #: Its name in messages.
    title: str
    subtest: str
    site: WebSite
    #: An Entry of driver/page/globals.d.ts.
    entry: dict[str, object]
    #: The path and query of a page. Other forms have None.
    page: str | None = None
    #: The files that are known before it runs, the entry first.
    files: list[Path] = field(default_factory=list)
    #: The same files as a shell loads them: from the stage, if there is one.
    on_disk: list[Path] = field(default_factory=list)
    #: The imports that only Node can follow, each with its place.
    needs_node: list[str] = field(default_factory=list)
    #: The folder in which its modules stand as the engines get them. A reaper removes that folder
    #: when this object goes, even after a SIGKILL.
    stage: Tree | None = None


def of_url(url: str) -> Source:
    """Describes a page of a development server."""
    site = DevelopmentServer(url)
    parts = urlsplit(url)
    subtest = Path(parts.path).stem or "page"
    page = parts._replace(scheme="", netloc="").geturl().lstrip("/")
    return Source(url, subtest, site, {"form": "page", "file": ""}, page)


def _fill_in_page(source: Source, file: Path, query: str) -> None:
    base = base_path(file)
    source.site = Folder(file.parent, {file.name: file}, base)
    source.entry["form"] = "page"
    source.page = quote(base + file.name) + query


def _fill_in_wasm(source: Source, file: Path, call: str) -> None:
    """`call` is what follows the file's name, such as ":spin:1000,0.5"."""
    with file.open("rb") as stream:
        if stream.read(len(WASM_MAGIC)) != WASM_MAGIC:
            raise BadInput(f"{file} is not a WebAssembly binary. If it is text, assemble it first.")
    export, _, listed = call.removeprefix(":").partition(":")
    arguments = inputs.split_list(listed, "the list of arguments") if listed else []
    for argument in arguments:
        if not _WASM_ARGUMENT.fullmatch(argument):
            raise BadInput(
                f'"{argument}" is not a number. '
                f"Write it like {file.name}:{export}:1000,0.5, and an i64 like 7n."
            )
    source.entry |= {"form": "wasm", "export": export, "arguments": arguments}


def _follow_imports(source: Source, file: Path) -> None:
    graph = ModuleGraph(file)
    source.files = graph.files
    source.needs_node = graph.needs_node
    if graph.is_module:
        source.entry["form"] = "module"
    if source.entry["form"] == "module" or len(graph.files) > 1:
        source.stage = Tree()
        staged = graph.stage(source.stage.folder)
        source.site = Folder(graph.root, staged)
        source.on_disk = list(staged.values())
        source.entry["folder"] = str(source.stage.folder)


def _may_load_wasm(file: Path) -> bool:
    return file.suffix != ".wasm" and b"WebAssembly" in file.read_bytes()


def _fill_in_javascript(source: Source, entry: Path) -> None:
    text = inputs.read_text(entry, _MAX_BYTES)
    is_mjs = entry.suffix.lower() == ".mjs"
    if is_mjs:
        source.entry["form"] = "module"
    elif _COMMONJS.search(text):
        source.entry["form"] = "commonjs"
    if is_mjs or _MODULE_KEYWORD.search(text):
        _follow_imports(source, entry)
    loaders = filter(_may_load_wasm, source.files)
    source.entry["loaders"] = [file.relative_to(entry.parent).as_posix() for file in loaders]


def _entry_file(path: Path) -> Path:
    """Returns the file that a path stands for, in a folder without links."""
    if path.is_dir():
        file = path.resolve() / "index.html"
        advice = " A folder needs an index.html."
    else:
        file = path.parent.resolve() / path.name
        advice = ""
    if not file.is_file():
        raise BadInput(f"cannot read {file}: No such file.{advice}")
    return file


def of_path(given: Reference) -> Source:
    """Describes a script, a module, a page, a folder with a page, or a WebAssembly binary."""
    path = Path(given.path).absolute()
    file = _entry_file(path)
    named = file.parent if path.is_dir() else file
    source = Source(
        title=named.name,
        subtest=named.stem,
        site=Folder(file.parent, {file.name: file}),
        entry={"form": "script", "file": file.name, "folder": str(file.parent)},
        files=[file],
        on_disk=[file],
    )
    suffix = file.suffix.lower()
    if suffix in (".html", ".htm"):
        _fill_in_page(source, file, given.rest)
    elif suffix == ".wasm":
        _fill_in_wasm(source, file, given.rest)
    elif suffix in (".js", ".mjs", ".cjs"):
        _fill_in_javascript(source, file)
    else:
        raise BadInput(
            f"{file} is not a supported workload. "
            "Give a .js, .mjs, .html or .wasm file; compile TypeScript first."
        )
    return source
