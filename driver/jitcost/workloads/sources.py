"""Finds out which form a user's code has, and where its files are."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NotRequired, TypedDict
from urllib.parse import quote, urlsplit

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.harness.sites import DevelopmentServer, Folder, WebSite
from jitcost.setup import node_modules
from jitcost.study.own_code import Reference
from jitcost.workloads.base_path import base_path
from jitcost.workloads.staging import mirror
from specctl.tree import Tree

_Import = TypedDict(
    "_Import",
    {"specifier": str, "line": int, "found": str | None, "builtin": bool, "dynamic": bool},
)


class _File(TypedDict):
    is_module: bool | None
    imports: list[_Import]
    rewritten: str | None
    #: Why Node cannot read it.
    unreadable: NotRequired[str]


#: Their functions only register tests, for their own programs to run.
_TEST_RUNNERS = ("vitest", "@jest/globals", "node:test", "bun:test")


class Graph:
    def __init__(self, entry: Path) -> None:
        """`entry` is absolute, in a folder without links. Raises BadInput."""
        self.root, self._entry = entry.parent, entry
        described = node_modules.run_tool(
            "imports.cjs", ["es-module-lexer", "enhanced-resolve"], entry
        )
        self._files: dict[Path, _File] = {Path(name): each for name, each in described.items()}
        self.is_module = bool(self._files[entry]["is_module"])
        #: What only Node can import, each with its place. An import() is left out: it is often tried only there.
        self.needs_node: list[str] = []
        for file, each in self._files.items():
            for imported in (imported for imported in each["imports"] if not imported["dynamic"]):
                self._check(file, imported)

    @property
    def files(self) -> list[Path]:
        return [file for file in self._files if file.is_relative_to(self.root)]

    def _check(self, file: Path, imported: _Import) -> None:
        name, target = imported["specifier"], Path(imported["found"] or "")
        said = f'{file}:{imported["line"]} imports "{name}"'
        if name in _TEST_RUNNERS:
            raise BadInput(
                f"{said}, whose tests and benchmarks only its own runner can call. Remove that import, and export "
                "the benchmarked function as run: export function run() { return ...; }"
            )
        if imported["builtin"]:
            self.needs_node.append(f"{said}, which only Node has")
        elif "://" in name:
            raise BadInput(
                f"{said}, and only loopback can be reached. Install it with npm, or save a copy."
            )
        elif not imported["found"] and file.suffix == ".wasm":
            raise BadInput(
                f'{file} imports "{name}", which is no file. Instantiate it in a script that supplies that.'
            )
        elif imported["found"] and (reason := self._files[target].get("unreadable")):
            raise BadInput(
                f"{said}, which Node cannot read ({reason}). Load it with fetch() instead."
            )
        elif not imported["found"] and not name.startswith("data:"):
            raise BadInput(
                f"{said}, which does not exist." + " Install it with npm." * (name[0] not in "./")
            )
        elif imported["found"] and not target.is_relative_to(self.root):
            raise BadInput(
                f"{said}, which lies above {self.root}, and nothing above the workload's folder is served. Give a "
                f'file in a folder that holds both, with the line: export * from "./PATH/{self._entry.name}";'
            )
        elif imported["found"] and self._is_commonjs(target):
            self.needs_node.append(
                f"{said}, which is CommonJS. Take the package's ES module, or bundle it"
            )

    def _is_commonjs(self, file: Path) -> bool:
        lacks_syntax = file.suffix in (".js", ".cjs") and self._files[file]["is_module"] is False
        return lacks_syntax and b"exports" in file.read_bytes()

    def stage(self, folder: Path) -> Mapping[str, Path]:
        """Makes `folder` a likeness of the root, in which each import names its file by a relative path.

        No line moves. Returns the copies of the modules, by name.
        """
        copies: dict[Path, bytes] = {}
        for file in self.files:
            text = self._files[file]["rewritten"]
            if text is None:
                copies[file] = file.read_bytes()
            elif file.suffix == ".wasm":  # It is imported through a module that instantiates it.
                copies[file.with_suffix(".wasm.mjs")] = text.encode()
            else:
                copies[file] = text.encode()
        modules = [file.relative_to(self.root).as_posix() for file in copies]
        for parent in {file.parent for file in self.files}:
            if not any(self._is_commonjs(file) for file in self.files if file.parent == parent):
                copies.setdefault(parent / "package.json", b'{"type": "module"}')
        mirror(self.root, copies, folder)
        return {name: folder / name for name in modules}


_MAX_BYTES = 64 << 20
#: A library that merely looks for `module` has to find none, or it would not define its global.
_COMMONJS = (
    r"\bexports\.(run|Benchmark)\s*=|^module\.exports\s*=|\bmodule\.exports\s*=\s*\{[^}]*\brun\b"
)
_ARGUMENT = r"-?(\d+n|\d+(\.\d+)?(e-?\d+)?)"


@dataclass
class Source:
    #: For messages.
    title: str
    subtest: str
    site: WebSite
    #: An Entry of driver/page/globals.d.ts.
    entry: dict[str, object]
    #: For a page: its path and query.
    page: str | None = None
    #: Those known before it runs, the entry first.
    files: list[Path] = field(default_factory=list)
    #: The same, as a shell loads them: from the stage, if there is one.
    on_disk: list[Path] = field(default_factory=list)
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
        raise BadInput(
            f'"{wrong[0]}" is not a number. Write it like {file.name}:{name}:1000,0.5, and an i64 like 7n.'
        )
    source.entry |= {"form": "wasm", "export": name, "arguments": arguments}


def _javascript(source: Source, file: Path) -> None:
    text = inputs.read_text(file, _MAX_BYTES)
    if re.search(_COMMONJS, text, re.M):
        source.entry["form"] = "commonjs"
    if not re.search(r"\b(im|ex)port\b", text) and file.suffix.lower() != ".mjs":
        return
    graph = Graph(file)
    source.files, source.needs_node = graph.files, graph.needs_node
    if graph.is_module or file.suffix.lower() == ".mjs":
        source.entry["form"] = "module"
    if source.entry["form"] == "module" or len(graph.files) > 1:
        source.stage = Tree()
        staged = graph.stage(source.stage.folder)
        source.site = Folder(graph.root, staged)
        source.on_disk = list(staged.values())
        source.entry["folder"] = str(source.stage.folder)


def of_path(given: Reference) -> Source:
    path = Path(given.path).absolute()
    file = path.resolve() / "index.html" if path.is_dir() else path.parent.resolve() / path.name
    if not file.is_file():
        raise BadInput(
            f"cannot read {file}: No such file." + " A folder needs an index.html." * path.is_dir()
        )
    entry: dict[str, object] = {"form": "script", "file": file.name, "folder": str(file.parent)}
    shown = file.parent if path.is_dir() else file
    source = Source(
        shown.name,
        shown.stem,
        Folder(file.parent, {file.name: file}),
        entry,
        files=[file],
        on_disk=[file],
    )
    if (kind := file.suffix.lower()) in (".html", ".htm"):
        base = base_path(file)
        source.site = Folder(file.parent, {file.name: file}, base)
        source.entry["form"] = "page"
        source.page = quote(base + file.name) + given.rest
    elif kind == ".wasm":
        _wasm(source, file, given.rest)
    elif kind in (".js", ".mjs", ".cjs"):
        _javascript(source, file)
        loaders = [
            each
            for each in source.files
            if each.suffix != ".wasm" and b"WebAssembly" in each.read_bytes()
        ]
        source.entry["loaders"] = [each.relative_to(file.parent).as_posix() for each in loaders]
    else:
        raise BadInput(
            f"{file} is no workload. Give a .js, .mjs, .html or .wasm file; compile TypeScript first."
        )
    return source
