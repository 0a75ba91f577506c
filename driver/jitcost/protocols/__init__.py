"""The protocols, by the name that --protocol takes."""

from jitcost.protocols.base import Protocol
from jitcost.protocols.lockstep import Paired, Turns
from jitcost.protocols.sequential import Official, Sequential

PROTOCOLS: dict[str, type[Protocol]] = {
    "paired": Paired,
    "turns": Turns,
    "official": Official,
    "sequential": Sequential,
}
