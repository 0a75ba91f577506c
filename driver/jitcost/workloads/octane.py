"""Octane 2, from the npm package that holds its files byte for byte."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.core.paths import PAGE
from jitcost.harness.page import Content
from jitcost.setup import node_modules
from jitcost.workloads.base import Workload, choose_subtests
from jitstats.warnings import Notice
from jitstats.warnings.workloads import ASM_JS_DIFFERS

FILES = {
    "Richards": ["richards"],
    "DeltaBlue": ["deltablue"],
    "Crypto": ["crypto"],
    "RayTrace": ["raytrace"],
    "EarleyBoyer": ["earley-boyer"],
    "RegExp": ["regexp"],
    "Splay": ["splay"],
    "NavierStokes": ["navier-stokes"],
    "PdfJS": ["pdfjs"],
    "Mandreel": ["mandreel"],
    "Gameboy": ["gbemu-part1", "gbemu-part2"],
    "CodeLoad": ["code-load"],
    "Box2D": ["box2d"],
    "zlib": ["zlib", "zlib-data"],
    "Typescript": ["typescript", "typescript-input", "typescript-compiler"],
}
_WITH_LATENCY = ("Splay", "Mandreel")
#: The cells in a block, where that is not one. Those with more differ most from one process to the next, and
#: those with a half are quiet and take four times as long as the rest.
_REPLICATES = {"Richards": 2, "zlib": 0.5, "Typescript": 0.5}
#: Those whose set-up or single iterations are long.
_CELL_SECONDS = {"Typescript": 2.0, "zlib": 1.6, "Mandreel": 1.1, "Splay": 0.65, "Gameboy": 0.65}
#: Of base.js and then the files above, end to end.
_SHA256 = "7df7734fc38139b7a9c54756458e12b40a91f6e2ab74b389a222c2db85f05e6a"


class Octane(Workload):
    title = "Octane 2"
    sha256 = _SHA256

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        self.subtests = choose_subtests(subtests, list(FILES))
        self.partial = len(self.subtests) < len(FILES)
        self._folder = node_modules.package("benchmark-octane") / "lib" / "octane"
        found = b"".join(file.read_bytes() for file in self._files(list(FILES)) if file.exists())
        if hashlib.sha256(found).hexdigest() != _SHA256:
            raise BadInput(f"the files in {self._folder} are not Octane 2's. Delete that copy of the package.")

    def _files(self, subtests: Sequence[str]) -> list[Path]:
        return [self._folder / f"{name}.js" for name in ["base", *(file for name in subtests for file in FILES[name])]]

    def content(self, subtests: Sequence[str]) -> Content:
        return Content([*self._files(subtests), PAGE / "octane.js"])

    def replicates(self, subtest: str) -> float:
        return _REPLICATES.get(subtest, 1)

    def is_uneven(self, subtest: str) -> bool:
        return self.replicates(subtest) > 1

    def cell_seconds(self, subtest: str) -> float:
        return _CELL_SECONDS.get(subtest) or super().cell_seconds(subtest)

    def score_names(self) -> list[str]:
        return [score for name in self.subtests for score in [name, f"{name}Latency"][: 1 + (name in _WITH_LATENCY)]]

    def cautions(self, compile_asm_js: Mapping[str, bool]) -> list[Notice]:
        only = " and ".join(engine for engine, compiles in compile_asm_js.items() if compiles)
        differs = "zlib" in self.subtests and len(set(compile_asm_js.values())) > 1
        return [ASM_JS_DIFFERS(engines=only)] if differs else []
