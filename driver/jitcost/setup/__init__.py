"""Provides what is missing, in the cache of the user. Standard library only: it runs before any set-up."""
