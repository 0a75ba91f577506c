"""Simulated losses from traces of weighted regions: the folders of simulate."""
