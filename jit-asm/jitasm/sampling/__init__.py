"""Where a thread spends its time."""

from jitasm.sampling.attribution import CodeMap, Place
from jitasm.sampling.native import NativeCode
from jitasm.sampling.samplers import ClockSampler, InterruptSampler, Sample, Sampler, open_sampler

__all__ = ["ClockSampler", "CodeMap", "InterruptSampler", "NativeCode", "Place", "Sample", "Sampler", "open_sampler"]
