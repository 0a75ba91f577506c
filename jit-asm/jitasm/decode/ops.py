"""Decoded instructions, in one form for both architectures, for the dataflow and the classifier."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

# Kinds of instruction.
OTHER, SELECT, CONSTANT, CONSTANT_PART, COMPARE, TEST, AND, BRANCH, JUMP, STOP, BARRIER = range(11)

# An operand is a general register's number, from 0, or one of these.
NOTHING = -1
IMMEDIATE = -2
MEMORY = -3
ZERO = -4

# Conditions, paired so that `condition ^ 1` is the opposite. Signed and other ones follow these.
EQUAL, NOT_EQUAL, BELOW, ABOVE_OR_EQUAL, ABOVE, BELOW_OR_EQUAL = range(6)


def number_conditions(pairs: Iterable[tuple[int, int]]) -> dict[int, int]:
    """Maps a decoder's conditions, given as pairs of opposites in the order above, to these."""
    return {condition: number for number, condition in enumerate(chain.from_iterable(pairs))}


@dataclass(slots=True)
class Op:
    """What an instruction does. It holds no address, so equal bytes share one Op."""

    size: int
    kind: int = OTHER
    #: A select gives `first` if its condition holds, and `second` if not.
    condition: int = NOTHING
    target: int = NOTHING
    #: A compare takes first - second.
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
    #: The sets of registers that make up its memory operand's address.
    base: int = 0
    index: int = 0
    loads: bool = False
    #: Whether it is the undefined instruction by which wasm traps.
    traps: bool = False
    calls: bool = False
    #: Whether it copies the bits of a double into a general register.
    takes_double: bool = False
    #: The constant part of its memory operand's address.
    displacement: int = 0

    @property
    def base_register(self) -> int:
        """The number of the memory operand's base register, or NOTHING."""
        return self.base.bit_length() - 1


class Code(ABC):
    """One code object, decoded. An instruction's position is its number, in address order."""

    #: The register in which V8 keeps its poison mask.
    poison_register: ClassVar[int]
    #: The register through which JIT code reads its stack.
    stack_register: ClassVar[int]
    #: The instruction that stops speculation.
    barrier: ClassVar[str] = "lfence"
    #: What an assembler has to be told before it reads `text`.
    directives: ClassVar[tuple[str, ...]] = ()

    #: Whether it was compiled from wasm, whose programs have selects and masks of their own.
    wasm = False

    #: The number of positions, which include padding and data.
    length: int
    instructions: int
    selects: list[int]
    barriers: list[int]
    #: The positions that `and` a register with a constant, and may follow a bounds check.
    masks: list[int]

    @abstractmethod
    def op(self, position: int) -> Op: ...

    @abstractmethod
    def offset(self, position: int) -> int: ...

    @abstractmethod
    def position_at(self, offset: int) -> int | None: ...

    def all_ops(self) -> list[Op]:
        return [self.op(position) for position in range(self.length)]

    def label(self, offset: int) -> str:
        """Names a jump's target. An assembler takes a bare number for something else."""
        return "outside" if self.position_at(offset) is None else f"L{offset:x}"

    @abstractmethod
    def text(self, position: int) -> str:
        """Formats an instruction for people and for LLVM. Nothing is decided from the text."""
