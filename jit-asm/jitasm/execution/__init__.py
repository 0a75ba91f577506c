"""What a thread really executed, instruction by instruction: counts, simulator traces, and loads that meet stores."""

from jitasm.execution.champsim import ChampSimWriter
from jitasm.execution.counting import Counting
from jitasm.execution.loads import Load, loads_in
from jitasm.execution.owners import Owners
from jitasm.execution.stores import LoadFigures, StoreModel
from jitasm.execution.stream import MAX_BURST, Block, Blocks, Burst, mark, read_burst

__all__ = [
    "MAX_BURST",
    "Block",
    "Blocks",
    "Burst",
    "ChampSimWriter",
    "Counting",
    "Load",
    "LoadFigures",
    "Owners",
    "StoreModel",
    "loads_in",
    "mark",
    "read_burst",
]
