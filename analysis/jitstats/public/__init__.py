"""The public view of results, from which every report and export is made.

docs/privacy.md gives its rules.
"""
