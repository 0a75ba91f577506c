"""The engines, by the name that --browser takes."""

from collections.abc import Callable

from jitcost.engines import emulated
from jitcost.engines.base import BuildRequest, Engine
from jitcost.engines.chromium.engine import Chromium
from jitcost.engines.firefox.engine import Firefox
from jitcost.engines.javascriptcore import JavaScriptCore
from jitcost.engines.node import Node
from jitcost.engines.spidermonkey import SpiderMonkey

Maker = Callable[[BuildRequest], Engine]
ENGINES: dict[str, Maker] = {
    "firefox": Firefox,
    "chromium": Chromium,
    "node": Node,
    "spidermonkey": SpiderMonkey,
    "javascriptcore": JavaScriptCore,
}
#: The engines whose code can be counted, and that can never be timed.
EMULATED: dict[str, Maker] = {
    "spidermonkey-arm64": emulated.spidermonkey,
    "node-arm64": emulated.node,
}
