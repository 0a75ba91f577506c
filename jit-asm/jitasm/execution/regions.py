"""Draws a stratified sample of a run's regions, and finds the same work in another run.

Two arms execute different instructions for the same work, so a place in the work is told by a
clock that guards do not move. It ticks at each store outside the stack, at each branch backwards,
and at each direct jump that goes far.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from iced_x86 import Decoder
from scipy import signal
from scipy.cluster import vq

from jitasm.execution import mix
from jitasm.execution.effects import FRAME, STACK, Effects, effects_in
from jitasm.execution.mix import Values
from jitasm.execution.stream import Block, Blocks, Numbers

#: The length of a signature.
_DIMENSIONS = 24
#: A jump forwards over fewer bytes than this joins two blocks of one function. Guards change how
#: those are laid out.
_NEAR_BYTES = 4096
_K_MEANS_ITERATIONS = 30
#: A stratum needs two regions for a variance. The third of each goes where it is needed most.
_LEAST_IN_STRATUM = 2
_REGIONS_PER_STRATUM = 3
#: Intervals that run the same code still differ, as if their signatures had this variance.
_LEAST_VARIANCE = 0.03**2
#: A sample is balanced once its tally is off by no more than this share of each tolerance.
_BALANCED = 0.4
#: The most passes over a sample in search of that balance.
_SWEEPS = 20
#: Once more than this share of the pieces is used, all may be picked again.
_MAX_USED = 0.75
#: Offsets that match within this share of the best are as good as it.
_AS_GOOD = 0.003


def _stores_outside_stack(effects: Effects) -> bool:
    if not effects.store_bytes:
        return False
    return not effects.store_address or effects.store_address[0] not in (STACK, FRAME)


def _ends_with_tick(block: Block) -> bool:
    last = block.offsets()[-1]
    jump = Decoder(64, block.code[last:], ip=block.address + last).decode()
    distance = jump.near_branch_target - jump.ip
    if jump.is_jcc_short_or_near:
        return distance <= 0
    # A far jump may lead to another code object, so its direction can differ between processes.
    return jump.is_jmp_short_or_near and not 0 < distance < _NEAR_BYTES


def _ticks(block: Block) -> int:
    ticks = sum(map(_stores_outside_stack, effects_in(block)))
    if _ends_with_tick(block):
        ticks += 1
    return ticks


class Describer:
    """Gives the ticks and the signature of any path through one process's basic blocks."""

    def __init__(self, blocks: Blocks, seed: int) -> None:
        self._blocks = blocks
        self._random = np.random.default_rng(seed)
        self._ticks = np.zeros(0, np.int64)
        #: A random direction for each block, and some for blocks to come.
        self._directions = np.zeros((0, _DIMENSIONS))

    def ticks(self, path: Numbers) -> Numbers:
        """Returns the ticks of each block on the path."""
        if new_blocks := self._blocks.all[len(self._ticks) :]:
            self._ticks = np.append(self._ticks, [_ticks(block) for block in new_blocks])
        return self._ticks[path]

    def signature(self, path: Numbers) -> Values:
        """Returns a random projection of the path's basic block vector.

        The vector holds the square roots of the blocks' shares, so that all have one length.
        """
        missing = len(self._blocks.all) - len(self._directions)
        if missing > 0:
            more = self._random.normal(size=(2 * missing + len(self._directions), _DIMENSIONS))
            self._directions = np.vstack([self._directions, more / np.sqrt(_DIMENSIONS)])
        times = np.bincount(path)
        met = np.flatnonzero(times)
        instructions = times[met] * self._blocks.sizes[met]
        return np.asarray(np.sqrt(instructions / instructions.sum()) @ self._directions[met])


class Chosen(NamedTuple):
    #: An index into the candidates.
    candidate: int
    #: The share of all intervals that it stands for.
    weight: float
    stratum: int


def _strata(
    signatures: Values, candidates: Numbers, count: int, chance: np.random.Generator
) -> Numbers:
    """Returns each interval's stratum, which is its cluster by k-means++.

    A cluster with too few candidates joins the nearest others.
    """
    distinct = len(np.unique(signatures.round(9), axis=0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # A cluster may end up empty.
        centres, labels = vq.kmeans2(
            signatures, min(count, distinct), iter=_K_MEANS_ITERATIONS, minit="++", seed=chance
        )
    sizes = np.bincount(labels[candidates], minlength=len(centres))
    nearest, _ = vq.vq(signatures, centres[sizes >= min(_LEAST_IN_STRATUM, sizes.max())])
    return np.asarray(nearest, np.int64)


def _allocation(signatures: Values, labels: Numbers, available: Numbers, count: int) -> Numbers:
    """Gives two regions to each stratum, and the rest by Neyman allocation.

    The variance of a stratum's signatures stands in for that of its cycles.
    """
    sizes = np.bincount(labels)
    variances = [signatures[labels == stratum].var(axis=0).sum() for stratum in range(len(sizes))]
    importance = sizes**2 * (np.array(variances) + _LEAST_VARIANCE)
    taken = np.minimum(available, min(_LEAST_IN_STRATUM, count))
    while taken.sum() < min(count, available.sum()):
        gains = importance / (taken * (taken + 1))
        taken[np.where(taken < available, gains, 0).argmax()] += 1
    return taken


def _tolerances(exact: Values) -> Values:
    """Returns how far each share of a tally may be off.

    What is too small to be judged still counts a little.
    """
    kinds = len(mix.KINDS)
    of_classes = mix.RATE_TOLERANCE * np.maximum(exact[:kinds], mix.LEAST_RATE / 1000)
    of_functions = np.full(len(exact) - kinds, mix.PCT_TOLERANCE / 100)
    return np.append(of_classes, of_functions)


def _balance(
    sample: list[Chosen], strata: Numbers, errors: Values, chance: np.random.Generator
) -> None:
    """Exchanges regions at random within their strata, until the weighted errors nearly cancel.

    `strata` and `errors` are those of the candidates. An error of 1 is a whole tolerance.
    """
    for place in np.tile(chance.permutation(len(sample)), _SWEEPS).tolist():
        picked = [region.candidate for region in sample]
        total = np.array([region.weight for region in sample]) @ errors[picked]
        if np.abs(total).max() <= _BALANCED:
            return
        region = sample[place]
        is_other = strata == region.stratum
        is_other[picked] = False
        others = np.flatnonzero(is_other)
        totals = total + region.weight * (errors[others] - errors[region.candidate])
        better = others[(totals**2).sum(axis=1) < (total**2).sum()]
        if len(better):
            sample[place] = region._replace(candidate=int(chance.choice(better)))


def _sample(
    signatures: Values, candidates: Numbers, errors: Values, count: int, chance: np.random.Generator
) -> list[Chosen]:
    """Draws a stratified random sample of the candidates, and balances it."""
    labels = _strata(signatures, candidates, max(count // _REGIONS_PER_STRATUM, 1), chance)
    shares = np.bincount(labels) / len(labels)
    strata = labels[candidates]
    allocation = _allocation(signatures, labels, np.bincount(strata), count)
    sample = []
    for stratum, taken in enumerate(allocation.tolist()):
        drawn = chance.choice(np.flatnonzero(strata == stratum), taken, replace=False)
        weight = float(shares[stratum]) / taken
        sample += [Chosen(candidate, weight, stratum) for candidate in drawn.tolist()]
    _balance(sample, strata, errors, chance)
    return sorted(sample)


def choose(
    signatures: Values, candidates: Numbers, tallies: Values, exact: Values, count: int, seed: int
) -> list[Chosen]:
    """Picks `count` of the `candidates`, or up to twice as many if so few are unlike the work.

    The strata are clusters of all intervals' signatures, as in SimPoint. The sample is balanced on
    the candidates' `tallies`, whose weighted sum is to be near the `exact` one. All tallies are for
    one instruction.
    """
    chance = np.random.default_rng(seed)
    errors = (tallies - exact) / _tolerances(exact)
    for size in (count, count + count // 2, 2 * count):
        sample = _sample(signatures, candidates, errors, size, chance)
        total = sum(region.weight * errors[region.candidate] for region in sample)
        if np.abs(total).max() <= 1:
            break
    return sample


def assemble(tallies: Values, exact: Values, instructions: int, held_back: int = 0) -> list[int]:
    """Picks pieces that have so many instructions, and whose sum is nearest to the `exact` tally.

    Each pick is the piece that brings the sum nearest (kernel herding). None is picked twice while
    a quarter of them is unused. They come in their own order, and each loses `held_back`
    instructions.
    """
    kinds = len(mix.KINDS)
    sizes = tallies[:, kinds:].sum(axis=1)
    target = exact / exact[kinds:].sum()
    errors = (tallies - np.outer(sizes, target)) / _tolerances(target)
    total_error = np.zeros(len(target))
    is_used = np.zeros(len(tallies), bool)
    picked: list[tuple[int, int]] = []
    left = instructions
    passes = 0
    while left > 0:
        if is_used.mean() > _MAX_USED:
            is_used[:] = False
            passes += 1
        growth = ((total_error + errors) ** 2).sum(axis=1) - (total_error**2).sum()
        best = int(np.where(is_used, np.inf, growth / sizes).argmin())
        is_used[best] = True
        total_error += errors[best]
        left -= int(sizes[best]) - held_back
        picked.append((passes, best))
    return [piece for _, piece in sorted(picked)]


class Match(NamedTuple):
    #: Where the pattern begins.
    offset: int
    #: The share of the pattern's ticks that are in the same function there.
    same: float


def align(pattern: Numbers, within: Numbers, expected: int, allowed: Sequence[int]) -> Match:
    """Finds a region in another run, by the function that each tick of the clock is in.

    Each function gets a random phase, so that a cross-correlation by FFT counts the ticks that
    agree. Of the `allowed` offsets that match equally well, as in a long loop, the nearest to the
    expected one counts.
    """
    functions = max(pattern.max(), within.max()) + 1
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(functions))
    correlation = signal.correlate(phases[within], phases[pattern], "valid", "fft").real
    offsets = np.asarray(allowed)
    likeness = correlation[offsets] / len(pattern)
    best = offsets[likeness >= likeness.max() - _AS_GOOD]
    offset = int(best[np.abs(best - expected).argmin()])
    agrees = within[offset : offset + len(pattern)] == pattern
    return Match(offset, float(agrees.mean()))
