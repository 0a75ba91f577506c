"""Keeps measured work in one state of the core: alone on it, or beside another hyperthread.

gauge.py reads the core, level.py knows what a free core reads, and stretch.py turns readings into
the decision to hold. watch.py carries that out, and policy.py chooses the state for a whole study.
"""
