"""The protocols, by the name that --protocol takes."""

from jitcost.protocols.base import Protocol
from jitcost.protocols.lockstep import Paired, Turns
from jitcost.protocols.official import Official
from jitcost.protocols.sequential import Sequential

PROTOCOLS: dict[str, type[Protocol]] = {
    "paired": Paired,
    "turns": Turns,
    "official": Official,
    "sequential": Sequential,
}
