"""The protocols, by the name that --protocol takes."""

from jitcost.protocols.base import Protocol
from jitcost.protocols.official import Official
from jitcost.protocols.paired import Paired
from jitcost.protocols.sequential import Sequential
from jitcost.protocols.turns import Turns

PROTOCOLS: dict[str, type[Protocol]] = {
    "paired": Paired,
    "turns": Turns,
    "official": Official,
    "sequential": Sequential,
}
