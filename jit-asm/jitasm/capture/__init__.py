"""Sums up the code of a capture, with its executions, into a document and a table of sites."""
