"""The engines, by the name that --browser takes."""

from jitcost.engines.base import Engine
from jitcost.engines.chromium.engine import Chromium
from jitcost.engines.firefox.engine import Firefox
from jitcost.engines.node import Node
from jitcost.engines.spidermonkey import SpiderMonkey

ENGINES: dict[str, type[Engine]] = {
    "firefox": Firefox,
    "chromium": Chromium,
    "node": Node,
    "spidermonkey": SpiderMonkey,
}
