"""Octane 2, from the npm package that holds its files byte for byte."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitcost.arms.cell import Pace
from jitcost.core.errors import BadInput
from jitcost.core.paths import PAGE
from jitcost.harness.page import Content
from jitcost.setup import node_modules
from jitcost.workloads.base import Workload, choose_subtests
from jitstats.warnings import Notice
from jitstats.warnings.workloads import ASM_JS_DIFFERS

#: The files of each subtest, without their suffix.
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
#: Richards differs most from one process to the next.
_UNEVEN_BETWEEN_PROCESSES = ("Richards",)
#: Most subtests show the same cost after this share of the usual warm-up, and in a stretch that is
#: as much shorter.
_SHARE_OF_USUAL_PACE = 0.45
#: These subtests have much code to optimise, and their cost still rises after a short warm-up.
_SLOW_TO_WARM = ("Mandreel", "Box2D")
#: A short stretch of these subtests holds a garbage collection or a compilation in some arms, and
#: not in others.
_UNEVEN_IN_TIME = ("RayTrace", "Box2D", "Mandreel", "Crypto", "EarleyBoyer")
#: These subtests get so many iterations of warm-up, and then of measured work. One iteration of
#: zlib or Typescript warms it up. Splay's heap grows for 500, and then has a major collection in
#: every 400.
_FIXED_ITERATIONS = {"zlib": (1, 1), "Typescript": (1, 1), "Splay": (500, 400)}
#: Guesses for the forecast. Subtests with a long set-up or long iterations take more.
_USUAL_CELL_SECONDS = 0.25
_CELL_SECONDS = {"Typescript": 1.0, "zlib": 0.5, "Mandreel": 0.45, "Splay": 0.5}
#: The digest of base.js and then the files above, end to end.
_SHA256 = "7df7734fc38139b7a9c54756458e12b40a91f6e2ab74b389a222c2db85f05e6a"


class Octane(Workload):
    """Runs Octane's subtests, in single iterations or by its own driver."""

    title = "Octane 2"
    sha256 = _SHA256
    has_fixed_work = True

    def __init__(self, argument: str, subtests: Sequence[str]) -> None:
        self.subtests = choose_subtests(subtests, list(FILES))
        self.partial = len(self.subtests) < len(FILES)
        self._folder = node_modules.package("benchmark-octane") / "lib" / "octane"
        present = [file for file in self._files(list(FILES)) if file.exists()]
        code = b"".join(file.read_bytes() for file in present)
        if hashlib.sha256(code).hexdigest() != _SHA256:
            raise BadInput(
                f"the files in {self._folder} differ from Octane 2. "
                "Delete that copy of the package, and jitcost will install it again."
            )

    def _files(self, subtests: Sequence[str]) -> list[Path]:
        names = ["base"]
        for subtest in subtests:
            names += FILES[subtest]
        return [self._folder / f"{name}.js" for name in names]

    def content(self, subtests: Sequence[str]) -> Content:
        return Content([*self._files(subtests), PAGE / "octane.js"])

    def pace(self, subtest: str) -> Pace:
        pace = super().pace(subtest)
        if subtest in _FIXED_ITERATIONS:
            warm_up, measured = _FIXED_ITERATIONS[subtest]
            return pace._replace(warm_up_iterations=warm_up, measured_iterations=measured)
        if subtest not in _SLOW_TO_WARM:
            pace = pace._replace(least_warm_up=_SHARE_OF_USUAL_PACE * pace.least_warm_up)
        if subtest not in _UNEVEN_IN_TIME:
            pace = pace._replace(measured=_SHARE_OF_USUAL_PACE * pace.measured)
        return pace

    def is_uneven(self, subtest: str) -> bool:
        return subtest in _UNEVEN_BETWEEN_PROCESSES

    def cell_seconds(self, subtest: str) -> float:
        return _CELL_SECONDS.get(subtest, _USUAL_CELL_SECONDS)

    def score_names(self) -> list[str]:
        names = []
        for subtest in self.subtests:
            names.append(subtest)
            if subtest in _WITH_LATENCY:
                names.append(f"{subtest}Latency")
        return names

    def cautions(self, compile_asm_js: Mapping[str, bool]) -> list[Notice]:
        compiling = [engine for engine, compiles in compile_asm_js.items() if compiles]
        engines_differ = 0 < len(compiling) < len(compile_asm_js)
        if engines_differ and "zlib" in self.subtests:
            return [ASM_JS_DIFFERS(engines=" and ".join(compiling))]
        return []
