"""The polyfills that give a shell the web APIs which it lacks, bundled once into the cache."""

import json
from pathlib import Path

from jitcost.core.paths import PACKAGE, ROOT
from jitcost.setup import cache, node_modules

_BUNDLER = "polyfills.cjs"
_PACKAGES = ("esbuild", "core-js-pure", "@exodus/bytes", "whatwg-fetch")
_NAME = "jitcost-polyfills.js"


def script() -> Path:
    """Returns a script that sets `jitcost.polyfills`, for driver/page/web-apis.js."""

    def make(build: cache.Build) -> None:
        bundles = node_modules.run_tool(_BUNDLER, _PACKAGES)
        source = f"jitcost.polyfills = {json.dumps(bundles)};\n"
        (build.folder / _NAME).write_text(source, encoding="utf-8")

    recipe = (ROOT / "driver" / "modules" / _BUNDLER).read_text(encoding="utf-8")
    versions = [PACKAGE["dependencies"][name] for name in _PACKAGES]
    return cache.ensure(f"polyfills-{cache.digest(recipe, *versions)}", None, make) / _NAME
