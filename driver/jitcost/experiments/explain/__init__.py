"""Finds which functions pay for a mitigation, and the time saved by taking its guards out."""
