"""Follows a module's imports before it runs: engines neither say where one is missing, nor find packages."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from jitcost.core.errors import BadInput, JitcostError, quoted
from jitcost.core.paths import NODE, ROOT
from jitcost.harness.programs import environment
from jitcost.setup import node_modules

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
