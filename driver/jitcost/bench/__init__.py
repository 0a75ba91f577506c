"""The project's own benchmarks and validation: `npm run bench`."""

from jitcost.bench import peer, scaling, soak, speed, validation

__all__ = ["peer", "scaling", "soak", "speed", "validation"]
