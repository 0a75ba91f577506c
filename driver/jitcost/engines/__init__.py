"""The engines, by the name that --browser takes."""

from jitcost.engines.base import Engine
from jitcost.engines.firefox.engine import Firefox

ENGINES: dict[str, type[Engine]] = {
    "firefox": Firefox,
}
