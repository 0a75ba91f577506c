"""Where the parts of the package are."""

import json
import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PAGE = ROOT / "driver" / "page"
#: In the names of functions, this stands before each of the files in PAGE.
HARNESS = "jitcost/"
PREFS = ROOT / "prefs"
SOURCES = [ROOT / folder for folder in ("driver", "analysis", "jit-asm", "seccomp")]
PACKAGE = json.loads((ROOT / "package.json").read_text(encoding="utf-8"))
VERSION: str = PACKAGE["version"]
NODE = os.environ.get("JITCOST_NODE", "node")
