"""What every layer needs.

The set-up imports `errors` and `paths`, so those two use the standard library alone.
"""
