"""Decoded instructions, in a form that the dataflow and the classifier can read for either architecture."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

# Kinds of instruction.
OTHER, SELECT, CONSTANT, CONSTANT_PART, COMPARE, TEST, AND, BRANCH, JUMP, STOP, BARRIER = range(11)

# An operand is a general register's number, from 0, or one of these.
NOTHING, IMMEDIATE, MEMORY, ZERO = -1, -2, -3, -4

# Conditions, paired so that `condition ^ 1` is the opposite. Signed and other ones follow these.
EQUAL, NOT_EQUAL, BELOW, ABOVE_OR_EQUAL, ABOVE, BELOW_OR_EQUAL = range(6)


@dataclass(slots=True)
class Op:
    """What an instruction does. It holds no address, so equal bytes share one Op."""

    size: int
    kind: int = OTHER
    #: A select gives `first` if its condition holds and `second` if not. A compare takes first - second.
    condition: int = NOTHING
    target: int = NOTHING
    first: int = NOTHING
    second: int = NOTHING
    #: The immediate operand, or a jump's distance from this instruction.
    value: int = 0
    #: The bits that a CONSTANT_PART replaces.
    field: int = 0
    #: Whether its target is a whole 64-bit register, or it compares 64 bits.
    wide: bool = False
    sets_flags: bool = False
    #: Sets of registers, one bit each. `reads` has those whose values reach `writes`.
    reads: int = 0
    writes: int = 0
    #: The registers that make up its memory operand's address.
    base: int = 0
    index: int = 0
    loads: bool = False
    #: Whether it is the undefined instruction by which wasm traps.
    traps: bool = False
    #: The constant part of its memory operand's address.
    displacement: int = 0


class Code(ABC):
    """One code object, decoded. Instructions are numbered in address order."""

    #: The register in which V8 keeps its poison mask.
    poison_register: ClassVar[int]
    #: The instruction that stops speculation.
    barrier: ClassVar[str] = "lfence"
    #: What an assembler has to be told before it reads `text`.
    directives: ClassVar[tuple[str, ...]] = ()

    #: Whether it was compiled from wasm, whose programs have conditional moves and masks of their own.
    wasm = False

    #: Numbered positions, which include padding and data.
    length: int
    instructions: int
    selects: list[int]
    barriers: list[int]
    #: Those that `and` a register with a constant, and may follow a bounds check.
    masks: list[int]

    @abstractmethod
    def op(self, position: int) -> Op: ...

    @abstractmethod
    def offset(self, position: int) -> int: ...

    @abstractmethod
    def position_at(self, offset: int) -> int | None: ...

    def label(self, offset: int) -> str:
        """For an assembler, which takes a bare number for something else."""
        return "outside" if self.position_at(offset) is None else f"L{offset:x}"

    @abstractmethod
    def text(self, position: int) -> str:
        """For people, and for LLVM's assembler. Nothing is decided from it."""
