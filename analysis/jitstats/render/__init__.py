"""Sections, and the ways to print and export them. Nothing here knows a kind of folder."""
