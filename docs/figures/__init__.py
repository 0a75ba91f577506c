"""Writes every measured figure of the manual from the results in stored/.

docs/development.md says how to use it.
"""
