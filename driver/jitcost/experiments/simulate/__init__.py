"""`simulate`: equal-work traces of weighted regions, and what ChampSim makes of them."""
