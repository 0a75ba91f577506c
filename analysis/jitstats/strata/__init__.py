"""Estimates from cells, with the subtests as strata: each keeps its weight, however many cells it has."""

from jitstats.strata._cells import CellCosts, cell_costs
from jitstats.strata._estimates import Estimate, Strata, least_cells, least_launches

__all__ = ["CellCosts", "Estimate", "Strata", "cell_costs", "least_cells", "least_launches"]
