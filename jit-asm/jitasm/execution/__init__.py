"""Follows what a thread really executed: counts, simulator traces, and loads that meet stores."""
