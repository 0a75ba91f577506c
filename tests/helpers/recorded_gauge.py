"""Readings of the real gauge, on both CPUs of a guest at once."""

import json
import lzma
from functools import cache
from pathlib import Path

_FILE = Path(__file__).parents[1] / "driver" / "fixtures" / "gauge-zen5.json.xz"


@cache
def readings(host):
    """Returns each CPU's instructions per cycle, every 0.7 ms, on the "quiet" or "busy" host."""
    return json.loads(lzma.decompress(_FILE.read_bytes()))[host]
