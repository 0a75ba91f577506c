"""Chooses weighted regions of a run as SimPoint does, and finds the same stretch of work in another run.

Two arms execute different instructions for the same work, so a place in the work is told by a clock that guards do not
move. It ticks at each store outside the stack, at each branch backwards, and at each direct jump that goes far.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from iced_x86 import Decoder
from scipy import signal
from scipy.cluster import vq

from jitasm.execution import mix
from jitasm.execution.effects import STACK, effects_in
from jitasm.execution.mix import Values
from jitasm.execution.stream import Block, Blocks, Numbers

_DIMENSIONS = 24
#: This is rbp, which is the frame pointer in the engine and in its JIT code.
_FRAME = 5
#: A jump forwards over fewer bytes than this joins two blocks of one function. Guards change how those are laid out.
_NEAR_BYTES = 4096
_SWEEPS = 8
#: A region may stand for its cluster if it is among this share of that cluster's candidates nearest to the centre.
_NEAR_CENTRE, _FEWEST_CHOICES = 0.75, 4
#: Offsets that match within this share of the best are as good as it.
_AS_GOOD = 0.003


def _ticks(block: Block) -> int:
    stores = sum(
        bool(each.store_bytes) and not {STACK, _FRAME} & set(each.store_address[:1])
        for each in effects_in(block)
    )
    last = block.offsets()[-1]
    jump = Decoder(64, block.code[last:], ip=block.address + last).decode()
    distance = jump.near_branch_target - jump.ip
    if jump.is_jcc_short_or_near:
        return stores + (distance <= 0)
    # A far jump may lead to another code object, so its direction can differ between processes.
    return stores + (jump.is_jmp_short_or_near and not 0 < distance < _NEAR_BYTES)


class Describer:
    """It gives the ticks and the signature of any path through one process's blocks."""

    def __init__(self, blocks: Blocks, seed: int) -> None:
        self._blocks, self._random = blocks, np.random.default_rng(seed)
        self._ticks, self._directions = np.zeros(0, np.int64), np.zeros((0, _DIMENSIONS))

    def ticks(self, path: Numbers) -> Numbers:
        """Returns those of each block on the path."""
        if new := self._blocks.all[len(self._ticks) :]:
            self._ticks = np.append(self._ticks, list(map(_ticks, new)))
        return self._ticks[path]

    def signature(self, path: Numbers) -> Values:
        """Returns a random projection of the path's basic block vector. With square roots, all have one length."""
        if (missing := len(self._blocks.all) - len(self._directions)) > 0:
            more = self._random.normal(size=(2 * missing + len(self._directions), _DIMENSIONS))
            self._directions = np.vstack([self._directions, more / np.sqrt(_DIMENSIONS)])
        times = np.bincount(path)
        met = np.flatnonzero(times)
        instructions = times[met] * self._blocks.sizes[met]
        return np.asarray(np.sqrt(instructions / instructions.sum()) @ self._directions[met])


class Chosen(NamedTuple):
    #: This is the index of a candidate, and the share of all intervals that it stands for.
    candidate: int
    weight: float


def _clusters(
    signatures: Values, candidates: Numbers, count: int, seed: int
) -> tuple[Numbers, Values]:
    """Returns each interval's cluster, and the centres. A cluster without a candidate joins the nearest others."""
    count = min(count, len(np.unique(signatures.round(9), axis=0)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # A cluster may end up empty.
        centres, labels = vq.kmeans2(signatures, count, iter=30, minit="++", seed=seed)
    centres = centres[np.unique(labels[candidates])]
    return vq.vq(signatures, centres)[0].astype(np.int64), centres


def _tolerances(exact: Values) -> Values:
    """Returns how far each share of a tally may be off. What is too small to be judged still counts a little."""
    kinds = len(mix.KINDS)
    rates = mix.RATE_TOLERANCE * np.maximum(exact[:kinds], mix.LEAST_RATE / 1000)
    return np.append(rates, np.full(len(exact) - kinds, mix.PCT_TOLERANCE / 100))


def choose(
    signatures: Values, candidates: Numbers, tallies: Values, exact: Values, count: int, seed: int
) -> list[Chosen]:
    """Clusters all intervals by their signatures, and picks one of the `candidates` for each cluster.

    SimPoint takes the one nearest to the centre. Here others near it may take its place, where that brings the
    weighted `tallies` nearer to the `exact` one. All tallies are for one instruction.
    """
    labels, centres = _clusters(signatures, candidates, count, seed)
    weights, choices = np.bincount(labels) / len(labels), []
    for cluster, centre in enumerate(centres):
        own = np.flatnonzero(labels[candidates] == cluster)
        nearest_first = own[
            np.linalg.norm(signatures[candidates[own]] - centre, axis=1).argsort(kind="stable")
        ]
        choices.append(nearest_first[: max(round(_NEAR_CENTRE * len(own)), _FEWEST_CHOICES)])
    scaled, target = tallies / _tolerances(exact), exact / _tolerances(exact)
    picked = np.array([own[0] for own in choices])
    for _ in range(_SWEEPS):
        for cluster, own in enumerate(choices):
            rest = weights @ scaled[picked] - weights[cluster] * scaled[picked[cluster]]
            picked[cluster] = own[
                ((rest + weights[cluster] * scaled[own] - target) ** 2).sum(axis=1).argmin()
            ]
    return sorted(map(Chosen, picked.tolist(), weights.tolist()))


def assemble(tallies: Values, exact: Values, instructions: int, held_back: int = 0) -> list[int]:
    """Picks pieces that have so many instructions, and whose sum is nearest to the `exact` tally.

    Each pick is the piece that brings the sum nearest (kernel herding). None is picked twice while a
    quarter of them is unused. They come in their own order, and each loses `held_back` instructions.
    """
    kinds = len(mix.KINDS)
    sizes = tallies[:, kinds:].sum(axis=1)
    target = exact / exact[kinds:].sum()
    errors = (tallies - np.outer(sizes, target)) / _tolerances(target)
    total = np.zeros(len(target))
    is_used = np.zeros(len(tallies), bool)
    picked: list[tuple[int, int]] = []
    left = instructions
    passes = 0
    while left > 0:
        if is_used.mean() > 0.75:
            is_used[:] = False
            passes += 1
        distances = ((total + errors) ** 2).sum(axis=1) - (total**2).sum()
        best = int(np.where(is_used, np.inf, distances / sizes).argmin())
        is_used[best] = True
        total += errors[best]
        left -= int(sizes[best]) - held_back
        picked.append((passes, best))
    return [place for _, place in sorted(picked)]


class Match(NamedTuple):
    #: This is where the pattern begins, and the share of its ticks that are in the same function there.
    offset: int
    same: float


def align(pattern: Numbers, within: Numbers, expected: int, allowed: Sequence[int]) -> Match:
    """Finds a region in another run, by the function that each tick of the clock is in.

    Of the `allowed` offsets that match equally well, as in a long loop, the nearest to the expected one counts.
    """
    phases = np.exp(
        2j * np.pi * np.random.default_rng(0).random(max(pattern.max(), within.max()) + 1)
    )
    offsets = np.asarray(allowed)
    likeness = signal.correlate(phases[within], phases[pattern], "valid", "fft").real[
        offsets
    ] / len(pattern)
    best = offsets[likeness >= likeness.max() - _AS_GOOD]
    offset = int(best[np.abs(best - expected).argmin()])
    return Match(offset, float((within[offset : offset + len(pattern)] == pattern).mean()))
