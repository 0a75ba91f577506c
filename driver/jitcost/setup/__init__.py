"""Provides what is missing, in the user's cache.

It uses the standard library only, since it runs before any set-up.
"""
