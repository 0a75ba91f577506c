"""One package for each kind of results folder. registry.py finds the one that a manifest names."""
