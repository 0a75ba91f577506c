"""SpiderMonkey's WebAssembly code, which has no header to find it by."""

from jitasm.wasm.finder import Finder

__all__ = ["Finder"]
