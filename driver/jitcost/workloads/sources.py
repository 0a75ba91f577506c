"""Finds out which form a user's code has, and where its files are."""

import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote, urlsplit

from jitcost.core import inputs
from jitcost.core.errors import BadInput, JitcostError, quoted
from jitcost.core.paths import NODE, ROOT
from jitcost.harness.programs import environment
from jitcost.harness.sites import DevelopmentServer, Folder, Site
from jitcost.setup import node_modules
from jitcost.study.own_code import Reference
from specctl.tree import Tree

_Import = TypedDict("_Import", {"specifier": str, "line": int, "found": str | None, "builtin": bool, "dynamic": bool})
_File = TypedDict("_File", {"is_module": bool | None, "imports": list[_Import], "rewritten": str | None})


class Graph:
    def __init__(self, entry: Path) -> None:
        """`entry` is absolute, in a folder without links. Raises BadInput."""
        self.root, self._entry = entry.parent, entry
        tools = map(node_modules.package, ("es-module-lexer", "enhanced-resolve"))
        command: list[str | Path] = [NODE, ROOT / "driver" / "modules" / "imports.cjs", *tools, entry]
        done = subprocess.run(command, env=environment(), capture_output=True, encoding="utf-8")
        if done.returncode:
            raise JitcostError(f"the imports of {entry} cannot be read:{quoted(done.stderr, 8)}")
        self._files: dict[Path, _File] = {Path(name): each for name, each in json.loads(done.stdout).items()}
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
        if imported["builtin"]:
            self.needs_node.append(f"{said}, which only Node has")
        elif "://" in name:
            raise BadInput(f"{said}, and only loopback can be reached. Install it with npm, or save a copy.")
        elif not imported["found"] and not name.startswith("data:"):
            raise BadInput(f"{said}, which does not exist." + " Install it with npm." * (name[0] not in "./"))
        elif imported["found"] and not target.is_relative_to(self.root):
            raise BadInput(
                f"{said}, which lies above {self.root}, and nothing above the workload's folder is served. Give a "
                f'file in a folder that holds both, with the line: export * from "./PATH/{self._entry.name}";'
            )
        elif imported["found"] and self._is_commonjs(target):
            self.needs_node.append(f"{said}, which is CommonJS. Take the package's ES module, or bundle it")

    def _is_commonjs(self, file: Path) -> bool:
        lacks_syntax = file.suffix in (".js", ".cjs") and self._files[file]["is_module"] is False
        return lacks_syntax and b"exports" in file.read_bytes()

    def stage(self, folder: Path) -> Mapping[str, Path]:
        """Makes `folder` a likeness of the root, in which each import names its file by a relative path.

        No line moves. The modules are copies, since Node would follow a link, and all else is linked.
        Returns the copies by name.
        """
        copies = {file.relative_to(self.root).as_posix(): file for file in self.files}
        for name, file in copies.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = self._files[file]["rewritten"]
            (folder / name).write_bytes(file.read_bytes() if text is None else text.encode())
        for parent in {parent for name in copies for parent in Path(name).parents}:
            kinds = {self._is_commonjs(file) for file in self.files if file.parent == self.root / parent}
            if not (manifest := folder / parent / "package.json").exists() and kinds == {False}:
                manifest.write_text('{"type": "module"}')
            for other in (self.root / parent).iterdir():
                if not (link := folder / parent / other.name).exists():
                    link.symlink_to(other)
        return {name: folder / name for name in copies}


_MAX_BYTES = 64 << 20
#: A library that merely looks for `module` has to find none, or it would not define its global.
_COMMONJS = r"\bexports\.(run|Benchmark)\s*=|^module\.exports\s*=|\bmodule\.exports\s*=\s*\{[^}]*\brun\b"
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
