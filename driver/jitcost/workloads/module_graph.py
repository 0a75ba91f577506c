"""Follows the imports of a user's module, and stages its files so that every engine finds them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NotRequired, TypedDict

from jitcost.core.errors import BadInput
from jitcost.setup import node_modules
from jitcost.workloads.staging import mirror

#: The functions of these modules only register tests, for their own programs to run.
_TEST_RUNNERS = ("vitest", "@jest/globals", "node:test", "bun:test")


class _Import(TypedDict):
    specifier: str
    line: int
    #: The file that the specifier resolves to.
    target: str | None
    builtin: bool
    dynamic: bool


class _File(TypedDict):
    """What driver/modules/imports.cjs says of one file."""

    #: None if the file cannot be parsed.
    is_module: bool | None
    imports: list[_Import]
    #: Its text with a relative path in each import, or None if it needs no change.
    rewritten: str | None
    #: Why Node cannot read it.
    unreadable: NotRequired[str]


def _refuse_missing(file: Path, specifier: str, statement: str) -> None:
    """Refuses an import that resolves to no file, unless it holds its code itself."""
    if file.suffix == ".wasm":
        raise BadInput(
            f'{file} imports "{specifier}", which is not a file. '
            "Instantiate the module in a script that supplies this import."
        )
    if specifier.startswith("data:"):
        return
    is_package = not specifier.startswith((".", "/"))
    advice = " Install it with npm." if is_package else ""
    raise BadInput(f"{statement}, which does not exist.{advice}")


class ModuleGraph:
    """Holds a file and all that it imports, and refuses the imports that no engine could follow."""

    def __init__(self, entry: Path) -> None:
        """`entry` is an absolute path, in a folder without links. Raises BadInput."""
        self.root = entry.parent
        self._entry = entry
        packages = ["es-module-lexer", "enhanced-resolve"]
        descriptions = node_modules.run_tool("imports.cjs", packages, entry)
        self._files: dict[Path, _File] = {
            Path(name): description for name, description in descriptions.items()
        }
        self.is_module = bool(self._files[entry]["is_module"])
        #: What only Node can import, each with its place.
        self.needs_node: list[str] = []
        for file, description in self._files.items():
            for imported in description["imports"]:
                if not imported["dynamic"]:  # An import() is often tried only in Node.
                    self._check(file, imported)

    @property
    def files(self) -> list[Path]:
        return [file for file in self._files if file.is_relative_to(self.root)]

    def _check(self, file: Path, imported: _Import) -> None:
        specifier = imported["specifier"]
        statement = f'{file}:{imported["line"]} imports "{specifier}"'
        if specifier in _TEST_RUNNERS:
            raise BadInput(
                f"{statement}, a test framework whose tests and benchmarks only its own runner "
                "can call. Remove that import, and export the benchmarked function as run: export "
                f"function run() {{ return ...; }}"
            )
        if imported["builtin"]:
            self.needs_node.append(f"{statement}, which only Node has")
        elif "://" in specifier:
            raise BadInput(
                f"{statement}, but a workload can reach only this machine (loopback). "
                "Install the module with npm, or save a local copy."
            )
        elif imported["target"]:
            self._check_target(Path(imported["target"]), statement)
        else:
            _refuse_missing(file, specifier, statement)

    def _check_target(self, target: Path, statement: str) -> None:
        if reason := self._files[target].get("unreadable"):
            raise BadInput(
                f"{statement}, which Node cannot read ({reason}). Load it with fetch() instead."
            )
        if not target.is_relative_to(self.root):
            raise BadInput(
                f"{statement}, which is outside {self.root}, and nothing above the workload's "
                "folder is served. Create a file in a folder that contains both, and give that as "
                f'the workload. It needs one line: export * from "./PATH/{self._entry.name}";'
            )
        if self._is_commonjs(target):
            self.needs_node.append(
                f"{statement}, which is CommonJS. "
                "Import the package's ES module instead, or bundle it"
            )

    def _is_commonjs(self, file: Path) -> bool:
        is_script = file.suffix in (".js", ".cjs") and self._files[file]["is_module"] is False
        return is_script and b"exports" in file.read_bytes()

    def stage(self, folder: Path) -> Mapping[str, Path]:
        """Makes `folder` a mirror of the root, in which each import is a relative path.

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
        names = [file.relative_to(self.root).as_posix() for file in copies]
        folders = {file.parent for file in self.files}
        with_commonjs = {file.parent for file in self.files if self._is_commonjs(file)}
        for parent in folders - with_commonjs:
            copies.setdefault(parent / "package.json", b'{"type": "module"}')
        mirror(self.root, copies, folder)
        return {name: folder / name for name in names}
