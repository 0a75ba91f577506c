"""Estimates from cells, with the subtests as strata: each keeps its weight, however many cells it has."""

from jitstats.strata._cells import CellCosts, cell_costs
from jitstats.strata._estimates import LEAST_ROUNDS, Estimate, Strata, least_cells

__all__ = ["LEAST_ROUNDS", "CellCosts", "Estimate", "Strata", "cell_costs", "least_cells"]
